#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "cli/model_flags.h"

// A command must lose none of the user's files. Each function throws `Error` if it would.
namespace fusible::cli {

/// `content` says what the input holds, such as "the model".
void check_spares(const std::string& output, const std::filesystem::path& input, std::string_view content);

/// Spares the job's rule files and files of weights, and the `model` if that is given.
void check_replaces_no_input(const std::string& output, const Job& job, const std::string& model = {});

/// The report must be neither the written model nor a copy of its external data.
void check_are_apart(const std::filesystem::path& model, const std::filesystem::path& report);

}  // namespace fusible::cli

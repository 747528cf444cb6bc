#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lang/program.h"
#include "lang/sources.h"

namespace fusible {

struct CheckOptions {
  bool standard_rules = true;
  std::map<std::string, HostFunction, std::less<>> functions;
  UnsavedFiles unsaved;
  bool checks_graphs = false;  // those of tests too
};

/// What a program was made from, with the texts as they were read, so that it can be made again.
struct Request {
  std::vector<std::filesystem::path> files;
  CheckOptions options;
};

/// A name in a user's file, and where what it means is declared.
struct Reference {
  Span use;
  Span declaration;
};

struct Analysis {
  /// With errors it is incomplete: good for an editor's questions, and not to be run.
  std::shared_ptr<const Program> program;
  std::vector<Diagnostic> errors;  // by file and place
  std::vector<Reference> references;
};

/// Reads and checks the standard files and the given ones, and finds all their errors at once.
Analysis analyze(std::span<const std::filesystem::path> files, const CheckOptions& options = {});

}  // namespace fusible

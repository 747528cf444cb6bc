#pragma once

#include <vector>

#include "lang/resolver.h"

// The stages of `analyze`, in their order.
namespace fusible {

struct Checker {
  const CheckOptions& options;
  Program& program;
  Findings findings;
  std::vector<Unit> units;
  std::vector<std::shared_ptr<const Visible>> visible;  // for each unit
};

/// Fills in the program's definitions and `checker.visible`.
void check_definitions(Checker& checker);
/// Refuses definitions that refer to themselves or expand too far, and counts the results of the others.
void check_expansion(Checker& checker);
void check_rules(Checker& checker);
/// Checks that each call of a definition gives as many results as its place takes.
void check_results(Checker& checker);
void check_pipelines(Checker& checker);
void check_tests(Checker& checker);
/// Each warns, in the user's files, of what is legal and most likely not meant.
void warn_of_typos(Checker& checker);
void warn_of_losers(Checker& checker);

/// The value of an expression that names nothing but options. None after an error.
Datum constant_value(const Visible& visible, Findings& findings, const ast::Expr& source);

}  // namespace fusible

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lang/interpreter.h"
#include "lang/type_binder.h"

namespace fusible {

/// One call of a definition: its arguments, and the names that its signature binds.
class Frame {
 public:
  Frame(const Environment& environment, const Definition& definition, std::vector<Datum> arguments);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  /// Fills in defaults, converts between numbers and constants, and checks types. Says why the arguments do not fit.
  std::optional<std::string> bind();
  [[nodiscard]] std::span<const Datum> arguments() const;

  /// Builds the first spelling whose guard holds.
  std::optional<std::vector<Datum>> build_spelling();
  /// Builds the first meaning of an extern op that can be built and gives the `expected` results, as far as those
  /// are known. A result that the meaning lacks is none.
  std::optional<std::vector<ValueId>> open(std::span<const TensorType> expected = {});
  /// The arguments of an extern op as its node holds them.
  std::pair<std::vector<ValueId>, Attributes> operands();
  /// Adds an extern op as one node. `results` are what the host knows, which comes before the signature.
  std::vector<ValueId> add_opaque(std::vector<TensorType> results = {}, bool has_effects = false);

 private:
  std::optional<std::string> bind_tensor(const Parameter& parameter, const Datum& argument);
  std::optional<std::vector<Datum>> run(const Spelling& spelling);
  std::optional<std::vector<ValueId>> run_meaning(const Spelling& meaning);
  [[nodiscard]] std::vector<TensorType> declared_results() const;
  std::vector<TensorType> inferred_results();

  Environment environment_;
  const Definition& definition_;
  std::vector<Datum> variables_;
  TypeBinder types_;
};

/// Calls an op, a pattern or an extern op, with an argument for each parameter. Throws `Error`.
std::vector<Datum> call(const Environment& environment, const Definition& definition, std::vector<Datum> arguments);

}  // namespace fusible

#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "fusible/diagnostic.h"
#include "fusible/graph.h"

namespace fusible {

struct Program;
class RuleIndex;

/// Checked rules, ready to match. Immutable: copies are cheap, and threads may share one.
class RuleSet {
 public:
  explicit RuleSet(std::shared_ptr<const Program> program);

  [[nodiscard]] std::vector<std::string> rule_names() const;
  [[nodiscard]] const std::vector<Diagnostic>& warnings() const;

  [[nodiscard]] const Program& program() const { return *program_; }
  [[nodiscard]] const RuleIndex& index() const { return *index_; }

 private:
  std::shared_ptr<const Program> program_;
  std::shared_ptr<const RuleIndex> index_;
};

/// The body of an `extern fn`. A tensor argument is a `ValueId` of the graph.
using HostFunction = std::function<Datum(const Graph&, std::span<const Datum>)>;

struct LoadOptions {
  bool standard_rules = true;  // the standard ops and the normal form are always there
};

/// Loads rule files, and remembers the foreign operators that they declare for the graphs built with it.
class Context {
 public:
  Context();

  /// Supplies an `extern fn`, before the rules that call it are loaded. Takes a `HostFunction`, or a callable over
  /// booleans, integers, floats, strings, `Size`, `DType`, `TensorType` and `Datum`.
  template <class Callable>
  void define(std::string name, Callable callable);

  /// Each throws `Error` with all the errors found.
  RuleSet load(const std::filesystem::path& file, const LoadOptions& options = {});
  RuleSet load_files(std::span<const std::filesystem::path> files, const LoadOptions& options = {});
  RuleSet load_text(std::string text, std::string name = "<text>", const LoadOptions& options = {});

  /// The latest rules loaded, or else the standard ones.
  [[nodiscard]] RuleSet rules() const;

 private:
  void define_function(std::string name, HostFunction function);

  struct State;
  std::shared_ptr<State> state_;
};

namespace detail {

template <class T>
T host_argument(const Graph& graph, const Datum& datum) {
  if constexpr (std::is_same_v<T, bool>) {
    return datum.boolean();
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(datum.integer());
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(datum.number());
  } else if constexpr (std::is_same_v<T, Size>) {
    return datum.size();
  } else if constexpr (std::is_same_v<T, DType>) {
    return datum.dtype();
  } else if constexpr (std::is_same_v<T, TensorType>) {
    return graph.type(datum.value());
  } else if constexpr (std::is_same_v<T, Datum>) {
    return datum;
  } else {
    return T(datum.string());
  }
}

template <class Result, class... Parameters>
HostFunction host_function(std::string name, std::function<Result(Parameters...)> function) {
  return [name = std::move(name), function = std::move(function)](const Graph& graph, std::span<const Datum> given) {
    if (given.size() != sizeof...(Parameters)) {
      throw Error("the host's '" + name + "' takes " + std::to_string(sizeof...(Parameters)) +
                  " arguments, but the rule passes " + std::to_string(given.size()));
    }
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return Datum(function(host_argument<std::remove_cvref_t<Parameters>>(graph, given[I])...));
    }(std::index_sequence_for<Parameters...>());
  };
}

}  // namespace detail

template <class Callable>
void Context::define(std::string name, Callable callable) {
  if constexpr (std::is_convertible_v<Callable, HostFunction>) {
    define_function(std::move(name), std::move(callable));
  } else {
    define_function(name, detail::host_function(name, std::function(std::move(callable))));
  }
}

}  // namespace fusible

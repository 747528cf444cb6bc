#pragma once

#include <type_traits>
#include <utility>

namespace fusible {

template <class Signature>
class FunctionRef;

/// A callable that is borrowed for the length of a call, and so never allocates.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
    requires std::is_invocable_r_v<Result, const Callable&, Arguments...>
  FunctionRef(const Callable& callable)  // implicit: lambdas are passed as they are
      : callable_(&callable), call_([](const void* held, Arguments... arguments) -> Result {
          return (*static_cast<const Callable*>(held))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, std::forward<Arguments>(arguments)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace fusible

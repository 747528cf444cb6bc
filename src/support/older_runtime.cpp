// Python has often loaded the system's libstdc++ before Fusible, and then that one has to serve. These are the only two
// functions that our code needs and GCC 12's lacks. Linking libstdc++ statically is no substitute: exceptions and
// streams pass between our libraries, ONNX's and the user's program, which must all share one runtime.

#include <exception>
#include <string>

#include <cxxabi.h>

#if _GLIBCXX_RELEASE >= 13
template void std::string::_M_replace_cold(char*, std::size_t, const char*, std::size_t, std::size_t);

extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
#endif

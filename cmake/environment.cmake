# pip gives a build nothing but Python packages. So a wheel takes its compiler and libraries from the environment of
# `make`, and creates that if need be, unless CMAKE_PREFIX_PATH names others.
if(NOT SKBUILD OR DEFINED ENV{CMAKE_PREFIX_PATH})
  return()
endif()

execute_process(COMMAND make --silent environment WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
                OUTPUT_VARIABLE printed OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
if(failed)
  message(WARNING "`make environment` failed (${failed}), so the system must have what environment.yml lists")
  return()
endif()

string(REGEX MATCH "[^\n]*$" environment "${printed}")
list(APPEND CMAKE_PREFIX_PATH ${environment})
set(CMAKE_C_COMPILER ${environment}/bin/gcc)
set(CMAKE_CXX_COMPILER ${environment}/bin/g++)

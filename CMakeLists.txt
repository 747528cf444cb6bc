cmake_minimum_required(VERSION 3.25)
include(cmake/environment.cmake)
project(fusible VERSION 0.2.0 LANGUAGES C CXX)

option(FUSIBLE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FUSIBLE_BUILD_PYTHON "Build the Python package" OFF)
option(FUSIBLE_WERROR "Treat warnings as errors" OFF)
set(FUSIBLE_SANITIZE "" CACHE STRING "Clang's sanitizers, such as address,undefined")

# One unit for each folder makes a first build quicker. It is no option, which would spread to a project that fetches this one.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/targets.cmake)
find_package(Boost CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Threads REQUIRED)

# A folder depends only on those before it.
foreach(folder IN ITEMS
    src/support src/graph src/eval src/syntax src/lang src/match src/rewrite src/verify src/explain src/conflicts
    src/onnx src/kernel backends/gpu backends/cuda backends/rocm backends/cpu src/runtime src/verify/kernels
    src/onnxruntime src/appraise src/bisect src/lsp src/cli python bench)
  add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)

if(FUSIBLE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

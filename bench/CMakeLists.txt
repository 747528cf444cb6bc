if(NOT FUSIBLE_BUILD_TESTS)
  return()
endif()

find_package(benchmark CONFIG REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(bench_rewriting ${sources})
target_link_libraries(bench_rewriting PRIVATE fusible_internal fusible_onnx benchmark::benchmark_main)
target_compile_definitions(bench_rewriting PRIVATE
                           FUSIBLE_DEEP_MODEL="${PROJECT_SOURCE_DIR}/tests/data/models/llama32_dynamo18_f32.onnx")
set_target_properties(bench_rewriting PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

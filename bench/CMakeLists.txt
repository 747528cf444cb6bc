if(NOT FUSIBLE_BUILD_TESTS)
  return()
endif()

find_package(benchmark CONFIG REQUIRED)
add_executable(bench_rewriting rewriting.cpp)
target_link_libraries(bench_rewriting PRIVATE fusible_internal fusible_onnx fusible_kernels benchmark::benchmark_main)
target_compile_definitions(bench_rewriting PRIVATE
                           FUSIBLE_DEEP_MODEL="${PROJECT_SOURCE_DIR}/tests/data/models/llama32_dynamo18_f32.onnx")

add_executable(bench_products products.cpp)
target_link_libraries(bench_products PRIVATE fusible_internal fusible::kernels)
set_target_properties(bench_rewriting bench_products PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

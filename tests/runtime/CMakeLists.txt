# It has the name and the place that the runtime has under ROCM_PATH, which tests set to build/tests/rocm.
add_library(hip_stand_in SHARED hip/stand_in.cpp)
target_link_libraries(hip_stand_in PRIVATE fusible_internal)
set_target_properties(hip_stand_in PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 7
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/rocm/lib)

fusible_test(runtime fusible::kernels hip_stand_in nlohmann_json::nlohmann_json)

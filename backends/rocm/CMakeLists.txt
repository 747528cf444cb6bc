fusible_folder(rocm IN kernels USES nlohmann_json::nlohmann_json)
fusible_embed(rocm matrix.cuh)

# Run to compile HIP where ROCM_PATH has no clang. The build works without it.
find_program(FUSIBLE_HIP_CLANG clang++)
set_source_files_properties(compiler.cpp PROPERTIES COMPILE_DEFINITIONS FUSIBLE_HIP_CLANG="${FUSIBLE_HIP_CLANG}")

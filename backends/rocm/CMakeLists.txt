find_package(LLVM CONFIG REQUIRED)
fusible_folder(rocm IN kernels USES LLVMObject nlohmann_json::nlohmann_json)
target_include_directories(folder_rocm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
fusible_embed(rocm matrix.cuh)

# Run to compile HIP where ROCM_PATH has no clang. The build works without it.
find_program(FUSIBLE_HIP_CLANG clang++)
set_source_files_properties(compiler.cpp PROPERTIES COMPILE_DEFINITIONS FUSIBLE_HIP_CLANG="${FUSIBLE_HIP_CLANG}")

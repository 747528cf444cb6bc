fusible_folder(kernel IN kernels)
add_subdirectory(cores)

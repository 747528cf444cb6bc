fusible_folder(kernel IN kernels)

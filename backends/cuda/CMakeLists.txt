fusible_folder(cuda IN kernels)

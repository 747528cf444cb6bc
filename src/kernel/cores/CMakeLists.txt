fusible_folder(cores IN kernels)

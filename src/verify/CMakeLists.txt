fusible_folder(verify IN kernels)

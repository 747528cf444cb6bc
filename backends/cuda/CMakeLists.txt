fusible_folder(cuda IN kernels)
fusible_embed(cuda mma.cuh hopper.cuh)

fusible_folder(cuda IN kernels)
# Only its types and constants: the driver itself is loaded at run time.
find_path(FUSIBLE_CUDA_HEADERS cuda.h PATH_SUFFIXES targets/x86_64-linux/include HINTS ${CMAKE_PREFIX_PATH}
          PATHS /usr/local/cuda REQUIRED)
target_include_directories(folder_cuda SYSTEM PRIVATE ${FUSIBLE_CUDA_HEADERS})
file(GLOB cores CONFIGURE_DEPENDS cores/*.cuh)
fusible_embed(cuda ${cores})

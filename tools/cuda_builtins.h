// What NVRTC declares by itself, so that clang-tidy can read generated kernels with no CUDA toolkit.
#pragma once

#include <__clang_cuda_builtin_vars.h>

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __grid_constant__ __attribute__((grid_constant))
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __cluster_dims__(...)

__device__ void* memcpy(void*, const void*, decltype(sizeof 0));
__device__ decltype(sizeof 0) __cvta_generic_to_shared(const void*);
__device__ void __syncwarp();
__device__ unsigned __shfl_sync(unsigned, unsigned, int);
__device__ unsigned __shfl_xor_sync(unsigned, unsigned, int);
__device__ float __uint_as_float(unsigned);
__device__ float fmaf(float, float, float);
__device__ double fma(double, double, double);
__device__ float fabsf(float);
__device__ double fabs(double);

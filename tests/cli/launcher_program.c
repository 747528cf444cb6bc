// Uses a kernel's C launcher with no Fusible. The build defines KERNEL and HEADER.
// The kernel is the norm of tests/cli/kernel_samples.py, in f32 with rows of WIDTH.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cuda_runtime_api.h>

#include HEADER

enum { ROWS = 37, WIDTH = 4096, COUNT = ROWS * WIDTH };

#define EXPECT(call, status)                                \
  if ((int)(call) != (int)(status)) {                       \
    printf("line %d: not %s: %s\n", __LINE__, #status, #call); \
    exit(1);                                                \
  }

static const int64_t matrix[] = {ROWS, WIDTH};
static const int64_t row[] = {WIDTH};

static fusible_tensor tensor(void* data, const int64_t* sizes, const int64_t* strides) {
  return (fusible_tensor){data, sizes, strides};
}

// None of these reaches the GPU, so any aligned address will do.
static void check_refusals(void) {
  static char memory[64] __attribute__((aligned(64)));
  const fusible_tensor x = tensor(memory, matrix, NULL);
  const fusible_tensor w = tensor(memory, row, NULL);
  const int64_t narrower[] = {ROWS, WIDTH - 1}, shorter[] = {ROWS - 1, WIDTH}, padded[] = {WIDTH + 4, 1};
  EXPECT(KERNEL(tensor(memory, narrower, NULL), w, x, NULL), FUSIBLE_BAD_SIZE);
  EXPECT(KERNEL(x, w, tensor(memory, shorter, NULL), NULL), FUSIBLE_BAD_SIZE);
  EXPECT(KERNEL(tensor(memory, NULL, NULL), w, x, NULL), FUSIBLE_BAD_SIZE);
  EXPECT(KERNEL(tensor(memory, matrix, padded), w, x, NULL), FUSIBLE_BAD_STRIDE);
  EXPECT(KERNEL(tensor(memory + 4, matrix, NULL), w, x, NULL), FUSIBLE_BAD_POINTER);
  EXPECT(KERNEL(x, tensor(NULL, row, NULL), x, NULL), FUSIBLE_BAD_POINTER);
  const fusible_tensor empty = tensor(NULL, (const int64_t[]){0, WIDTH}, NULL);
  EXPECT(KERNEL(empty, w, empty, NULL), FUSIBLE_OK);
}

static void* on_device(const float* values, size_t count) {
  void* memory = NULL;
  EXPECT(cudaMalloc(&memory, count * sizeof(float)), cudaSuccess);
  EXPECT(cudaMemcpy(memory, values, count * sizeof(float), cudaMemcpyHostToDevice), cudaSuccess);
  return memory;
}

static void check_launch(void) {
  static float x[COUNT], w[WIDTH], y[COUNT];
  for (int i = 0; i < COUNT; ++i) x[i] = sinf(1.7f * i) * (1 + i / WIDTH);
  for (int i = 0; i < WIDTH; ++i) w[i] = cosf(i);
  const fusible_tensor in0 = tensor(on_device(x, COUNT), matrix, (const int64_t[]){WIDTH, 1});
  const fusible_tensor in1 = tensor(on_device(w, WIDTH), row, NULL);
  const fusible_tensor out0 = tensor(on_device(y, COUNT), matrix, NULL);
  cudaStream_t stream;
  EXPECT(cudaStreamCreate(&stream), cudaSuccess);
  EXPECT(KERNEL(in0, in1, out0, stream), FUSIBLE_OK);
  EXPECT(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT(cudaMemcpy(y, out0.data, sizeof y, cudaMemcpyDeviceToHost), cudaSuccess);
  for (int first = 0; first < COUNT; first += WIDTH) {
    double squares = 0;
    for (int i = 0; i < WIDTH; ++i) squares += (double)x[first + i] * x[first + i];
    const double scale = 1 / sqrt(squares / WIDTH + 1e-6);
    for (int i = 0; i < WIDTH; ++i) EXPECT(fabs(y[first + i] - x[first + i] * scale * w[i]) < 2e-6, 1);
  }
}

int main(int count, char** words) {
  if (count > 1 && strcmp(words[1], "launch") == 0) {
    check_launch();
  } else {
    check_refusals();
  }
  return 0;
}

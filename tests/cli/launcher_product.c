// Uses the C launcher of a matmul, which on Hopper encodes tensor maps. The build defines KERNEL and HEADER.
// The kernel is PRODUCT_GRAPH of test_launcher.py. Its small integers are exact in bf16.
#include <stdio.h>
#include <string.h>

#include <cuda_runtime_api.h>

#include HEADER

enum { MOST_ROWS = 1000, DEPTH = 72, COLUMNS = 136 };

static int element(int index) { return index * 7 % 11 % 3 - 1; }

static uint16_t to_bf16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits >> 16;
}

static fusible_tensor filled(const int64_t* sizes) {
  static uint16_t values[MOST_ROWS * COLUMNS];
  const size_t count = sizes[0] * sizes[1];
  for (size_t i = 0; i < count; ++i) values[i] = to_bf16(element(i));
  void* memory = NULL;
  cudaMalloc(&memory, count * sizeof *values);
  cudaMemcpy(memory, values, count * sizeof *values, cudaMemcpyHostToDevice);
  return (fusible_tensor){memory, sizes, NULL};
}

static int is_right(int rows) {
  static uint16_t y[MOST_ROWS][COLUMNS];
  const int64_t left[] = {rows, DEPTH}, right[] = {DEPTH, COLUMNS}, result[] = {rows, COLUMNS};
  const fusible_tensor out = filled(result);
  if (KERNEL(filled(left), filled(right), out, NULL) != FUSIBLE_OK) return 0;
  if (cudaMemcpy(y, out.data, rows * sizeof *y, cudaMemcpyDeviceToHost) != cudaSuccess) return 0;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < COLUMNS; ++column) {
      int sum = 0;
      for (int i = 0; i < DEPTH; ++i) sum += element(row * DEPTH + i) * element(i * COLUMNS + column);
      if (y[row][column] != to_bf16(sum + 0.5f)) return 0;
    }
  }
  return 1;
}

int main(void) {
  for (int rows = 1; rows <= MOST_ROWS; rows *= 10) {
    if (!is_right(rows)) return printf("wrong with %d rows\n", rows);
  }
  return 0;
}

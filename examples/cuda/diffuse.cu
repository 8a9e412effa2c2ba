#include "edges.cuh"

__constant__ float conductivity;

extern "C" __global__ void __launch_bounds__(BLOCK) diffuse(float* next, const float* now, int size) {
  int row = blockIdx.y, column = blockIdx.x * BLOCK + threadIdx.x;
  if (column >= size) return;
  auto at = [=](int down, int right) { return insulated(now, size, row + down, column + right); };
  float around = at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1);
  next[row * size + column] = at(0, 0) + conductivity * (around - 4 * at(0, 0));
}

#include <algorithm>
#include <cassert>

#include "edges.cuh"

__device__ float insulated(const float* plate, int size, int row, int column) {
#ifdef CHECK_BOUNDS
  assert(row >= -1 && row <= size && column >= -1 && column <= size);
#endif
  return plate[std::clamp(row, 0, size - 1) * size + std::clamp(column, 0, size - 1)];
}

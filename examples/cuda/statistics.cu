#include <cub/block/block_reduce.cuh>

extern "C" __global__ void __launch_bounds__(BLOCK) total(float* sum, const float* values, int count) {
  using Reduce = cub::BlockReduce<float, BLOCK>;
  __shared__ Reduce::TempStorage storage;
  int at = blockIdx.x * BLOCK + threadIdx.x;
  float own = Reduce(storage).Sum(at < count ? values[at] : 0);
  if (threadIdx.x == 0) atomicAdd(sum, own);
}

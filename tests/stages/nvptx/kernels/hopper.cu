// What only sm_90 and later have. The simulator has no clusters or 128-bit atomics, so only a GPU runs these.
#include <cooperative_groups.h>
#include <cuda/barrier>

#ifndef __CUDA_ARCH_FEAT_SM90_ALL
#error this is not sm_90a
#endif

extern "C" __global__ void __cluster_dims__(2, 1, 1) __maxnreg__(40) neighbours(int* y) {
  __shared__ int own;
  auto cluster = cooperative_groups::this_cluster();
  own = blockIdx.x;
  cluster.sync();
  y[blockIdx.x] = *cluster.map_shared_rank(&own, cluster.block_rank() ^ 1);
  cluster.sync();
}

extern "C" __global__ void swap(int4* y) { y[1] = atomicCAS(y, make_int4(0, 1, 2, 3), atomicExch(y + 2, int4{})); }

extern "C" __global__ void staged(float* y, const float* x) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ alignas(16) float tile[64];
  auto block = cooperative_groups::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, block.size());
  block.sync();
  cuda::memcpy_async(block, tile, x, cuda::aligned_size_t<16>(sizeof tile), barrier);
  barrier.arrive_and_wait();
  y[threadIdx.x] = tile[63 - threadIdx.x];
}

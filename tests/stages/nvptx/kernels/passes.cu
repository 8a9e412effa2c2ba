// A kernel for each pass, named after it, that the pass makes cheaper.
#include <cuda_bf16.h>

#define AT (blockIdx.x * blockDim.x + threadIdx.x)

// A kernel that changes one or the other field of its own parameter.
struct Range { float low, high; };
extern "C" __global__ void copy_byval(float* y, const float* x, Range range) {
  float* nearer = x[AT] < 0 ? &range.low : &range.high;
  *nearer += x[AT];
  y[AT] = range.high - range.low;
}

// A helper that is written for a block of any size.
__device__ float block_sum(float own) {
  __shared__ float sums[32];
  for (int step = 16; step; step /= 2) own += __shfl_xor_sync(~0u, own, step);
  if (blockDim.x <= 32) return own;
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = own;
  __syncthreads();
  own = 0;
  for (int warp = 0; warp < blockDim.x / 32; warp++) own += sums[warp];
  return own;
}
extern "C" __global__ void __launch_bounds__(32) intr_range(float* y, const float* x) { y[AT] = block_sum(x[AT]); }

// A record of which the callee needs little, and some of that is constant.
struct Ray { float origin, direction, near, far, time, weight; };
__device__ __noinline__ float reach(Ray ray) { return ray.origin + ray.direction * ray.far * ray.weight; }
extern "C" __global__ void lower_args(float* y, const float* x) {
  y[AT] = reach({x[AT], x[AT + 1], x[AT + 2], 8, x[AT + 3], 0.5f});
}

__device__ float corners[4 * 8];
extern "C" __global__ void global_alignment(float* y, const float* x) {
  const float* row = corners + 4 * (threadIdx.x % 8);
  y[AT] = x[AT] + row[0] + row[1] * row[2] + row[3];
}

extern "C" __global__ void local_alignment(float* y, const float* x) {
  float window[16];
  for (int k = 0; k < 16; k++) window[k] = x[AT] * k;
  y[AT] = window[threadIdx.x % 16];
}

extern "C" __global__ void image(float* __restrict__ y, cudaSurfaceObject_t surface) {
  int column = 16 * threadIdx.x;
  y[AT] = surf1Dread<float>(surface, column) + surf1Dread<float>(surface, column + 4) * 2 +
          surf1Dread<float>(surface, column + 8) * 3 + surf1Dread<float>(surface, column + 12) * 4;
}

// Eight halves a thread, with hints for the cache.
struct alignas(16) Eight { __nv_bfloat16 at[8]; };
extern "C" __global__ void half_pairs(int4* y, const int4* x) {
  Eight eight = __builtin_bit_cast(Eight, __ldcs(x + AT));
  for (__nv_bfloat16& value : eight.at) value = __float2bfloat16(2 * __bfloat162float(value));
  __stcs(y + AT, __builtin_bit_cast(int4, eight));
}

extern "C" __global__ void halving_loops(float* y, const float* x) {
  extern __shared__ float parts[];
  parts[threadIdx.x] = x[AT];
  for (unsigned step = blockDim.x / 2; step > 0; step >>= 1) {
    __syncthreads();
    if (threadIdx.x < step) parts[threadIdx.x] += parts[threadIdx.x + step];
  }
  if (threadIdx.x == 0) y[blockIdx.x] = parts[0];
}

extern "C" __global__ void vector_copies(float4* y, const float4* x) { y[AT] = x[AT]; }

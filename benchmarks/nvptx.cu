// Three of Kairo's kernels as a CUDA programmer would tune them. Sizes are multiples of the tiles.

__device__ float shape(float x, float drive) { return tanhf(x * drive) + 0.5f * x; }

extern "C" __global__ void __launch_bounds__(256)
saturate_all(const float4* __restrict__ x, float4* __restrict__ y, float drive, int quads) {
  int i = blockIdx.x * 256 + threadIdx.x;
  if (i >= quads) return;
  float4 v = x[i];
  y[i] = make_float4(shape(v.x, drive), shape(v.y, drive), shape(v.z, drive), shape(v.w, drive));
}

__device__ float relax(float own, float around) { return own + 0.2f * (around - 4 * own); }

extern "C" __global__ void __launch_bounds__(256)
heat(const float* __restrict__ u, float* __restrict__ next, int rows, int columns) {
  int column = 4 * (blockIdx.x * 32 + threadIdx.x), row = blockIdx.y * 8 + threadIdx.y;
  if (row >= rows || column >= columns) return;
  const float* at = u + (size_t)row * columns + column;
  float4 own = *(const float4*)at;
  float4 up = *(const float4*)(row ? at - columns : at);
  float4 down = *(const float4*)(row + 1 < rows ? at + columns : at);
  float left = column ? at[-1] : own.x, right = column + 4 < columns ? at[4] : own.w;
  *(float4*)(next + (at - u)) =
      make_float4(relax(own.x, up.x + down.x + left + own.y), relax(own.y, up.y + down.y + own.x + own.z),
                  relax(own.z, up.z + down.z + own.y + own.w), relax(own.w, up.w + down.w + own.z + right));
}

// Tiles of 64 x 64 through shared memory, and 4 x 4 sums in each thread.
extern "C" __global__ void __launch_bounds__(256)
product(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, int n) {
  __shared__ __align__(16) float left[16][64], right[16][64];
  int t = threadIdx.x, row = t / 16 * 4, column = t % 16 * 4;
  float sums[4][4] = {};
  for (int start = 0; start < n; start += 16) {
    float4 part = *(const float4*)&a[(size_t)(blockIdx.y * 64 + t / 4) * n + start + t % 4 * 4];
    left[t % 4 * 4][t / 4] = part.x, left[t % 4 * 4 + 1][t / 4] = part.y;
    left[t % 4 * 4 + 2][t / 4] = part.z, left[t % 4 * 4 + 3][t / 4] = part.w;
    *(float4*)&right[t / 16][column] = *(const float4*)&b[(size_t)(start + t / 16) * n + blockIdx.x * 64 + column];
    __syncthreads();
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) sums[i][j] += left[k][row + i] * right[k][column + j];
    __syncthreads();
  }
  for (int i = 0; i < 4; i++)
    *(float4*)&c[(size_t)(blockIdx.y * 64 + row + i) * n + blockIdx.x * 64 + column] =
        make_float4(sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
}

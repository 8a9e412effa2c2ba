// What nvcc takes, and clang by itself refuses or gets wrong.
#include <cuda_profiler_api.h>
#include <omp.h>
#include <cuda/barrier>

#if __CUDACC_VER_MAJOR__ < 12
#error the version of the toolkit is not known
#endif

#define LANE(result) asm("mov.u32 %0, %laneid;" : "=r"(result))

inline __host__ __device__ float lerp(float a, float b, float t) { return a + t * (b - a); }

int on_the_host(float x, unsigned n) {
  int narrowed[] = {n};
  return max(x, 1.0) + min(n, 4) + isfinite(x) + clock() + omp_get_max_threads() + narrowed[0];
}

extern "C" __global__ void cache_hints(float* y, const float* x) {
  float* own = y + threadIdx.x;
  __stcg(own, __ldca(x + threadIdx.x));
  __stcs(own, __ldcs(own) + 1);
  __stwb(own, __ldcs(own) + __ldlu(x + threadIdx.x));
}

extern "C" __global__ void lanes(unsigned* y) {
  unsigned lane, thread;
  LANE(lane);
  asm("mov.u32 %0,"
      "%tid.x;" : "=r"(thread));
  y[threadIdx.x] = __nv_bswap32(1000 * lane + thread);
}

extern "C" __global__ void roots(float* y, const float* x) { y[threadIdx.x] = sqrtf(fabsf(x[threadIdx.x])); }

struct Total { float sum = 0; __device__ ~Total() { sum = -1; } };
extern "C" __global__ void shared_objects(float* y, const float* x) {
  static __shared__ Total totals[64], last;
  totals[threadIdx.x].sum = x[threadIdx.x];
  if (threadIdx.x == 0) last.sum = lerp(0, 4, 0.5f);
  __syncthreads();
  y[threadIdx.x] = totals[63 - threadIdx.x].sum * last.sum;
}

__global__ void only_compiled() {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  init(&barrier, 1);
}

// Dynamic shared memory follows the static, and is still aligned for vectors.
extern "C" __global__ void aligned_shared(float4* y, const float4* x) {
  __shared__ volatile float first;
  extern __shared__ float rest[];
  reinterpret_cast<float4*>(rest)[threadIdx.x] = x[threadIdx.x];
  if (threadIdx.x == 0) first = 0;
  __syncthreads();
  y[threadIdx.x] = reinterpret_cast<float4*>(rest)[15 - threadIdx.x + int(first)];
}

struct Shape { __device__ virtual float area() const = 0; float side; };
struct Square : Shape { __device__ float area() const override { return side * side; } };
extern "C" __global__ void virtual_calls(float* y, const float* x) {
  Square square;
  square.side = x[threadIdx.x];
  Shape* volatile shape = &square;
  y[threadIdx.x] = shape->area();
}

// A table in a parameter, which a method reads at any index, needs no copy.
struct Table { float values[32]; __device__ float at(int k) const { return values[k % 32]; } };
extern "C" __global__ void table_in_a_parameter(float* y, Table table) { y[threadIdx.x] = table.at(threadIdx.x); }

// Device functions that stay functions, with arguments that need an address.
union Mixed { struct { char tag; float value; } tagged; float both[2]; };
__device__ __noinline__ float pick(Table table, Mixed mixed, int k) { return k > 0 ? table.at(k) + mixed.both[k % 2] : 0; }
extern "C" __global__ void addressed_arguments(float* y, Table table, Mixed mixed) {
  y[threadIdx.x] = pick(table, mixed, threadIdx.x);
}

// A union keeps data where its first member has padding.
struct Outer { char count; Mixed all[2]; };
struct Maker { __device__ virtual Mixed make(float x) { Mixed made; made.both[0] = x; return made; } };
struct Named { __device__ virtual int name() { return 1; } };
struct Doubler : Named, Maker { __device__ Mixed make(float x) override { return Maker::make(2 * x); } };
__device__ __noinline__ Outer both_of(Maker* maker, float x) { return {2, {Maker().make(x), maker->make(x)}}; }
extern "C" __global__ void returned_unions(float* y, const float* x) {
  Doubler doubler;
  Maker* volatile maker = &doubler;
  maker->make(0);
  Outer outer = both_of(maker, x[threadIdx.x]);
  y[threadIdx.x] = outer.all[0].both[0] + outer.all[1].both[0];
}

extern "C" __global__ void wide_integers(float* y, const float* x) {
  y[threadIdx.x] = __int128(x[threadIdx.x] * 0x1p90f) / 3 * 0x1p-90f;
}

__global__ void stack_of_any_size(float* y, int count) {
  float* own = static_cast<float*>(alloca(4 * count));
  for (int k = 0; k < count; k++) own[k] = y[k];
  y[0] = own[threadIdx.x];
}

__constant__ float weights[4];
__managed__ int calls;
__device__ const float* const last_weight = weights + 3;
namespace tables {
enum Mode { plain, doubled };
template <class T, unsigned Size, Mode How> __global__ void weigh(T* y) {
  y[threadIdx.x] = weights[threadIdx.x % Size] * (How + 1) + *last_weight;
  atomicAdd(&calls, 1);
}
void launch(float* y, int* z) { weigh<float, 4, doubled><<<1, 64>>>(y); weigh<int, 2, plain><<<1, 64>>>(z); }
}

extern "C" __global__ void chosen_texture(float* y, cudaTextureObject_t a, cudaTextureObject_t b) {
  y[threadIdx.x] = tex2D<float>(threadIdx.x % 2 ? a : b, 0.5f, 1.5f);
}
extern "C" __global__ void chosen_surface(cudaSurfaceObject_t a, cudaSurfaceObject_t b) {
  cudaSurfaceObject_t own = threadIdx.x ? a : b;
  surf1Dwrite(surf1Dread<float>(own, 4) + 1, own, 0);
}

#define SAMPLE(name, Place, ...) extern "C" __global__ void name(float* y, const Place* places, cudaTextureObject_t t) { \
  Place at = places[threadIdx.x]; y[threadIdx.x] = __VA_ARGS__; }
SAMPLE(sample1, float, tex1D<float>(t, at))
SAMPLE(sample2, float2, tex2D<float>(t, at.x, at.y))
SAMPLE(sample3, float3, tex3D<float>(t, at.x, at.y, at.z))

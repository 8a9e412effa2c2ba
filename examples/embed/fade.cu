extern "C" __global__ void fade_in(float* samples, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) samples[i] *= float(i) / count;
}

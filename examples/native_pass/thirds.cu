extern "C" __global__ void thirds(float* x) { x[threadIdx.x] /= 3; }

/* Launches a kernel of the bundle's PTX through the CUDA driver API, and checks its result. */
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

enum { COUNT = 1000, THREADS = 128 };

#define CHECK(call)                                            \
  do {                                                         \
    int status = (call);                                       \
    if (status) {                                              \
      fprintf(stderr, "%s failed with %d\n", #call, status);   \
      return 1;                                                \
    }                                                          \
  } while (0)

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: launch FILE.ptx\n"), 2;
  CUdevice device;
  CUcontext context;
  CUmodule module;
  CUfunction fade_in;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, 0));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxPushCurrent_v2(context));
  CHECK(cuModuleLoad(&module, argv[1]));
  CHECK(cuModuleGetFunction(&fade_in, module, "fade_in"));

  float samples[COUNT];
  for (int i = 0; i < COUNT; i++) samples[i] = 2;
  int count = COUNT;
  CUdeviceptr on_device;
  void *arguments[] = {&on_device, &count};
  CHECK(cuMemAlloc_v2(&on_device, sizeof samples));
  CHECK(cuMemcpyHtoD_v2(on_device, samples, sizeof samples));
  CHECK(cuLaunchKernel(fade_in, (COUNT + THREADS - 1) / THREADS, 1, 1, THREADS, 1, 1, 0, NULL, arguments, NULL));
  CHECK(cuMemcpyDtoH_v2(samples, on_device, sizeof samples));
  CHECK(cuMemFree_v2(on_device));
  CHECK(cuModuleUnload(module));
  CHECK(cuCtxPopCurrent_v2(&context));

  printf("faded: %g %g %g\n", samples[0], samples[250], samples[500]);
  return !(samples[0] == 0 && samples[250] == 0.5f && samples[500] == 1);
}

/* The NVIDIA driver, which is opened at run time, and what the handles in one of its contexts share. */
#pragma once

#include "../runtime.h"

/* Each takes only integers and pointers, and returns a status. */
#define DRIVER_FUNCTIONS(X) \
  X(cuInit, unsigned) \
  X(cuGetErrorString, int, const char **) \
  X(cuDeviceGet, int *, int) \
  X(cuDeviceGetAttribute, int *, int, int) \
  X(cuDevicePrimaryCtxRetain, void **, int) \
  X(cuCtxGetCurrent, void **) \
  X(cuCtxGetDevice, int *) \
  X(cuCtxPushCurrent_v2, void *) \
  X(cuCtxPopCurrent_v2, void **) \
  X(cuModuleLoadData, void **, const void *) \
  X(cuModuleUnload, void *) \
  X(cuModuleGetFunction, void **, void *, const char *) \
  X(cuFuncSetAttribute, void *, int, int) \
  X(cuMemAlloc_v2, void **, size_t) \
  X(cuMemFree_v2, void *) \
  X(cuMemcpyAsync, void *, const void *, size_t, void *) \
  X(cuMemsetD8Async, void *, unsigned char, size_t, void *) \
  X(cuEventCreate, void **, unsigned) \
  X(cuEventDestroy_v2, void *) \
  X(cuEventRecord, void *, void *) \
  X(cuStreamWaitEvent, void *, void *, unsigned) \
  X(cuStreamSynchronize, void *) \
  X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **)

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
extern struct Driver { DRIVER_FUNCTIONS(DECLARE) } driver;

/* Turns the driver's status into ours, with a message. */
int checked(Handle *self, const char *function, int status);
#define CALL(function, ...) checked(self, #function, driver.function(__VA_ARGS__))

typedef struct Loaded {
  struct Loaded *next;
  void *context, *module;
  int64_t users, most_shared;
  void *handles[]; /* each kernel's function, and then each table's address */
} Loaded;

/* The current context, or with none, the first GPU's primary one. */
int find_context(Handle *self, void **context);
/* The context is current in both. */
int load_scene(Handle *self, void *context, Loaded **result);
void release_scene(Handle *self, Loaded *loaded);

/* Opens the driver, and loads a scene's kernels and tables once for each context. */
#include "driver.h"

enum { OUT_OF_MEMORY = 2, MOST_SHARED_BYTES = 97, DYNAMIC_SHARED_BYTES = 8 };

struct Driver driver;
static Loaded *every_loaded;
static atomic_flag is_busy = ATOMIC_FLAG_INIT;

static void lock(void) {
  for (int64_t spin = 0; atomic_flag_test_and_set(&is_busy); spin++) wait_a_moment(spin);
}
static void unlock(void) { atomic_flag_clear(&is_busy); }

int checked(Handle *self, const char *function, int status) {
  if (!status) return KAIRO_OK;
  const char *reason = NULL;
  driver.cuGetErrorString(status, &reason);
  runtime_refuse(self, "the NVIDIA driver reports: %s failed: %s", function, reason ? reason : "an unknown error");
  return status == OUT_OF_MEMORY ? KAIRO_OUT_OF_MEMORY : KAIRO_DEVICE_ERROR;
}

static int start_driver(Handle *self) {
  static bool has_started;
  if (has_started) return KAIRO_OK;
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  const char *missing = library ? NULL : "libcuda.so.1";
#define LOOK_UP(name, ...) if (!missing && !(driver.name = dlsym(library, #name))) missing = #name;
  DRIVER_FUNCTIONS(LOOK_UP)
  if (missing) {
    runtime_refuse(self, "no NVIDIA driver was found: %s is missing", missing);
    return KAIRO_DEVICE_ERROR;
  }
  TRY(CALL(cuInit, 0));
  has_started = true;
  return KAIRO_OK;
}

int find_context(Handle *self, void **context) {
  lock();
  int status = start_driver(self), device;
  unlock();
  TRY(status);
  TRY(CALL(cuCtxGetCurrent, context));
  if (*context) return KAIRO_OK;
  TRY(CALL(cuDeviceGet, &device, 0));
  return CALL(cuDevicePrimaryCtxRetain, context, device);
}

static int fill(Handle *self, Loaded *loaded) {
  const Scene *scene = self->scene;
  int device, most_shared, status = KAIRO_OK;
  TRY(CALL(cuCtxGetDevice, &device));
  TRY(CALL(cuDeviceGetAttribute, &most_shared, MOST_SHARED_BYTES, device));
  loaded->most_shared = most_shared;
  /* The driver refuses those that are too new for it or for the GPU. */
  for EACH(text, scene->modules)
    if (!(status = CALL(cuModuleLoadData, &loaded->module, *text))) break;
  TRY(status);
  void **handle = loaded->handles;
  for EACH(kernel, scene->kernels) {
    TRY(CALL(cuModuleGetFunction, handle, loaded->module, kernel->name));
    if (kernel->shared && kernel->shared <= most_shared)
      TRY(CALL(cuFuncSetAttribute, *handle, DYNAMIC_SHARED_BYTES, kernel->shared));
    handle++;
  }
  for EACH(table, scene->tables) {
    TRY(CALL(cuMemAlloc_v2, handle, max(table->bytes, 1)));
    TRY(CALL(cuMemcpyAsync, *handle++, table->data, table->bytes, NULL));
  }
  return CALL(cuStreamSynchronize, NULL);
}

static void unload(const Scene *scene, Loaded *loaded) {
  for (int64_t table = 0; table < scene->tables.count; table++)
    if (loaded->handles[scene->kernels.count + table]) driver.cuMemFree_v2(loaded->handles[scene->kernels.count + table]);
  if (loaded->module) driver.cuModuleUnload(loaded->module);
  free(loaded);
}

static int find_or_load(Handle *self, void *context, Loaded **result) {
  const Scene *scene = self->scene;
  Loaded *loaded = every_loaded;
  while (loaded && loaded->context != context) loaded = loaded->next;
  if (!loaded) {
    if (!(loaded = calloc(1, sizeof *loaded + 8 * (scene->kernels.count + scene->tables.count)))) return KAIRO_OUT_OF_MEMORY;
    int status = fill(self, loaded);
    if (status) {
      unload(scene, loaded);
      return status;
    }
    loaded->context = context;
    loaded->next = every_loaded;
    every_loaded = loaded;
  }
  loaded->users++;
  *result = loaded;
  return KAIRO_OK;
}

int load_scene(Handle *self, void *context, Loaded **result) {
  lock();
  int status = find_or_load(self, context, result);
  unlock();
  return status;
}

void release_scene(Handle *self, Loaded *loaded) {
  lock();
  if (--loaded->users == 0) {
    Loaded **link = &every_loaded;
    while (*link != loaded) link = &(*link)->next;
    *link = loaded->next;
    unload(self->scene, loaded);
  }
  unlock();
}

/* A handle's memory and launches, on an NVIDIA GPU. All of a handle's work is in one order, whichever streams
   it is queued on. */
#include "driver.h"

enum { EVENT_WITHOUT_TIMING = 2 };

struct Gpu {
  void *context, *stream;
  void *done; /* an event, after the handle's last work */
  Loaded *loaded;
  int64_t depth, has_published;
  double published[]; /* the params, as the GPU has them */
};

/* Work between these two goes to the outermost one's stream. A failure here shows in the work's own calls. */
static void begin(Handle *self, void *stream) {
  Gpu *gpu = self->gpu;
  if (gpu->depth++) return;
  gpu->stream = stream;
  driver.cuCtxPushCurrent_v2(gpu->context);
  if (gpu->done) driver.cuStreamWaitEvent(stream, gpu->done, 0);
}

static int end(Handle *self, int status) {
  Gpu *gpu = self->gpu;
  if (--gpu->depth) return status;
  if (gpu->done) driver.cuEventRecord(gpu->done, gpu->stream);
  void *context;
  driver.cuCtxPopCurrent_v2(&context);
  return status;
}

static int load(Handle *self) {
  Gpu *gpu = self->gpu;
  const Scene *scene = self->scene;
  TRY(CALL(cuEventCreate, &gpu->done, EVENT_WITHOUT_TIMING));
  TRY(load_scene(self, gpu->context, &gpu->loaded));
  self->shared = gpu->loaded->most_shared;
  void **address = gpu->loaded->handles + scene->kernels.count;
  for EACH(table, scene->tables) *pointer(self, table->slot) = *address++;
  return allocate_memory(self, (void **)&self->device_params, max(param_bytes(self), 1));
}

int open_device(Handle *self) {
  void *context;
  TRY(find_context(self, &context));
  if (!(self->gpu = calloc(1, sizeof(Gpu) + param_bytes(self)))) return KAIRO_OUT_OF_MEMORY;
  self->gpu->context = context;
  begin(self, NULL);
  return end(self, load(self));
}

void close_device(Handle *self) {
  Gpu *gpu = self->gpu;
  if (!gpu) return;
  begin(self, NULL);
  free_memory(self, self->device_params);
  if (gpu->loaded) release_scene(self, gpu->loaded);
  if (gpu->done) driver.cuEventDestroy_v2(gpu->done);
  gpu->done = NULL;
  end(self, KAIRO_OK);
  free(gpu);
}

const char *orphan_message(Handle *self) {
  static _Thread_local char message[MESSAGE_BYTES];
  if (self) memcpy(message, message_of(self), MESSAGE_BYTES);
  return *message ? message : "the handle is NULL";
}

int allocate_memory(Handle *self, void **memory, int64_t bytes) {
  begin(self, NULL);
  return end(self, CALL(cuMemAlloc_v2, memory, bytes));
}

void free_memory(Handle *self, void *memory) {
  if (!memory) return;
  begin(self, NULL);
  driver.cuStreamSynchronize(self->gpu->stream);
  end(self, driver.cuMemFree_v2(memory));
}

void clear_memory(Handle *self, void *memory, int64_t bytes) {
  begin(self, NULL);
  end(self, driver.cuMemsetD8Async(memory, 0, bytes, self->gpu->stream));
}

int move_memory(Handle *self, void *to, const void *from, int64_t bytes) {
  return CALL(cuMemcpyAsync, to, from, bytes, self->gpu->stream);
}

int copy_memory(Handle *self, void *to, const void *from, int64_t bytes) {
  begin(self, NULL);
  int status = move_memory(self, to, from, bytes);
  return end(self, status ? status : CALL(cuStreamSynchronize, self->gpu->stream));
}

/* The driver takes its own copy of ordinary memory before it returns. */
int publish_params(Handle *self) {
  Gpu *gpu = self->gpu;
  int64_t bytes = param_bytes(self);
  if (!bytes || (gpu->has_published && memcmp(gpu->published, self->params, bytes) == 0)) return KAIRO_OK;
  gpu->has_published = false;
  TRY(move_memory(self, self->device_params, self->params, bytes));
  memcpy(gpu->published, self->params, bytes);
  gpu->has_published = true;
  return KAIRO_OK;
}

void commit_memory(Handle *self UNUSED, void *memory UNUSED, int64_t bytes UNUSED) {}

int run_on_device(Handle *self, int (*work)(Handle *, const Arguments *), const Arguments *args) {
  begin(self, args ? ((void *const *)args)[self->scene->argument_words - 1] : NULL);
  return end(self, work(self, args));
}

int runtime_launch(Handle *self, int64_t number, int64_t *arguments, int64_t blocks) {
  const Kernel *kernel = &self->scene->kernels.at[number];
  if (blocks > INT32_MAX) return runtime_refuse(self, "the kernel %s cannot have %ld blocks", kernel->name, blocks);
  void *pointers[kernel->arguments + 1], *function = self->gpu->loaded->handles[number];
  for (int64_t k = 0; k < kernel->arguments; k++) pointers[k] = &arguments[k];
  return CALL(cuLaunchKernel, function, blocks, 1, 1, kernel->threads, 1, 1, kernel->shared, self->gpu->stream, pointers, NULL);
}

/* The library has no threads, and no call of it takes long. These keep the interface whole. */
kairo_pool *runtime_pool(void) { return NULL; }
void runtime_watch(const void *host UNUSED) {}
void runtime_profile(void *table UNUSED) {}

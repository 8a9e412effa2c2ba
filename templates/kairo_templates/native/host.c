/* A handle's memory and calls, on a CPU. */
#include "runtime.h"

enum { CACHE_LINE = 64, PAGE = 4096, LARGE_BUFFER = 4 << 20 };

int open_device(Handle *self) {
  self->pool = runtime_pool();
  self->level = processor_level();
  self->device_params = self->params;
  for EACH(table, self->scene->tables) *pointer(self, table->slot) = (void *)table->data;
  return KAIRO_OK;
}

void close_device(Handle *self UNUSED) {}

const char *orphan_message(Handle *self UNUSED) { return "the handle is NULL"; }

int allocate_memory(Handle *self UNUSED, void **memory, int64_t bytes) {
  bool is_large = (uint64_t)bytes >= LARGE_BUFFER;
  if (posix_memalign(memory, is_large ? PAGE : CACHE_LINE, bytes)) return KAIRO_OUT_OF_MEMORY;
  if (is_large) madvise(*memory, bytes, MADV_HUGEPAGE); /* far fewer page faults */
  return KAIRO_OK;
}

void free_memory(Handle *self UNUSED, void *memory) { free(memory); }

void clear_memory(Handle *self UNUSED, void *memory, int64_t bytes) { memset(memory, 0, bytes); }

int copy_memory(Handle *self UNUSED, void *to, const void *from, int64_t bytes) {
  memcpy(to, from, bytes);
  return KAIRO_OK;
}

int move_memory(Handle *self, void *to, const void *from, int64_t bytes) { return copy_memory(self, to, from, bytes); }

int publish_params(Handle *self UNUSED) { return KAIRO_OK; }

void commit_memory(Handle *self UNUSED, void *memory, int64_t bytes) {
  volatile char *each = memory;
  for (int64_t offset = 0; offset < bytes; offset += PAGE) each[offset] = each[offset];
  if (bytes) each[bytes - 1] = each[bytes - 1];
}

int run_on_device(Handle *self, int (*work)(Handle *, const Arguments *), const Arguments *args) {
  if (self->scene->counts_workers) self->workers = allowed_threads(self->threads);
  Watch watch = {0}, *outer = swap_watch(&watch);
  self->watch = &watch;
  self->launches = 0;
  femode_t callers_mode = use_default_mode();
  int status = work(self, args);
  fesetmode(&callers_mode);
  swap_watch(outer);
  return status;
}

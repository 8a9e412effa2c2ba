/* Makes, clears and copies a handle, and keeps its memory and its message. */
#include "runtime.h"

#define LARGEST_BATCH (INT64_C(1) << 32)

int runtime_refuse(Handle *self, const char *format, ...) {
  /* The host's locale may have a decimal comma. */
  locale_t plain = newlocale(0, "C", NULL), hosts = uselocale(plain);
  va_list values;
  va_start(values, format);
  vsnprintf(message_of(self), MESSAGE_BYTES, format, values);
  va_end(values);
  uselocale(hosts);
  freelocale(plain);
  return KAIRO_INVALID;
}

const char *runtime_message(Handle *self) { return self ? message_of(self) : orphan_message(NULL); }

/* Buffers only grow. They lose what they held, except in a rehearsal, which may come in the midst of a stream. */
int runtime_reserve(Handle *self, Slot address, Slot capacity, int64_t bytes) {
  if ((uint64_t)bytes <= (uint64_t)*variable(self, capacity)) return KAIRO_OK;
  void **memory = pointer(self, address), *larger = NULL;
  if (!self->is_rehearsing) {
    free_memory(self, *memory);
    *memory = NULL;
    *variable(self, capacity) = 0;
  }
  int status = allocate_memory(self, &larger, bytes);
  if (status == KAIRO_OUT_OF_MEMORY) runtime_refuse(self, "out of memory: %ld bytes could not be allocated", bytes);
  if (status) return status;
  if (*memory) status = copy_memory(self, larger, *memory, *variable(self, capacity));
  free_memory(self, *memory);
  *memory = larger;
  *variable(self, capacity) = bytes;
  return status;
}

/* For Python, which keeps a small handle from call to call. */
int64_t runtime_reserved(Handle *self) {
  int64_t bytes = 0;
  for EACH(buffer, self->scene->buffers) bytes += *variable(self, buffer->capacity);
  return bytes;
}

void runtime_reset(Handle *self) {
  memset(&self->stream, 0, sizeof self->stream);
  for EACH(slot, self->scene->counters) *variable(self, *slot) = 0;
  for EACH(buffer, self->scene->state) {
    int64_t bytes = *variable(self, buffer->capacity);
    if (bytes) clear_memory(self, *pointer(self, buffer->address), bytes);
  }
  set_defaults(self);
}

void runtime_destroy(Handle *self) {
  if (!self) return;
  runtime_destroy(self->vjp);
  for EACH(buffer, self->scene->buffers) free_memory(self, *pointer(self, buffer->address));
  close_device(self);
  free(self->params);
  free(self);
}

int runtime_create(const Scene *scene, int64_t batch, Handle **result) {
  *result = NULL;
  if (batch < 0 || batch > LARGEST_BATCH) return KAIRO_INVALID;
  Handle *self = calloc(8 * scene->slots + MESSAGE_BYTES, 1);
  if (!self) return KAIRO_OUT_OF_MEMORY;
  *self = (Handle){.scene = scene, .batch = batch, .instances = max(batch, 1)};
  /* `vet_params` keeps two more sets of values after the first. */
  self->params = calloc(scene->vet ? 3 : 1, max(param_bytes(self), 1));
  int status = self->params ? open_device(self) : KAIRO_OUT_OF_MEMORY;
  if (status || (status = scene->open(self))) {
    orphan_message(self);
    runtime_destroy(self);
    return status;
  }
  runtime_reset(self);
  *result = self;
  return KAIRO_OK;
}

void runtime_use_pool(Handle *self, kairo_pool *pool) { self->pool = pool ? pool : runtime_pool(); }

/* Saved state starts with this. */
typedef struct { int64_t identity, batch; } Label;

static Label label_of(Handle *self) {
  Label label = {.batch = self->batch};
  memcpy(&label.identity, self->scene->identity, sizeof label.identity);
  return label;
}

/* Goes through saved state. With no `data` it only counts the bytes. */
typedef struct {
  char *data;
  int64_t offset;
  bool is_saving;
  int status;
} Cursor;

static void transfer(Cursor *cursor, void *own, int64_t bytes) {
  if (cursor->data && bytes) {
    char *saved = cursor->data + cursor->offset;
    memcpy(cursor->is_saving ? saved : own, cursor->is_saving ? own : saved, bytes);
  }
  cursor->offset += bytes;
}

static void transfer_buffer(Handle *self, Cursor *cursor, const Buffer *buffer, int64_t bytes) {
  if (cursor->data && bytes && !cursor->status) {
    void *saved = cursor->data + cursor->offset, *own = *pointer(self, buffer->address);
    cursor->status = copy_memory(self, cursor->is_saving ? saved : own, cursor->is_saving ? own : saved, bytes);
  }
  cursor->offset += bytes;
}

static int transfer_state(Handle *self, Cursor *cursor) {
  const Scene *scene = self->scene;
  transfer(cursor, &self->stream, sizeof self->stream);
  transfer(cursor, self->params, param_bytes(self));
  for EACH(slot, scene->counters) transfer(cursor, variable(self, *slot), 8);
  for EACH(buffer, scene->state) transfer_buffer(self, cursor, buffer, *variable(self, buffer->capacity));
  for EACH(buffer, scene->growing) {
    int64_t bytes = *variable(self, buffer->used); /* one of the counters, and so restored by now */
    TRY(runtime_reserve(self, buffer->address, buffer->capacity, bytes));
    transfer_buffer(self, cursor, buffer, bytes);
  }
  return cursor->status;
}

int64_t runtime_save(Handle *self, void *data) {
  Cursor cursor = {.data = data, .is_saving = true};
  Label label = label_of(self);
  transfer(&cursor, &label, sizeof label);
  return transfer_state(self, &cursor) ? -1 : cursor.offset;
}

int runtime_restore(Handle *self, const void *data) {
  if (!self) return KAIRO_INVALID;
  if (!data) return runtime_refuse(self, "the saved state is NULL");
  Cursor cursor = {.data = (char *)data};
  Label saved, own = label_of(self);
  transfer(&cursor, &saved, sizeof saved);
  if (saved.identity != own.identity) return runtime_refuse(self, "the state was not saved by this build of the library");
  if (saved.batch != own.batch)
    return runtime_refuse(self, "the state is that of %ld instances, but the handle has %ld", saved.batch, own.batch);
  int status = transfer_state(self, &cursor);
  if (status) runtime_reset(self);
  return status;
}

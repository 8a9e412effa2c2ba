/* Allocates ahead all that blocks up to some length will need, by rehearsing the plan's allocations. */
#include "runtime.h"

#define LONGEST_BLOCK (INT64_C(1) << 32)

/* What a block needs grows with its length. A block of sizes that the scene refuses needs nothing. */
static int rehearse(Handle *self) {
  const Scene *scene = self->scene;
  for EACH(slot, scene->counters) *variable(self, *slot) = 0;
  self->count = self->longest_block;
  scene->imagine(self);
  if (scene->measure(self)) return KAIRO_OK;
  bool has_streams = false;
  for EACH(port, scene->inputs) has_streams |= port->is_stream;
  for EACH(port, scene->inputs) /* for work in place */
    if (port->is_stream || !has_streams)
      TRY(runtime_reserve(self, port->copy.address, port->copy.capacity, bytes_of(self, port, self->batch)));
  scene->stretch(self);
  return scene->prepare(self);
}

/* A smaller tensor may go to other kernels, with buffers of their own. Those choices are made at powers of two. */
static int rehearse_each_size(Handle *self) {
  for (int64_t limit = 1, is_cut = true; is_cut; limit *= 2) {
    is_cut = false;
    for EACH(size, self->scene->sizes) {
      *variable(self, size->given) = min(*variable(self, size->largest), limit);
      is_cut |= *variable(self, size->largest) > limit;
    }
    TRY(rehearse(self));
  }
  return KAIRO_OK;
}

bool note_sizes(Handle *self) {
  bool has_grown = false;
  for EACH(size, self->scene->sizes) {
    has_grown |= *variable(self, size->given) > *variable(self, size->largest);
    *variable(self, size->largest) = max(*variable(self, size->given), *variable(self, size->largest));
  }
  return has_grown;
}

int make_room(Handle *self, const Arguments *args UNUSED) {
  const Scene *scene = self->scene;
  int64_t counters[scene->counters.count + 1], batch = self->batch, workers = self->workers;
  for (int64_t k = 0; k < scene->counters.count; k++) counters[k] = *variable(self, scene->counters.at[k]);
  self->final = self->checked = false;
  self->is_rehearsing = true;
  int status = rehearse_each_size(self);
  self->is_rehearsing = false;
  for (int64_t k = 0; k < scene->counters.count; k++) *variable(self, scene->counters.at[k]) = counters[k];
  self->batch = batch;
  self->workers = workers;
  if (status) {
    /* Nothing may try again for what cannot be had. */
    self->is_prepared = self->longest_block = 0;
    for EACH(size, scene->sizes) *variable(self, size->largest) = 0;
    return status;
  }
  for EACH(buffer, scene->buffers) commit_memory(self, *pointer(self, buffer->address), *variable(self, buffer->capacity));
  return KAIRO_OK;
}

static int make_room_for_what_was_measured(Handle *self, const Arguments *args) {
  note_sizes(self);
  return make_room(self, args);
}

int runtime_prepare(Handle *self, int64_t longest_block) {
  if (!self) return KAIRO_INVALID;
  if (longest_block < 0 || longest_block > LONGEST_BLOCK)
    return runtime_refuse(self, "max_block is %ld, but must be from 0 to %ld", longest_block, LONGEST_BLOCK);
  if (self->scene->whole) return runtime_refuse(self, "%s needs the whole signal, so the scene has no blocks", self->scene->whole);
  self->is_prepared = true;
  self->longest_block = max(longest_block, self->longest_block);
  self->threads = 1;
  if (!self->group) { /* nothing has been measured */
    self->group = self->instances;
    read_integers(self, NULL);
  }
  return run_on_device(self, make_room_for_what_was_measured, NULL);
}

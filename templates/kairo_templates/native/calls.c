/* Measures and runs a block. A refused call changes nothing. */
#include "runtime.h"

static bool is_length(int64_t number) { return number >= 0 && number < INT64_C(1) << 62; }

static void bind_array(Handle *self, const Port *port, const ArrayArgument *array) {
  *pointer(self, port->data) = array->data;
  *variable(self, port->stride) = array->stride;
}

static int bind_input(Handle *self, const Port *port, const ArrayArgument *array) {
  bind_array(self, port, array);
  for (int64_t axis = 0; axis < port->shape.count; axis++) {
    int64_t extent = array->shape[axis];
    if (!is_length(extent))
      return runtime_refuse(self, "axis %ld of '%s' is %ld, which is not a length", axis, port->name, extent);
    *variable(self, port->shape.at[axis]) = extent;
  }
  return KAIRO_OK;
}

int check_struct(Handle *self, const Arguments *args, const Scene *scene) {
  if (!self) return KAIRO_INVALID;
  if (!args) return runtime_refuse(self, "args is NULL");
  int64_t size = 8 * scene->argument_words;
  if (args->size == size) return KAIRO_OK;
  return runtime_refuse(self, "args.size is %ld, not %ld: the header is not this library's", args->size, size);
}

/* Hands the arguments to the plan, which works out the outputs' shapes. */
int measure(Handle *self, const Arguments *args, bool is_final) {
  const Scene *scene = self ? self->scene : NULL;
  TRY(check_struct(self, args, scene));
  if (self->stream.progress == UNFINISHED)
    return runtime_refuse(self, "an earlier block stopped before its end; reset the stream to start again");
  if (self->stream.progress == FLUSHED) return runtime_refuse(self, "the stream has been flushed; reset it to start again");
  if (!is_length(args->samples)) return runtime_refuse(self, "args.samples is %ld, which is not a length", args->samples);
  if (args->group < 0) return runtime_refuse(self, "args.group is %ld, which is not a length", args->group);
  self->threads = args->threads;
  self->count = args->samples;
  self->group = args->group ? args->group : self->instances;
  self->final = is_final;
  self->checked = !args->unchecked;
  for EACH(port, scene->inputs) TRY(bind_input(self, port, array_in(args, port)));
  for EACH(port, scene->outputs) bind_array(self, port, array_in(args, port));
  read_integers(self, args);
  return scene->measure(self);
}

int runtime_measure(Handle *self, Arguments *args, int is_flushing) {
  TRY(measure(self, args, is_flushing));
  for EACH(port, self->scene->outputs)
    for (int64_t axis = 0; axis < port->shape.count; axis++)
      array_in(args, port)->shape[axis] = *variable(self, port->shape.at[axis]);
  return KAIRO_OK;
}

static int run_block(Handle *self, const Arguments *args) {
  const Scene *scene = self->scene;
  bool is_final = self->final;
  if (note_sizes(self) && self->is_prepared) {
    TRY(make_room(self, NULL));
    TRY(measure(self, args, is_final));
  }
  TRY(check_events(self, args));
  TRY(check_params(self, args));
  TRY(take_arrays(self, args));
  TRY(scene->prepare(self));
  TRY(vet_params(self, args));
  /* From here on the state changes, and a failure leaves it half done. */
  self->stream.has_begun = true;
  self->stream.progress = UNFINISHED;
  TRY(run_segments(self, args, scene->segment));
  TRY(scene->finish(self));
  self->stream.progress = is_final ? FLUSHED : OPEN;
  return KAIRO_OK;
}

static int run(Handle *self, const Arguments *args, bool is_final) {
  TRY(measure(self, args, is_final));
  int64_t batch = self->batch;
  int status = run_on_device(self, run_block, args);
  /* A plan that stops early may be in the midst of work on another number of instances. */
  self->batch = batch;
  /* It may also have left a table half made. */
  if (status)
    for EACH(slot, self->scene->caches) *variable(self, *slot) = 0;
  return status;
}

int runtime_process(Handle *self, const Arguments *args) { return run(self, args, false); }

int runtime_flush(Handle *self, const Arguments *args) { return run(self, args, true); }

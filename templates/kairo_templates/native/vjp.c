/* A scene's vector-Jacobian product. It is a scene too, whose handle belongs to that of the scene. */
#include "runtime.h"

enum { MOST_SKIPPED = 31 };

/* Kernels that run for other gradients may yet write to one that is not wanted. */
static int stand_in(Handle *self, const Port *port, ArrayArgument *array, int64_t instances) {
  int64_t bytes = bytes_of(self, port, instances);
  TRY(runtime_reserve(self, port->copy.address, port->copy.capacity, bytes));
  array->data = *pointer(self, port->copy.address);
  array->stride = instances > 1 ? bytes / instances / port->element_bytes : 0;
  for (int64_t axis = 0; axis < port->shape.count; axis++) array->shape[axis] = *variable(self, port->shape.at[axis]);
  return KAIRO_OK;
}

static int run(Handle *self, Arguments *args, int64_t first_cotangent) {
  const Scene *scene = self->scene;
  double skipped = 0;
  *(ParamArgument *)param_in(args, &scene->params.at[scene->params.count - 1]) = (ParamArgument){&skipped, 0};
  TRY(measure(self, args, true));
  for (int64_t k = first_cotangent; k < scene->inputs.count; k++) {
    const Port *port = &scene->inputs.at[k];
    ArrayArgument *cotangent = array_in(args, port);
    if (cotangent->data || !bytes_of(self, port, 1)) continue;
    TRY(stand_in(self, port, cotangent, 1));
    clear_memory(self, cotangent->data, bytes_of(self, port, 1));
  }
  for (int64_t k = 0; k < scene->outputs.count; k++) {
    const Port *port = &scene->outputs.at[k];
    if (array_in(args, port)->data) continue;
    TRY(stand_in(self, port, array_in(args, port), self->batch));
    if (k < MOST_SKIPPED) skipped += 1 << k;
  }
  return runtime_flush(self, args);
}

int runtime_vjp(const Scene *scene, Handle *owner, const Arguments *given) {
  TRY(check_struct(owner, given, scene));
  int status = owner->vjp ? KAIRO_OK : runtime_create(scene, owner->batch, &owner->vjp);
  if (status) {
    runtime_refuse(owner, "the state of the vjp could not be made");
    return status;
  }
  Handle *self = owner->vjp;
  runtime_reset(self);
  self->pool = owner->pool;
  /* A param that is not given has the value that the scene was given last. */
  memcpy(self->params, owner->params, param_bytes(owner));
  self->stream.has_begun = owner->stream.has_begun;
  int64_t words[scene->argument_words];
  status = run(self, memcpy(words, given, sizeof words), owner->scene->inputs.count);
  if (status) memcpy(message_of(owner), message_of(self), MESSAGE_BYTES);
  return status;
}

/* Checks where a block's arrays lie, and copies an input that an output is written over. */
#include "runtime.h"

#define ADDRESS_SPACE (UINT64_C(1) << 56)

/* The memory of an array: `count` pieces of `bytes`, each `step` after the one before. */
typedef struct {
  const char *name;
  int64_t start, step, bytes, count;
  bool is_overwritten;
} Span;

/* It stops at the largest unsigned number. */
static uint64_t product(uint64_t a, uint64_t b) {
  uint64_t result;
  return __builtin_mul_overflow(a, b, &result) ? UINT64_MAX : result;
}

uint64_t bytes_of(Handle *self, const Port *port, int64_t instances) {
  uint64_t bytes = product(instances, port->element_bytes);
  for EACH(extent, port->shape) bytes = product(bytes, *variable(self, *extent));
  return bytes;
}

static int64_t end_of(const Span *span) { return span->start + (span->count - 1) * span->step + span->bytes; }

/* The instances of one array may lie in the gaps between those of the other. */
static bool overlap(const Span *a, const Span *b) {
  if (end_of(a) <= b->start || end_of(b) <= a->start) return false;
  for (int64_t piece = 0; piece < a->count; piece++) {
    int64_t start = a->start + piece * a->step;
    /* Only the first piece of `b` that ends after this one starts needs a look. */
    int64_t lead = start - (b->start + b->bytes), nearest = lead < 0 ? 0 : lead / max(b->step, 1) + 1;
    if (nearest < b->count && b->start + nearest * b->step < start + a->bytes) return true;
  }
  return false;
}

static int find_span(Handle *self, Span *span, const void *data, uint64_t step, uint64_t bytes, int64_t instances) {
  step = instances > 1 ? step : 0;
  int64_t count = !bytes ? 0 : step ? instances : min(instances, 1);
  if (product(count, step > bytes ? step : bytes) >= ADDRESS_SPACE)
    return runtime_refuse(self, "the shape and stride of '%s' reach beyond any memory", span->name);
  if (count && !data) return runtime_refuse(self, "the data of '%s' is NULL", span->name);
  *span = (Span){.name = span->name, .start = (intptr_t)data, .step = step, .bytes = bytes, .count = count};
  return KAIRO_OK;
}

static int64_t instances_of(Handle *self, const Port *port) { return port->is_reduced ? self->groups : self->batch; }

static int check_port(Handle *self, const Arguments *args, const Port *port, bool is_output, Span *span) {
  const ArrayArgument *array = array_in(args, port);
  const char *name = span->name = port->name;
  uint64_t elements = 1;
  for (int64_t axis = 0; axis < port->shape.count; axis++) {
    int64_t extent = *variable(self, port->shape.at[axis]), stated = array->shape[axis];
    if (stated != extent)
      return runtime_refuse(self, "axis %ld of the output '%s' is %ld long, not %ld", axis, name, extent, stated);
    elements = product(elements, extent);
  }
  int64_t stride = array->stride, instances = instances_of(self, port), size = port->element_bytes;
  if (stride < 0) return runtime_refuse(self, "the stride of '%s' is %ld, but cannot be negative", name, stride);
  if (is_output && instances > 1 && (uint64_t)stride < elements)
    return runtime_refuse(self, "the stride of the output '%s' is %ld, but an instance has %ld elements", name, stride, elements);
  return find_span(self, span, array->data, product(stride, size), product(elements, size), instances);
}

static int check_apart(Handle *self, const Span *output, const Span *other) {
  if (!overlap(other, output)) return KAIRO_OK;
  return runtime_refuse(self, "the output '%s' overlaps '%s'", output->name, other->name);
}

static int check_apart_or_in_place(Handle *self, const Span *output, Span *input, int64_t instances) {
  if (!overlap(input, output)) return KAIRO_OK;
  input->is_overwritten = true;
  if (input->start == output->start && (instances <= 1 || input->step == output->step)) return KAIRO_OK;
  return runtime_refuse(
      self, "the output '%s' overlaps the input '%s'; to work in place, give both the same data and stride", output->name,
      input->name);
}

/* Kernels read an input at any place and time, so they get a dense copy. */
static int copy_input(Handle *self, const Port *port, const Span *span) {
  TRY(runtime_reserve(self, port->copy.address, port->copy.capacity, span->count * span->bytes));
  char *from = *pointer(self, port->data), *to = *pointer(self, port->copy.address);
  for (int64_t piece = 0; piece < span->count; piece++)
    TRY(move_memory(self, to + piece * span->bytes, from + piece * span->step, span->bytes));
  *pointer(self, port->data) = to;
  *variable(self, port->stride) = span->step ? span->bytes / port->element_bytes : 0;
  return KAIRO_OK;
}

int take_arrays(Handle *self, const Arguments *args) {
  const Scene *scene = self->scene;
  int64_t input_count = scene->inputs.count, output_count = scene->outputs.count;
  Span events = {.name = "args.events"}, spans[input_count + output_count];
  Span *inputs = spans, *outputs = spans + input_count;
  TRY(find_span(self, &events, args->events, 0, product(args->event_count, sizeof(kairo_event)), 1));
  for (int64_t k = 0; k < input_count; k++) TRY(check_port(self, args, &scene->inputs.at[k], false, &inputs[k]));
  for (int64_t k = 0; k < output_count; k++) {
    const Port *port = &scene->outputs.at[k];
    TRY(check_port(self, args, port, true, &outputs[k]));
    TRY(check_apart(self, &outputs[k], &events));
    for (int64_t input = 0; input < input_count; input++)
      TRY(check_apart_or_in_place(self, &outputs[k], &inputs[input], instances_of(self, port)));
    for (int64_t earlier = 0; earlier < k; earlier++) TRY(check_apart(self, &outputs[k], &outputs[earlier]));
  }
  for (int64_t k = 0; k < input_count; k++)
    if (inputs[k].is_overwritten) TRY(copy_input(self, &scene->inputs.at[k], &inputs[k]));
  return KAIRO_OK;
}

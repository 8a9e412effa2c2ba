/* Params, and the events that change them: the scene's own and the caller's, merged by their samples. */
#include "runtime.h"

static double *row_of(Handle *self, const Param *param) {
  return self->params + (param - self->scene->params.at) * self->instances;
}

static void set_for_all(Handle *self, const Param *param, ParamArgument given) {
  if (!given.data || (given.stride && !self->batch)) return;
  double *row = row_of(self, param);
  for (int64_t instance = 0; instance < self->instances; instance++) row[instance] = given.data[instance * given.stride];
}

static void apply(Handle *self, const kairo_event *event) {
  const Param *param = &self->scene->params.at[event->param];
  if (event->instance < 0) set_for_all(self, param, (ParamArgument){&event->value, 0});
  else row_of(self, param)[event->instance] = event->value;
}

void set_defaults(Handle *self) {
  for EACH(param, self->scene->params) set_for_all(self, param, (ParamArgument){&param->initial, 0});
}

/* A value may not have been checked yet, and C does not define the conversion of all. */
static int64_t saturated(double value) {
  return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : value == value ? (int64_t)value : 0;
}

/* Gives the plan the i32 params. Those in `args` count already, unless that is NULL. */
void read_integers(Handle *self, const Arguments *args) {
  for EACH(param, self->scene->params) {
    if (param->type != I32) continue;
    const double *given = args ? param_in(args, param)->data : NULL;
    *variable(self, param->integer) = saturated(given ? *given : *row_of(self, param));
  }
}

static int check_values(Handle *self, const Param *param, ParamArgument given) {
  const char *name = param->name;
  if (!given.data) return KAIRO_OK;
  if (given.stride < 0)
    return runtime_refuse(self, "the stride of '%s' is %ld, but cannot be negative", name, given.stride);
  for (int64_t instance = 0; instance < (given.stride ? self->batch : 1); instance++) {
    double value = given.data[instance * given.stride];
    if (param->type == F32 && __builtin_isfinite(value) && __builtin_isinf((float)value))
      return runtime_refuse(self, "'%s' is %.15g, which does not fit in float32", name, value);
    if (param->type != I32) continue;
    if (!(value >= INT32_MIN && value <= INT32_MAX && value == (int32_t)value))
      return runtime_refuse(self, "'%s' is %.15g, but must be a whole number that fits in int32", name, value);
    if (value != given.data[0])
      return runtime_refuse(self, "the i32 '%s' is the same for all, but instance %ld has another value", name, instance);
  }
  return KAIRO_OK;
}

int check_params(Handle *self, const Arguments *args) {
  for EACH(param, self->scene->params) {
    const ParamArgument *given = param_in(args, param);
    if (!given->data && !param->has_default && !self->stream.has_begun && !args->event_count)
      return runtime_refuse(self, "the data of '%s' is NULL, and it has no default", param->name);
    TRY(check_values(self, param, *given));
  }
  return KAIRO_OK;
}

static int check_event(Handle *self, const kairo_event *event, int64_t number, int64_t earliest) {
  if (event->sample < earliest || event->sample >= self->samples)
    return runtime_refuse(self, "events[%ld] is at sample %ld: out of order, or outside this block", number, event->sample);
  if (event->param < 0 || event->param >= self->scene->params.count || event->instance < -1 || event->instance >= self->batch)
    return runtime_refuse(self, "events[%ld] names a param or an instance that does not exist", number);
  const Param *param = &self->scene->params.at[event->param];
  if (param->is_steady)
    return runtime_refuse(self, "events[%ld] names '%s', which sets a size or is under a gradient", number, param->name);
  if (param->type == I32 && event->instance >= 0)
    return runtime_refuse(self, "events[%ld] names an instance, but the i32 '%s' is the same for all", number, param->name);
  return check_values(self, param, (ParamArgument){&event->value, 0});
}

int check_events(Handle *self, const Arguments *args) {
  const kairo_event *events = args->events;
  int64_t count = args->event_count;
  if (count < 0) return runtime_refuse(self, "args.event_count is %ld, which is not a length", count);
  if (count && !events) return runtime_refuse(self, "args.events is NULL, but args.event_count is %ld", count);
  for (int64_t number = 0; number < count; number++)
    TRY(check_event(self, &events[number], number, number ? events[number - 1].sample : self->seen));
  return KAIRO_OK;
}

/* Gives the params the block's values, and calls `section` for the stretch from each event to the next. */
int run_segments(Handle *self, const Arguments *args, Section section) {
  static const kairo_event never = {.sample = INT64_MAX};
  const Scene *scene = self->scene;
  for EACH(param, scene->params) set_for_all(self, param, *param_in(args, param));
  int64_t position = self->seen, end = self->samples, events_passed = 0;
  while (true) {
    int64_t fences_passed = self->stream.fences_passed;
    const kairo_event *fence = fences_passed < scene->fences.count ? &scene->fences.at[fences_passed] : &never;
    const kairo_event *event = events_passed < args->event_count ? &args->events[events_passed] : &never;
    int64_t stop = min(min(fence->sample, event->sample), end);
    if (stop > position || stop == end) {
      self->stop = stop;
      self->closing = stop == end;
      read_integers(self, NULL);
      TRY(publish_params(self));
      TRY(section(self));
      if (stop == end) return KAIRO_OK;
    }
    /* At the same sample, the scene's own events come first. */
    bool is_fence = fence->sample <= event->sample;
    apply(self, is_fence ? fence : event);
    self->stream.fences_passed += is_fence;
    events_passed += !is_fence;
    position = stop;
  }
}

enum Values { CURRENT, BEFORE_THE_BLOCK, LAST_VETTED };
static char *values(Handle *self, enum Values which) { return (char *)self->params + which * param_bytes(self); }

static int vet_segment(Handle *self) {
  if (self->has_vetted && memcmp(values(self, CURRENT), values(self, LAST_VETTED), param_bytes(self)) == 0)
    return KAIRO_OK;
  TRY(self->scene->vet(self));
  memcpy(values(self, LAST_VETTED), values(self, CURRENT), param_bytes(self));
  self->has_vetted = true;
  return KAIRO_OK;
}

/* A rehearsal of the block, in which each segment only vets its values. Then the params are as before. */
int vet_params(Handle *self, const Arguments *args) {
  if (!self->scene->vet) return KAIRO_OK;
  /* A tensor that the values are checked against may have changed. */
  if (!self->scene->has_only_streams) self->has_vetted = false;
  int64_t fences_passed = self->stream.fences_passed;
  memcpy(values(self, BEFORE_THE_BLOCK), values(self, CURRENT), param_bytes(self));
  int status = run_segments(self, args, vet_segment);
  memcpy(values(self, CURRENT), values(self, BEFORE_THE_BLOCK), param_bytes(self));
  self->stream.fences_passed = fences_passed;
  return status;
}

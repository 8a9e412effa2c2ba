/* What the compiler tells the runtime about a scene, and the handle that the two share.
   The compiler's side is `scene_description.py`, which has these fields in the same order. */
#pragma once

#include <stdint.h>

#include "common.h"

#define LIST(type) struct { int64_t count; const type *at; }

typedef struct Handle Handle;
typedef struct Watch Watch;
typedef struct Gpu Gpu;

/* A handle is an array of 64-bit words, with one for each variable of the plan. This numbers one. */
typedef int64_t Slot;
/* A section of the compiled plan. It returns a status. */
typedef int (*Section)(Handle *self);
/* One of a kernel's tasks. No two threads of a launch have the same `worker`. */
typedef void (*Task)(void *arguments, int64_t task, int64_t worker);

enum Level { BASELINE, AVX2, AVX512, LEVELS };
enum Type { F64, F32, I32 };

/* Memory that the handle owns. For one that grows with the stream, `used` counts the bytes of state. */
typedef struct { Slot address, capacity, used; } Buffer;

typedef struct {
  const char *name;
  int64_t word; /* where its `data`, `stride` and `shape` start in the caller's arguments */
  int64_t element_bytes;
  int64_t is_reduced; /* it has an array for each group, and not for each instance */
  Slot data, stride;
  LIST(Slot) shape;
  Buffer copy; /* of an input that an output is written over, or for an array that a vjp is not given */
  int64_t is_stream;
} Port;

typedef struct {
  const char *name;
  int64_t word;
  int64_t type, is_steady, has_default;
  double initial;
  Slot integer; /* the plan sees an i32 param as a variable */
} Param;

/* A size that a call gives, and the largest that it has been. */
typedef struct { Slot given, largest; } RunTimeSize;
typedef struct { Slot slot; const void *data; int64_t bytes; } Table;
#ifdef KAIRO_CUDA
typedef struct { const char *name; int64_t threads, shared, arguments; } Kernel;
#else
typedef struct { Task versions[LEVELS]; } Kernel;
#endif

typedef struct {
  const void *identity; /* eight bytes that tell this build's saved state from any other's */
  const char *whole; /* the op that needs the whole signal, or NULL */
  int64_t slots, argument_words;
  Section open, measure, prepare, segment, finish;
  Section vet; /* NULL if no value of a param can be refused */
  Section imagine, stretch; /* for `prepare`: a block of `count` samples, and the most that it can compute */
  int64_t counts_workers, has_only_streams;
  LIST(Port) inputs, outputs;
  LIST(Param) params;
  LIST(kairo_event) fences; /* the scene's own events */
  LIST(Kernel) kernels;
  LIST(char *) modules; /* on a GPU: the PTX for each architecture, the newest first */
  LIST(Table) tables;
  LIST(Buffer) buffers; /* all of them */
  LIST(Buffer) state, growing;
  LIST(Slot) counters; /* they are state too */
  LIST(Slot) caches; /* they say what a table was made for, and are no part of the state */
  LIST(RunTimeSize) sizes;
} Scene;

enum { RESERVED_SLOTS = 32, MESSAGE_BYTES = 2048 };
enum Progress { OPEN, FLUSHED, UNFINISHED };

/* The plan's other variables follow from the slot RESERVED_SLOTS on, and the message follows those. */
struct Handle {
  /* `plan.py` says what these mean. */
  int64_t batch, group, groups, count, final, checked, seen, samples, stop, closing, level, workers, task, worker;
  int64_t shared;
  double *device_params;

  /* The plan does not see these. */
  const Scene *scene;
  double *params; /* on a CPU, the same as `device_params` */
  Gpu *gpu;
  kairo_pool *pool;
  Watch *watch;
  int64_t threads, launches;
  int64_t instances; /* the length of a param's row, which is at least 1 */
  int64_t has_vetted;
  int64_t is_prepared, is_rehearsing, longest_block;
  Handle *vjp;
  struct { int64_t fences_passed, has_begun, progress; } stream;
};
_Static_assert(sizeof(Handle) <= 8 * RESERVED_SLOTS, "the handle's fields reach into the plan's variables");

/* The start of `kairo_NAME_args`, and what follows it for each port and param. The last word is the stream. */
typedef struct {
  int64_t size, threads, samples;
  const kairo_event *events;
  int64_t event_count, group, unchecked;
} Arguments;
typedef struct { char *data; int64_t stride, shape[]; } ArrayArgument;
typedef struct { const double *data; int64_t stride; } ParamArgument;

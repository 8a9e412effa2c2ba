/* What the runtime's files offer one another. The names that start with `runtime_` are for generated code. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "libc.h"
#include "scene.h"

#define EACH(item, list) (__auto_type item = (list).at; item != (list).at + (list).count; item++)
#define BITS_AS(To, From, value) (((union { From from; To to; }){value}).to)
#define UNUSED __attribute__((unused))
/* Return from the caller unless the call succeeds. */
#define TRY(call) do { int status_ = (call); if (status_) return status_; } while (0)

static inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

/* For a thread that waits for another. Yielding is a system call, and so would be slow to notice the end. */
static inline void wait_a_moment(int64_t spin) {
  if (spin % 16 == 15) sched_yield();
#ifdef __x86_64__
  else __builtin_ia32_pause();
#endif
}

static inline int64_t *variable(Handle *self, Slot slot) { return (int64_t *)self + slot; }
static inline void **pointer(Handle *self, Slot slot) { return (void **)self + slot; }
static inline char *message_of(Handle *self) { return (char *)variable(self, self->scene->slots); }
static inline int64_t param_bytes(Handle *self) { return 8 * self->scene->params.count * self->instances; }

static inline ArrayArgument *array_in(const Arguments *args, const Port *port) {
  return (ArrayArgument *)((const int64_t *)args + port->word);
}
static inline const ParamArgument *param_in(const Arguments *args, const Param *param) {
  return (const ParamArgument *)((const int64_t *)args + param->word);
}

/* handle.c */
/* Sets the handle's message, and returns KAIRO_INVALID. */
__attribute__((cold, format(printf, 2, 3))) int runtime_refuse(Handle *self, const char *format, ...);
int runtime_reserve(Handle *self, Slot address, Slot capacity, int64_t bytes);
int runtime_create(const Scene *scene, int64_t batch, Handle **result);
void runtime_reset(Handle *self);

/* calls.c */
int check_struct(Handle *self, const Arguments *args, const Scene *scene);
int measure(Handle *self, const Arguments *args, bool is_final);
int runtime_flush(Handle *self, const Arguments *args);

/* prepare.c */
/* Whether the block that has been measured brings a larger size than any before. */
bool note_sizes(Handle *self);
int make_room(Handle *self, const Arguments *args);

/* What differs between processors: host.c, or cuda/gpu.c. The memory is that which kernels reach. */
int open_device(Handle *self);
void close_device(Handle *self); /* also if it has not opened */
/* Hands on why a handle could not be made. With NULL, it gives the last such reason. */
const char *orphan_message(Handle *self);
int allocate_memory(Handle *self, void **memory, int64_t bytes);
void free_memory(Handle *self, void *memory);
void clear_memory(Handle *self, void *memory, int64_t bytes);
/* Either side may be the host's own. A copy is done on return; a move is only queued, within a block. */
int copy_memory(Handle *self, void *to, const void *from, int64_t bytes);
int move_memory(Handle *self, void *to, const void *from, int64_t bytes);
int publish_params(Handle *self);
/* Has the system back memory with pages now, so that no block waits for them. */
void commit_memory(Handle *self, void *memory, int64_t bytes);
/* `args` may be NULL. */
int run_on_device(Handle *self, int (*work)(Handle *self, const Arguments *args), const Arguments *args);

/* params.c */
void set_defaults(Handle *self);
void read_integers(Handle *self, const Arguments *args);
int check_events(Handle *self, const Arguments *args);
int check_params(Handle *self, const Arguments *args);
int vet_params(Handle *self, const Arguments *args);
int run_segments(Handle *self, const Arguments *args, Section section);

/* arrays.c */
/* Of the port's array in the block that has been measured. It stops at the largest unsigned number. */
uint64_t bytes_of(Handle *self, const Port *port, int64_t instances);
int take_arrays(Handle *self, const Arguments *args);

/* watch.c */
struct Watch {
  atomic_int status; /* whoever wants the call to stop puts its reason here */
  int64_t next_question; /* the time at which to ask the host again */
};
/* Returns 0 if the call goes on. */
int poll_watch(Watch *watch);
/* Makes it the one that this thread's kernels poll, and returns the one that they did. */
Watch *swap_watch(Watch *watch);
int64_t nanoseconds(int clock);

/* processor.c */
enum Level processor_level(void);
/* The threads that a call may use: those that were asked for, or else the caller's processors. */
int64_t allowed_threads(int64_t asked);
/* Round to nearest, keep subnormals and trap on nothing. Returns the mode to go back to. */
femode_t use_default_mode(void);

/* pool.c */
kairo_pool *runtime_pool(void);

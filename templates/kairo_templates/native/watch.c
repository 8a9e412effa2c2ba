/* Stops a call before its end. Each call has a watch, which its threads poll between tasks and within long ones. */
#include "runtime.h"

enum { NANOSECONDS_BETWEEN_QUESTIONS = 100 * 1000 * 1000 };

/* A thread, and a function that gives its call a status: 0 to go on. */
typedef struct {
  pthread_t thread;
  int (*question)(void);
} Host;

static const Host *host;
/* Kernels have no handle, so they find the watch here. A thread's first use of this variable may allocate,
   so it is used only if there is a host. */
static _Thread_local Watch *current;

/* For Python's Ctrl-C. */
void runtime_watch(const Host *given) { host = given; }

int64_t nanoseconds(int clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

int poll_watch(Watch *watch) {
  int status = watch->status;
  if (status || !host || pthread_self() != host->thread) return status;
  int64_t now = nanoseconds(CLOCK_MONOTONIC_COARSE), due = watch->next_question;
  if (now < due) return 0;
  watch->next_question = now + NANOSECONDS_BETWEEN_QUESTIONS;
  if (!due) return 0; /* asking takes Python's lock, so a short call never does */
  femode_t kernels_mode = use_default_mode();
  status = host->question();
  fesetmode(&kernels_mode);
  if (status) watch->status = status;
  return status;
}

/* It is not inlined, so that the compiler cannot reach the variable before the test for a host. */
__attribute__((noinline)) static Watch **place_of_watch(void) {
  __asm__ volatile("");
  return &current;
}

Watch *swap_watch(Watch *watch) {
  if (!host) return NULL;
  Watch **place = place_of_watch(), *outer = *place;
  *place = watch;
  return outer;
}

int runtime_poll(void) { return host ? poll_watch(*place_of_watch()) : 0; }

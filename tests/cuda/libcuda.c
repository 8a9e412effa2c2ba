/* A stand-in for NVIDIA's libcuda.so.1. It keeps each thread's stack of contexts, which must outlive
 * Python to be checked at exit, and forwards every other call to stand_in.py. */

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_CONTEXT = 201, PRIMARY_CONTEXT = 0xC0DE };

typedef uint64_t word;
typedef int (*handler)(const char *function, const word *arguments, int has_context);

static handler forward;
static _Thread_local int depth;
static atomic_int pushed;

void stand_in_forward_to(handler python) { forward = python; }

int stand_in_pushed(void) { return pushed; }

int cuDevicePrimaryCtxRetain(word *context, int device) {
  (void)device;
  *context = PRIMARY_CONTEXT;
  return SUCCESS;
}

int cuCtxPushCurrent_v2(word context) {
  if (context != PRIMARY_CONTEXT) return INVALID_CONTEXT;
  depth++, pushed++;
  return SUCCESS;
}

int cuCtxPopCurrent_v2(word *context) {
  if (depth == 0) return INVALID_CONTEXT;
  depth--, pushed--;
  if (context) *context = PRIMARY_CONTEXT;
  return SUCCESS;
}

__attribute__((destructor)) static void check_at_exit(void) {
  if (pushed) {
    fprintf(stderr, "libcuda stand-in: %d context(s) still pushed at exit\n", pushed);
    _exit(70);
  }
}

/* The calls take only integers and pointers, at most eleven. Those beyond a call's own are ignored. */
#define FORWARD(name)                                                                                  \
  int name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k) {   \
    const word arguments[] = {a, b, c, d, e, f, g, h, i, j, k};                                        \
    return forward(#name, arguments, depth > 0);                                                       \
  }

/* One FORWARD for each function that the installed PyCUDA links to, or that stand_in.py answers. */
#include "forwarded.h"

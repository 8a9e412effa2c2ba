#ifndef KAIRO_COMMON
#define KAIRO_COMMON
enum { KAIRO_OK = 0, KAIRO_INVALID = 1, KAIRO_OUT_OF_MEMORY = 2, KAIRO_DEVICE_ERROR = 4 };

/* From `sample` on, counted from the stream's start, a param has `value`. An `instance` of -1 is all. */
typedef struct {
  int64_t sample, param, instance;
  double value;
} kairo_event;
#endif

#ifndef KAIRO_POOL
#define KAIRO_POOL
/* Threads that handles can share. `run` calls `work(job, seat)` on the calling thread, and on as many others
   as it can spare, up to `threads` in all. It returns when all those calls have. A thread that has the same
   `seat` each time, from 0 up, gets the same part of the work, which is then in its cache. */
typedef struct kairo_pool {
  void (*run)(struct kairo_pool *pool, void (*work)(void *job, int64_t seat), void *job, int64_t threads);
} kairo_pool;
#endif

/* A small thread pool. Workers spin briefly between jobs, then sleep, and leave after a second without work
   or when the library is unloaded. One caller has the pool at a time, and any other works alone. */
#include "runtime.h"

enum { SPINS = 2000, IDLE_SECONDS = 1 };

/* The process that has the pool, or 0. So a lock that a fork has copied shows as stale. */
static _Alignas(64) atomic_int owner;
/* The process that the workers belong to. */
static int home;
static atomic_long workers;
/* The worker that left last, which nobody has joined. */
static _Atomic pthread_t last_to_leave;

static _Alignas(64) sem_t wake_ups;
/* NULL tells the workers to leave. */
static void (*current_work)(void *job, int64_t seat);
static void *current_job;
/* The wake-ups whose work is not yet done. */
static _Alignas(64) atomic_long pending;

static bool wait_for_work(void) {
  for (int spin = 0; spin < SPINS; spin++) {
    if (sem_trywait(&wake_ups) == 0) return true;
    wait_a_moment(spin);
  }
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += IDLE_SECONDS;
  return sem_timedwait(&wake_ups, &deadline) == 0;
}

/* Each worker that leaves waits for the one before it. So once the last has been joined, all are gone. */
static void join_last(pthread_t successor) {
  pthread_t last = atomic_exchange(&last_to_leave, successor);
  if (last) pthread_join(last, NULL);
}

static void *serve(void *seat) {
  while (wait_for_work() && current_work) {
    current_work(current_job, (intptr_t)seat);
    pending--;
  }
  join_last(pthread_self());
  workers--;
  return NULL;
}

static bool lock(void) {
  int process = getpid(), last_owner = owner;
  if (last_owner == process || !atomic_compare_exchange_strong(&owner, &last_owner, process)) return false;
  if (home != process) { /* the first job, or the first after a fork, which copies no thread */
    home = process;
    workers = 0;
    last_to_leave = 0;
    sem_init(&wake_ups, false, 0);
  }
  return true;
}

static void hire(int64_t wanted) {
  pthread_t thread;
  while (workers < wanted && pthread_create(&thread, NULL, serve, (void *)(intptr_t)(workers + 1)) == 0) workers++;
}

static void run(kairo_pool *pool, void (*work)(void *job, int64_t seat), void *job, int64_t threads) {
  (void)pool;
  if (!lock()) {
    work(job, 0);
    return;
  }
  hire(threads - 1);
  current_work = work;
  current_job = job;
  pending = threads - 1;
  for (int64_t helper = 1; helper < threads; helper++) sem_post(&wake_ups);
  work(job, 0);
  /* Wake-ups that no worker took in time are taken back, so nothing waits for a worker that has left. */
  while (sem_trywait(&wake_ups) == 0) pending--;
  for (int64_t spin = 0; pending; spin++) wait_a_moment(spin);
  owner = 0;
}

/* No worker may be in the library's code when that is unmapped. If the pool is in use, the process is exiting. */
__attribute__((destructor)) static void dismiss_workers(void) {
  if (!lock()) return;
  current_work = NULL;
  while (workers > 0) {
    sem_post(&wake_ups);
    sched_yield();
  }
  join_last(0);
}

kairo_pool *runtime_pool(void) {
  static kairo_pool pool = {run};
  return &pool;
}

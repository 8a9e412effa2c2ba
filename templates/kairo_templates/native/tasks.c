/* Shares out the tasks of a launch or a team among the threads of a pool. */
#include "runtime.h"

enum { MOST_SHARES = 64, LAUNCHES_BETWEEN_POLLS = 16 };

/* The tasks are cut into one share for each thread. A thread starts with its own, so that from launch to
   launch it works on what its cache holds, and then helps with the others. */
typedef struct {
  Task task;
  void *arguments;
  int64_t tasks, threads, shares;
  Watch *watch;
  pthread_t caller;
  _Alignas(64) atomic_long joined, working;
  struct { _Alignas(64) atomic_long count; } taken[MOST_SHARES];
} Job;

static void run_shares(Job *job, uint64_t seat, int64_t worker) {
  for (int64_t visited = 0; visited < job->shares; visited++) {
    int64_t share = (seat + visited) % job->shares;
    int64_t first = share * job->tasks / job->shares, last = (share + 1) * job->tasks / job->shares;
    for (int64_t task; (task = first + job->taken[share].count++) < last;) {
      job->task(job->arguments, task, worker);
      if (poll_watch(job->watch)) return;
    }
  }
}

static void work(void *opaque, int64_t seat) {
  Job *job = opaque;
  int64_t worker = job->joined++;
  if (worker >= job->threads) return; /* there is scratch memory for no more */
  if (pthread_self() == job->caller) {
    run_shares(job, seat, worker);
    /* Only this thread can learn of Ctrl-C, so it keeps asking while the others finish. */
    for (int64_t spin = 0; job->working; spin++) {
      poll_watch(job->watch);
      wait_a_moment(spin);
    }
    return;
  }
  job->working++;
  femode_t pools_mode = use_default_mode();
  Watch *outer = swap_watch(job->watch);
  run_shares(job, seat, worker);
  swap_watch(outer);
  fesetmode(&pools_mode);
  job->working--;
}

__attribute__((noinline)) static void run_on_pool(Handle *self, Task task, void *arguments, int64_t tasks, int64_t threads) {
  Job job; /* most of it is never used, and so is not cleared */
  job.task = task;
  job.arguments = arguments;
  job.tasks = tasks;
  job.threads = threads;
  job.shares = min(threads, MOST_SHARES);
  job.watch = self->watch;
  job.caller = pthread_self();
  atomic_init(&job.joined, 0);
  atomic_init(&job.working, 0);
  for (int64_t share = 0; share < job.shares; share++) atomic_init(&job.taken[share].count, 0);
  self->pool->run(self->pool, work, &job, threads);
}

/* Returns 0 if the call goes on. Once it has been stopped, tasks are left out. */
static int run_tasks(Handle *self, Task task, void *arguments, int64_t tasks, int64_t threads) {
  threads = tasks > 1 ? min(allowed_threads(threads), tasks) : 1;
  if (threads > 1) {
    run_on_pool(self, task, arguments, tasks, threads);
  } else {
    task(arguments, 0, 0);
    for (int64_t next = 1; next < tasks && !poll_watch(self->watch); next++) task(arguments, next, 0);
  }
  /* A launch of one task may be tiny, so only some poll. */
  return ++self->launches % LAUNCHES_BETWEEN_POLLS ? self->watch->status : poll_watch(self->watch);
}

typedef struct { atomic_long launches, nanoseconds; } Cost;
static Cost *costs;

/* For `kairo profile`: while the table is set, each kernel adds to its row. */
void runtime_profile(Cost *table) { costs = table; }

int runtime_launch(Handle *self, int64_t kernel, void *arguments, int64_t tasks) {
  Cost *table = costs;
  int64_t start = table ? nanoseconds(CLOCK_MONOTONIC) : 0;
  /* Where there is memory for each worker, no more may run than were counted for that. */
  int64_t threads = self->scene->counts_workers && self->threads != 1 ? self->workers : self->threads;
  int status = run_tasks(self, self->scene->kernels.at[kernel].versions[self->level], arguments, tasks, threads);
  if (table) {
    table[kernel].launches++;
    table[kernel].nanoseconds += nanoseconds(CLOCK_MONOTONIC) - start;
  }
  return status;
}

typedef struct { Handle *handle; Section body; } Team;

/* The task has its own copy of the variables, and its launches stay on its thread. The first that fails
   stops the call, and hands over its message. */
static void run_team_task(void *opaque, int64_t task, int64_t worker) {
  Team *team = opaque;
  int64_t slots = team->handle->scene->slots, words[slots + MESSAGE_BYTES / 8];
  Handle *own = memcpy(words, team->handle, 8 * slots);
  own->task = task;
  own->worker = worker;
  own->threads = 1;
  int status = team->body(own), running = 0;
  if (status && atomic_compare_exchange_strong(&own->watch->status, &running, status))
    memcpy(message_of(team->handle), message_of(own), MESSAGE_BYTES);
}

int runtime_run_team(Handle *self, Section body, int64_t tasks) {
  if (tasks == 1) { /* its launches may then use all threads */
    self->task = self->worker = 0;
    return body(self);
  }
  Team team = {self, body};
  return run_tasks(self, run_team_task, &team, tasks, self->workers);
}

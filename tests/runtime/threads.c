/* Runs scenes from several threads, on each kind of pool. It prints how many results differ from one thread's. */
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "Filter.h"
#include "Square.h"

enum { SIDE = 1024, COUNT = SIDE * SIDE, CALLERS = 3, SPAWNED = 4 };
static float noise[COUNT], expected[2][COUNT];
static atomic_int differences, jobs_of_the_host;

typedef struct { void (*work)(void *, int64_t); void *job; } Call;

static void *make_call(void *call) {
  fesetround(FE_UPWARD);
  ((Call *)call)->work(((Call *)call)->job, 0);
  if (fegetround() != FE_UPWARD) differences++;
  return NULL;
}

/* A careless pool: its threads are too many, have one seat, and round upward. */
static void spawn(kairo_pool *pool, void (*work)(void *, int64_t), void *job, int64_t threads) {
  pthread_t helpers[SPAWNED];
  Call call = {work, job};
  jobs_of_the_host++;
  for (int k = 0; k < SPAWNED; k++) pthread_create(&helpers[k], NULL, make_call, &call);
  work(job, 0);
  for (int k = 0; k < SPAWNED; k++) pthread_join(helpers[k], NULL);
}

static void check(int status) {
  if (status != KAIRO_OK) abort();
}

/* A team of threads computes it. */
static void square(float *y, kairo_pool *pool, int threads) {
  kairo_Square *handle;
  kairo_Square_args args = {.size = sizeof args, .threads = threads, .in_a = {noise, 0, {SIDE, SIDE}}, .out_y = {y}};
  check(kairo_Square_create(1, &handle));
  kairo_Square_use_pool(handle, pool);
  check(kairo_Square_measure(handle, &args, 1));
  check(kairo_Square_flush(handle, &args));
  kairo_Square_destroy(handle);
}

/* In place, in two blocks with an event, and with the state moved to another handle between them. */
static void filter(float *y, kairo_pool *pool, int threads) {
  float *late = malloc(sizeof noise);
  void *state = NULL;
  memcpy(y, noise, sizeof noise);
  for (int64_t start = 0; start < COUNT; start += COUNT / 2) {
    kairo_Filter *handle;
    kairo_event event = {start + 100, kairo_Filter_PARAM_gain, -1, 0.3};
    kairo_Filter_args args = {.size = sizeof args, .threads = threads, .events = &event, .event_count = 1};
    args.in_x.data = args.out_y.data = y + start;
    args.in_x.shape[0] = COUNT / 2;
    args.out_late.data = late;
    check(kairo_Filter_create(1, &handle));
    kairo_Filter_use_pool(handle, pool);
    if (state) check(kairo_Filter_restore(handle, state));
    check(kairo_Filter_measure(handle, &args, 0));
    check(kairo_Filter_process(handle, &args));
    kairo_Filter_save(handle, state = realloc(state, kairo_Filter_save(handle, NULL)));
    kairo_Filter_destroy(handle);
  }
  free(state);
  free(late);
}

static void *compare(void *unused) {
  kairo_pool hosts = {spawn}, *pools[] = {NULL, kairo_Square_pool(), &hosts};
  float *got = malloc(sizeof noise);
  for (int k = 0; k < 3; k++) {
    square(got, pools[k], 2 + k);
    differences += memcmp(got, expected[0], sizeof noise) != 0;
    filter(got, pools[k], 2 + k);
    differences += memcmp(got, expected[1], sizeof noise) != 0;
  }
  free(got);
  return unused;
}

int main(void) {
  pthread_t callers[CALLERS];
  for (int k = 0; k < COUNT; k++) noise[k] = rand() / (float)RAND_MAX;
  square(expected[0], NULL, 1);
  filter(expected[1], NULL, 1);
  for (int k = 0; k < CALLERS; k++) pthread_create(&callers[k], NULL, compare, NULL);
  for (int k = 0; k < CALLERS; k++) pthread_join(callers[k], NULL);
  printf("%d differences, %s\n", differences, jobs_of_the_host ? "with the host's pool" : "without the host's pool");
  return 0;
}

/* Makes recorded calls of a scene's library, and writes their outputs. `test_replays.py` has the format.

   usage: replay LIBRARY SCENE MAX_BLOCK < calls > outputs

   With a MAX_BLOCK above 0 it prepares the handle, and reports for each call how many allocations, locks and system
   calls it made. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile int64_t allocations, locks, system_calls;

/* The library finds these before the C library's. */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_memalign(size_t, size_t), __libc_free(void *);
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
int posix_memalign(void **to, size_t alignment, size_t size) { return allocations++, !(*to = __libc_memalign(alignment, size)); }
void free(void *memory) { allocations += memory != NULL, __libc_free(memory); }
int pthread_mutex_lock(pthread_mutex_t *mutex) { return locks++, pthread_mutex_trylock(mutex); }

static void count_system_call(int signal) { system_calls += signal == SIGSYS; }

/* From here on any system call but the few that this program needs is counted, and not made. */
static void trap_system_calls(void) {
#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      ALLOW(write), ALLOW(rt_sigreturn), ALLOW(exit_group), BPF_STMT(BPF_RET, SECCOMP_RET_TRAP)};
  struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  signal(SIGSYS, count_system_call);
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) exit(77);
  getppid();
  if (system_calls != 1) _exit(78);
}

static void *function(void *library, const char *scene, const char *name) {
  char symbol[256];
  snprintf(symbol, sizeof symbol, "kairo_%s_%s", scene, name);
  return dlsym(library, symbol);
}

static void put(const void *data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) done += write(1, (const char *)data + done, bytes - done);
}

int main(int count, char **words) {
  void *library = count == 4 ? dlopen(words[1], RTLD_LAZY) : NULL, *handle;
  if (!library) return fputs(dlerror(), stderr), 1;
  int (*create)(int64_t, void **) = function(library, words[2], "create");
  int (*prepare)(void *, int64_t) = function(library, words[2], "prepare");
  int (*measure)(void *, void *, int) = function(library, words[2], "measure");
  int (*run[])(void *, void *) = {function(library, words[2], "process"), function(library, words[2], "flush")};
  const char *(*message)(void *) = function(library, words[2], "message");

  int64_t head[3], max_block = atol(words[3]);
  if (fread(head, sizeof head, 1, stdin) != 1) return 1;
  int64_t batch = head[0], calls = head[1], *next = malloc(head[2]);
  if (fread(next, head[2], 1, stdin) != 1 || create(batch, &handle)) return 1;
  if (max_block && prepare(handle, max_block)) return fputs(message(handle), stderr), 1;

  for (int64_t call = 0; call < calls; call++) {
    int64_t is_final = *next++, is_trapped = *next++, arrays = *next++, *args = next;
    int64_t *first = next += args[0] / 8;
    for (int64_t k = 0; k < arrays; k++, next += 3 + (next[2] + 7) / 8) args[next[0]] = (intptr_t)(next + 3);
    if (is_trapped && !system_calls) trap_system_calls();
    int64_t before[] = {allocations, locks, system_calls};
    if (measure(handle, args, is_final) || run[is_final](handle, args)) return fputs(message(handle), stderr), 1;
    put((int64_t[]){allocations - before[0], locks - before[1], system_calls - before[2]}, sizeof before);
    for (int64_t *array = first; array != next; array += 3 + (array[2] + 7) / 8)
      if (array[1]) put(array + 3, array[2]);
  }
  _exit(0);
}

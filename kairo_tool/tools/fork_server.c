/* Preloaded into one of LLVM's programs, which take longer to load than to compile a scene. It stops the program
   just before `main`, and runs that in a fork for each request. `servers.py` has the protocol. */
#include <stddef.h>

enum { MOST_BYTES = 1 << 16, MOST_WORDS = 1024, CREATE_TO_WRITE = 01101, NOT_STARTED = 127 };
#define RTLD_NEXT ((void *)-1)

typedef int Main(int count, char **words, char **environment);
typedef int Start(Main *main, int count, char **words, void *init, void *fini, void *loader_fini, void *stack);

extern char **environ;
void *dlsym(void *library, const char *name);
long read(int file, void *to, size_t bytes), write(int file, const void *from, size_t bytes);
int fork(void), waitpid(int process, int *status, int options), setpgid(int process, int group), chdir(const char *path);
int open(const char *path, int flags, ...), dup2(int from, int to), unsetenv(const char *name), atoi(const char *text);
size_t strlen(const char *text);
_Noreturn void _exit(int status);

static Main *programs_main;

static int run(char *request, long bytes) {
  static char *words[MOST_WORDS];
  int count = 0;
  for (char *word = request; word < request + bytes && count < MOST_WORDS - 1; word += strlen(word) + 1) words[count++] = word;
  if (setpgid(0, atoi(words[0])) || chdir(words[1]) || dup2(open("/dev/null", 0), 0) < 0) _exit(NOT_STARTED);
  if (dup2(open(".stdout", CREATE_TO_WRITE, 0600), 1) < 0 || dup2(open(".stderr", CREATE_TO_WRITE, 0600), 2) < 0)
    _exit(NOT_STARTED);
  return programs_main(count - 2, words + 2, environ);
}

static int serve(int count, char **words, char **environment) {
  (void)count, (void)words, (void)environment;
  static char request[MOST_BYTES];
  unsetenv("LD_PRELOAD");
  for (long bytes; (bytes = read(0, request, sizeof request)) > 0;) {
    int child = fork(), status = NOT_STARTED << 8;
    if (!child) return run(request, bytes);
    if (child > 0) waitpid(child, &status, 0);
    write(0, &status, sizeof status);
  }
  _exit(0);
}

__attribute__((visibility("default"))) int __libc_start_main(
    Main *main, int count, char **words, void *init, void *fini, void *loader_fini, void *stack) {
  programs_main = main;
  return ((Start *)dlsym(RTLD_NEXT, "__libc_start_main"))(serve, count, words, init, fini, loader_fini, stack);
}

/* What the runtime takes from glibc on 64-bit Linux. With these declarations in place of its headers, the
   runtime compiles to the same bytes on any machine, and for any architecture. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

typedef unsigned long pthread_t;
typedef struct { int64_t opaque[4]; } sem_t;
typedef struct { int64_t opaque; } femode_t;
typedef struct locale *locale_t;
struct timespec { int64_t tv_sec, tv_nsec; };

enum { CLOCK_REALTIME = 0, CLOCK_MONOTONIC = 1, CLOCK_MONOTONIC_COARSE = 6, MADV_HUGEPAGE = 14, RTLD_NOW = 2 };
#define FE_DFL_MODE ((const femode_t *)-1)

void *calloc(size_t count, size_t size);
int posix_memalign(void **address, size_t alignment, size_t size);
int madvise(void *address, size_t size, int advice);
void free(void *address);
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *a, const void *b, size_t size);
int strcmp(const char *a, const char *b);
void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);
char *getenv(const char *name);

int vsnprintf(char *to, size_t size, const char *format, va_list values);
locale_t newlocale(int categories, const char *name, locale_t base);
locale_t uselocale(locale_t locale);
void freelocale(locale_t locale);

int fegetmode(femode_t *mode);
int fesetmode(const femode_t *mode);
int clock_gettime(int clock, struct timespec *time);

int getpid(void);
int sched_yield(void);
int sched_getaffinity(int process, size_t size, void *set);
int __sched_cpucount(size_t size, const void *set);
pthread_t pthread_self(void);
int pthread_create(pthread_t *thread, const void *attributes, void *(*start)(void *), void *argument);
int pthread_join(pthread_t thread, void **result);
int sem_init(sem_t *semaphore, int is_shared, unsigned value);
int sem_post(sem_t *semaphore);
int sem_trywait(sem_t *semaphore);
int sem_timedwait(sem_t *semaphore, const struct timespec *deadline);

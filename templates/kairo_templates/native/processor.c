/* What the processor offers, and its floating-point mode. */
#include "runtime.h"

int64_t allowed_threads(int64_t asked) {
  if (asked > 0) return asked;
  uint64_t set[128];
  return sched_getaffinity(0, sizeof set, set) == 0 ? __sched_cpucount(sizeof set, set) : 1;
}

femode_t use_default_mode(void) {
  femode_t before;
  fegetmode(&before);
  fesetmode(FE_DFL_MODE);
  return before;
}

#ifdef __x86_64__
#include <cpuid.h>

enum { WITHOUT_SUBNORMALS = 1 << 15 /* in results */ | 1 << 6 /* in operands */ };
/* The registers that the system must save: those of SSE and AVX, and the further ones of AVX-512. */
enum { AVX_STATE = 0x06, AVX512_STATE = 0xE0 };

static bool has(unsigned features, unsigned wanted) { return (features & wanted) == wanted; }

static enum Level highest_level(void) {
  unsigned eax, ebx, ecx, edx, basic, structured, extended, saved;
  __cpuid_count(1, 0, eax, ebx, basic, edx);
  if (!has(basic, bit_FMA | bit_MOVBE | bit_OSXSAVE | bit_AVX | bit_F16C)) return BASELINE;
  __cpuid_count(7, 0, eax, structured, ecx, edx);
  __cpuid_count(0x80000001, 0, eax, ebx, extended, edx);
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  if (!has(structured, bit_BMI | bit_AVX2 | bit_BMI2) || !has(extended, bit_LZCNT) || !has(saved, AVX_STATE))
    return BASELINE;
  unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
  return has(structured, avx512) && has(saved, AVX512_STATE) ? AVX512 : AVX2;
}

/* The answer is kept, since asking is slow in a virtual machine. */
enum Level processor_level(void) {
  static atomic_int known = -1;
  if (known < 0) {
    const char *limit = getenv("KAIRO_CPU_BASELINE");
    known = min(highest_level(), !limit ? AVX512 : strcmp(limit, "v3") == 0 ? AVX2 : BASELINE);
  }
  return known;
}

static unsigned float_mode(void) { return __builtin_ia32_stmxcsr(); }
void runtime_set_float_mode(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#else
enum { WITHOUT_SUBNORMALS = 1 << 24 };

enum Level processor_level(void) { return BASELINE; }

static unsigned float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void runtime_set_float_mode(unsigned mode) { __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode)); }
#endif

/* A decaying tail would else spend its last stretch in subnormals, which can be a hundred times slower.
   Returns the mode to go back to. */
unsigned runtime_flush_subnormals(void) {
  unsigned mode = float_mode();
  runtime_set_float_mode(mode | WITHOUT_SUBNORMALS);
  return mode;
}

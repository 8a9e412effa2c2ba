/* LLVM calls these where the processor cannot convert f16 itself. A library has no compiler runtime to find them in. */
#include "runtime.h"

enum { SIGN = 0x8000, INFINITE = 0x7C00, QUIET_NAN = 0x7E00 };
/* As an f64's exponent field, that of the least normal f16. */
enum { LEAST_EXPONENT = 1023 - 14 };

float __extendhfsf2(_Float16 value) {
  uint32_t bits = BITS_AS(uint16_t, _Float16, value), magnitude = bits & ~SIGN, widened = magnitude << 13;
  /* The biases of the two exponents differ by 112. */
  uint32_t finite = BITS_AS(uint32_t, float, BITS_AS(float, uint32_t, widened) * 0x1p112f);
  return BITS_AS(float, uint32_t, (bits & SIGN) << 16 | (magnitude >= INFINITE ? widened | 0x7F800000 : finite));
}

_Float16 __truncdfhf2(double value) {
  double magnitude = __builtin_fabs(value) < 0x1p16 ? __builtin_fabs(value) : 0x1p16;
  /* Adding a power of two whose last place is the f16's rounds to even, and leaves the significand in the low bits. */
  int64_t exponent = max(BITS_AS(int64_t, double, magnitude) >> 52, LEAST_EXPONENT), rounder = (exponent + 42) << 52;
  int64_t significand = BITS_AS(int64_t, double, magnitude + BITS_AS(double, int64_t, rounder)) - rounder;
  uint16_t bits = __builtin_isnan(value) ? QUIET_NAN : ((exponent - LEAST_EXPONENT) << 10) + significand;
  return BITS_AS(_Float16, uint16_t, bits | (__builtin_signbit(value) ? SIGN : 0));
}

_Float16 __truncsfhf2(float value) { return __truncdfhf2(value); }

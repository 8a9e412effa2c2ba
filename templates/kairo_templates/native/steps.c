/* What the plan's steps `search` and `require` call. */
#include "runtime.h"

/* Finds the first value that is not -1, and its position. With none, `found` is -1. */
void runtime_search(int64_t *found, int64_t *position, const int64_t *values, int64_t count) {
  *found = -1;
  for (int64_t index = 0; index < count && *found == -1; index++) {
    *found = values[index];
    *position = index;
  }
}

/* The double with these bits. A NaN loses its sign, which C would print and Python would not. */
double runtime_printable(int64_t bits) {
  double value = BITS_AS(double, int64_t, bits);
  return __builtin_isnan(value) ? __builtin_fabs(value) : value;
}

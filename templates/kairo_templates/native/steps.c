/* What the plan's steps `search` and `require` call. */
#include "runtime.h"

enum { SEARCHED_AT_ONCE = 512 };

/* Finds the first value that is not -1, and its position. With none, `found` is -1. */
int runtime_search(Handle *self, int64_t *found, int64_t *position, const int64_t *values, int64_t count) {
  int64_t part[SEARCHED_AT_ONCE];
  *found = -1;
  for (int64_t index = 0; index < count && *found == -1; index++) {
    if (index % SEARCHED_AT_ONCE == 0)
      TRY(copy_memory(self, part, values + index, 8 * min(count - index, SEARCHED_AT_ONCE)));
    *found = part[index % SEARCHED_AT_ONCE];
    *position = index;
  }
  return KAIRO_OK;
}

/* The double with these bits. A NaN loses its sign, which C would print and Python would not. */
double runtime_printable(int64_t bits) {
  double value = BITS_AS(double, int64_t, bits);
  return __builtin_isnan(value) ? __builtin_fabs(value) : value;
}

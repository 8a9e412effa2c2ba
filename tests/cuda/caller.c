/* A C program's use of a library for the GPU. The stand-in lives in Python, so that loads this and calls it. */
#include <string.h>

#include "Echo.h"

/* Two blocks in place on two streams, with the state taken to another handle in between. */
int two_blocks(float *samples, int64_t half, void *first, void *second, char *message) {
  kairo_Echo *one, *other;
  static char state[1 << 12];
  if (kairo_Echo_create(1, &one) || kairo_Echo_create(1, &other)) return strcpy(message, kairo_Echo_message(0)), -1;
  kairo_Echo_args args = {.size = sizeof args, .stream = first};
  args.in_x.data = args.out_y.data = samples;
  args.in_x.shape[0] = args.out_y.shape[0] = half;
  int status = kairo_Echo_process(one, &args);
  if (kairo_Echo_save(one, 0) > (int64_t)sizeof state) return -2;
  kairo_Echo_save(one, state);
  status |= kairo_Echo_restore(other, state);
  args.in_x.data = args.out_y.data = samples + half;
  args.stream = second;
  status |= kairo_Echo_flush(other, &args);
  kairo_Echo_process(other, &args);
  strcpy(message, kairo_Echo_message(other));
  kairo_Echo_destroy(one);
  kairo_Echo_destroy(other);
  return status;
}

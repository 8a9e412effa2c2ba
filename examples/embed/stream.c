/* Streams a click through the scene Echo, as an audio callback would, and checks the echoes. */
#include <stdio.h>

#include "Echo.h"

enum { BLOCK = 64, BLOCKS = 30, DELAY = kairo_Echo_SAMPLE_RATE / 100 };

int main(void) {
  static float x[BLOCKS * BLOCK] = {1}, y[BLOCKS * BLOCK];
  const kairo_event quieter = {.sample = 1000, .param = kairo_Echo_PARAM_feedback, .instance = -1, .value = 0.25};
  kairo_Echo *echo;
  if (kairo_Echo_create(1, &echo) != KAIRO_OK) return 1;

  kairo_Echo_args args = {.size = sizeof args, .threads = 1, .events = &quieter};
  args.in_x.shape[0] = args.out_y.shape[0] = BLOCK;
  for (int block = 0; block < BLOCKS; block++) {
    args.in_x.data = x + block * BLOCK;
    args.out_y.data = y + block * BLOCK;
    args.event_count = block == quieter.sample / BLOCK;
    if (kairo_Echo_process(echo, &args) != KAIRO_OK) {
      fprintf(stderr, "%s\n", kairo_Echo_message(echo));
      kairo_Echo_destroy(echo);
      return 1;
    }
  }
  kairo_Echo_destroy(echo);

  printf("echoes: %g %g %g\n", y[DELAY], y[2 * DELAY], y[3 * DELAY]);
  return !(y[DELAY] == 0.5f && y[2 * DELAY] == 0.25f && y[3 * DELAY] == 0.0625f);
}

/* Two scenes in an audio callback, whose blocks have any length up to a limit. */
#include <stdio.h>

#include "Echo.h"
#include "Overdrive.h"

enum { MAX_BLOCK = 512 };

static kairo_Overdrive *overdrive;
static kairo_Echo *echo;

/* It allocates nothing, takes no lock and makes no system call. */
static int callback(float *samples, int64_t count) {
  kairo_Overdrive_args first = {.size = sizeof first, .threads = 1};
  kairo_Echo_args second = {.size = sizeof second, .threads = 1};
  first.in_x.data = first.out_y.data = samples;
  second.in_x.data = second.out_y.data = samples;
  first.in_x.shape[0] = first.out_y.shape[0] = second.in_x.shape[0] = second.out_y.shape[0] = count;
  return kairo_Overdrive_process(overdrive, &first) || kairo_Echo_process(echo, &second);
}

int main(void) {
  if (kairo_Overdrive_create(1, &overdrive) || kairo_Overdrive_prepare(overdrive, MAX_BLOCK)) return 1;
  if (kairo_Echo_create(1, &echo) || kairo_Echo_prepare(echo, MAX_BLOCK)) return 1;

  /* A steady input, which the overdrive takes to nearly 1, and the echoes to twice that. */
  float samples[MAX_BLOCK];
  for (int block = 0; block < 400; block++) {
    int count = 1 + block * 97 % MAX_BLOCK;
    for (int n = 0; n < count; n++) samples[n] = 0.5f;
    if (callback(samples, count)) return 1;
  }
  printf("settled at %.3f\n", samples[0]);

  kairo_Overdrive_destroy(overdrive);
  kairo_Echo_destroy(echo);
}

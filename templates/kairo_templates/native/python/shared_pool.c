/* The one pool that Python gives to all scenes. */
#include "../runtime.h"

__attribute__((visibility("default"))) kairo_pool *kairo_shared_pool(void) { return runtime_pool(); }

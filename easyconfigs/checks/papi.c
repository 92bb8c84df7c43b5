/* It reads the thread's own clock, because a build host may give users no counters. */
#include <papi.h>
int main(void) {
  if (PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT) return 1;
  long long before = PAPI_get_virt_usec();
  for (volatile long step = 0; step < 50000000; step++) {}
  return PAPI_get_virt_usec() <= before || PAPI_get_hardware_info()->totalcpus < 1;
}

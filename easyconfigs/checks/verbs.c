/* Opens each adapter of this host. A kernel without the drivers has none, and says ENOSYS. */
#include <errno.h>
#include <infiniband/verbs.h>
int main(void) {
  int count = 0;
  struct ibv_device **adapters = ibv_get_device_list(&count);
  if (!adapters && errno != ENOSYS) return 1;
  for (int at = 0; at < count; at++)
    if (!ibv_open_device(adapters[at])) return 1;
  return ibv_rate_to_mult(IBV_RATE_40_GBPS) != 16;
}

#include <event2/event.h>
static void ring(evutil_socket_t socket, short what, void *rings) { ++*(int *)rings; }
int main(void) {
  int rings = 0;
  struct timeval soon = {0, 1000};
  struct event_base *base = event_base_new();
  event_base_once(base, -1, EV_TIMEOUT, ring, &rings, &soon);
  event_base_dispatch(base);
  return rings != 1;
}

#include <string.h>
#include <zlib.h>
int main(void) {
  const Bytef text[] = "again and again and again and again and again";
  Bytef packed[128], back[sizeof text];
  uLongf packed_size = sizeof packed, back_size = sizeof back;
  if (compress(packed, &packed_size, text, sizeof text) != Z_OK) return 1;
  if (uncompress(back, &back_size, packed, packed_size) != Z_OK) return 1;
  return packed_size >= sizeof text || memcmp(text, back, sizeof text) != 0;
}

#include <stdio.h>
#include <string.h>
#include <zlib.h>

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: crc TEXT\n", stderr);
        return 2;
    }
    printf("%08lx\n", crc32(0, (const Bytef *)argv[1], strlen(argv[1])));
    return 0;
}

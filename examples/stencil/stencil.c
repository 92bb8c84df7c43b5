/* Sweeps a three-point stencil over an array, and prints its bandwidth.
 * usage: stencil POINTS SWEEPS [PROFILE] */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    long points = argc > 2 ? atol(argv[1]) : 0, sweeps = argc > 2 ? atol(argv[2]) : 0;
    double *from = calloc(points + 2, sizeof *from), *to = calloc(points + 2, sizeof *to);
    if (points < 1 || sweeps < 1 || !from || !to) {
        fputs("usage: stencil POINTS SWEEPS [PROFILE]\n", stderr);
        return 2;
    }

    double started = now();
    for (long i = 0; i < points + 2; i++) from[i] = to[i] = i;
    double filled = now();
    for (long sweep = 0; sweep < sweeps; sweep++) {
        for (long i = 1; i <= points; i++) to[i] = 0.25 * (from[i - 1] + from[i + 1]) + 0.5 * from[i];
        double *older = from;
        from = to;
        to = older;
    }
    double seconds = now() - filled;

    /* A straight line stays straight. */
    if (from[points] != points) return 1;
    printf("bandwidth: %.0f MB/s\n", 2.0 * sizeof *to * points * sweeps / seconds / 1e6);
    FILE *profile = argc > 3 ? fopen(argv[3], "w") : NULL;
    if (profile) fprintf(profile, "phase,seconds\nfill,%f\nsweep,%f\n", filled - started, seconds);
    return 0;
}

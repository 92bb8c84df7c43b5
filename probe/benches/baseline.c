/* The kernels as one would write them in C, and the two streams that bound them. */
#include <stddef.h>

#define KERNEL(name, assignment)                                                              \
    void name(double *restrict out, const double *restrict in, const size_t *restrict P,      \
              const size_t *restrict G, const size_t *restrict S, size_t length, size_t count, \
              size_t wrap, size_t delta) {                                                    \
        for (size_t i = 0, row = 0; i < count; i++, row = row + 1 == wrap ? 0 : row + 1)      \
            for (size_t j = 0; j < length; j++) assignment;                                   \
    }

KERNEL(gather, out[j + length * row] = in[P[j] + delta * i])
KERNEL(scatter, out[P[j] + delta * i] = in[j + length * row])
KERNEL(gs, out[S[j] + delta * i] = in[G[j] + delta * i])
KERNEL(multigather, out[j + length * row] = in[P[G[j]] + delta * i])
KERNEL(multiscatter, out[P[S[j]] + delta * i] = in[j + length * row])

/* Integers, because a sum of doubles may not be reordered and so is not vectorized. */
size_t stream_read(const size_t *in, size_t length) {
    size_t sum = 0;
    for (size_t i = 0; i < length; i++) sum += in[i];
    return sum;
}

void stream_write(double *out, size_t length) {
    for (size_t i = 0; i < length; i++) out[i] = 3.0;
}

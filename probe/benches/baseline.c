/* The kernels' loops in C. */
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

/* The kernels' loops in C. As in Spatter's OpenMP back end, each iteration first finds its rows. */
#include <stddef.h>

#define SPARSE (delta * i)
#define DENSE (length * row)

#define KERNEL(name, TO, FROM, assignment)                                                      \
    void name(double *restrict out, const double *restrict in, const size_t *restrict P,        \
              const size_t *restrict G, const size_t *restrict S, size_t length, size_t count,  \
              size_t wrap, size_t delta) {                                                      \
        for (size_t i = 0, row = 0; i < count; i++, row = row + 1 == wrap ? 0 : row + 1) {      \
            double *to = out + TO;                                                              \
            const double *from = in + FROM;                                                     \
            for (size_t j = 0; j < length; j++) assignment;                                     \
        }                                                                                       \
    }

KERNEL(gather, DENSE, SPARSE, to[j] = from[P[j]])
KERNEL(scatter, SPARSE, DENSE, to[P[j]] = from[j])
KERNEL(gs, SPARSE, SPARSE, to[S[j]] = from[G[j]])
KERNEL(multigather, DENSE, SPARSE, to[j] = from[P[G[j]]])
KERNEL(multiscatter, SPARSE, DENSE, to[P[S[j]]] = from[j])

// The gather and scatter kernels for both hiprtc and nvrtc.
//
// A block's x runs over the pattern and its y over iterations, so neighbouring threads touch
// neighbouring elements with no division. As in Spatter, a thread moves one element, and loads its
// index for it. The loops go round again only where a workload is larger than the largest grid.

typedef unsigned long long u64;

// Iteration i touches offset + delta * (i % rows).
struct Side {
    u64 offset, delta;
    unsigned rows;
};

static __device__ inline u64 element(Side side, unsigned i) {
    return side.offset + side.delta * (i < side.rows ? i : i % side.rows);
}

// Only values from `least` up are stored. At infinity a kernel just loads, as Spatter's gathers do.
static __device__ inline void move(double *__restrict__ out, Side to,
                                   const double *__restrict__ in, Side from, unsigned count,
                                   double least) {
    u64 step = (u64)gridDim.x * blockDim.y;
    for (u64 i = (u64)blockIdx.x * blockDim.y + threadIdx.y; i < count; i += step) {
        double value = in[element(from, (unsigned)i)];
        if (value >= least) out[element(to, (unsigned)i)] = value;
    }
}

#define DENSE {j, length, (unsigned)wrap}
#define SPARSE(offset, delta) {offset, delta, (unsigned)count}

#define KERNEL(name, FROM, TO)                                                                   \
    extern "C" __global__ void name(double *out, const double *in, const u64 *P, const u64 *G,   \
                                    const u64 *S, u64 length, u64 count, u64 wrap, u64 delta_in, \
                                    u64 delta_out, double least) {                               \
        u64 step = (u64)gridDim.y * blockDim.x;                                                  \
        for (u64 j = (u64)blockIdx.y * blockDim.x + threadIdx.x; j < length; j += step) {        \
            Side from = FROM, to = TO;                                                           \
            move(out, to, in, from, (unsigned)count, least);                                     \
        }                                                                                        \
    }

KERNEL(gather, SPARSE(P[j], delta_in), DENSE)
KERNEL(scatter, DENSE, SPARSE(P[j], delta_out))
KERNEL(gs, SPARSE(G[j], delta_in), SPARSE(S[j], delta_out))
KERNEL(multigather, SPARSE(P[G[j]], delta_in), DENSE)
KERNEL(multiscatter, DENSE, SPARSE(P[S[j]], delta_out))

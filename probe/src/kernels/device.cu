// The gather and scatter kernels for both hiprtc and nvrtc.
//
// A block's x runs over the pattern and its y over iterations, so neighbouring threads touch
// neighbouring elements with no division. Each thread looks its offsets up once, then has DEPTH
// loads in flight before its first store: one load per thread cannot fill a GPU's memory bus.

typedef unsigned long long u64;

#define DEPTH 4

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
    u64 step = (u64)gridDim.x * blockDim.y * DEPTH;
    for (u64 first = (u64)blockIdx.x * blockDim.y * DEPTH + threadIdx.y; first < count; first += step) {
        double values[DEPTH];
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            unsigned i = (unsigned)first + k * blockDim.y;
            if (i < count) values[k] = in[element(from, i)];
        }
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            unsigned i = (unsigned)first + k * blockDim.y;
            if (i < count && values[k] >= least) out[element(to, i)] = values[k];
        }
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

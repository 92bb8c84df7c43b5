/* Prints a call, its bytes and its microseconds on each line: the best batch on two ranks. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define LARGEST (4 << 20)
#define BATCH 20
#define SECONDS 0.1

static int rank;
static char *from, *to;
static MPI_Win window;

/* A round trip. */
static void send(int bytes) {
    if (rank == 1) MPI_Recv(to, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Send(from, bytes, MPI_BYTE, 1 - rank, 0, WORLD);
    if (rank == 0) MPI_Recv(to, bytes, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

/* The root changes, so that it cannot run ahead. */
static void bcast(int bytes) {
    for (int root = 0; root < 2; root++) MPI_Bcast(root == rank ? from : to, bytes, MPI_BYTE, root, WORLD);
}

static void reduce(int bytes) {
    for (int root = 0; root < 2; root++) MPI_Reduce(from, to, bytes / 8, MPI_DOUBLE, MPI_SUM, root, WORLD);
}

static void allreduce(int bytes) { MPI_Allreduce(from, to, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD); }

static void reduce_scatter_block(int bytes) {
    MPI_Reduce_scatter_block(from, to, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void allgather(int bytes) { MPI_Allgather(from, bytes, MPI_BYTE, to, bytes, MPI_BYTE, WORLD); }

static void alltoall(int bytes) { MPI_Alltoall(from, bytes, MPI_BYTE, to, bytes, MPI_BYTE, WORLD); }

static void put(int bytes) {
    if (rank == 0) MPI_Put(from, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
    if (rank == 0) MPI_Win_flush(1, window);
}

static void get(int bytes) {
    if (rank == 0) MPI_Get(from, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
    if (rank == 0) MPI_Win_flush(1, window);
}

static void accumulate(int bytes) {
    if (rank == 0) MPI_Accumulate(from, bytes / 8, MPI_DOUBLE, 1, 0, bytes / 8, MPI_DOUBLE, MPI_SUM, window);
    if (rank == 0) MPI_Win_flush(1, window);
}

static void measure(const char *name, void (*call)(int)) {
    static const int sizes[] = {8, 1 << 10, 8 << 10, 64 << 10, 512 << 10, LARGEST};
    for (size_t at = 0; at < sizeof sizes / sizeof *sizes; at++) {
        double best = 1e9, started = MPI_Wtime();
        for (int goes_on = 1; goes_on; MPI_Bcast(&goes_on, 1, MPI_INT, 0, WORLD)) {
            double before = MPI_Wtime();
            for (int count = 0; count < BATCH; count++) call(sizes[at]);
            double after = MPI_Wtime();
            best = after - before < best ? after - before : best;
            goes_on = after - started < SECONDS;
        }
        if (rank == 0) printf("%s %d %f\n", name, sizes[at], best / BATCH * 1e6);
    }
}

#define MEASURE(call) measure(#call, call)

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    from = malloc(2 * LARGEST);
    to = malloc(2 * LARGEST);
    for (size_t at = 0; at < 2 * LARGEST / sizeof(double); at++) ((double *)from)[at] = ((double *)to)[at] = 1;

    MEASURE(send);
    MEASURE(bcast);
    MEASURE(reduce);
    MEASURE(allreduce);
    MEASURE(reduce_scatter_block);
    MEASURE(allgather);
    MEASURE(alltoall);

    MPI_Win_create(to, LARGEST, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    MEASURE(put);
    MEASURE(get);
    MEASURE(accumulate);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Finalize();
}

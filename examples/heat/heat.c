/* Spreads heat along a rod that the ranks share, and prints the time of the steps.
 * usage: heat CELLS STEPS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long all_cells = argc == 3 ? atol(argv[1]) : 0, steps = argc == 3 ? atol(argv[2]) : 0;
    if (all_cells < ranks || steps < 1) {
        fputs("usage: heat CELLS STEPS\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    long cells = all_cells / ranks + (rank < all_cells % ranks);
    double *from = calloc(cells + 2, sizeof *from), *to = calloc(cells + 2, sizeof *to);
    if (!from || !to) MPI_Abort(MPI_COMM_WORLD, 1);
    for (long i = 1; i <= cells; i++) from[i] = to[i] = 1 + i % 2;

    int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    for (long step = 0; step < steps; step++) {
        MPI_Sendrecv(&from[cells], 1, MPI_DOUBLE, right, 0, &from[0], 1, MPI_DOUBLE, left, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(&from[1], 1, MPI_DOUBLE, left, 1, &from[cells + 1], 1, MPI_DOUBLE, right, 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (long i = 1; i <= cells; i++) to[i] = 0.25 * (from[i - 1] + from[i + 1]) + 0.5 * from[i];
        double *older = from;
        from = to;
        to = older;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("seconds: %f\ntemperature: %f\n", MPI_Wtime() - started, from[1]);
    return MPI_Finalize();
}

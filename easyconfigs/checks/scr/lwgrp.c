#include <mpi.h>
#include <lwgrp.h>
int main(void) {
  MPI_Init(NULL, NULL);
  lwgrp_comm group;
  int one = 1, sum = 0;
  lwgrp_comm_build_from_mpicomm(MPI_COMM_WORLD, &group);
  lwgrp_comm_allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, &group);
  int wrong = sum != 2;
  MPI_Finalize();
  return wrong;
}

#include <mpi.h>
#include <rankstr_mpi.h>
int main(void) {
  MPI_Init(NULL, NULL);
  int rank, groups = 0, group;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  rankstr_mpi(rank ? "left" : "right", MPI_COMM_WORLD, 0, 1, &groups, &group);
  int wrong = groups != 2;
  MPI_Finalize();
  return wrong;
}

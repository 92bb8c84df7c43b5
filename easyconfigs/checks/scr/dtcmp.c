#include <mpi.h>
#include <dtcmp.h>
int main(void) {
  MPI_Init(NULL, NULL);
  int rank, sorted = -1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int reversed = 1 - rank;
  DTCMP_Init();
  DTCMP_Sort(&reversed, &sorted, 1, MPI_INT, MPI_INT, DTCMP_OP_INT_ASCEND, DTCMP_FLAG_NONE, MPI_COMM_WORLD);
  DTCMP_Finalize();
  int wrong = sorted != rank;
  MPI_Finalize();
  return wrong;
}

#include <mpi.h>
#include <er.h>
int main(void) {
  MPI_Init(NULL, NULL);
  int wrong = ER_Init(NULL);
  int scheme = ER_Create_Scheme(MPI_COMM_WORLD, "host", 2, 0);
  wrong = wrong || scheme < 0 || ER_Free_Scheme(scheme) || ER_Finalize();
  MPI_Finalize();
  return wrong;
}

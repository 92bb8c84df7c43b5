#include <mpi.h>
#include <redset.h>
int main(void) {
  MPI_Init(NULL, NULL);
  redset scheme;
  int wrong = redset_init() || redset_create(REDSET_COPY_SINGLE, MPI_COMM_WORLD, "host", &scheme) ||
              redset_delete(&scheme) || redset_finalize();
  MPI_Finalize();
  return wrong;
}

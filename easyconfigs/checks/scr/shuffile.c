#include <mpi.h>
#include <shuffile.h>
int main(void) {
  MPI_Init(NULL, NULL);
  const char *files[] = {"./shuffile.c"};
  int wrong = shuffile_init() || shuffile_create(MPI_COMM_WORLD, MPI_COMM_WORLD, 1, files, "./owners") ||
              shuffile_remove(MPI_COMM_WORLD, MPI_COMM_WORLD, "./owners") || shuffile_finalize();
  MPI_Finalize();
  return wrong;
}

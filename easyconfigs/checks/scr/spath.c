#include <mpi.h>
#include <string.h>
#include <spath.h>
int main(void) {
  MPI_Init(NULL, NULL);
  spath *path = spath_from_str("/a/b/../c");
  spath_reduce(path);
  int wrong = strcmp(spath_strdup(path), "/a/c") != 0;
  MPI_Finalize();
  return wrong;
}

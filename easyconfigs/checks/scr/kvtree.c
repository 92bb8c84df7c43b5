#include <mpi.h>
#include <stdio.h>
#include <kvtree.h>
#include <kvtree_mpi.h>
#include <kvtree_util.h>
int main(void) {
  MPI_Init(NULL, NULL);
  int rank, answer = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  kvtree *tree = kvtree_new();
  if (rank == 0) kvtree_util_set_int(tree, "answer", 42);
  kvtree_bcast(tree, 0, MPI_COMM_WORLD);
  kvtree_util_get_int(tree, "answer", &answer);
  int wrong = answer != 42;
  MPI_Finalize();
  return wrong;
}

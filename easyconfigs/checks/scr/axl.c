#include <mpi.h>
#include <stdio.h>
#include <axl.h>
int main(void) {
  MPI_Init(NULL, NULL);
  int rank;
  char copy[16];
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  sprintf(copy, "./copy-%d", rank);
  AXL_Init();
  int transfer = AXL_Create(AXL_XFER_SYNC, "check", NULL);
  AXL_Add(transfer, "./axl.c", copy);
  int wrong = AXL_Dispatch(transfer) || AXL_Wait(transfer) || !fopen(copy, "r");
  MPI_Finalize();
  return wrong;
}

/* Solves a chain of springs with algebraic multigrid. Its right side is that of a solution of ones.
   With an argument, the solve runs on the device. */
#include <HYPRE.h>
#include <HYPRE_parcsr_ls.h>
#include <_hypre_parcsr_mv.h>
#include <math.h>
enum { ROWS = 50, ALL = 2 * ROWS };
int main(int words, char **unused) {
  int rank, wrong = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  HYPRE_Initialize();
  HYPRE_SetMemoryLocation(HYPRE_MEMORY_HOST);
  HYPRE_SetExecutionPolicy(HYPRE_EXEC_HOST);
  HYPRE_BigInt first = rank * ROWS, last = first + ROWS - 1;
  HYPRE_IJMatrix matrix;
  HYPRE_IJVector vectors[2];
  HYPRE_IJMatrixCreate(MPI_COMM_WORLD, first, last, first, last, &matrix);
  HYPRE_IJMatrixSetObjectType(matrix, HYPRE_PARCSR);
  HYPRE_IJMatrixInitialize(matrix);
  for (int at = 0; at < 2; at++) {
    HYPRE_IJVectorCreate(MPI_COMM_WORLD, first, last, &vectors[at]);
    HYPRE_IJVectorSetObjectType(vectors[at], HYPRE_PARCSR);
    HYPRE_IJVectorInitialize(vectors[at]);
  }
  for (HYPRE_BigInt row = first; row <= last; row++) {
    HYPRE_BigInt columns[] = {row - 1, row, row + 1};
    HYPRE_Complex values[] = {-1, 2, -1}, right = row == 0 || row == ALL - 1;
    HYPRE_Int skipped = row == 0, count = 3 - skipped - (row == ALL - 1);
    HYPRE_IJMatrixSetValues(matrix, 1, &count, &row, columns + skipped, values + skipped);
    HYPRE_IJVectorSetValues(vectors[0], 1, &row, &right);
  }
  void *a, *b, *x;
  HYPRE_IJMatrixAssemble(matrix);
  HYPRE_IJVectorAssemble(vectors[0]);
  HYPRE_IJVectorAssemble(vectors[1]);
  HYPRE_IJMatrixGetObject(matrix, &a);
  HYPRE_IJVectorGetObject(vectors[0], &b);
  HYPRE_IJVectorGetObject(vectors[1], &x);
  if (words > 1) {
    HYPRE_DeviceInitialize();
    HYPRE_SetMemoryLocation(HYPRE_MEMORY_DEVICE);
    HYPRE_SetExecutionPolicy(HYPRE_EXEC_DEVICE);
    hypre_ParCSRMatrixMigrate(a, HYPRE_MEMORY_DEVICE);
    hypre_ParVectorMigrate(b, HYPRE_MEMORY_DEVICE);
    hypre_ParVectorMigrate(x, HYPRE_MEMORY_DEVICE);
  }
  HYPRE_Solver solver;
  HYPRE_BoomerAMGCreate(&solver);
  HYPRE_BoomerAMGSetTol(solver, 1e-10);
  HYPRE_BoomerAMGSetMaxIter(solver, 500);
  HYPRE_BoomerAMGSetup(solver, a, b, x);
  HYPRE_BoomerAMGSolve(solver, a, b, x);
  hypre_ParVectorMigrate(x, HYPRE_MEMORY_HOST);
  HYPRE_SetExecutionPolicy(HYPRE_EXEC_HOST);
  for (HYPRE_BigInt row = first; row <= last; row++) {
    HYPRE_Complex found = 0;
    HYPRE_IJVectorGetValues(vectors[1], 1, &row, &found);
    wrong |= !(fabs(found - 1) < 1e-6);
  }
  HYPRE_Finalize();
  MPI_Finalize();
  return wrong;
}

/* Solves a chain of springs whose solution is all ones. The arguments choose the solver. */
#include <petscksp.h>
int main(int count, char **arguments) {
  const PetscInt size = 100;
  PetscInt first, end;
  PetscReal error;
  Mat matrix;
  Vec ones, right, found;
  KSP solver;
  PetscCall(PetscInitialize(&count, &arguments, NULL, NULL));
  PetscCall(MatCreateFromOptions(PETSC_COMM_WORLD, NULL, 1, PETSC_DECIDE, PETSC_DECIDE, size, size, &matrix));
  PetscCall(MatGetOwnershipRange(matrix, &first, &end));
  for (PetscInt row = first; row < end; row++) {
    /* A column of -1 is passed over. */
    PetscInt columns[] = {row - 1, row, row + 1 < size ? row + 1 : -1};
    PetscScalar values[] = {-1, 2, -1};
    PetscCall(MatSetValues(matrix, 1, &row, 3, columns, values, INSERT_VALUES));
  }
  PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatCreateVecs(matrix, &ones, &right));
  PetscCall(VecDuplicate(ones, &found));
  PetscCall(VecSet(ones, 1));
  PetscCall(MatMult(matrix, ones, right));
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
  PetscCall(KSPSetOperators(solver, matrix, matrix));
  PetscCall(KSPSetTolerances(solver, 1e-10, PETSC_CURRENT, PETSC_CURRENT, PETSC_CURRENT));
  PetscCall(KSPSetFromOptions(solver));
  PetscCall(KSPSolve(solver, right, found));
  PetscCall(VecAXPY(found, -1, ones));
  PetscCall(VecNorm(found, NORM_INFINITY, &error));
  PetscCall(PetscFinalize());
  return !(error < 1e-6);
}

#include <lapacke.h>
#include <math.h>
int main(void) {
  double matrix[] = {2, 1, 1, 2}, eigenvalues[2];
  if (LAPACKE_dsyev(LAPACK_ROW_MAJOR, 'N', 'U', 2, matrix, 2, eigenvalues)) return 1;
  return !(fabs(eigenvalues[0] - 1) + fabs(eigenvalues[1] - 3) < 1e-12);
}

/* Integrates y' = -y from y = rank + 1, with one unknown on each rank. */
#include <cvode/cvode.h>
#include <math.h>
#include <nvector/nvector_parallel.h>
#include <sunnonlinsol/sunnonlinsol_fixedpoint.h>
static int decay(sunrealtype time, N_Vector y, N_Vector change, void *unused) {
  N_VScale(-1, y, change);
  return 0;
}
int main(void) {
  int rank;
  SUNContext context;
  sunrealtype reached;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  SUNContext_Create(MPI_COMM_WORLD, &context);
  N_Vector y = N_VNew_Parallel(MPI_COMM_WORLD, 1, 2, context);
  N_VConst(rank + 1, y);
  void *solver = CVodeCreate(CV_ADAMS, context);
  CVodeInit(solver, decay, 0, y);
  CVodeSStolerances(solver, 1e-9, 1e-12);
  CVodeSetNonlinearSolver(solver, SUNNonlinSol_FixedPoint(y, 0, context));
  CVode(solver, 1, y, &reached, CV_NORMAL);
  double sum = N_VL1Norm(y);
  MPI_Finalize();
  return !(fabs(sum - 3 * exp(-1)) < 1e-6);
}

// Fills a vector on the device, and reduces it there.
#include <nvector/nvector_cuda.h>
int main() {
  SUNContext context;
  if (SUNContext_Create(SUN_COMM_NULL, &context)) return 1;
  N_Vector vector = N_VNew_Cuda(1000, context);
  if (!vector) return 1;
  N_VConst(2, vector);
  return N_VDotProd(vector, vector) != 4000;
}

/* A region that is begun on each rank has to be the current one there. */
#include <caliper/cali.h>
#include <mpi.h>
#include <string.h>
int main(void) {
  MPI_Init(NULL, NULL);
  CALI_MARK_BEGIN("work");
  cali_variant_t region = cali_get(cali_find_attribute("region"));
  int wrong = cali_variant_is_empty(region) || strncmp(cali_variant_get_data(&region), "work", 4) != 0;
  CALI_MARK_END("work");
  MPI_Finalize();
  return wrong;
}

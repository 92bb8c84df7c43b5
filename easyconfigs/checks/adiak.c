#include <adiak.h>
#include <adiak_tool.h>
#include <mpi.h>
#include <string.h>
static void note(const char *name, int category, const char *part, adiak_value_t *value, adiak_datatype_t *type, void *answer) {
  if (strcmp(name, "answer") == 0) *(int *)answer = value->v_int;
}
int main(void) {
  int answer = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm world = MPI_COMM_WORLD;
  adiak_init(&world);
  adiak_namevalue("answer", adiak_general, NULL, "%d", 42);
  adiak_list_namevals(1, adiak_category_all, note, &answer);
  adiak_fini();
  MPI_Finalize();
  return answer != 42;
}

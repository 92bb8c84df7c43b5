#include <pnetcdf.h>
int main(void) {
  int rank, file, dimension, variable, values[2] = {0, 0};
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Offset place = rank;
  int mine = 41 + rank;
  ncmpi_create(MPI_COMM_WORLD, "data.nc", NC_64BIT_DATA, MPI_INFO_NULL, &file);
  ncmpi_def_dim(file, "rank", 2, &dimension);
  ncmpi_def_var(file, "values", NC_INT, 1, &dimension, &variable);
  ncmpi_enddef(file);
  ncmpi_put_var1_int_all(file, variable, &place, &mine);
  ncmpi_close(file);
  ncmpi_open(MPI_COMM_WORLD, "data.nc", NC_NOWRITE, MPI_INFO_NULL, &file);
  ncmpi_get_var_int_all(file, variable, values);
  ncmpi_close(file);
  MPI_Finalize();
  return values[0] != 41 || values[1] != 42;
}

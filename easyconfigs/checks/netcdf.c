#include <mpi.h>
#include <netcdf.h>
#include <netcdf_par.h>
int main(void) {
  int rank, file, dimension, variable, values[2] = {0, 0};
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  size_t place = rank;
  int mine = 41 + rank;
  nc_create_par("data.nc", NC_NETCDF4, MPI_COMM_WORLD, MPI_INFO_NULL, &file);
  nc_def_dim(file, "rank", 2, &dimension);
  nc_def_var(file, "values", NC_INT, 1, &dimension, &variable);
  nc_enddef(file);
  nc_put_var1_int(file, variable, &place, &mine);
  nc_close(file);
  nc_open_par("data.nc", NC_NOWRITE, MPI_COMM_WORLD, MPI_INFO_NULL, &file);
  nc_get_var_int(file, variable, values);
  nc_close(file);
  MPI_Finalize();
  return values[0] != 41 || values[1] != 42;
}

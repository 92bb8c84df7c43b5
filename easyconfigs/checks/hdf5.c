#include <hdf5.h>
int main(void) {
  int rank = 0, values[2] = {0, 0};
  hsize_t size = 2, one = 1;
  hid_t access = H5Pcreate(H5P_FILE_ACCESS);
#if RANKS == 2
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
#endif
  hid_t file = H5Fcreate("data.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access), space = H5Screate_simple(1, &size, NULL);
  hid_t set = H5Dcreate2(file, "ranks", H5T_NATIVE_INT, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  hsize_t place = rank;
  int own = 41 + rank;
  H5Sselect_hyperslab(space, H5S_SELECT_SET, &place, NULL, &one, NULL);
  H5Dwrite(set, H5T_NATIVE_INT, H5Screate_simple(1, &one, NULL), space, H5P_DEFAULT, &own);
  H5Dclose(set);
  H5Fclose(file);
  set = H5Dopen2(H5Fopen("data.h5", H5F_ACC_RDONLY, access), "ranks", H5P_DEFAULT);
  H5Dread(set, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
  H5close();
#if RANKS == 2
  MPI_Finalize();
#endif
  return values[0] != 41 || values[RANKS - 1] != 40 + RANKS;
}

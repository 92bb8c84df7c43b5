#include <fftw3-mpi.h>
#include <math.h>
int main(void) {
  ptrdiff_t rows, first;
  MPI_Init(NULL, NULL);
  fftw_mpi_init();
  fftw_complex *data = fftw_alloc_complex(fftw_mpi_local_size_2d(4, 4, MPI_COMM_WORLD, &rows, &first));
  fftw_plan plan = fftw_mpi_plan_dft_2d(4, 4, data, data, MPI_COMM_WORLD, FFTW_FORWARD, FFTW_ESTIMATE);
  for (int i = 0; i < rows * 4; i++) data[i][0] = 1, data[i][1] = 0;
  fftw_execute(plan);
  MPI_Finalize();
  return rows != 2 || fabs(data[0][0] - (first ? 0 : 16)) > 1e-12;
}

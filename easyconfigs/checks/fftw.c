#include <fftw3.h>
#include <math.h>
int main(void) {
  double wave[] = {1, 0, -1, 0};
  fftw_complex spectrum[3];
  fftw_execute(fftw_plan_dft_r2c_1d(4, wave, spectrum, FFTW_ESTIMATE));
  return fabs(spectrum[0][0]) + fabs(spectrum[1][0] - 2) + fabs(spectrum[2][0]) > 1e-12;
}

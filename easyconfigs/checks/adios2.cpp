#include <adios2.h>
int main() {
  int rank = 0, wrong = 0;
#if ADIOS2_USE_MPI
  const size_t ranks = 2;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  auto adios = new adios2::ADIOS(MPI_COMM_WORLD);
#else
  const size_t ranks = 1;
  auto adios = new adios2::ADIOS;
#endif
  for (std::string engine : {"BP5", "HDF5"}) {
    auto out = adios->DeclareIO(engine + " out"), in = adios->DeclareIO(engine + " in");
    out.SetEngine(engine);
    in.SetEngine(engine);
    auto writer = out.Open(engine + ".h5", adios2::Mode::Write);
    writer.BeginStep();
    writer.Put(out.DefineVariable<int>("ranks", {ranks}, {size_t(rank)}, {1}), 41 + rank);
    writer.EndStep();
    writer.Close();
#if ADIOS2_USE_MPI
    MPI_Barrier(MPI_COMM_WORLD);
#endif
    std::vector<int> values;
    auto reader = in.Open(engine + ".h5", adios2::Mode::Read);
    reader.BeginStep();
    reader.Get(in.InquireVariable<int>("ranks"), values, adios2::Mode::Sync);
    reader.EndStep();
    reader.Close();
    wrong += values.size() != ranks || values[0] != 41 || values.back() != 40 + int(ranks);
  }
  delete adios;
#if ADIOS2_USE_MPI
  MPI_Finalize();
#endif
  return wrong;
}

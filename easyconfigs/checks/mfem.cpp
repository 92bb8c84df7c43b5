// Solves Laplace's equation on a square whose edge is held at 1. The argument names the device.
#include <mfem.hpp>
using namespace mfem;
int main(int count, char **arguments) {
  Mpi::Init(count, arguments);
  Hypre::Init();
  Device device(arguments[1]);
  Mesh whole = Mesh::MakeCartesian2D(8, 8, Element::QUADRILATERAL);
  ParMesh mesh(MPI_COMM_WORLD, whole);
  H1_FECollection elements(2, 2);
  ParFiniteElementSpace space(&mesh, &elements);
  Array<int> edge, all(mesh.bdr_attributes.Max());
  all = 1;
  space.GetEssentialTrueDofs(all, edge);
  ConstantCoefficient one(1);
  ParGridFunction found(&space);
  found = 0.0;
  found.ProjectBdrCoefficient(one, all);
  ParLinearForm load(&space);
  load.Assemble();
  ParBilinearForm form(&space);
  form.SetAssemblyLevel(AssemblyLevel::PARTIAL);
  form.AddDomainIntegrator(new DiffusionIntegrator(one));
  form.Assemble();
  OperatorPtr matrix;
  Vector unknowns, right;
  form.FormLinearSystem(edge, found, load, matrix, unknowns, right);
  CGSolver solver(MPI_COMM_WORLD);
  solver.SetRelTol(1e-12);
  solver.SetMaxIter(500);
  solver.SetOperator(*matrix);
  solver.Mult(right, unknowns);
  form.RecoverFEMSolution(unknowns, load, found);
  return !(found.ComputeL2Error(one) < 1e-8);
}

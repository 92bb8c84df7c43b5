"""Times Allreduce on `host` buffers (NumPy) or `device` buffers (CuPy), and checks the sums."""

import importlib
import sys

ELEMENTS = 1 << 20
ROUNDS = 20


def main() -> None:
    # Importing this starts MPI, which needs a launcher on some systems.
    mpi = importlib.import_module("mpi4py.MPI")
    world, on_device = mpi.COMM_WORLD, sys.argv[1:] == ["device"]
    arrays = importlib.import_module("cupy" if on_device else "numpy")
    own, total = arrays.full(ELEMENTS, world.rank + 1.0), arrays.zeros(ELEMENTS)
    if on_device:
        arrays.cuda.get_current_stream().synchronize()

    world.Allreduce(own, total)
    started = mpi.Wtime()
    for _ in range(ROUNDS):
        world.Allreduce(own, total)
    seconds = world.allreduce(mpi.Wtime() - started, mpi.MAX)

    if not (total == world.size * (world.size + 1) / 2).all():
        sys.exit(f"rank {world.rank} has wrong sums")
    if world.rank == 0:
        print(f"bandwidth: {ROUNDS * own.nbytes / seconds / 1e6:.1f}")

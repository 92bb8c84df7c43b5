"""What the scripts that measure rbuild share."""

import argparse
import os
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
WORK = TOP / "target/tmp"
CORPUS = WORK / "easybuild/easybuild/easyconfigs"
LMOD = "/usr/share/lmod/lmod/libexec/lmod"
# Hides the settings that an Open MPI has stored.
OPEN_MPI_DEFAULTS = {"OMPI_MCA_mca_base_param_files": "/dev/null"}


@dataclass
class Run:
    command: list[str]
    # What is removed before the clock starts.
    fresh: tuple[Path, ...] = ()
    status: int = 0
    variables: dict[str, str] = field(default_factory=dict)


@dataclass
class Cost:
    wall: float
    cpu: float
    mebibytes: float


def add_program_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--program", type=Path, help="default: a build with the profile `dist`"
    )


def program(given: Path | None) -> Path:
    if not given:
        build = ["cargo", "build", "--profile=dist", "--locked"]
        subprocess.run(build, cwd=TOP, check=True)
    return (given or TOP / "target/dist/rbuild").resolve()


def write_toolchains(modules: Path) -> None:
    """Small modules over the host's gcc, which stand in for each GCCcore and GCC."""
    for file in CORPUS.glob("g/GCCcore/*.eb"):
        version = file.stem.split("-", 1)[1]
        for name, loads in [("GCCcore", ""), ("GCC", f'load("GCCcore/{version}")')]:
            (modules / name).mkdir(parents=True, exist_ok=True)
            (modules / name / f"{version}.lua").write_text(
                f'{loads}\nsetenv("EBROOT{name.upper()}", "/usr")\n'
                f'setenv("EBVERSION{name.upper()}", "{version}")\n'
            )


def environment_in(folder: Path) -> dict[str, str]:
    return {
        "PATH": f"{WORK}/easybuild/bin:/usr/bin:/bin",
        "HOME": str(folder),
        "LMOD_CMD": LMOD,
        "EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES": "1",
        "EASYBUILD_MODULES_TOOL": "Lmod",
        "RBUILD_SITE_CONFIG": "/dev/null",
    }


def measure(run: Run, folder: Path) -> Cost:
    """Runs it in `folder`, which is also its home, and leaves its output in `folder/log`."""
    for path in run.fresh:
        shutil.rmtree(path, ignore_errors=True)
    environment = environment_in(folder) | run.variables
    # So that no run pays for writing out what the one before has left.
    os.sync()
    memory, log = folder / "memory", folder / "log"
    # A child of Python would count Python's memory as its own.
    command = ["/usr/bin/time", "-f", "%M", "-o", str(memory), *run.command]
    with log.open("w") as output:
        started = time.perf_counter()
        child = subprocess.Popen(
            command, env=environment, cwd=folder, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
    if os.waitstatus_to_exitcode(status) != run.status:
        end = log.read_text(errors="replace")[-4000:]
        raise SystemExit(f"{shlex.join(run.command)[:300]} ended wrongly:\n{end}")
    kibibytes = int(memory.read_text().split()[-1])
    return Cost(wall, usage.ru_utime + usage.ru_stime, kibibytes / 1024)


def metadata_calls(run: Run, folder: Path) -> int:
    """Those that name a path or list a folder, in all of its processes."""
    table = folder / "calls"
    trace = ["strace", "-fc", "-U", "calls", "-o", str(table), "-e", "%file,getdents64"]
    measure(replace(run, command=trace + run.command), folder)
    return int(table.read_text().splitlines()[-1].split()[0])


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")

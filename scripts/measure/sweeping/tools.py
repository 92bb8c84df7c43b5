"""Each tool's tree, and how the tool builds into it."""

import subprocess
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from measuring import CORPUS, WORK, write_toolchains

from .sample import HOST_TOOLS


TIMED_OUT = (124, 137)


class End(StrEnum):
    BUILT = "built"
    FAILED = "failed"
    SLOW = "slow"


@dataclass
class Tool:
    name: str
    command: list[str]
    top: Path

    def __post_init__(self) -> None:
        self.tree = self.top / self.name / "tree"
        self.logs = self.top / self.name / "logs"
        self.logs.mkdir(parents=True, exist_ok=True)
        write_toolchains(self.top / "toolchains")

    def run(
        self, script: str, *words: str, folder: Path, seconds: int
    ) -> subprocess.CompletedProcess[str]:
        """In a shell that has Lmod and the tree's modules, and no network."""
        start = "ip link set lo up; source /usr/share/lmod/lmod/init/bash; "
        start += f"export MODULEPATH={self.tree}/modules/all:{self.top}/toolchains; "
        environment = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "EB_PYTHON": str(WORK / "easybuild/bin/python"),
            "EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES": "1",
            "RBUILD_SITE_CONFIG": "/dev/null",
            "TAR_OPTIONS": "--no-same-owner",
        }
        limit = ["timeout", "--kill-after=5", str(seconds)]
        apart = ["unshare", "--net", "--map-root-user"]
        return subprocess.run(
            [*limit, *apart, "bash", "-c", start + script, "-", *words],
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            text=True,
            check=False,
        )

    def build(self, file: Path, seconds: int) -> End:
        """The result is kept, so that a sweep goes on where it was stopped."""
        kept = self.logs / f"{file.stem}.end"
        if not kept.exists():
            flags = [
                f"--prefix={self.tree}",
                f"--sourcepath={self.top}/sources",
                f"--robot-paths={CORPUS}",
                f"--filter-deps={HOST_TOOLS}",
                "--ignore-osdeps",
                "--parallel=2",
                # It comes after the toolchain's -O2, and halves the time.
                "--optarch=GCC:-O0",
            ]
            words = [*self.command, str(file), *flags]
            ran = self.run('exec "$@"', *words, folder=self.logs, seconds=seconds)
            kept.with_suffix(".log").write_text(ran.stdout)
            failure = End.SLOW if ran.returncode in TIMED_OUT else End.FAILED
            kept.write_text(failure if ran.returncode else End.BUILT)
        return End(kept.read_text())


def both(program: Path, top: Path) -> tuple[Tool, Tool]:
    # Its wrappers for run paths start Python for each compile, which triples the time.
    eb = [str(WORK / "easybuild/bin/eb"), "--robot", "--disable-rpath"]
    return Tool("rbuild", [str(program), "--offline"], top), Tool("eb", eb, top)

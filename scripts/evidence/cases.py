"""The cases of the comparison, as `skeletons.toml` and `real.toml` give them."""

import subprocess
import tomllib
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
USUAL_INSTALL = (
    "bin/tool! include/own.h lib/libown.so lib/pkgconfig/own.pc share/man/man1/tool.1"
)


@dataclass
class Excuse:
    """Differences that are meant. Each line of `lines` is a pattern with `*` and `?`."""

    why: str
    lines: str

    def patterns(self) -> list[str]:
        return [line.strip() for line in self.lines.strip().splitlines()]


def matches(difference: str, pattern: str) -> bool:
    return fnmatchcase(difference, pattern.replace("[", "[[]"))


@dataclass
class Source:
    """A URL, or a path on Debian's mirror."""

    address: str
    sha256: str

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]

    def fetch(self, folder: Path) -> None:
        if not (folder / self.name).exists():
            words = [self.address, str(folder / self.name), f"SHA256:{self.sha256}"]
            subprocess.run([HERE.parent / "debian.sh", *words], check=True)


@dataclass
class Case:
    """One of EasyBuild's easyconfigs, with what it takes to build it here."""

    # The first word is the block that it proves.
    name: str
    easyconfig: str
    # More lines for the easyconfig.
    lines: str = ""
    flags: str = ""
    # Lua for the modules that stand in for dependencies. `root` is a module's prefix, and
    # `EASYBUILD` the folder of EasyBuild's Python.
    modules: dict[str, str] = field(default_factory=dict)
    differences: list[Excuse] = field(default_factory=list)

    # The skeleton's paths. A `!` at the end marks a recorder, a `/` a folder, and `@` a link's target.
    files: str = "configure! Makefile"
    texts: dict[str, str] = field(default_factory=dict)
    # The folder in its archive, or else the name of the only file, which is a recorder.
    top: str = "%(name)s-%(version)s"
    installer: str = ""
    # Paths to make in the prefix on each call that installs, and in the folder of the stand-ins.
    installs: str = USUAL_INSTALL
    stand_ins: str = ""
    # Files whose lines count as a call's arguments, and shell commands that follow each call.
    reads: str = ""
    effects: str = ""

    # For a real build: its sources, Debian's packages that stand in for the
    # dependencies, and a command that has to succeed with the module loaded.
    sources: list[Source] = field(default_factory=list)
    packages: str = ""
    run: str = ""
    # conda-forge's packages, which `stand_ins` finds under `CONDA`.
    conda: str = ""

    @property
    def is_real(self) -> bool:
        return bool(self.run)

    @property
    def block(self) -> str:
        return self.name.split()[0]


def excuses(entries: list[dict[str, str]]) -> list[Excuse]:
    return [Excuse(**entry) for entry in entries]


def read(file: str) -> list[Case]:
    tables: dict[str, Any] = tomllib.loads((HERE / file).read_text())
    for own in tables.values():
        own["differences"] = excuses(own.get("differences", []))
        own["sources"] = [Source(**entry) for entry in own.get("sources", [])]
    return [Case(name, **own) for name, own in tables.items()]


def common_excuses() -> list[Excuse]:
    return excuses(tomllib.loads((HERE / "common.toml").read_text())["differences"])

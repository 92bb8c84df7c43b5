"""A seeded sample of the easyconfigs whose sources Debian serves byte for byte."""

import json
import lzma
import random
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measuring import CORPUS, TOP, WORK, write_toolchains

SERVED = WORK / "sources/by-checksum"
HOST_TOOLS = (
    "binutils,CMake,Ninja,Meson,pkgconf,pkg-config,Autotools,Autoconf,Automake,libtool,"
    "M4,Bison,flex,Perl,Python,make,gettext,help2man,UnZip,git"
)


def served_sizes() -> dict[str, int]:
    indexes = (SERVED / f"{suite}.xz" for suite in ("bookworm", "trixie"))
    text = "".join(lzma.decompress(index.read_bytes()).decode() for index in indexes)
    listed = re.findall(r"^ ([0-9a-f]{64}) (\d+) ", text, re.MULTILINE)
    return {checksum: int(size) for checksum, size in listed}


class Sample:
    def __init__(self, program: Path, top: Path, most_bytes: float) -> None:
        self.program = program
        self.most_bytes = most_bytes
        self.sizes = served_sizes()
        self.sources = top / "sources"
        # Plans are made for an empty tree, so that a second run has the same sample.
        self.empty = top / "empty"
        write_toolchains(self.empty / "modules/all")

    def ask_rbuild(self, *words: object) -> str:
        places = ["--prefix", self.empty, "--robot-paths", CORPUS]
        command = [self.program, *words, *places, "--filter-deps", HOST_TOOLS, "--json"]
        ran = subprocess.run([*map(str, command)], check=False, capture_output=True)
        return ran.stdout.decode()

    def is_candidate(self, file: Path) -> bool:
        """Whether its toolchain has a stand-in, and one of its files is served and small enough."""
        text = file.read_text()
        sums = re.findall("[0-9a-f]{64}", text)
        sizes = [self.sizes[checksum] for checksum in sums if checksum in self.sizes]
        has_stand_in = re.search(r"(?m)^toolchain = (SYSTEM|.*'GCC(core)?')", text)
        return bool(sizes and has_stand_in) and min(sizes) <= self.most_bytes

    def prepare(self, file: Path) -> str | None:
        """Gets the sources of its whole graph and returns its module, if all that is served."""
        plan = json.loads(self.ask_rbuild(file, "-M"))["packages"]
        if not plan or any(package["unsupported"] for package in plan):
            return None
        recipes = [package["recipe"] for package in plan]
        shown = list(map(json.loads, self.ask_rbuild("show", *recipes).splitlines()))
        files = [
            (one["name"], *pair) for one in shown for pair in one["sha256"].items()
        ]
        if any(checksum not in self.sizes for _, _, checksum in files):
            return None
        if sum(self.sizes[checksum] for _, _, checksum in files) > self.most_bytes:
            return None
        download = [TOP / "scripts/get/easyconfig-sources", SERVED, *recipes]
        if subprocess.run(download, check=False, capture_output=True).returncode != 0:
            print(f"{file.stem} is left out: a download failed", flush=True)
            return None
        for package, name, checksum in files:
            link = self.sources / package / name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(SERVED / checksum)
        return str(shown[-1]["module"])

    def draw(self, seed: int) -> Iterator[tuple[Path, str]]:
        """One easyconfig for each name before any second, so that no package fills the sample."""
        files = sorted(filter(self.is_candidate, CORPUS.glob("?/*/*.eb")))
        random.Random(seed).shuffle(files)
        while files:
            names, later = set(), []
            for file in files:
                if file.parent.name in names:
                    later.append(file)
                elif module := self.prepare(file):
                    names.add(file.parent.name)
                    yield file, module
            files = later

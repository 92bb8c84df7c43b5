"""One case's folder: its easyconfig, its source, and the modules that stand in for its dependencies."""

import json
import os
import re
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

from cases import HERE, Case

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", HERE.parents[1] / "target")).resolve()
EASYBUILD = TARGET / "tmp/easybuild"
ORIGINALS = EASYBUILD / "easybuild/easyconfigs"
RBUILD = os.environ.get("RBUILD", str(TARGET / "debug/rbuild"))

RECORDED = (
    "R autoreconf cargo cmake ctest go make meson mpirun ninja npm perl plumed-patch python rustc "
    "scons tcsh ucx_info"
)
COMPILERS = (
    "amdclang amdclang++ amdflang clang clang++ flang icpx icx ifx mpicc mpicxx mpifort mpiicc "
    "mpiicpc mpiicpx mpiicx mpiifort mpiifx nvc nvc++ nvcc nvfortran"
)
SEARCHED = [("CPATH", "include"), ("LD_LIBRARY_PATH", "lib"), ("LIBRARY_PATH", "lib")]
# A toolchain's parts that have parts of their own.
COMPOUND = "FlexiBLAS GCC intel-compilers llvm-compilers nvidia-compilers rocm-compilers".split()


@cache
def originals() -> dict[str, Path]:
    return {path.name: path for path in ORIGINALS.glob("?/*/*.eb")}


def facts(easyconfig: Path) -> dict[str, Any]:
    show = [RBUILD, "show", "--json", str(easyconfig), "--robot-paths", str(ORIGINALS)]
    found: dict[str, Any] = json.loads(subprocess.check_output(show))
    return found


@cache
def parts_of(module: str) -> list[str]:
    own = facts(originals()[module.replace("/", "-") + ".eb"])
    return list(own["dependencies"])


class Workspace:
    def __init__(self, case: Case) -> None:
        self.case = case
        kind = "real" if case.is_real else "skeletons"
        self.top = TARGET / "tmp/evidence" / kind / case.name.replace(" ", "-")
        self.tree, self.tools, self.roots = (
            self.top / own for own in ("tree", "tools", "roots")
        )
        self.easyconfig = self.top / case.easyconfig
        self.sources = self.top.parent / "sources" if case.is_real else self.top

    def prepare(self) -> None:
        for folder in (
            self.tools,
            self.roots,
            self.top / "modules",
            self.top / "skeleton",
        ):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        original = originals()[self.case.easyconfig].read_text()
        # EasyBuild goes by the first line that names a block.
        if self.case.lines.startswith("easyblock = "):
            original = re.sub(r"(?m)^easyblock = .*", "", original)
        self.easyconfig.write_text(
            "\n".join([original, self.own_sources(), self.case.lines, ""])
        )
        own = facts(self.easyconfig)
        self.module: str = own["module"]
        self.prefix = self.tree / "software" / self.module
        for module in own["dependencies"] + own["builddependencies"]:
            self.stand_in(module, has_parts=module.split("/")[0] in COMPOUND)
        if (toolchain := own["toolchain"]) and toolchain["name"] != "system":
            self.stand_in("{name}/{version}".format(**toolchain), has_parts=True)
        if self.case.is_real:
            self.fetch()
        else:
            self.make_skeleton(own)

    def own_sources(self) -> str:
        if self.case.is_real:
            first = self.case.sources[:1]
            names, sums = [own.name for own in first], [own.sha256 for own in first]
            return f"sources = {names}\nchecksums = {sums}\npatches = []"
        emptied = "checksums crates exts_list patches postinstallcmds postinstallpatches tests"
        lines = [f"{name} = []" for name in emptied.split()]
        source = self.case.installer or "skeleton.tar.gz"
        return "\n".join(
            [*lines, f"sources = [{source!r}]", "skipsteps = ['sanitycheck']"]
        )

    def stand_in(self, module: str, has_parts: bool) -> None:
        name, version = module.split("/")
        root = self.roots / name
        for folder in ("bin", "include", "lib"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        (root / "lib/libother.so").touch()
        (root / "include/other.h").touch()
        if name == "FlexiBLAS":
            self.lay_out(root, "include/flexiblas/cblas.h")
        if not (root / "lib64").exists():
            (root / "lib64").symlink_to("lib")
        parts = parts_of(module) if has_parts else []
        for part in parts:
            self.stand_in(part, has_parts=part.split("/")[0] in COMPOUND)
        variable = re.sub(
            r"\.", "", name.upper().replace("-", "MIN").replace("+", "PLUS")
        )
        # The host's Python answers for the module's.
        number = "3.11.2" if name == "Python" else version.split("-")[0]
        lines = [f'load("{part}")' for part in parts] + [
            f'local root = "{root}"',
            self.case.modules.get(name, "").replace("EASYBUILD", str(EASYBUILD)),
            f'setenv("EBROOT{variable}", root)',
            f'setenv("EBVERSION{variable}", "{number}")',
        ]
        if not self.case.is_real:
            lines += [
                f'prepend_path("{name}", root .. "/{folder}")'
                for name, folder in SEARCHED
            ]
        if name == "FlexiBLAS":
            lines.append('prepend_path("CPATH", root .. "/include/flexiblas")')
        if name == "FlexiBLAS" and self.case.is_real:
            # EasyBuild asks this program for its back ends.
            (root / "bin/flexiblas").unlink(missing_ok=True)
            (root / "bin/flexiblas").symlink_to("/bin/true")
            lines.append('prepend_path("PATH", root .. "/bin")')
        file = self.top / f"modules/{module}.lua"
        file.parent.mkdir(exist_ok=True)
        if has_parts or not file.exists():
            file.write_text("\n".join(lines) + "\n")

    def fetch(self) -> None:
        self.sources.mkdir(exist_ok=True)
        subprocess.run([HERE.parent / "setup", *self.case.packages.split()], check=True)
        for source in self.case.sources:
            source.fetch(self.sources)
        conda = self.top / "conda"
        if self.case.conda and not conda.exists():
            create = [
                "micromamba",
                "create",
                "-qy",
                "-p",
                str(conda),
                "-c",
                "conda-forge",
            ]
            subprocess.run([*create, *self.case.conda.split()], check=True)
        paths = self.case.stand_ins.replace("EASYBUILD", str(EASYBUILD))
        self.lay_out(self.roots, paths.replace("CONDA", str(conda)))

    def lay_out(self, folder: Path, paths: str) -> None:
        for entry in paths.split():
            name, _, target = entry.partition("@")
            path = folder / name.rstrip("!")
            path.parent.mkdir(parents=True, exist_ok=True)
            if target:
                shutil.rmtree(path, ignore_errors=True)
                path.symlink_to(target)
            elif name.endswith("/"):
                path.mkdir(exist_ok=True)
            elif name.endswith("!"):
                shutil.copy(self.top / "record", path)
            else:
                path.write_text(name + "\n")

    def make_skeleton(self, own: dict[str, Any]) -> None:
        case, recorder = self.case, self.top / "record"
        settings = {
            "PYTHON": str(EASYBUILD / "bin/python"),
            "RECORDER": str(recorder),
            "RECORDS": str(self.top / "tmp/records"),
            "PREFIX": str(self.prefix),
            "READS": case.reads,
            "INSTALLS": case.installs,
            "EFFECTS": case.effects,
        }
        lines = (HERE / "record").read_text().splitlines()
        lines[3:3] = [
            f"{name}={shlex.quote(value)}" for name, value in settings.items()
        ]
        recorder.write_text("\n".join(lines) + "\n")
        recorder.chmod(0o755)
        self.lay_out(self.tools, " ".join(name + "!" for name in RECORDED.split()))
        self.lay_out(
            self.tools, " ".join(name + "@/usr/bin/gcc" for name in COMPILERS.split())
        )
        self.lay_out(self.roots, "Python/bin/python! " + case.stand_ins)
        if case.installer:
            shutil.copy(recorder, self.top / case.installer)
            return
        source = self.top / "skeleton" / (case.top % own)
        self.lay_out(source, case.files)
        for name, text in case.texts.items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_text(text)
        names = os.listdir(self.top / "skeleton")
        pack = ["tar", "-czf", "../skeleton.tar.gz", *names]
        subprocess.run(pack, cwd=self.top / "skeleton", check=True)

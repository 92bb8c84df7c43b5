"""The two halves of the Pip easyblock: `resolve` with a network, `build` and `install` without.

`resolve` leaves the packages in files/, and lists them with their hashes in requirements.lock.
What one of them needs in order to be built is listed in build/NAME.lock.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

# Each environment has its own, so a lower layer's do not count.
INSTALLERS = {"pip", "setuptools", "wheel"}
LOCK = "requirements.lock"
# No package can have this name.
PROJECT = "_project"
# Two programs, because setuptools fails in a process that has imported pip.
READ_BUILD_SYSTEM = """
import json, pathlib
from pip._vendor import tomli
file = pathlib.Path("pyproject.toml")
print(json.dumps(tomli.loads(file.read_text("utf-8")).get("build-system", {}) if file.exists() else {}))
"""
ASK_BACKEND = """
import importlib, json, operator, os, sys
table = json.loads(sys.argv[1])
sys.path[:1] = map(os.path.abspath, table.get("backend-path", []))
name, _, inner = table.get("build-backend", "setuptools.build_meta:__legacy__").partition(":")
backend = importlib.import_module(name)
backend = operator.attrgetter(inner)(backend) if inner else backend
print("\\n" + json.dumps(getattr(backend, "get_requires_for_build_wheel", list)()))
"""


class Pin(NamedTuple):
    name: str
    version: str
    file: Path

    def is_source(self) -> bool:
        return self.file.suffix != ".whl"

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def site_packages(root: Path) -> Path:
    return root / "lib/python{}.{}/site-packages".format(*sys.version_info)


def unpack(archive: Path) -> Path:
    folder = Path(tempfile.mkdtemp())
    shutil.unpack_archive(archive, folder)
    return next(folder.iterdir())


def identify(file: Path) -> Pin:
    name, version = file.name.split("-")[:2]
    if file.suffix != ".whl":
        stem = re.sub(r"\.(zip|tgz|tar(\.\w+)?)$", "", file.name)
        name, version = stem.rsplit("-", 1)
    return Pin(normal(name), version, file)


class Environment:
    """A new virtual environment, which also sees the native layer."""

    def __init__(self, root: Path, native_folders: list[str]) -> None:
        self.python = root / "bin/python3"
        subprocess.run([sys.executable, "-m", "venv", root], check=True)
        lines = [f"import site; site.addsitedir({path!r})\n" for path in native_folders]
        (site_packages(root) / "native-layer.pth").write_text("".join(lines))

    def pip(self, *words: str | Path) -> None:
        quiet = ["--disable-pip-version-check", "--no-input", "--no-cache-dir"]
        subprocess.run([self.python, "-m", "pip", *quiet, *words], check=True)

    def install(self, pins: list[Pin], *words: str | Path) -> None:
        if pins:
            places = {f"--find-links={pin.file.parent}" for pin in pins}
            self.pip(
                "install", "--no-index", "--no-deps", *places, *words, *map(str, pins)
            )

    def ask(self, tree: Path, program: str, *words: str) -> Any:
        command: list[str | Path] = [self.python, "-c", program, *words]
        printed = subprocess.check_output(command, cwd=tree, text=True)
        return json.loads(printed.splitlines()[-1])


class Layer:
    def __init__(self, order: dict[str, Any]) -> None:
        self.order = order
        self.resolved = Path(order["resolved"])
        # As for pip, `.[gpu]` is a folder and its extras.
        folder, bracket, extras = (order["project"] or "").partition("[")
        self.project = Path(folder).resolve() if order["project"] else None
        self.extras = bracket + extras
        self.native_folders = self.find_native_folders()
        found = metadata.distributions(path=self.native_folders[::-1])
        versions = {normal(one.metadata["Name"]): one.version for one in found}
        self.native = {name: versions[name] for name in versions.keys() - INSTALLERS}
        self.built: dict[Path, Pin] = {}

    def find_native_folders(self) -> list[str]:
        on_path = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(":")]
        folders = []
        for root in map(Path, self.order["roots"]):
            folders += [
                site_packages(root),
                *(path for path in on_path if root in path.parents),
            ]
        return list(dict.fromkeys(str(path) for path in folders if path.is_dir()))

    def environment(self, root: Path | None = None) -> Environment:
        return Environment(root or Path(tempfile.mkdtemp()), self.native_folders)

    def resolve(self) -> None:
        for folder in ["files", "build"]:
            (self.resolved / folder).mkdir(parents=True)
        self.resolver = self.environment()
        self.constraints = self.write_placeholders()
        file = self.order["requirements_file"]
        wanted = ["-r", file, "--"] if file else ["--"]
        if file and b"--hash" in Path(file).read_bytes():
            # pip would demand hashes of the project and of the native layer too.
            hashed = self.download(["--no-deps", *wanted], self.order["from_source"])
            wanted = ["--", *(str(pin.file) for pin in hashed)]
        wanted += self.order["requirements"]
        wanted += [f"{self.project}{self.extras}"] if self.project else []
        pins = self.download([*self.pinned(LOCK), *wanted], self.order["from_source"])
        self.write_lock(LOCK, pins)
        if self.project:
            self.lock_build(PROJECT, self.project)

    def write_placeholders(self) -> Path:
        """Empty wheels stand for the native layer's packages, so that pip takes no others."""
        folder, lines = Path(tempfile.mkdtemp()), []
        for name, version in self.native.items():
            stem = f"{name.replace('-', '_')}-{version}"
            wheel = folder / f"{stem}-py3-none-any.whl"
            with zipfile.ZipFile(wheel, "w") as archive:
                about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
                archive.writestr(f"{stem}.dist-info/METADATA", about)
                archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
            lines.append(f"{name} @ {wheel.as_uri()}\n")
            print(f"The native layer provides {name} {version}", flush=True)
        (folder / "native-layer.txt").write_text("".join(lines))
        return folder / "native-layer.txt"

    def pinned(self, name: str) -> list[str]:
        """The flags that hold pip to the versions in a stack's lock file."""
        file = self.resolved.parent / "pinned" / name
        if not file.exists():
            return []
        versions = [line.split()[0] for line in file.read_text().splitlines()]
        own = [pin for pin in versions if pin.split("==")[0] not in self.native]
        constraints = Path(tempfile.mkdtemp(), "pinned.txt")
        constraints.write_text("\n".join(own))
        return ["-c", str(constraints)]

    def download(self, wanted: list[str], from_source: list[str]) -> list[Pin]:
        if wanted[-1] == "--" and "-r" not in wanted:
            return []
        folder = Path(tempfile.mkdtemp())
        flags = [*self.order["index_flags"], "--progress-bar=off", f"--dest={folder}"]
        sources = [name for name in from_source if normal(name) not in self.native]
        flags += [f"--no-binary={name}" for name in sources]
        flags += [] if "--no-deps" in wanted else ["-c", self.constraints]
        self.resolver.pip("download", *flags, *wanted)
        pins = []
        for pin in map(identify, sorted(folder.iterdir())):
            if pin.name not in self.native:
                kept = self.resolved / "files" / pin.file.name
                is_new = not kept.exists()
                pins.append(pin._replace(file=Path(shutil.move(str(pin.file), kept))))
                if is_new and pin.is_source():
                    self.lock_build(kept.name, unpack(kept))
        return pins

    def lock_build(self, name: str, tree: Path) -> None:
        table = self.resolver.ask(tree, READ_BUILD_SYSTEM)
        declared = table.get("requires", ["setuptools>=40.8", "wheel"])
        flags = [*self.pinned(f"build/{name}.lock"), "--"]
        pins = self.download([*flags, *declared], [])
        backend = self.environment()
        backend.install([self.wheel_of(pin) for pin in pins], "--force-reinstall")
        if more := backend.ask(tree, ASK_BACKEND, json.dumps(table)):
            pins = self.download([*flags, *declared, *more], [])
        self.write_lock(f"build/{name}.lock", pins)

    def write_lock(self, name: str, pins: list[Pin]) -> None:
        lines = [
            f"{pin} --hash=sha256:{sha256(pin.file)}  # {pin.file.name}\n"
            for pin in pins
        ]
        (self.resolved / name).write_text("".join(lines))

    def read_lock(self, name: str) -> list[Pin]:
        """Without what the native layer has, which may not have been there to see when it was made."""
        pins = []
        for line in (self.resolved / name).read_text().splitlines():
            _, checksum, _, file_name = line.split()
            file = self.resolved / "files" / file_name
            if checksum != f"--hash=sha256:{sha256(file)}":
                sys.exit(f"error: {file_name} does not have the hash that {name} gives")
            pins.append(identify(file))
        return [pin for pin in pins if pin.name not in self.native]

    def wheel_of(self, pin: Pin) -> Pin:
        if pin.is_source() and pin.file not in self.built:
            self.built[pin.file] = self.make_wheel(pin.file.name, pin.file)
        return self.built.get(pin.file, pin)

    def make_wheel(self, name: str, source: Path) -> Pin:
        """pip's own build isolation would hide the native layer."""
        needs = [self.wheel_of(pin) for pin in self.read_lock(f"build/{name}.lock")]
        builder, folder = self.environment(), Path(tempfile.mkdtemp())
        builder.install(needs, "--force-reinstall")
        flags = [
            "--verbose",
            "--no-index",
            "--no-deps",
            "--use-pep517",
            "--no-build-isolation",
        ]
        # A backend runs the programs of its build requirements by name.
        path = os.environ["PATH"]
        os.environ["PATH"] = f"{builder.python.parent}:{path}"
        builder.pip("wheel", *flags, f"--wheel-dir={folder}", source)
        os.environ["PATH"] = path
        return identify(next(folder.iterdir()))

    def build(self) -> None:
        wheels = [self.wheel_of(pin) for pin in self.read_lock(LOCK)]
        wheels += [self.make_wheel(PROJECT, self.project)] if self.project else []
        folder = Path(self.order["wheels"])
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for wheel in wheels:
            if wheel.name in self.native:
                sys.exit(f"error: a dependency already provides {wheel.name}")
            shutil.copy(wheel.file, folder)

    def install(self) -> None:
        prefix = Path(self.order["prefix"])
        target = self.environment(prefix)
        target.install(
            [identify(file) for file in Path(self.order["wheels"]).iterdir()]
        )
        self.check_native_versions(target)
        shutil.copy(self.resolved / LOCK, prefix)

    def check_native_versions(self, target: Environment) -> None:
        """`pip check` knows what packages require, and not what the recipe does."""
        file = self.order["requirements_file"]
        lines = Path(file).read_text("utf-8-sig").splitlines() if file else []
        for line in [*self.order["requirements"], *lines]:
            wanted = re.split(r"\s(?:#|--|\\)", line.strip())[0]
            if normal(re.split(r"[^\w.-]", wanted)[0]) in self.native:
                print(f"The native layer has to satisfy {wanted}", flush=True)
                target.pip("install", "--no-index", "--no-deps", wanted)


def main() -> None:
    if sys.argv[1] == "platform":
        print(sysconfig.get_config_var("SOABI"))
        return
    layer = Layer(json.loads(sys.argv[2]))
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch
        try:
            getattr(layer, sys.argv[1])()
        except subprocess.CalledProcessError as failure:
            sys.exit(failure.returncode)


if __name__ == "__main__":
    main()

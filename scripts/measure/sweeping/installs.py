"""What users get from an install, as lines that can be held against the other tool's."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .tools import Tool

RECORDS = ("easybuild", ".rbuild", "__pycache__")
# Where these are unset, rbuild's modules also add the system's folders.
PRESET = "export MANPATH=/own XDG_DATA_DIRS=/own; "
OPEN_LIBRARY = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1], os.RTLD_LAZY)"


def paths(prefix: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(prefix):
        inner[:] = sorted(name for name in inner if name not in RECORDS)
        yield from (Path(folder, name) for name in inner + sorted(names))


def about_file(path: Path, prefix: Path) -> Iterator[str]:
    name = path.relative_to(prefix)
    if path.is_symlink():
        yield f"file {name} -> {os.path.normpath(path.parent / path.readlink())}"
    elif path.is_file():
        yield f"file {name}" + (" is executable" if os.access(path, os.X_OK) else "")
        with path.open("rb") as file:
            start = file.readline(512)
        if start.startswith(b"#!"):
            yield f"script {name} starts {start.decode(errors='replace').strip()}"
        elif start.startswith(b"\x7fELF"):
            dump = subprocess.run(
                ["readelf", "-d", path], capture_output=True, text=True, check=False
            )
            for library in re.findall(r"NEEDED.*\[(.*)\]", dump.stdout):
                yield f"binary {name} needs {Path(library).name}"


def trial(prefix: Path) -> list[str]:
    """A program of the package, or else a command that loads its code. Headers and data have none."""
    package = prefix.parent.name
    programs = [
        path.name
        for path in sorted(prefix.glob("bin/*"))
        if path.is_file() and os.access(path, os.X_OK)
    ]
    if programs:
        is_namesake = [name.lower() == package.lower() for name in programs]
        chosen = programs[is_namesake.index(True) if any(is_namesake) else 0]
        return [str(prefix / "bin" / chosen), "--version"]
    for library in sorted(prefix.glob("lib/*.so")):
        return ["python3", "-c", OPEN_LIBRARY, str(library)]
    for marker in sorted(prefix.glob("lib/python*/site-packages/*/__init__.py")):
        return ["python3", "-c", f"import {marker.parent.name}"]
    return []


def describe(tool: Tool, module: str) -> set[str]:
    prefix = tool.tree / "software" / module
    lines = [line for path in paths(prefix) for line in about_file(path, prefix)]
    load = f"{PRESET} module load {module} && "
    with tempfile.TemporaryDirectory() as scratch:
        loaded = tool.run(load + "env -0", folder=Path(scratch), seconds=60)
        if loaded.returncode != 0:
            # Two modules that fail alike must not count as equal.
            lines.append(f"the module of {tool.name} does not load")
        lines += [f"module {entry}" for entry in loaded.stdout.split("\0") if entry]
        if command := trial(prefix):
            ran = tool.run(
                load + 'exec "$@"', *command, folder=Path(scratch), seconds=20
            )
            lines.append(f"run ends with {ran.returncode}")
            lines += [f"run prints {line}" for line in ran.stdout.splitlines()[:5]]
    plain = (line.replace(scratch, "HOME") for line in lines)
    return {line.replace(str(tool.tree), "TREE") for line in plain}

"""Builds a case with one of the tools, and tells how two such builds differ."""

import os
import re
import resource
import shutil
import subprocess
import time
from pathlib import Path
from typing import TypedDict

from workspace import EASYBUILD, ORIGINALS, RBUILD, Workspace

HOME = Path.home()
VERBS = ("install", "check", "test", "clean")
# EasyBuild makes these lists from Python's sets, whose order changes from run to run.
UNORDERED = {"-DLIBOMPTARGET_DLOPEN_PLUGINS"}
SWITCHES = {
    "on": "ON",
    "yes": "ON",
    "true": "ON",
    "off": "OFF",
    "no": "OFF",
    "false": "OFF",
}


class Call(TypedDict):
    words: list[str]
    environment: dict[str, str]


class Outcome(TypedDict):
    calls: dict[str, list[Call]]
    files: list[str]
    module: dict[str, str]
    seconds: float
    cpu_seconds: float


class Failure(Exception):
    pass


def shell(ws: Workspace, script: str, *words: str, log: Path) -> None:
    """With Lmod, and without a network."""
    environment = {
        "PATH": f"{ws.tools}:/usr/bin:/bin",
        "HOME": str(ws.top / "home"),
        "TMPDIR": str(ws.top / "tmp"),
        "LANG": "C.UTF-8",
        "EB_PYTHON": str(EASYBUILD / "bin/python"),
        "EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES": "1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "TAR_OPTIONS": "--no-same-owner",
    }
    start = f"ip link set lo up; source /usr/share/lmod/lmod/init/bash; export MODULEPATH={ws.top}/modules; "
    command = [
        "unshare",
        "--net",
        "--map-root-user",
        "bash",
        "-c",
        start + script,
        "-",
        *words,
    ]
    with log.open("w") as output:
        ended = subprocess.run(
            command,
            env=environment,
            cwd=ws.top / "tmp",
            stdout=output,
            stderr=output,
            check=False,
        )
    if ended.returncode:
        raise Failure(f"see {log}")


def plain(ws: Workspace, text: str) -> str:
    """Without what says only which tool has run."""
    rules = [
        (
            r"[^\s=;:]*/rpath_wrappers/\w[^/]*/|/usr/bin/|" + re.escape(f"{ws.tools}/"),
            "",
        ),
        # rbuild leads to interpreted code by the path of one build, and to R's also by the install's.
        (r"[^:]*/\.[^/:]+\.rlibs-\d+[^:]*:", ""),
        (r"/\.([^/]+)\.gen-\d+", r"/\1"),
        (re.escape(str(ws.prefix)), "PREFIX"),
        (re.escape(f"{ws.top}/build/") + r"[^/\s:]+/[^/\s:]+/[^/\s;:'\"]+", "BUILD"),
        (re.escape(f"{ws.top}/tmp/") + r"eb-\w+(/tmp\w+)?", "TMP"),
        (r"BUILD/test-install/[^/:\s]+", "TMP"),
        (re.escape(f"{ws.roots}/"), "ROOT/"),
        (re.escape(str(ws.top)), "TOP"),
        (r"(?<=\w)/+(?=/|$|[\s:;])", ""),
        (r"ROOT/[^/\s]+/\.\./", "ROOT/"),
        (r"(ROOT/[^/\s]+/lib)64\b", r"\1"),
        # The folders of all dependencies, which each tool lists in its own way.
        (r" ?-C ?link-arg=-Wl,\S+", ""),
        (
            r"(-Wl,--disable-new-dtags|-Wl,-rpath,\S+)( -LROOT/\S+)*|(-LROOT/\S+/(lib|intel64)( |$)){2,}|(-IROOT/\S+/(include|flexiblas)( |$)){2,}",
            "",
        ),
        (r"\s+", " "),
        (r"(?<==) ", ""),
    ]
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def plain_words(ws: Workspace, arguments: list[str]) -> list[str]:
    """Without the number of jobs, and with one spelling for a definition of CMake's."""
    words = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        if re.fullmatch(r"-j\d*|--jobserver-auth=.*|", word) or before == "-j":
            continue
        word = re.sub(r"^(-D\w+):[A-Z]+=", r"\1=", plain(ws, word))
        name, _, value = word.partition("=")
        if name in UNORDERED:
            value = ";".join(sorted(value.split(";")))
        words.append(
            f"{name}={SWITCHES.get(value.lower(), value)}" if word[:2] == "-D" else word
        )
    return words


def variables(ws: Workspace, entries: list[str]) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in entries if entry)
    return {name: plain(ws, value) for name, _, value in pairs}


def of_command(environment: dict[str, str]) -> dict[str, str]:
    """The tools list the same folders and flags in another order. An empty variable counts as none."""
    ordered = {}
    for name, value in environment.items():
        if name.endswith("PATH"):
            value = ":".join(sorted(set(value.split(":")) - {""}))
        elif name.endswith(("CFLAGS", "CXXFLAGS")):
            value = " ".join(sorted(value.split()))
        if value:
            ordered[name] = value
    return ordered


def recorded_calls(ws: Workspace) -> dict[str, list[Call]]:
    calls: dict[str, list[Call]] = {}
    for record in sorted((ws.top / "tmp/records").iterdir()):
        tool, folder, count, *rest = record.read_text().split("\0")
        arguments, environment = rest[: int(count)], variables(ws, rest[int(count) :])
        words = plain_words(ws, arguments)
        if tool.startswith("file "):
            calls[tool] = [{"words": words, "environment": {}}]
            continue
        kind = " ".join([tool, *(verb for verb in VERBS if verb in words)])
        call: Call = {
            "words": [f"in {plain(ws, folder)}", *words],
            "environment": environment,
        }
        calls.setdefault(kind, []).append(call)
    return calls


def installed_files(ws: Workspace) -> list[str]:
    found = []
    for folder, inner, names in os.walk(ws.prefix):
        inner[:] = [
            name
            for name in inner
            if name not in ("easybuild", ".rbuild", "__pycache__")
        ]
        for path in (Path(folder, name) for name in inner + names):
            name = str(path.relative_to(ws.prefix))
            if path.is_symlink():
                found.append(
                    f"{name} -> {plain(ws, os.path.normpath(path.parent / path.readlink()))}"
                )
            elif path.is_file():
                found.append(name + ("*" if os.access(path, os.X_OK) else ""))
    return found


def build(ws: Workspace, tool: str) -> Outcome:
    for name in ("tree", "build", "home", "tmp", "tmp/records"):
        shutil.rmtree(ws.top / name, ignore_errors=True)
        (ws.top / name).mkdir()
    places = (
        f"--installpath={ws.tree} --buildpath={ws.top}/build --sourcepath={ws.sources}"
    )
    words = f"{ws.easyconfig} {places} --robot-paths={ORIGINALS} --parallel=2 {ws.case.flags}"
    # An MPI is proved with the probe, which needs the user's cargo.
    rust = f"env PATH={ws.tools}:/usr/bin:/bin:{HOME}/.cargo/bin CARGO_HOME={HOME}/.cargo RUSTUP_HOME={HOME}/.rustup"
    program = {
        "eb": f"{EASYBUILD}/bin/eb --prefix={ws.top}/home --disable-trace",
        "rbuild": f"{rust if ws.case.is_real else ''} {RBUILD} --system-path={ws.tools}:/usr/bin:/bin",
    }[tool]
    started, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    both = [*program.split(), *words.split(), "--accept-eula-for=.*", "--ignore-osdeps"]
    shell(ws, 'exec "$@"', *both, log=ws.top / f"{tool}.log")
    seconds, after = (
        time.monotonic() - started,
        resource.getrusage(resource.RUSAGE_CHILDREN),
    )
    calls, files = recorded_calls(ws), installed_files(ws)
    load = f"module use {ws.tree}/modules/all && module load {ws.module} && "
    if ws.case.run:
        shell(ws, load + 'bash -ec "$1"', ws.case.run, log=ws.top / f"{tool}-run.log")
    # Where these are unset, rbuild's modules also add the system's folders.
    preset = "export MANPATH=/own XDG_DATA_DIRS=/own; "
    shell(ws, preset + load + "env -0 > ../loaded", log=ws.top / "module.log")
    loaded = (ws.top / "loaded").read_text()
    return {
        "calls": calls,
        "files": files,
        "module": variables(ws, loaded.split("\0")),
        "seconds": seconds,
        "cpu_seconds": sum(after[:2]) - sum(before[:2]),
    }


def of_lists(title: str, ours: list[str], theirs: list[str]) -> list[str]:
    shared = set(ours) & set(theirs)
    signed = [("+", own) for own in ours] + [("-", own) for own in theirs]
    return [f"{title}: {sign}{own}" for sign, own in signed if own not in shared]


def of_tables(title: str, ours: dict[str, str], theirs: dict[str, str]) -> list[str]:
    return of_lists(
        title,
        *([f"{name}={value}" for name, value in own.items()] for own in (ours, theirs)),
    )


def differences(ours: Outcome, theirs: Outcome) -> list[str]:
    """A `+` marks what only rbuild has, and a `-` what only EasyBuild has."""
    found = []
    for kind in ours["calls"] | theirs["calls"]:
        own, other = ours["calls"].get(kind, []), theirs["calls"].get(kind, [])
        if len(own) != len(other):
            found.append(f"{kind}: {len(own)} calls, not {len(other)}")
        for one, two in zip(own, other, strict=False):
            found += of_lists(kind, one["words"], two["words"])
            found += of_tables(
                "environment", *(of_command(own["environment"]) for own in (one, two))
            )
    found += of_lists("files", ours["files"], theirs["files"])
    return list(
        dict.fromkeys(found + of_tables("module", ours["module"], theirs["module"]))
    )

"""Stacks that rbuild and EasyBuild both build, to measure what their users wait for."""

import json
import subprocess
import tarfile
from pathlib import Path

from measuring import CORPUS, LMOD, Run, environment_in

REAL_TOP = "R-bundle-Bioconductor-3.22-foss-2025b-R-4.5.2.eb"
HEAD = "homepage = 'none'\ndescription = 'none'\ntoolchain = SYSTEM\n"

LIBRARY = {
    "configure": '#!/bin/sh\necho "PREFIX = ${1#--prefix=}" > config.mk\n',
    "Makefile": """include config.mk
LINK = gcc $(LDFLAGS) -Wl,--no-as-needed
all:
	echo 'int $(NAME)(void) { return 0; }' | tee $(NAME).h > lib.c
	echo 'int main(void) { return 0; }' > main.c
	$(LINK) -shared -fPIC lib.c -Wl,-soname,lib$(NAME).so $(NEEDS) -lm -o lib$(NAME).so
	$(LINK) main.c -L. -l$(NAME) -o $(NAME)
install:
	install -D -t $(PREFIX)/lib lib$(NAME).so
	install -D -t $(PREFIX)/bin $(NAME)
	install -D -t $(PREFIX)/include $(NAME).h
	install -D lib.c $(PREFIX)/lib/pkgconfig/$(NAME).pc
	install -D lib.c $(PREFIX)/share/man/man1/$(NAME).1
""",
}

USUAL = "--disable-static --disable-dependency-tracking"
# For each package of `floors/rocm.sh`: its archive, what comes before `configure`, and its options.
ROCM = {
    "zlib": ("zlib_1.3.dfsg+really1.3.1.orig.tar.gz", "", ""),
    "libevent": (
        "libevent_2.1.12-stable.orig.tar.gz",
        "",
        f"{USUAL} --disable-{{openssl,samples,libevent-regress}}",
    ),
    "hwloc": (
        "hwloc_2.12.0.orig.tar.bz2",
        "",
        f"{USUAL} --disable-{{cairo,libxml2,opencl,cuda,nvml,rsmi,levelzero,gl,libudev,pci}}",
    ),
    "ucx": (
        "ucx_1.18.1+ds.orig.tar.xz",
        "cp -r debian.upstream debian && autoreconf -fi && ",
        f"{USUAL} --disable-{{logging,debug,assertions,params-check,doxygen-doc}} --enable-mt "
        "--without-{java,go,fuse3,bfd,cuda,gdrcopy,knem,xpmem,ze} --with-rocm=/usr",
    ),
    "openmpi": (
        "openmpi_5.0.7.orig.tar.xz",
        "([ -e configure ] || ./autogen.pl) && ",
        f"{USUAL} --with-hwloc=$EBROOTHWLOC --with-libevent=$EBROOTLIBEVENT --with-zlib=$EBROOTZLIB "
        "--with-ucx=$EBROOTUCX --with-{pmix,prrte}=internal --without-{ofi,hcoll,knem,xpmem,psm2,"
        "portals4,lustre,gpfs,ime,pvfs2,munge,tm,lsf,ucc,cuda,zlibng} --with-rocm=/usr "
        "--with-rocm-libdir=/usr/lib/$(gcc -print-multiarch) --disable-sphinx "
        "--enable-mpi-fortran=usempif08 --with-slurm --with-sge",
    ),
}


def write_easyconfig(folder: Path, name: str, needs: list[str], rest: str) -> None:
    (folder / f"{name}-1.eb").write_text(
        f"easyblock = 'ConfigureMake'\nname = '{name}'\nversion = '1'\n{HEAD}"
        f"dependencies = {[(other, '1') for other in needs]}\n"
        f"sanity_check_paths = {{'files': [], 'dirs': ['lib']}}\n{rest}\n"
    )


def write_view(folder: Path, needs: str) -> None:
    (folder / "view-1.toml").write_text(
        "name = 'view'\nversion = '1'\neasyblock = 'Bundle'\n"
        f"module.view = true\ndependencies.{needs}\n"
    )


def write_toy_graph(folder: Path, program: Path) -> str:
    """A toy library for each package that the real top loads, with the same dependencies. Returns the top."""
    places = ["--robot-paths", str(CORPUS), "--prefix", f"{folder}/none"]
    command = [str(program), REAL_TOP, "-D", "--json", "--robot", *places]
    plan = json.loads(subprocess.check_output(command))
    needs = {one["module"]: one["dependencies"] for one in plan["packages"]}
    names: dict[str, str] = {}

    def add(module: str) -> str:
        if module not in names:
            below = [add(other) for other in needs[module]]
            name = names[module] = f"toy{len(names)}"
            options = f"NAME={name} NEEDS='{' '.join(f'-l{other}' for other in below)}'"
            rest = (
                f"sources = ['library.tar.gz']\nbuildopts = installopts = {options!r}"
            )
            write_easyconfig(folder, name, below, rest)
        return names[module]

    (folder / "library").mkdir(parents=True, exist_ok=True)
    for name, text in LIBRARY.items():
        (folder / "library" / name).write_text(text)
    (folder / "library/configure").chmod(0o755)
    if not (folder / "library.tar.gz").exists():
        with tarfile.open(folder / "library.tar.gz", "w:gz") as archive:
            archive.add(folder / "library", "library")
    top = add(plan["packages"][-1]["module"])
    write_view(folder, f"{top} = '1'")
    return top


def write_rocm_easyconfigs(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, (archive, before, options) in ROCM.items():
        needs = list(ROCM)[:-1] if name == "openmpi" else []
        rest = f"sources = [{archive!r}]\npreconfigopts = {before!r}\nconfigopts = {options!r}"
        lenient = "unrecognized_configure_options = 'warn'"
        write_easyconfig(folder, name, needs, f"{rest}\n{lenient}")


def loading(tree: Path, module: str) -> Run:
    command = [LMOD, "bash", "load", module]
    return Run(command, variables={"MODULEPATH": f"{tree}/modules/all"})


def after(load: Run, command: list[str], home: Path) -> Run:
    """The command, with the variables that a user has after that `module load`."""
    shell = ["bash", "-ec", 'code=$("$@"); eval "$code"; env -0', "-", *load.command]
    loaded = subprocess.check_output(
        shell, env=environment_in(home) | load.variables, text=True
    )
    pairs = (entry.partition("=") for entry in loaded.split("\0") if entry)
    return Run(command, variables={name: value for name, _, value in pairs})

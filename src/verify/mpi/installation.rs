//! The parts of an installed MPI, whoever built it.

use std::path::{Path, PathBuf};

use rbuild_model::environment::{Environment, system_library_folders};
use rbuild_model::error::{Error, Result};
use rbuild_model::files;

use super::{intel, layout};
use crate::elf;
use crate::verify::capture;

const OPAL_OF_OPEN_MPI_5: u32 = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flavour {
    OpenMpi,
    /// MPICH and all that share its ABI.
    Mpich,
}

#[derive(Debug)]
pub struct Installation {
    pub flavour: Flavour,
    /// With every link resolved, as a rank will report it.
    pub libmpi: PathBuf,
    /// Names the ABI.
    pub soname: String,
    /// The accelerator framework came with Open MPI 5.
    pub(super) has_accelerators: bool,
    pub(super) is_cray: bool,
    pub is_intel: bool,
    needed: Vec<String>,
    /// These two may not exist, as on a node without compilers or a system that only has srun.
    pub mpicc: PathBuf,
    pub mpiexec: PathBuf,
    /// What `ompi_info --parsable` printed.
    info: String,
}

impl Installation {
    /// `place` is a prefix, an `mpicc`, or a folder that has the MPI further down.
    pub fn find(place: &Path, environment: &Environment) -> Result<Self> {
        let (mpicc, prefix) = layout::locate(place, environment);
        let name = mpicc.file_name().unwrap_or_default().to_string_lossy();
        let suffix = name.strip_prefix("mpicc").unwrap_or_default();

        let mut candidates = linked_by(&mpicc, environment)
            .into_iter()
            .chain(layout::libraries_in(&prefix));
        let found =
            candidates.find_map(|path| Some((path.canonicalize().ok()?, elf::read(&path).ok()??)));
        let (libmpi, dynamic) = found.ok_or_else(|| {
            Error::request(format!(
                "there is no shared MPI library at {}",
                place.display()
            ))
            .help("name the folder that holds bin/mpicc and lib/libmpi.so, or the mpicc itself")
        })?;

        // A wheel has no links, so the file that programs load is a copy of the one that they link.
        let loaded = dynamic
            .soname
            .as_ref()
            .map(|soname| libmpi.with_file_name(soname));
        let libmpi = loaded
            .and_then(|path| path.canonicalize().ok())
            .unwrap_or(libmpi);

        let opal = dynamic
            .needed
            .iter()
            .find_map(|name| name.strip_prefix("libopen-pal"));
        let is_open_mpi = opal.is_some();
        let opal_abi = opal.and_then(|rest| rest.rsplit('.').next()?.parse::<u32>().ok());
        let ompi_info = is_open_mpi.then(|| {
            // NVIDIA's `mpicc` is a script that picks one of several MPIs, and lies apart from them.
            let beside = mpicc.with_file_name("ompi_info");
            let by_library = files::parent(&libmpi)
                .with_file_name("bin")
                .join("ompi_info");
            let is_apart = !beside.exists() && by_library.exists();
            let mut command = environment.command(if is_apart { by_library } else { beside });
            // Open MPI does not start without a home.
            command.env(
                "HOME",
                environment.0.get("HOME").map_or("/", String::as_str),
            );
            capture(command.args(["--parsable", "--all"]))
        });
        Ok(Self {
            flavour: if is_open_mpi {
                Flavour::OpenMpi
            } else {
                Flavour::Mpich
            },
            has_accelerators: opal_abi.is_some_and(|abi| abi >= OPAL_OF_OPEN_MPI_5),
            is_cray: !is_open_mpi && names_cray(&libmpi),
            is_intel: intel::is_at(&prefix),
            soname: dynamic.soname.unwrap_or_else(|| "libmpi".into()),
            needed: dynamic.needed,
            mpiexec: mpicc.with_file_name(format!("mpiexec{suffix}")),
            info: ompi_info.map(|output| output.text).unwrap_or_default(),
            libmpi,
            mpicc,
        })
    }

    fn info(&self, key: &str) -> Option<&str> {
        self.info.lines().find_map(|line| line.strip_prefix(key))
    }

    /// The value in effect of a parameter of a component, such as `coll:ucc`.
    pub(super) fn parameter(&self, component: &str, name: &str) -> Option<&str> {
        self.info(&format!("mca:{component}:param:{name}:value:"))
    }

    /// Whether `ompi_info` could load a component, such as `pml:ucx`.
    pub(super) fn has_component(&self, name: &str) -> bool {
        self.info(&format!("mca:{name}:")).is_some()
    }

    /// Whether it was built with a component and its library. The files count too, so that a
    /// broken UCX or UCC fails the ladder and does not drop out of it.
    pub(super) fn is_built_with(&self, component: &str, library: &str) -> bool {
        self.has_component(component)
            || self.component_file(&component.replace(':', "_")).exists()
            || self.needed.iter().any(|name| name.starts_with(library))
    }

    pub(super) fn libdir(&self) -> &Path {
        files::parent(&self.libmpi)
    }

    /// Where Open MPI keeps a component that is a library of its own.
    pub(super) fn component_file(&self, name: &str) -> PathBuf {
        let folder = self
            .info("path:pkglibdir:")
            .map_or(self.libdir().join("openmpi"), PathBuf::from);
        folder.join(format!("mca_{name}.so"))
    }

    /// The folder in which the MPI's own run paths find a library such as `libucp.so`.
    pub(super) fn bound_folder(&self, library: &str) -> Option<PathBuf> {
        [
            self.libmpi.clone(),
            self.component_file("pml_ucx"),
            self.component_file("coll_ucc"),
        ]
        .iter()
        .find_map(|file| elf::bound_folder(file, library))
    }
}

/// By the text that `MPI_Get_library_version` would give.
fn names_cray(libmpi: &Path) -> bool {
    std::fs::read(libmpi).is_ok_and(|bytes| memchr::memmem::find(&bytes, b"CRAY MPICH").is_some())
}

/// The MPI library on the wrapper's own link line.
fn linked_by(mpicc: &Path, environment: &Environment) -> Option<PathBuf> {
    let words =
        shlex::split(&capture(environment.command(mpicc).arg("-show")).text).unwrap_or_default();
    let named = words
        .iter()
        .filter_map(|word| word.strip_prefix("-L"))
        .map(PathBuf::from);
    let folders = Vec::from_iter(named.chain(system_library_folders().iter().cloned()));
    let endings = words.iter().filter_map(|word| word.strip_prefix("-lmpi"));
    let mut libraries = endings.filter_map(|ending| {
        let mut paths = folders
            .iter()
            .map(|folder| folder.join(format!("libmpi{ending}.so")));
        paths.find(|path| matches!(elf::read(path), Ok(Some(_))))
    });
    // The bindings for other languages have such names too, and only call this function.
    libraries.find(|library| elf::exports(library, "PMPI_Init"))
}

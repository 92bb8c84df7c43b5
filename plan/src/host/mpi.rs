//! The MPI that a vendor or the host brings. Its `mpi.h` tells which it is, and its version.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rbuild_model::environment::Environment;
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::receipt::External;
use rbuild_model::spec::Name;

pub const MPI: &str = "MPI";

/// Each MPI with the macros that spell its version. Those that derive from MPICH have its macro too.
const VENDORS: [(&str, &[&str]); 6] = [
    ("cray-mpich", &["CRAY_MPICH_VERSION"]),
    ("impi", &["I_MPI_VERSION"]),
    ("MVAPICH2", &["MVAPICH2_VERSION"]),
    ("MVAPICH", &["MVAPICH_VERSION"]),
    (
        "OpenMPI",
        &[
            "OMPI_MAJOR_VERSION",
            "OMPI_MINOR_VERSION",
            "OMPI_RELEASE_VERSION",
        ],
    ),
    ("MPICH", &["MPICH_VERSION"]),
];

/// The variables that vendors' modules set to the prefix.
const VARIABLES: [&str; 6] = [
    "CRAY_MPICH_DIR",
    "I_MPI_ROOT",
    "HPCX_MPI_DIR",
    "MPICH_DIR",
    "MPI_HOME",
    "MPI_ROOT",
];

/// Distributions keep the header in a folder that only the compiler wrapper knows.
fn header(prefix: &Path) -> Option<Vec<u8>> {
    std::fs::read(prefix.join("include/mpi.h"))
        .ok()
        .or_else(|| {
            let mut wrapper = std::process::Command::new(prefix.join("bin/mpicc"));
            Some(
                wrapper
                    .args(["-E", "-dM", "-include", "mpi.h", "-x", "c", "/dev/null"])
                    .output()
                    .ok()?
                    .stdout,
            )
        })
}

pub fn at(prefix: &Path) -> Option<External> {
    let header = header(prefix)?;
    let text = String::from_utf8_lossy(&header);
    let macros = HashMap::<_, _>::from_iter(text.lines().filter_map(|line| {
        let mut words = line
            .trim_start()
            .strip_prefix('#')?
            .trim_start()
            .strip_prefix("define")?
            .split_whitespace();
        Some((words.next()?, words.next()?.trim_matches('"')))
    }));
    VENDORS.iter().find_map(|(name, parts)| {
        let version = parts
            .iter()
            .map(|part| macros.get(part).copied())
            .collect::<Option<Vec<_>>>()?
            .join(".");
        let found = External::at(Name::builtin(name), version.parse().ok()?, prefix.into());
        Some(External {
            provides: [Name::builtin(MPI)].into(),
            libraries: vec!["*".into()],
            ..found
        })
    })
}

/// The one that a variable names, or else that of the first `mpicc` in a folder that `counts`.
/// An install of rbuild's or EasyBuild's is known by its module instead.
pub fn find(environment: &Environment, counts: impl Fn(&Path) -> bool) -> Option<External> {
    let named = VARIABLES
        .iter()
        .filter_map(|name| environment.0.get(*name))
        .map(PathBuf::from);
    let wrapper = environment
        .which("mpicc")
        .filter(|program| counts(files::parent(program)));
    let places = named.chain(wrapper.map(|program| files::parent(files::parent(&program)).into()));
    let is_built = |prefix: &Path| {
        prefix.ancestors().take(3).any(|folder| {
            folder.join(RECORDS).exists()
                || files::matches(folder, "easybuild/*.eb").is_ok_and(|found| !found.is_empty())
        })
    };
    places
        .filter(|prefix| prefix.is_absolute() && !is_built(prefix))
        .find_map(|prefix| at(&prefix))
}

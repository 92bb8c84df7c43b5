//! Where an MPI's `mpicc` lies in the folder that holds it.

use std::path::{Path, PathBuf};

use rbuild_model::environment::Environment;
use rbuild_model::files;
use rbuild_model::spec::Version;

const LIBRARY_FOLDERS: [&str; 3] = ["lib", "lib64", "lib/release"];
const LIBRARIES: [&str; 2] = ["libmpi.so", "libmpich.so"];
/// Where Intel's oneAPI and NVIDIA's HPC SDK keep their MPI. The `*` is a release.
const OF_VENDORS: [&str; 5] = [
    "mpi/latest",
    "mpi/*",
    "latest",
    "comm_libs/mpi",
    "Linux_*/*/comm_libs/mpi",
];

/// The files that could be the MPI library of a prefix.
pub(super) fn libraries_in(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    LIBRARY_FOLDERS
        .iter()
        .flat_map(|folder| LIBRARIES.map(|name| prefix.join(folder).join(name)))
}

/// The wrapper, which need not exist, and the MPI's own prefix. `place` is either of them, or a
/// folder that has the MPI further down.
pub(super) fn locate(place: &Path, environment: &Environment) -> (PathBuf, PathBuf) {
    let with_prefix = |mpicc: PathBuf| (mpicc.clone(), files::parent(files::parent(&mpicc)).into());
    if place.is_file() {
        return with_prefix(place.into());
    }
    let usual = place.join("bin/mpicc");
    if usual.exists() {
        return with_prefix(usual);
    }
    // Debian keeps `mpicc.openmpi` and `mpicc.mpich` in one folder.
    if let Some(name) = place.file_name().filter(|_| place.starts_with("/usr/lib")) {
        return (
            format!("/usr/bin/mpicc.{}", name.display()).into(),
            place.into(),
        );
    }
    let on_path = environment
        .entries("PATH")
        .map(|folder| Path::new(folder).join("mpicc"));
    let further_down = on_path
        .filter(|mpicc| mpicc.is_file())
        .find(|mpicc| lies_in(mpicc, place))
        .or_else(|| OF_VENDORS.iter().find_map(|pattern| newest(place, pattern)));
    with_prefix(further_down.unwrap_or(usual))
}

/// The wrapper itself may be a link to a file elsewhere.
fn lies_in(mpicc: &Path, place: &Path) -> bool {
    let resolved = files::parent(mpicc)
        .canonicalize()
        .ok()
        .zip(place.canonicalize().ok());
    mpicc.starts_with(place) || resolved.is_some_and(|(folder, top)| folder.starts_with(top))
}

fn newest(place: &Path, pattern: &str) -> Option<PathBuf> {
    let release = |mpicc: &PathBuf| {
        let names = mpicc
            .strip_prefix(place)
            .ok()?
            .iter()
            .filter_map(|name| name.to_str());
        let mut numbered = names.filter(|name| name.starts_with(|c: char| c.is_ascii_digit()));
        numbered.next()?.parse::<Version>().ok()
    };
    files::matches(place, &format!("{pattern}/bin/mpicc"))
        .ok()?
        .into_iter()
        .max_by_key(release)
}

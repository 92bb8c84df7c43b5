//! Intel MPI works only with the variables that its module or its `vars.sh` sets.

use std::path::Path;

use rbuild_model::environment::{Edit, Environment};

use super::layout;

/// Where libfabric lies in the releases since 2021.11, in the earlier ones, and in Intel's wheels then and now.
const LIBFABRIC_FOLDERS: [&str; 4] = [
    "opt/mpi/libfabric/lib",
    "libfabric/lib",
    "lib/libfabric",
    "lib",
];

/// No other MPI has these programs.
pub(super) fn is_at(prefix: &Path) -> bool {
    ["bin/impi_info", "bin/mpiicc"]
        .iter()
        .any(|program| prefix.join(program).is_file())
}

/// Gives an Intel MPI that was named by its path what its `vars.sh` would. An environment that has
/// been set up for this very MPI is what its users get, and stays as it is.
pub fn set_up_intel_mpi(place: &Path, environment: &mut Environment) {
    let (_, root) = layout::locate(place, environment);
    let current = environment
        .0
        .get("I_MPI_ROOT")
        .and_then(|folder| Path::new(folder).canonicalize().ok());
    if !is_at(&root) || current == root.canonicalize().ok() {
        return;
    }
    let mut edits = vec![Edit::set("I_MPI_ROOT", root.to_string_lossy())];
    let folders = [
        ("PATH", "bin"),
        ("LD_LIBRARY_PATH", "lib"),
        ("LD_LIBRARY_PATH", "lib/release"),
    ];
    let folders = folders.map(|(variable, folder)| (variable, root.join(folder)));
    let present = folders.iter().filter(|(_, folder)| folder.is_dir());
    edits.extend(present.map(|(variable, folder)| Edit::prepend(variable, folder)));

    let choice = environment.0.get("I_MPI_OFI_LIBRARY_INTERNAL");
    let takes_the_hosts =
        choice.is_some_and(|word| ["0", "no", "off", "disable"].contains(&&**word));
    let mut folders = LIBFABRIC_FOLDERS.iter().map(|folder| root.join(folder));
    let libfabric = folders.find(|folder| folder.join("libfabric.so.1").exists());
    if let Some(folder) = libfabric.filter(|_| !takes_the_hosts) {
        let providers = Some(folder.join("prov")).filter(|inner| inner.is_dir());
        edits.push(Edit::prepend("LD_LIBRARY_PATH", &folder));
        edits.push(Edit::prepend(
            "FI_PROVIDER_PATH",
            &providers.unwrap_or(folder),
        ));
    }
    environment.apply(&edits);
}

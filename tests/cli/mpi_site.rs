//! What the tests of the ladder share: Debian's two MPIs, their probes, and ways to break them.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Mutex, Once};

use serde_json::Value;

use crate::site::{CHECKOUT, Ran, Site};

pub const OPEN_MPI: &str = "/usr/bin/mpicc.openmpi";
pub const MPICH: &str = "/usr/bin/mpicc.mpich";
pub const RBUILD: &str = env!("CARGO_BIN_EXE_rbuild");
/// Debian's parameter file keeps its Open MPI off UCX, and these put it on.
pub const OVER_UCX: [(&str, &str); 4] = [
    ("OMPI_MCA_pml", "ucx"),
    ("OMPI_MCA_osc", "ucx"),
    ("OMPI_MCA_pml_ucx_tls", "any"),
    ("OMPI_MCA_pml_ucx_devices", "any"),
];
const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/cache");

/// A site whose user has both probes cached. The first call compiles them, as a first use would.
pub fn site_with_probes() -> Site {
    static COMPILED: Once = Once::new();
    let site = Site::new();
    COMPILED.call_once(|| {
        for mpi in [OPEN_MPI, MPICH] {
            let mut command = Command::new(RBUILD);
            command
                .args(["verify", "--mpi", mpi, "--check", "mpi.bcast"])
                .env("XDG_CACHE_HOME", CACHE);
            Ran::of(
                command
                    .env("RBUILD_PREFIX", site.path("prefix"))
                    .env_remove("LD_LIBRARY_PATH"),
            )
            .ok();
        }
    });
    site.shell(&format!(
        "mkdir -p home/.cache && cp -r {CACHE}/rbuild home/.cache"
    ))
    .ok();
    site
}

/// `rbuild verify --json` with more variables.
pub fn verify(site: &Site, args: &str, variables: &[(&str, &str)]) -> Ran {
    Ran::of(
        site.rbuild_command(&format!("verify --json {args}"))
            .envs(variables.iter().copied()),
    )
}

/// The library that `tests/fixtures/faulty_bcast.c` gives for Debian's Open MPI.
pub fn faulty_bcast(site: &Site) -> String {
    site.shell(&format!(
        "{OPEN_MPI} -shared -fPIC {CHECKOUT}/tests/fixtures/faulty_bcast.c -o faulty.so"
    ))
    .ok();
    site.text("faulty.so")
}

/// The variables that `scripts/gpu/stand-in` prints for `cuda`, `rocm` or `above`.
pub fn gpu_stand_in_variables(kind: &str) -> Vec<(&'static str, &'static str)> {
    static COMPILED: Mutex<BTreeMap<String, &str>> = Mutex::new(BTreeMap::new());
    let mut compiled = COMPILED.lock().unwrap();
    let printed = *compiled.entry(kind.into()).or_insert_with(|| {
        let folder = format!("{}/gpu-stand-in/{kind}", env!("CARGO_TARGET_TMPDIR"));
        let mut script = Command::new(format!("{CHECKOUT}/scripts/gpu/stand-in"));
        Ran::of(script.args([&folder, kind]).env_remove("ROCM_PATH"))
            .ok()
            .stdout
            .leak()
    });
    printed
        .lines()
        .map(|line| line.split_once('=').unwrap())
        .collect()
}

/// The site's own copy of the stand-in that sits above an MPI, for `RBUILD_PROBE_GPU_LIBRARY`.
pub fn gpu_stand_in(site: &Site) -> String {
    let (_, library) = gpu_stand_in_variables("above")[0];
    std::fs::copy(library, site.path("gpu.so")).unwrap();
    site.text("gpu.so")
}

/// A recipe for `mpi/1`, which installs links to Debian's Open MPI.
pub fn linked_open_mpi(site: &Site, rest: &str) {
    let script = "mkdir {{ stagedir }}/bin; cd {{ stagedir }}/bin; ln -s /usr/bin/ompi_info .
        for name in mpicc mpiexec; do ln -s /usr/bin/$name.openmpi $name; done";
    site.scripted("mpi/1", script, &format!("sanity.mpi = true\n{rest}"));
}

/// Runs `script` where `/sys/class` holds what `class` holds in the site, and nothing else.
pub fn with_devices(site: &Site, script: &str) -> Ran {
    let script = format!("mount --bind class /sys/class && {script}");
    Ran::of(site.command("unshare").args(["-rm", "bash", "-c", &script]))
}

/// The kernel's files for an active InfiniBand port, for [`with_devices`].
pub fn add_infiniband(site: &Site) {
    site.write("class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n");
    site.write("class/infiniband/mlx5_0/ports/1/link_layer", "InfiniBand\n");
}

impl Ran {
    /// The entry of the MPI, which comes after what it depends on.
    pub fn mpi(&self) -> Value {
        self.json()["packages"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()
            .clone()
    }

    pub fn rung(&self) -> Value {
        self.mpi()["ladder"]["rung"].clone()
    }

    pub fn mpi_checks(&self, status: &str) -> Vec<String> {
        self.checks(self.mpi()["module"].as_str().unwrap(), status)
    }

    #[track_caller]
    pub fn detail(&self, check: &str) -> String {
        let found = self.mpi()["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|c| c["name"] == check)
            .cloned();
        found.unwrap_or_else(|| panic!("no {check} in {self:?}"))["detail"]
            .as_str()
            .unwrap()
            .into()
    }
}

//! Getting the probe program for an MPI's ABI: shipped, cached, or compiled now.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::Folder;
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::Version;
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::Plan;
use rbuild_plan::settings::Settings;
use rbuild_probe::RUST_VERSION;
use tempfile::TempDir;

use super::Target;
use crate::process;
use crate::verify::{Output, capture_within};

const PROGRAM: &str = "rbuild-probe";
/// The `mpi` crate prefers the first two to `MPICC`, and the others would tie the probe to one
/// host or give it a run path, under which it would test one MPI while it seemed to test another.
const UNWANTED_VARIABLES: [&str; 11] = [
    "MPI_PKG_CONFIG",
    "CRAY_MPICH_DIR",
    "CARGO_BUILD_TARGET",
    "CARGO_BUILD_BUILD_DIR",
    "LD_RUN_PATH",
    "LD_PRELOAD",
    "LIBRARY_PATH",
    "CPATH",
    "CFLAGS",
    "CC",
    "RUSTC_WORKSPACE_WRAPPER",
];
/// The starts of the variables by which an `mpicc` finds its MPI.
const FOR_WRAPPER: [&str; 5] = [
    "OPAL_",
    "LD_LIBRARY_PATH",
    "I_MPI_ROOT",
    "NVHPC",
    "NVCOMPILER_",
];

/// `ABI-SOURCEHASH/rbuild-probe`: a probe only understands the rbuild that it came with.
fn cache_entry(soname: &str) -> PathBuf {
    let mut files = rbuild_probe::source_files();
    files.sort_unstable();
    let digests: String = files
        .iter()
        .map(|(path, bytes)| format!("{path} {}\n", files::sha256(bytes)))
        .collect();
    let abi = soname.replace('/', "_");
    let folder = format!(
        "{abi}-{}-{}",
        std::env::consts::ARCH,
        &files::sha256(digests)[..12]
    );
    Path::new(&folder).join(PROGRAM)
}

/// Where a release keeps the probes that come with it.
pub fn shipped_probes() -> Option<PathBuf> {
    std::env::current_exe()
        .ok()
        .map(|program| program.with_file_name("probes"))
}

pub fn probes_of_tree(settings: &Settings) -> PathBuf {
    Folder::Probes.under(&settings.installpath)
}

fn cached(entry: &Path, settings: &Settings) -> Option<PathBuf> {
    let folders = [
        shipped_probes(),
        Some(probes_of_tree(settings)),
        settings.probe_cache.clone(),
    ];
    folders
        .iter()
        .flatten()
        .map(|folder| folder.join(entry))
        .find(|program| program.is_file())
}

/// Stops a run whose MPI could not be checked, before it spends an hour on building it.
pub fn require_probe(plan: &Plan) -> Result<()> {
    let settings = plan.settings;
    if settings.skips_check("mpi.launch") {
        return Ok(());
    }
    let is_without_probe = |&id: &ItemId| {
        // The ABI is known for certain only once the MPI is built.
        let name = plan.items[id].package.name().to_lowercase();
        let sonames: &[&str] = match (name.contains("openmpi"), name.contains("mpich")) {
            (true, _) => &["libmpi.so.40"],
            (_, true) => &["libmpi.so.12"],
            _ => &["libmpi.so.40", "libmpi.so.12", "libmpich.so.12"],
        };
        sonames
            .iter()
            .all(|soname| cached(&cache_entry(soname), settings).is_none())
    };
    let Some(id) = plan.mpis_to_build().find(is_without_probe) else {
        return Ok(());
    };
    let lacking = lacking_tools(settings)?;
    if lacking.is_empty() {
        return Ok(());
    }
    let label = plan.items[id].package.label();
    Err(Error::failure(format!(
        "{label} could not be checked, because this host cannot compile the MPI probe"
    ))
    .details(lacking)
    .help("install what is missing, or install the MPI unproved with --skip-checks mpi.launch"))
}

/// What a compilation would miss, each with how to get it.
fn lacking_tools(settings: &Settings) -> Result<Vec<String>> {
    let answer = |program: &str, flag: &str| {
        let output = capture_within(Command::new(program).arg(flag), Default::default());
        output.ended.ok().map(|()| output.text)
    };
    let about_rust = answer("cargo", "-vV").unwrap_or_default();
    let field = |name| about_rust.lines().find_map(|line| line.strip_prefix(name));
    let release = field("release: ").and_then(|text| text.parse::<Version>().ok());

    let mut lacking = Vec::new();
    match field("host: ").filter(|_| release >= RUST_VERSION.parse().ok()) {
        None => lacking.push(format!(
            "it needs cargo {RUST_VERSION} or later on PATH, which rustup installs"
        )),
        Some(host) => {
            let folder = unpack_source()?;
            let fetched =
                run_cargo(cargo(folder.path(), "fetch", settings).args(["--target", host]));
            lacking.extend(fetched.err().map(|cause| {
                format!("it needs the probe's crates, which --fetch gets on a host with a network: {cause}")
            }));
        }
    }
    if answer("cc", "--version").is_none() {
        lacking.push("it needs a C compiler as `cc`: the package gcc".into());
    }
    // This is how the `mpi` crate's build looks for it.
    if clang_sys::load_manually().is_err() {
        lacking.push(
            "it needs libclang: the package libclang-dev or clang-devel, or LIBCLANG_PATH".into(),
        );
    }
    Ok(lacking)
}

/// The program, or why this host cannot have it.
pub fn obtain(
    target: &Target,
    settings: &Settings,
    shared_cache: Option<&Path>,
    on_activity: &dyn Fn(&str),
) -> Result<std::result::Result<PathBuf, String>> {
    let entry = cache_entry(&target.installation.soname);
    let cached = cached(&entry, settings);
    let home = shared_cache
        .or(settings.probe_cache.as_deref())
        .map(|folder| folder.join(&entry));
    match (cached, home) {
        (Some(cached), Some(home)) if shared_cache.is_some() && !home.exists() => {
            store(&cached, &home, settings.sharing).map(Ok)
        }
        (Some(cached), _) => Ok(Ok(cached)),
        (None, None) => Ok(Err(
            "there is no folder to keep the probe in; set XDG_CACHE_HOME".into(),
        )),
        (None, Some(home)) => {
            on_activity(&format!(
                "compile the probe for {}, once",
                target.installation.soname
            ));
            let folder = unpack_source()?;
            let compiled = compile(folder.path(), target, settings);
            process::check_signal()?;
            match compiled {
                Ok(program) => store(&program, &home, settings.sharing).map(Ok),
                Err(reason) => Ok(Err(reason)),
            }
        }
    }
}

/// Adds the probes in `folder`, which came with a restored MPI, to those of the tree.
pub fn keep_probes(folder: &Path, settings: &Settings) -> Result<()> {
    for entry in files::entries(folder) {
        let abi = entry.file_name().unwrap_or_default();
        let home = probes_of_tree(settings).join(abi).join(PROGRAM);
        if !home.exists() && entry.join(PROGRAM).is_file() {
            store(&entry.join(PROGRAM), &home, settings.sharing)?;
        }
    }
    Ok(())
}

fn store(program: &Path, home: &Path, sharing: Sharing) -> Result<PathBuf> {
    sharing.create_folder(files::parent(home))?;
    let draft = files::draft(home)?;
    fs::copy(program, draft.path()).on("copy", program)?;
    sharing.apply(draft.path())?;
    files::commit(draft, home).map(|()| home.into())
}

fn unpack_source() -> Result<TempDir> {
    let folder = files::scratch()?;
    files::create_folder(&folder.path().join("src"))?;
    for (path, bytes) in rbuild_probe::source_files() {
        let path = folder.path().join("src").join(path);
        files::create_folder(files::parent(&path))?;
        fs::write(&path, bytes).on("write", &path)?;
    }
    Ok(folder)
}

/// With the caller's environment, which is where their Rust toolchain and registry are.
fn cargo(folder: &Path, subcommand: &str, settings: &Settings) -> Command {
    let mut command = Command::new("cargo");
    command
        .args([subcommand, "--locked", "--quiet"])
        .current_dir(folder);
    command.args(settings.offline.then_some("--offline"));
    for name in UNWANTED_VARIABLES {
        command.env_remove(name);
    }
    command
        .env("CARGO_ENCODED_RUSTFLAGS", "")
        .env("CARGO_TARGET_DIR", folder.join("target"));
    command
}

fn run_cargo(command: &mut Command) -> std::result::Result<(), String> {
    let output = capture_within(command, Default::default());
    let Output {
        ended: Err(how), ..
    } = &output
    else {
        return Ok(());
    };
    Err(format!("cargo {how}{}", output.last_lines()))
}

fn compile(
    folder: &Path,
    target: &Target,
    settings: &Settings,
) -> std::result::Result<PathBuf, String> {
    let mpicc = &target.installation.mpicc;
    // Without it, the `mpi` crate would settle for any MPI that pkg-config knows.
    if !mpicc.is_file() {
        let mpicc = mpicc.display();
        return Err(format!(
            "the probe is not cached, and there is no {mpicc} to compile it"
        ));
    }
    let mut command = cargo(folder, "build", settings);
    command
        .args(["--release", "--jobs", &settings.parallel.to_string()])
        .env("MPICC", mpicc);
    // The caller's may be those of another Intel MPI, or hold flags for another compiler.
    for name in Environment::of_caller()
        .0
        .keys()
        .filter(|name| name.starts_with("I_MPI_"))
    {
        command.env_remove(name);
    }
    let of_mpi =
        |(name, _): &(&String, &String)| FOR_WRAPPER.iter().any(|start| name.starts_with(start));
    command.envs(target.environment.0.iter().filter(of_mpi));
    // The wrapper's own compiler may be absent, as conda's usually is. Only a small C shim needs one.
    command.envs(["OMPI_CC", "MPICH_CC", "I_MPI_CC"].map(|name| (name, "cc")));
    run_cargo(&mut command).map_err(|cause| {
        format!("the probe cannot be compiled; it needs cargo, libclang, and its crates (see --fetch)\n{cause}")
    })?;
    Ok(folder.join("target/release").join(PROGRAM))
}

/// Puts the probe's crates in cargo's cache, so that it can be compiled offline.
pub fn fetch_crates(settings: &Settings) -> Result<()> {
    let folder = unpack_source()?;
    run_cargo(&mut cargo(folder.path(), "fetch", settings))
        .map_err(|cause| Error::failure("cannot get the crates of the MPI probe").details([cause]))
}

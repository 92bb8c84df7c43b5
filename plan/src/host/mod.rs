//! What the host brings: compilers, GPU toolkits and a site's modules.
//!
//! The solver offers them as externals, and a build loads them like any other dependency.

mod compilers;
mod external_module;
mod machine;
mod mpi;
mod os_packages;
mod site_module;
mod toolkits;

pub use compilers::system_gcc;
pub use external_module::{software_in, versions_in};
pub use machine::{gpu_targets, network_mounts, this_machine};
pub use os_packages::has_os_package;
pub use site_module::{
    at_install_path, define_module_command, lmod, load_site_module, load_site_modules,
    module_tool_for, trial_load,
};

use std::path::{Path, PathBuf};

use rbuild_model::environment::{Environment, is_system_prefix};
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::External;
use rbuild_model::spec::Name;

use crate::settings::{DeclaredExternal, Settings, check_plain};
use crate::toolchain::Family;
use toolkits::Toolkit;

/// The externals in the settings that have or provide `name`.
pub fn declared(settings: &Settings, name: &Name) -> Result<Vec<External>> {
    let mut found = Vec::new();
    for (key, external) in &settings.externals {
        let name_of_external = external.name.as_ref().unwrap_or(key);
        if name_of_external == name || external.provides.contains(name) {
            let may_be_elsewhere = settings.host_group.is_some() && external.version.is_some();
            let whole = with_mpi_found(name_of_external, external, settings)
                .and_then(|external| complete(name_of_external, &external, may_be_elsewhere));
            found.push(whole.map_err(|e| e.about(format!("[externals.{key}]")))?);
        }
    }
    Ok(found)
}

/// A declared MPI needs neither its version nor its place.
fn with_mpi_found(
    name: &Name,
    declared: &DeclaredExternal,
    settings: &Settings,
) -> Result<DeclaredExternal> {
    let mut whole = declared.clone();
    let found = match (&declared.prefix, &declared.module) {
        _ if !declared.is_mpi(name) => None,
        (None, None) => {
            let found = mpi::find(&Environment::of_caller(), |_| true).ok_or_else(|| {
                Error::request("no MPI was found on this host")
                    .help("load its module, or give its `prefix` or `module`")
            })?;
            whole.prefix.clone_from(&found.prefix);
            Some(found)
        }
        (_, module)
            if declared.version.is_some()
                || module
                    .as_ref()
                    .is_some_and(|module_name| module_name.contains('/')) =>
        {
            None
        }
        (Some(prefix), _) => mpi::at(prefix),
        (_, Some(module)) => {
            let mut loaded = Environment::default();
            loaded.apply(&load_site_modules(
                &declared.load_first,
                module,
                &[],
                settings,
            )?);
            mpi::find(&loaded, |_| true)
        }
    };
    Ok(DeclaredExternal {
        version: whole
            .version
            .take()
            .or(found.map(|found_mpi| found_mpi.version)),
        ..whole
    })
}

/// Fills in what the files under a declared prefix can tell. A login node may lack what a host group has.
fn complete(name: &Name, declared: &DeclaredExternal, may_be_elsewhere: bool) -> Result<External> {
    let mut found = None;
    if let Some(prefix) = &declared.prefix {
        check_plain("the prefix", prefix)?;
        if !prefix.is_dir() && declared.module.is_none() && !may_be_elsewhere {
            return Err(Error::request(format!(
                "the prefix {} is not a folder",
                prefix.display()
            )));
        }
        found = match Toolkit::named(name) {
            Some(toolkit) => toolkit.at(prefix),
            None => Family::named(name)
                .and_then(|family| compilers::at(family, name, &prefix.join("bin"))),
        };
    }
    let of_module = declared
        .module
        .as_ref()
        .and_then(|module| module.rsplit_once('/')?.1.parse().ok());
    let version = declared
        .version
        .clone()
        .or(found.as_ref().map(|f| f.version.clone()))
        .or(of_module);
    // A compiler's libraries are allowed everywhere. With no pattern at all, any may be its own.
    let known = Toolkit::named(name)
        .map(Toolkit::libraries)
        .or(Family::named(name).map(|_| Vec::new()));
    let default_libraries = known
        .or(declared.libraries.is_empty().then(|| vec!["*".into()]))
        .unwrap_or_default();
    Ok(External {
        name: name.clone(),
        version: version
            .ok_or_else(|| Error::request("its version is unknown").help("add `version`"))?,
        prefix: found
            .and_then(|found| found.prefix)
            .or(declared.prefix.clone()),
        module: declared.module.clone(),
        load_first: declared.load_first.clone(),
        provides: declared.provides.clone(),
        features: declared.features.clone(),
        libraries: [default_libraries, declared.libraries.clone()].concat(),
        env: declared.env.clone(),
        adopted: None,
    })
}

/// Looks for `name` in its usual places, unless the settings declare it.
pub fn detect(settings: &Settings, name: &Name) -> Option<External> {
    if settings
        .externals
        .iter()
        .any(|(key, external)| external.name.as_ref().unwrap_or(key) == name)
    {
        return None;
    }
    match Toolkit::named(name) {
        // The distribution's own is rarely the one that a cluster means, so it has to be declared.
        None if **name == *mpi::MPI => mpi::find(&Environment::of_caller(), |bin| {
            !is_system_prefix(rbuild_model::files::parent(bin))
        }),
        Some(toolkit) => toolkit.detect(),
        None => compilers::detect(Family::named(name)?, name, &settings.system_path),
    }
}

/// How to get `name`, if it is one of the things that hosts bring.
pub fn advice(name: &Name) -> Option<String> {
    let declare = format!("give its prefix under [externals.{name}] in the settings");
    match Toolkit::named(name) {
        Some(toolkit) => Some(format!(
            "install it and set {}, or {declare}",
            toolkit.variables[0]
        )),
        None => Family::named(name).map(|_| declare),
    }
}

/// The folder under `root` that holds an external's libraries.
pub fn libdir(external: &External, root: &Path) -> PathBuf {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let marker = Toolkit::named(&external.name).map_or("", |toolkit| toolkit.runtime);
    let folders = [&multiarch, "lib64", "lib"].map(|folder| root.join(folder));
    folders
        .into_iter()
        .find(|folder| folder.join(marker).exists())
        .unwrap_or(root.join("lib"))
}

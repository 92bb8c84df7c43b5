//! What a package offers to the builds and checks of its dependents.

use std::path::PathBuf;

use super::ItemId;
use rbuild_model::environment::{Edit, Environment, is_system_prefix, system_library_folders};
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::External;
use rbuild_model::spec::{Name, Version};

use super::Plan;
use crate::host;
use crate::toolchain::cray;
use crate::tree::{self, Install};

#[derive(Debug, Clone)]
pub struct Provided {
    pub label: String,
    /// Its own name, then the names that it provides.
    pub names: Vec<Name>,
    pub version: Version,
    /// Unknown only for a site's module that does not tell.
    pub root: Option<PathBuf>,
    pub libdirs: Vec<PathBuf>,
    /// For an external, the patterns that tell its libraries from the system's.
    pub libraries: Vec<String>,
    /// For another tool's module, those that it loads, each with its folder.
    pub behind: Vec<(String, PathBuf)>,
    /// What loading it does.
    pub environment: Vec<Edit>,
}

impl Provided {
    /// What the item will offer, without looking at an install or loading a module.
    pub fn expected(plan: &Plan, id: ItemId) -> Self {
        let package = &plan.items[id].package;
        let (root, libdir, libraries) = match package.facts() {
            Ok(spec) => {
                let root = plan.tree.prefix(&spec.module_name());
                (Some(root.clone()), Some(root.join("lib")), Vec::new())
            }
            Err(external) => {
                let libdir = external
                    .prefix
                    .as_ref()
                    .map(|root| host::libdir(external, root));
                (external.prefix.clone(), libdir, external.libraries.clone())
            }
        };
        let mut environment = Vec::new();
        for name in package.names().into_iter().map(Name::in_variable) {
            environment.extend(
                root.iter()
                    .map(|root| Edit::set(format!("EBROOT{name}"), root.to_string_lossy())),
            );
            environment.push(Edit::set(format!("EBVERSION{name}"), &**package.version()));
        }
        let mut names = Vec::from_iter(package.names().into_iter().cloned());
        if let Some(module) = package
            .facts()
            .err()
            .and_then(|external| external.module.as_ref())
        {
            let stated = plan.settings.external_modules_metadata.about(module).names;
            names.extend(stated.iter().filter_map(|name| name.parse().ok()));
            names.dedup();
        }
        Self {
            label: package.label(),
            names,
            version: package.version().clone(),
            root,
            libdirs: libdir.into_iter().collect(),
            libraries,
            behind: Vec::new(),
            environment,
        }
    }

    /// What the item offers now. It has to be installed.
    pub fn actual(plan: &Plan, id: ItemId) -> Result<Self> {
        let expected = Self::expected(plan, id);
        let module = match plan.items[id].package.facts() {
            Ok(spec) => spec.module_name(),
            Err(external) => return expected.of_external(plan, external, &[], &[]),
        };
        let missing = || Error::failure(format!("its dependency {module} is not installed"));
        let (root, receipt) = match plan.items[id].release.group() {
            Some(_) => plan
                .tree
                .candidate(&module)?
                .map(|candidate| (candidate.prefix, candidate.receipt)),
            None => plan
                .tree
                .receipt(&module)?
                .map(|receipt| (plan.tree.prefix(&module), receipt)),
        }
        .ok_or_else(missing)?;
        let libdirs = tree::library_folders(&root)
            .map(|folder| root.join(folder))
            .collect();
        let mut actual = Self {
            root: Some(root),
            libdirs,
            environment: receipt.environment,
            ..expected
        };
        // A footer is code, and only the module tool can tell what it does.
        let has_footer = !receipt.spec.module.lua_footer.is_empty()
            || !receipt.spec.module.tcl_footer.is_empty();
        if let Some(address) = plan.items[id].address.as_ref().filter(|_| has_footer) {
            actual.environment =
                host::load_site_module(&address.name, &plan.module_folders(id), plan.settings)?;
        }
        actual.add_linker_folders();
        Ok(Self {
            root: actual.root_of_module().or(actual.root),
            ..actual
        })
    }

    /// What the item offers to the build of `user`. `alone` is its [`Self::actual`].
    pub fn to_user(plan: &Plan, id: ItemId, user: ItemId, alone: Result<Self>) -> Result<Self> {
        let needs_it = |at: &ItemId| {
            plan.items[*at]
                .dependencies
                .iter()
                .any(|&(_, needed)| needed == id)
        };
        match alone {
            Ok(alone) if !plan.is_on_cray(user) => Ok(alone),
            alone => match plan
                .run_closure(user)
                .into_iter()
                .chain([user])
                .rfind(needs_it)
            {
                Some(nearest) => Self::in_turn(plan, id, nearest),
                None => alone,
            },
        }
    }

    /// What the item offers with the modules loaded that come before it in the build of `user`.
    /// Some of a site's modules load only then, and Cray's give another library for each compiler and CPU.
    fn in_turn(plan: &Plan, id: ItemId, user: ItemId) -> Result<Self> {
        let item = &plan.items[user];
        let folders = plan.module_folders(user);
        let is_before = |&at: &ItemId| at != id;
        let before = item
            .dependencies
            .iter()
            .map(|&(_, at)| at)
            .take_while(is_before);
        let mut earlier = Vec::from_iter(
            before.filter_map(|at| Some(plan.items[at].address.as_ref()?.name.clone())),
        );
        let target =
            cray::target_module(&plan.settings_of(user).optarch).filter(|_| plan.is_on_cray(user));
        match (
            plan.items[id].package.facts(),
            target,
            &plan.items[id].address,
        ) {
            // The toolchain comes first, and its target right after it.
            (_, Some(target), Some(address)) if earlier.is_empty() => {
                let environment = host::load_site_modules(
                    std::slice::from_ref(&address.name),
                    &target,
                    &folders,
                    plan.settings,
                )?;
                Ok(Self {
                    environment,
                    ..Self::actual(plan, id)?
                })
            }
            (Err(external), target, _) => {
                earlier.splice(earlier.len().min(1)..earlier.len().min(1), target);
                Self::expected(plan, id).of_external(plan, external, &earlier, &folders)
            }
            _ => Self::actual(plan, id),
        }
    }

    fn of_external(
        mut self,
        plan: &Plan,
        external: &External,
        earlier: &[String],
        folders: &[PathBuf],
    ) -> Result<Self> {
        self.environment.clear();
        if let Some(module) = &external.module {
            let first = external
                .adopted
                .as_ref()
                .map_or(&[][..], |adopted| &adopted.module_path);
            self.environment = host::load_site_modules(
                &[earlier, &external.load_first].concat(),
                module,
                &[first, folders].concat(),
                plan.settings,
            )?;
            match &external.adopted {
                None => self.add_software_in(module, plan),
                Some(adopted) => {
                    let loaded = plan.tree.behind(adopted).into_iter().skip(1);
                    self.behind = loaded
                        .filter_map(|(module, linked)| {
                            Some((module.to_string(), linked.text.root?))
                        })
                        .collect();
                }
            }
            self.root = self.root.take().or_else(|| self.root_of_module());
            let library_path = self.environment.iter().rev().filter_map(|edit| match edit {
                Edit::Prepend { name, value } if name == "LD_LIBRARY_PATH" => Some(value.into()),
                _ => None,
            });
            let of_root = self
                .root
                .iter()
                .map(|root| host::libdir(external, root))
                .filter(|folder| folder.is_dir());
            self.libdirs = of_root.chain(library_path).collect();
            self.add_linker_folders();
        } else if let Some(root) = self.root.as_ref().filter(|_| !self.is_in_system_prefix()) {
            self.environment = Install {
                prefix: root,
                files_at: root,
            }
            .usual_paths();
        }
        let of_module = std::mem::take(&mut self.environment);
        for name in external.names().map(Name::in_variable) {
            let root = self
                .root
                .iter()
                .map(|root| Edit::set(format!("EBROOT{name}"), root.to_string_lossy()));
            self.environment
                .extend(root.chain([Edit::set(format!("EBVERSION{name}"), &*self.version)]));
        }
        // An adopted module knows best. For a declared one, the settings do.
        let at = if external.adopted.is_some() {
            self.environment.len()
        } else {
            0
        };
        self.environment.splice(at..at, of_module);
        self.environment.extend(
            external
                .env
                .iter()
                .map(|(name, value)| Edit::set(&**name, value)),
        );
        Ok(self)
    }

    /// Makes an external module look like the packages that it holds.
    fn add_software_in(&mut self, module: &str, plan: &Plan) {
        let mut loaded = Environment::default();
        loaded.apply(&self.environment);
        for software in host::software_in(module, &loaded, plan.settings) {
            let Ok(name) = software.name.parse::<Name>() else {
                continue;
            };
            for (start, value) in [("EBROOT", &software.root), ("EBVERSION", &software.version)] {
                let variable = format!("{start}{}", name.in_variable());
                self.environment
                    .extend(value.iter().map(|value| Edit::set(&variable, value)));
            }
            self.root = self.root.take().or(software.root.map(Into::into));
            if self.version == Version::unknown() {
                self.version = software
                    .version
                    .and_then(|text| text.parse().ok())
                    .unwrap_or(Version::unknown());
            }
            self.names
                .extend((!self.names.contains(&name)).then_some(name));
        }
    }

    /// What programs link through its module, they have to find without it. Stubs are only for linking.
    fn add_linker_folders(&mut self) {
        for edit in self.environment.iter().rev() {
            let Edit::Prepend { name, value } = edit else {
                continue;
            };
            let folder = PathBuf::from(value);
            let is_of_host = system_library_folders().contains(&folder);
            let has_stubs = folder.iter().rev().take(2).any(|part| part == "stubs");
            if name == "LIBRARY_PATH"
                && !is_of_host
                && !has_stubs
                && !self.libdirs.contains(&folder)
            {
                self.libdirs.push(folder);
            }
        }
    }

    /// From the variables that EasyBuild's, Spack's and vendors' modules set.
    fn root_of_module(&self) -> Option<PathBuf> {
        let name = self.names.first()?;
        let upper = name.to_uppercase().replace('-', "_");
        let suffixed = ["ROOT", "HOME", "DIR", "PATH"].map(|suffix| format!("{upper}_{suffix}"));
        [format!("EBROOT{}", name.in_variable())]
            .iter()
            .chain(&suffixed)
            .find_map(|wanted| {
                self.environment.iter().find_map(|edit| match edit {
                    Edit::Set { name, value } | Edit::Prepend { name, value } if name == wanted => {
                        Some(value.into())
                    }
                    _ => None,
                })
            })
    }

    pub fn is_in_system_prefix(&self) -> bool {
        self.root.as_deref().is_some_and(is_system_prefix)
    }

    /// The folders to put in run paths. The system's own would shadow later dependencies.
    pub fn run_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.libdirs.iter().filter(|_| !self.is_in_system_prefix())
    }
}

//! What a package offers to the builds and checks of its dependents.

use std::path::PathBuf;

use super::Plan;
use crate::environment::Edit;
use crate::error::{Error, Result};
use crate::host::{self, External};
use crate::spec::{Name, Version};
use crate::tree;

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
    /// What loading it does.
    pub environment: Vec<Edit>,
}

impl Provided {
    /// What the item will offer, without looking at an install or loading a module.
    pub fn expected(plan: &Plan, index: usize) -> Self {
        let package = &plan.items[index].package;
        let (root, libdir, libraries) = match package.facts() {
            Ok(spec) => {
                let root = plan.tree.prefix(&spec.module_name());
                (Some(root.clone()), Some(root.join("lib")), Vec::new())
            }
            Err(external) => {
                let libdir = external.prefix.as_ref().map(|root| external.libdir(root));
                (external.prefix.clone(), libdir, external.libraries.clone())
            }
        };
        Self {
            label: package.label(),
            names: package.names().into_iter().cloned().collect(),
            version: package.version().clone(),
            root,
            libdirs: libdir.into_iter().collect(),
            libraries,
            environment: Vec::new(),
        }
    }

    /// What the item offers now. It has to be installed.
    pub fn actual(plan: &Plan, index: usize) -> Result<Self> {
        let expected = Self::expected(plan, index);
        let module = match plan.items[index].package.facts() {
            Ok(spec) => spec.module_name(),
            Err(external) => return expected.of_external(plan, external),
        };
        let missing = || Error::failure(format!("its dependency {module} is not installed"));
        let receipt = plan.tree.receipt(&module)?.ok_or_else(missing)?;
        let root = plan.tree.prefix(&module);
        let libdirs = tree::library_folders(&root).map(|folder| root.join(folder)).collect();
        Ok(Self { libdirs, environment: receipt.environment, ..expected })
    }

    fn of_external(mut self, plan: &Plan, external: &External) -> Result<Self> {
        if let Some(module) = &external.module {
            self.environment = host::load_site_module(module, plan.settings)?;
            self.root = self.root.take().or_else(|| self.root_of_module());
            let library_path = self.environment.iter().rev().filter_map(|edit| match edit {
                Edit::Prepend { name, value } if name == "LD_LIBRARY_PATH" => Some(value.into()),
                _ => None,
            });
            let own = self.root.iter().map(|root| external.libdir(root));
            self.libdirs = own.chain(library_path).collect();
        } else if let Some(root) = self.root.as_ref().filter(|_| !self.is_in_system_prefix()) {
            self.environment = tree::search_paths(root, root);
        }
        for name in external.names().map(Name::in_variable) {
            let root = self
                .root
                .iter()
                .map(|root| Edit::set(format!("EBROOT{name}"), root.to_string_lossy()));
            self.environment
                .extend(root.chain([Edit::set(format!("EBVERSION{name}"), &*self.version)]));
        }
        Ok(self)
    }

    /// From the variables that EasyBuild's, Spack's and vendors' modules set.
    fn root_of_module(&self) -> Option<PathBuf> {
        let name = self.names.first()?;
        let upper = name.to_uppercase().replace('-', "_");
        let suffixed = ["ROOT", "HOME", "DIR", "PATH"].map(|suffix| format!("{upper}_{suffix}"));
        [format!("EBROOT{}", name.in_variable())].iter().chain(&suffixed).find_map(|wanted| {
            self.environment.iter().find_map(
                |(Edit::Set { name, value } | Edit::Prepend { name, value })| {
                    (name == wanted).then(|| value.into())
                },
            )
        })
    }

    pub fn is_in_system_prefix(&self) -> bool {
        self.root.as_deref().is_some_and(host::is_system_prefix)
    }

    /// The folders to put in run paths. The system's own would shadow later dependencies.
    pub fn run_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.libdirs.iter().filter(|_| !self.is_in_system_prefix())
    }
}

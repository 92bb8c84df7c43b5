//! What EasyBuild says of an easyconfig, after the site's hooks have had it, and the spec for that.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rbuild_model::error::{Error, Result};
use rbuild_model::recipe_file::into_spec;
use rbuild_model::spec::Dialect;
use rbuild_model::spec::{
    Consultation, HandOver, ModuleName, ModulePlace, Name, Provider, Range, Requirement, Spec,
    Suffix, Toolchain, Version,
};
use rbuild_plan::naming::Scheme;
use rbuild_plan::recipe::Described;
use rbuild_plan::settings::Settings;
use serde::Deserialize;
use serde_json::json;

use crate::options;
use crate::python::Data;

/// Their installs climb the ladder, as they do where rbuild builds them.
const MPIS: [&str; 4] = ["OpenMPI", "MPICH", "psmpi", "impi"];

const PARSE_HOOK: &str = "parse_hook";
const MODULE_HOOKS: [&str; 3] = ["pre_module_hook", "module_write_hook", "post_module_hook"];

#[derive(Deserialize)]
pub(super) struct Description {
    tool: String,
    easyblock: String,
    name: Name,
    version: Version,
    prefix: Suffix,
    suffix: Suffix,
    description: String,
    homepage: String,
    moduleclass: Name,
    hidden: bool,
    opens_level: bool,
    group: Option<String>,
    sources: Vec<String>,
    pub patches: Vec<String>,
    toolchain: Option<Package>,
    dependencies: Vec<Dependency>,
    tools: Vec<Dependency>,
    pub place: ModulePlace,
    /// The names of the site's hooks.
    hooks: Vec<String>,
    /// What the hook on parsing sets, as assignments. `None` if it does more than that.
    amendments: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Dependency {
    External { external: String },
    Package(Package),
}

#[derive(Deserialize)]
struct Package {
    name: Name,
    version: Version,
    suffix: Suffix,
    toolchain: String,
    /// EasyBuild has found it on no level, and so has left it on that of its dependent.
    is_inherited: bool,
    hidden: bool,
    place: ModulePlace,
}

impl Package {
    fn toolchain(&self) -> Result<Option<Toolchain>> {
        Toolchain::parse(&self.toolchain).map_err(Error::request)
    }

    fn placed(&self) -> Result<(ModuleName, ModulePlace)> {
        let module = ModuleName::new(
            &self.name,
            &self.version,
            self.toolchain()?.as_ref(),
            &self.suffix,
        );
        Ok((module, self.place.clone()))
    }
}

impl Dependency {
    fn requirement(&self) -> Result<Requirement> {
        Ok(match self {
            Self::External { external } => {
                let name = external
                    .split('/')
                    .next()
                    .and_then(|name| name.parse().ok());
                let any =
                    Requirement::new(name.unwrap_or(Name::builtin("module")), Range::default());
                Requirement {
                    provider: Provider::Module(external.clone()),
                    ..any
                }
            }
            Self::Package(package) => Requirement {
                provider: if package.is_inherited {
                    Provider::Nearest
                } else {
                    Provider::Toolchain(package.toolchain()?)
                },
                versionsuffix: Some(package.suffix.clone()),
                hidden: package.hidden,
                ..Requirement::new(
                    package.name.clone(),
                    Range::exactly(package.version.clone()),
                )
            },
        })
    }
}

fn requirements(all: &[Dependency]) -> Result<Vec<Requirement>> {
    all.iter().map(Dependency::requirement).collect()
}

impl Description {
    /// `None` if EasyBuild has to build the package for the sake of the site's hooks.
    pub fn consultation(
        &self,
        inputs: BTreeMap<String, String>,
        search_path: &[PathBuf],
        settings: &Settings,
    ) -> Result<Option<Consultation>> {
        let is_on_module = |hook: &String| MODULE_HOOKS.contains(&hook.as_str());
        let leaves_build = |hook: &String| hook == PARSE_HOOK || is_on_module(hook);
        let Some(amendments) = self
            .amendments
            .clone()
            .filter(|_| self.hooks.iter().all(leaves_build))
        else {
            return Ok(None);
        };
        // rbuild knows the levels of no other hierarchy than EasyBuild's own.
        let is_in_levels = settings.module_naming_scheme == Scheme::OfSite
            && (self.opens_level
                || !self.place.folder.is_empty()
                || self.place.name.matches('/').count() != 1);
        let has_option = options::changing(settings)
            .any(|entry| options::is_among(options::ABOUT_MODULES, options::parts(entry).0));
        Ok(Some(Consultation {
            tool: self.tool.clone(),
            inputs,
            amendments,
            writes_module: is_in_levels || has_option || self.hooks.iter().any(is_on_module),
            search_path: search_path.into(),
            place: self.place.clone(),
            resolved: [
                requirements(&self.dependencies)?,
                requirements(&self.tools)?,
            ]
            .concat(),
        }))
    }

    /// A bundle has no steps and no checks, and so leaves both to EasyBuild.
    pub fn into_spec(
        self,
        reasons: Vec<String>,
        inputs: BTreeMap<String, String>,
        search_path: Vec<PathBuf>,
    ) -> Result<Described> {
        let sources = self
            .sources
            .iter()
            .map(|file| json!({ "file": file.rsplit('/').next() }));
        let keys = json!({
            "name": self.name,
            "version": self.version,
            "versionprefix": self.prefix,
            "versionsuffix": self.suffix,
            "toolchain": self.toolchain.as_ref().map_or("system".into(), |toolchain| format!("{}/{}", toolchain.name, toolchain.version)),
            "easyblock": "eb.Bundle",
            "description": self.description,
            "homepage": self.homepage,
            "moduleclass": self.moduleclass,
            "sources": sources.collect::<Vec<_>>(),
            "build": { "group": self.group },
            "sanity": { "mpi": MPIS.contains(&&*self.name) && self.easyblock.starts_with("EB_") },
            "module": { "hidden": self.hidden },
        });
        let file =
            serde_json::from_value(keys).map_err(|cause| Error::request(cause.to_string()))?;
        let packages = self
            .dependencies
            .iter()
            .chain(&self.tools)
            .filter_map(|dependency| match dependency {
                Dependency::Package(package) => Some(package),
                Dependency::External { .. } => None,
            });
        let places = packages
            .chain(&self.toolchain)
            .map(Package::placed)
            .collect::<Result<_>>()?;
        let dependencies = requirements(&self.dependencies)?;
        let build_dependencies = requirements(&self.tools)?;
        let Self {
            tool,
            easyblock,
            patches,
            place,
            ..
        } = self;
        let hand_over = Some(
            HandOver {
                tool,
                easyblock,
                reasons,
                inputs,
                patches,
                search_path,
                place,
            }
            .into(),
        );
        let spec = Spec {
            dependencies,
            build_dependencies,
            hand_over,
            ..into_spec(file, Dialect::EasyBuild, Vec::new(), None)
        };
        Ok(Described {
            spec,
            places,
            consultation: None,
        })
    }
}

/// An easyconfig with as much as a naming scheme looks at.
pub(super) fn stand_in(spec: &Spec) -> String {
    let toolchain = spec.toolchain.as_ref().map_or(["system"; 2], |toolchain| {
        [&*toolchain.name, &*toolchain.version]
    });
    let parameters = [
        ("easyblock", "Bundle"),
        ("name", &spec.name),
        ("version", &spec.version),
        ("versionprefix", &spec.versionprefix),
        ("versionsuffix", &spec.versionsuffix),
        ("moduleclass", &spec.moduleclass),
        ("homepage", "none"),
        ("description", "none"),
    ];
    let lines = parameters.map(|(name, value)| format!("{name} = {}\n", Data::from(value).repr()));
    format!(
        "{}toolchain = {{'name': '{}', 'version': '{}'}}\n",
        lines.concat(),
        toolchain[0],
        toolchain[1]
    )
}

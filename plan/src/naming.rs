//! Module naming schemes: where the module of a package lies, and by which name it is loaded.

use rbuild_model::receipt::Address;
use rbuild_model::spec::{ModuleName, Spec, Toolchain};
use serde::{Deserialize, Serialize};

use crate::toolchain::Composition;

/// The folder of a hierarchy that users start from.
pub const CORE: &str = "Core";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    #[default]
    #[serde(alias = "EasyBuildMNS")]
    #[value(alias = "EasyBuildMNS")]
    Flat,
    #[serde(alias = "HierarchicalMNS")]
    #[value(alias = "HierarchicalMNS")]
    Hierarchical,
    /// One in Python, which only EasyBuild can follow. The solver asks it for each module's place.
    #[serde(skip)]
    #[value(skip)]
    OfSite,
}

fn level(top: &str, parts: &[&Toolchain]) -> String {
    let name = |part: &Toolchain| match &*part.name {
        "intel-compilers" | "iccifort" => format!("/intel/{}", part.version),
        _ => format!("/{part}"),
    };
    parts
        .iter()
        .fold(top.into(), |folder, part| folder + &name(part))
}

impl Scheme {
    /// The level that holds what is built on a toolchain. The system's has an empty composition.
    pub fn folder(self, toolchain: &Composition) -> String {
        match (self, &toolchain.compiler, &toolchain.mpi) {
            (Self::Flat | Self::OfSite, ..) => String::new(),
            (_, None, _) => CORE.into(),
            (_, Some(compiler), None) => level("Compiler", &[compiler]),
            (_, Some(compiler), Some(mpi)) => level("MPI", &[compiler, mpi]),
        }
    }

    pub fn address(self, module: &ModuleName, toolchain: &Composition) -> Address {
        let compiler = toolchain
            .chain
            .first()
            .filter(|_| self == Self::Hierarchical);
        let version = compiler.map_or(module.version.to_string(), |compiler| {
            module
                .version
                .replacen(&format!("-{}-{}", compiler.name, compiler.version), "", 1)
        });
        Address {
            folder: self.folder(toolchain),
            name: format!("{}/{version}", module.name),
        }
    }

    /// The level that loading a compiler or an MPI adds to `MODULEPATH`.
    pub fn opened_by(self, spec: &Spec, toolchain: &Composition) -> Option<String> {
        let version = format!(
            "{}{}{}",
            spec.versionprefix, spec.version, spec.versionsuffix
        );
        let as_toolchain = Toolchain {
            name: spec.name.clone(),
            version: version.parse().ok()?,
        };
        match (self, &*spec.moduleclass, &toolchain.compiler) {
            (Self::Flat | Self::OfSite, ..) => None,
            (_, "compiler", _) => Some(level("Compiler", &[&as_toolchain])),
            (_, "mpi", Some(compiler)) => Some(level("MPI", &[compiler, &as_toolchain])),
            (_, "toolchain", None) if &*spec.name == "NVHPC" => {
                Some(format!("MPI/nvidia-compilers/{version}/NVHPC/{version}"))
            }
            _ => None,
        }
    }
}

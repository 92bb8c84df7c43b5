//! Where a package's module lies, and by which name it is loaded.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::spec::{ModuleName, Spec, Toolchain};
use crate::toolchain::Anatomy;

/// The folder of a hierarchy that users start from.
pub const CORE: &str = "Core";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Syntax {
    #[default]
    #[serde(alias = "Lua", alias = "LUA")]
    Lua,
    #[serde(alias = "Tcl", alias = "TCL")]
    Tcl,
}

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
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// Its level of a hierarchy; empty in the flat scheme.
    pub folder: String,
    /// What `module load` takes.
    pub name: String,
}

/// One module of an install.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModuleFile {
    pub address: Address,
    pub syntax: Syntax,
    /// The whole file, or for an alias its line in the file that it shares with others.
    pub text: String,
    pub is_alias: bool,
}

impl Syntax {
    pub fn extension(self) -> &'static str {
        if self == Self::Lua { ".lua" } else { "" }
    }
}

fn level(top: &str, parts: &[&Toolchain]) -> String {
    let name = |part: &Toolchain| match &*part.name {
        "intel-compilers" | "iccifort" => format!("/intel/{}", part.version),
        _ => format!("/{part}"),
    };
    parts.iter().fold(top.into(), |folder, part| folder + &name(part))
}

impl Scheme {
    /// The level that holds what is built on a toolchain. The system's has an empty anatomy.
    pub fn folder(self, toolchain: &Anatomy) -> String {
        match (self, &toolchain.compiler, &toolchain.mpi) {
            (Self::Flat, ..) => String::new(),
            (_, None, _) => CORE.into(),
            (_, Some(compiler), None) => level("Compiler", &[compiler]),
            (_, Some(compiler), Some(mpi)) => level("MPI", &[compiler, mpi]),
        }
    }

    pub fn address(self, module: &ModuleName, toolchain: &Anatomy) -> Address {
        let own = toolchain.chain.first().filter(|_| self == Self::Hierarchical);
        let version = own.map_or(module.version.to_string(), |own| {
            module.version.replacen(&format!("-{}-{}", own.name, own.version), "", 1)
        });
        Address { folder: self.folder(toolchain), name: format!("{}/{version}", module.name) }
    }

    /// The level that loading a compiler or an MPI adds to `MODULEPATH`.
    pub fn opened_by(self, spec: &Spec, toolchain: &Anatomy) -> Option<String> {
        let version = format!("{}{}{}", spec.versionprefix, spec.version, spec.versionsuffix);
        let own = Toolchain { name: spec.name.clone(), version: version.parse().ok()? };
        match (self, &*spec.moduleclass, &toolchain.compiler) {
            (Self::Flat, ..) => None,
            (_, "compiler", _) => Some(level("Compiler", &[&own])),
            (_, "mpi", Some(compiler)) => Some(level("MPI", &[compiler, &own])),
            (_, "toolchain", None) if &*spec.name == "NVHPC" => {
                Some(format!("MPI/nvidia-compilers/{version}/NVHPC/{version}"))
            }
            _ => None,
        }
    }
}

impl Address {
    pub fn flat(module: &ModuleName) -> Self {
        Self { folder: String::new(), name: module.to_string() }
    }

    /// The package's name, and the version without the dot that hides it.
    pub fn parts(&self) -> (&str, &str) {
        let (name, version) = self.name.split_once('/').unwrap_or((&self.name, ""));
        (name, version.trim_start_matches('.'))
    }

    pub fn is_hidden(&self) -> bool {
        self.name.contains("/.")
    }

    pub fn hidden(&self, is_hidden: bool) -> Self {
        let (name, version) = self.parts();
        Self {
            folder: self.folder.clone(),
            name: format!("{name}/{}{version}", if is_hidden { "." } else { "" }),
        }
    }

    /// Below the folder of all modules.
    pub fn path(&self, syntax: Syntax) -> PathBuf {
        PathBuf::from(&self.folder).join(format!("{}{}", self.name, syntax.extension()))
    }

    /// The file that holds the aliases of its package.
    pub fn alias_path(&self, syntax: Syntax) -> PathBuf {
        self.path(syntax).with_file_name(format!(".modulerc{}", syntax.extension()))
    }
}

impl ModuleFile {
    pub fn path(&self) -> PathBuf {
        if self.is_alias {
            self.address.alias_path(self.syntax)
        } else {
            self.address.path(self.syntax)
        }
    }

    /// Whether a file with this content holds the module as it was written.
    pub fn is_in(&self, content: &[u8]) -> bool {
        content == self.text.as_bytes()
            || (self.is_alias
                && content.split(|&byte| byte == b'\n').any(|line| line == self.text.as_bytes()))
    }
}

//! The spec: one concrete package, with no templates or variants left.
//!
//! Every recipe format loads into this, and no later stage knows the format. Receipts store a
//! spec, so a new field needs a default.

mod benchmark;
mod checksum;
pub mod conventions;
mod hand_over;
pub mod late;
mod module_calls;
mod plain_keys;
mod program;
mod settings;
mod source;
mod text;
mod version;
pub mod version_templates;

pub use benchmark::{Benchmark, Better, Point, Scaling, Study};
pub use checksum::Checksum;
pub use conventions::{Dialect, EASYBUILD};
pub use hand_over::{Consultation, HandOver, ModulePlace};
pub use module_calls::ModuleCalls;
pub(crate) use plain_keys::with_plain_keys;
pub use program::{Language, Program};
pub use settings::{
    BuildSettings, ModuleSettings, Relocation, RunsWith, Sanity, SearchPath, Skipped,
};
pub use source::{
    Alternative, Archive, Checkout, Folder, GitCommit, Patch, Source, VENDORED_CRATES,
};
pub use text::{
    AmdTarget, Commit, CudaTarget, FileName, InnerPath, Name, Sha256, Suffix, Url, VariableName,
};
pub use version::{Range, Version};

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

with_plain_keys! {
    #[derive(Debug, Clone, Serialize, Deserialize)]
    #[serde(remote = "Self")]
    pub struct Spec {
        pub name: Name,
        pub version: Version,
        #[serde(default)]
        pub versionprefix: Suffix,
        pub versionsuffix: Suffix,
        /// `None` is the host's compilers.
        pub toolchain: Option<Toolchain>,
        /// The recipe's own variants that are laid over it.
        #[serde(default)]
        pub variants: Vec<Name>,
        /// Variants that it has only through its dependencies.
        #[serde(default)]
        pub carried: BTreeSet<Name>,
        pub easyblock: String,
        #[serde(default)]
        pub dialect: Dialect,
        pub description: String,
        pub homepage: String,
        pub moduleclass: Name,
        /// Other names that it stands in for. A run-time graph holds one provider of each.
        #[serde(default)]
        pub provides: BTreeSet<Name>,
        /// For those of them that have versions of their own, as the MPI standard has.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub provided_versions: BTreeMap<Name, Version>,
        pub features: BTreeSet<Name>,
        pub sources: Vec<Source>,
        pub patches: Vec<Patch>,
        pub dependencies: Vec<Requirement>,
        pub build_dependencies: Vec<Requirement>,
        pub options: serde_json::Value,
        /// Built in turn into this package's prefix, with its toolchain and dependencies.
        #[serde(default)]
        pub components: Vec<Spec>,
        /// Installed into its prefix after that, with its own module loaded.
        #[serde(default)]
        pub extensions: Vec<Spec>,
        /// An extension's name in its language, where that is no [`Name`].
        #[serde(default)]
        pub known_as: Option<String>,
        /// What the recipe asks for and rbuild cannot do. It can be planned, but not built.
        #[serde(default)]
        pub unsupported: Vec<String>,
        /// The hashes of the site's overrides that have changed it.
        #[serde(default)]
        pub overrides: Vec<String>,
        /// Whether its build folder stays beside the install, for CTest or in place of an install step.
        #[serde(default)]
        pub keeps_build: bool,
        /// Set where another tool builds it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub hand_over: Option<Box<HandOver>>,
        /// Set where rbuild builds it, and has asked that tool what the site's code makes of it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub consultation: Option<Box<Consultation>>,
        /// Why that tool, which it needs, would not take it.
        #[serde(skip)]
        pub refusal: Option<String>,
    }
}

impl Serialize for Spec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Spec {
    /// A receipt of commit 4f1a0b1 has no dialect, and its block declares one as in a TOML recipe.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut spec = Self::deserialize(deserializer)?;
        if spec.dialect == Dialect::default() {
            spec.dialect = Dialect::declared_by(&spec.easyblock);
        }
        Ok(spec)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Toolchain {
    pub name: Name,
    pub version: Version,
}

/// One of the things that a package's build installs into its prefix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartId {
    /// The package itself.
    Main,
    Component(usize),
    Extension(usize),
}

impl PartId {
    pub fn is_extension(self) -> bool {
        matches!(self, Self::Extension(_))
    }
}

/// What a package asks of one dependency.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requirement {
    pub name: Name,
    pub version: Range,
    pub features: BTreeSet<Name>,
    /// The asker's variants that reach this far. The solver fills them in.
    #[serde(default)]
    pub variants: BTreeSet<Name>,
    pub versionsuffix: Option<Suffix>,
    #[serde(default)]
    pub provider: Provider,
    /// Whether its module is to be a hidden one.
    #[serde(default)]
    pub hidden: bool,
}

/// A package as an easyconfig names its dependencies: without a toolchain.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PackageRelease {
    pub name: Name,
    pub version: Version,
    pub suffix: Suffix,
}

impl fmt::Display for PackageRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}{}", self.name, self.version, self.suffix)
    }
}

/// Which of the packages with the right name and version may meet a requirement.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provider {
    /// Any whose toolchain goes with the asker's.
    #[default]
    Compatible,
    /// The first from the asker's toolchain down, as in EasyBuild.
    Nearest,
    /// The package with this toolchain.
    Toolchain(Option<Toolchain>),
    /// This module of the site.
    Module(String),
}

/// `NAME/VERSION[-TOOLCHAIN][SUFFIX]`: the identity of a package in a tree.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ModuleName {
    pub name: Name,
    pub version: FileName,
}

impl fmt::Display for ModuleName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&[&*self.name, &self.version].join("/"))
    }
}

impl ModuleName {
    pub fn new(name: &Name, version: &str, toolchain: Option<&Toolchain>, suffix: &str) -> Self {
        Self {
            name: name.clone(),
            version: FileName::of_module(version, toolchain, suffix),
        }
    }
}

impl Spec {
    /// In the suffix of a build that only `rbuild bench` uses.
    pub const BENCH_SUFFIX: &str = "-bench";
    /// Ends the suffix of a checkout's build.
    pub const DEVELOP_SUFFIX: &str = "-dev";

    pub fn is_for_benchmarks(&self) -> bool {
        self.module.hidden && self.versionsuffix.contains(Self::BENCH_SUFFIX)
    }

    pub fn release(&self) -> PackageRelease {
        PackageRelease {
            name: self.name.clone(),
            version: self.version.clone(),
            suffix: self.versionsuffix.clone(),
        }
    }

    pub fn module_name(&self) -> ModuleName {
        let version = [&*self.versionprefix, &self.version].concat();
        ModuleName::new(
            &self.name,
            &version,
            self.toolchain.as_ref(),
            &self.versionsuffix,
        )
    }

    /// Its own variants, then those that it carries.
    pub fn all_variants(&self) -> impl Iterator<Item = &Name> {
        self.variants.iter().chain(&self.carried)
    }

    /// What `--variant` takes to give this spec.
    pub fn variant_list(&self) -> Option<String> {
        self.all_variants()
            .map(Name::to_string)
            .reduce(|list, name| format!("{list},{name}"))
    }

    pub fn conventions(&self) -> &'static conventions::Conventions {
        self.dialect.conventions()
    }

    /// The block's name in the registry.
    pub fn block(&self) -> String {
        if self.easyblock != EASYBUILD {
            return self.easyblock.clone();
        }
        format!("{EASYBUILD}.{}", specific_block(self.true_name()))
    }

    /// The block's name as the recipe's own format spells it.
    pub fn block_label(&self) -> String {
        match &self.hand_over {
            Some(hand_over) => hand_over.easyblock.clone(),
            None => self.block().trim_start_matches("eb.").into(),
        }
    }

    /// Where another tool's naming scheme puts its module.
    pub fn place_by_tool(&self) -> Option<&ModulePlace> {
        let handed = self.hand_over.as_ref().map(|record| &record.place);
        handed.or(self.consultation.as_ref().map(|record| &record.place))
    }

    /// Whether rbuild alone would give another install or another module.
    pub fn needs_tool(&self) -> bool {
        let has_say = |record: &Consultation| record.writes_module || !record.amendments.is_empty();
        self.hand_over.is_some() || self.consultation.as_deref().is_some_and(has_say)
    }

    /// The digests of what another tool was given for it.
    pub fn inputs_of_tool(&self) -> Option<&std::collections::BTreeMap<String, String>> {
        let handed = self.hand_over.as_ref().map(|record| &record.inputs);
        handed.or(self.consultation.as_ref().map(|record| &record.inputs))
    }

    /// Whether its module is only another name for that of its dependency.
    pub fn is_alias(&self) -> bool {
        self.easyblock == "eb.ModuleRC"
    }

    pub fn part(&self, part: PartId) -> &Self {
        match part {
            PartId::Main => self,
            PartId::Component(position) => &self.components[position],
            PartId::Extension(position) => &self.extensions[position],
        }
    }

    pub fn component_ids(&self) -> impl Iterator<Item = PartId> + use<> {
        (0..self.components.len()).map(PartId::Component)
    }

    pub fn extension_ids(&self) -> impl Iterator<Item = PartId> + use<> {
        (0..self.extensions.len()).map(PartId::Extension)
    }

    /// In the order of [`Self::parts`].
    pub fn part_ids(&self) -> impl Iterator<Item = PartId> + use<> {
        [PartId::Main]
            .into_iter()
            .chain(self.component_ids())
            .chain(self.extension_ids())
    }

    /// Itself, then its components.
    pub fn base_parts(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.components)
    }

    /// Itself, its components, and then its extensions.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        self.base_parts().chain(&self.extensions)
    }

    pub fn true_name(&self) -> &str {
        self.known_as.as_deref().unwrap_or(&self.name)
    }

    /// Its own name, then the names that it provides.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [&self.name]
            .into_iter()
            .chain(self.provides.iter().filter(|name| **name != self.name))
    }
}

/// What EasyBuild calls the block for one package.
pub fn specific_block(name: &str) -> String {
    let mut block = String::from("EB_");
    for letter in name.chars() {
        match letter {
            '_' => block += "_underscore_",
            '-' => block += "_minus_",
            '+' => block += "_plus_",
            '.' => block += "_period_",
            ':' => block += "_colon_",
            _ => block.push(letter),
        }
    }
    block
}

impl fmt::Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.name, self.version)
    }
}

impl Toolchain {
    pub fn module_name(&self) -> ModuleName {
        ModuleName::new(&self.name, &self.version, None, "")
    }

    /// Reads `NAME/VERSION`, or `system` for the host's compilers.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        match text.split_once('/') {
            None if text.eq_ignore_ascii_case("system") => Ok(None),
            Some((name, _)) if name.eq_ignore_ascii_case("system") => Ok(None),
            Some((name, version)) => Ok(Some(Self {
                name: name.parse()?,
                version: version.parse()?,
            })),
            None => Err(format!(
                "`{text}` is no toolchain; write NAME/VERSION, or `system`"
            )),
        }
    }
}

impl Requirement {
    /// `None` for a range, and for a module of the site.
    pub fn release(&self) -> Option<PackageRelease> {
        Some(PackageRelease {
            name: self.name.clone(),
            version: self.version.exact()?.clone(),
            suffix: self.versionsuffix.clone().unwrap_or_default(),
        })
    }

    pub fn new(name: Name, version: Range) -> Self {
        Self {
            name,
            version,
            features: BTreeSet::new(),
            variants: BTreeSet::new(),
            versionsuffix: None,
            provider: Provider::default(),
            hidden: false,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name)?;
        if !self.version.is_any() {
            write!(f, " {}", self.version)?;
        }
        let is_plain =
            |suffix: &&Suffix| suffix.is_empty() && self.provider != Provider::Compatible;
        if let Some(suffix) = self
            .versionsuffix
            .as_ref()
            .filter(|suffix| !is_plain(suffix))
        {
            write!(f, " with suffix \"{suffix}\"")?;
        }
        match &self.provider {
            Provider::Compatible | Provider::Nearest => {}
            Provider::Toolchain(Some(toolchain)) => write!(f, " on {toolchain}")?,
            Provider::Toolchain(None) => write!(f, " on the system toolchain")?,
            Provider::Module(module) => write!(f, " as the module {module}")?,
        }
        self.features
            .union(&self.variants)
            .try_for_each(|feature| write!(f, " +{feature}"))
    }
}

//! What a TOML recipe says. The doc comments here become the JSON Schema's descriptions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess};
use serde_json::{Map, Value};

use crate::spec::{
    Alternative, AmdTarget, Archive, BuildSettings, Commit, CudaTarget, GitCommit, InnerPath,
    ModuleSettings, Name, Patch, Range, Sanity, Sha256, Source, Suffix, Toolchain, Url, Version,
};

/// Defines a table with the keys that a recipe and its variants share. serde's `flatten` would
/// lose both the check for unknown keys and the path to a bad value.
macro_rules! with_shared_keys {
    ($(#[$meta:meta])* struct $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        pub struct $name {
            $($own)*
            /// Text after the version and toolchain in the module's name, such as `-ROCm`.
            pub versionsuffix: Option<Suffix>,
            /// Shown by `module help` and `module whatis`.
            pub description: Option<String>,
            /// Other names that this package stands in for. A run-time graph holds one provider of each.
            #[serde(default)]
            pub provides: BTreeSet<Name>,
            /// What dependents can ask for, such as `rocm`.
            #[serde(default)]
            pub features: BTreeSet<Name>,
            /// AMD GPU targets, such as `gfx90a`, unless the settings name some.
            #[serde(default)]
            pub amdgcn_capabilities: Vec<AmdTarget>,
            /// NVIDIA GPU targets, such as `9.0`, unless the settings name some.
            #[serde(default)]
            pub cuda_compute_capabilities: Vec<CudaTarget>,
            #[serde(default)]
            pub sources: Vec<SourceEntry>,
            /// Applied in order, at the top of the unpacked sources.
            #[serde(default)]
            pub patches: Vec<TextOr<PatchTable>>,
            /// Needed at run time: a version, a range, or a table.
            #[serde(default)]
            pub dependencies: BTreeMap<Name, TextOr<DependencyTable>>,
            /// Needed only to build.
            #[serde(default)]
            pub build_dependencies: BTreeMap<Name, TextOr<DependencyTable>>,
            /// The easyblock's own options.
            #[serde(default)]
            pub options: Map<String, Value>,
            #[serde(default)]
            pub build: BuildSettings,
            #[serde(default)]
            pub sanity: Sanity,
            #[serde(default)]
            pub module: ModuleSettings,
        }
    };
}

with_shared_keys! {
    /// An rbuild recipe.
    struct RecipeFile {
        pub name: Name,
        pub version: Version,
        /// How the package is built.
        pub easyblock: String,
        #[serde(default)]
        pub homepage: String,
        /// The folder under `modules/` that also lists the module.
        pub moduleclass: Option<Name>,
        /// A name and version, or `system`. Absent: the site's default.
        pub toolchain: Option<TextOr<ToolchainTable>>,
        /// Each is laid over the recipe by `--variant`, or when a dependent asks for its feature.
        #[serde(default)]
        pub variants: BTreeMap<Name, Variant>,
    }
}

with_shared_keys! {
    /// Tables merge with the recipe's, lists are appended, and other values replace.
    #[allow(dead_code, reason = "read only to check a variant at its own place in the file")]
    struct Variant {}
}

/// A table that has a short form as text.
pub trait Shorthand: Sized {
    fn from_text(text: &str) -> Result<Self, String>;
}

#[derive(Debug)]
pub struct TextOr<T>(pub T);

impl<'de, T: Shorthand + Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Shorthand + Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a table")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
                T::from_text(text).map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(Visitor(PhantomData)).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for TextOr<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("TextOr{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<T>()] })
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DependencyTable {
    /// `2.9.0`, `>=2.1, <3` or `*`.
    #[schemars(with = "String")]
    pub version: Range,
    /// Features that the dependency must have.
    pub features: BTreeSet<Name>,
    /// The suffix that its module must have.
    pub versionsuffix: Option<Suffix>,
}

impl Shorthand for DependencyTable {
    fn from_text(text: &str) -> Result<Self, String> {
        Ok(Self { version: text.parse()?, ..Self::default() })
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PatchTable {
    /// Beside the recipe, or on the source path.
    file: InnerPath,
    sha256: Option<Sha256>,
    /// The number of leading folders to drop from the patch's paths, if it is not 1.
    strip: Option<u8>,
}

impl Shorthand for PatchTable {
    fn from_text(text: &str) -> Result<Self, String> {
        Ok(Self { file: text.parse()?, sha256: None, strip: None })
    }
}

impl From<PatchTable> for Patch {
    fn from(table: PatchTable) -> Self {
        Self { file: table.file, sha256: table.sha256, strip: table.strip.unwrap_or(1) }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "ToolchainKeys")]
#[schemars(with = "ToolchainKeys")]
pub struct ToolchainTable(pub Option<Toolchain>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ToolchainKeys {
    name: Name,
    version: Option<Version>,
}

impl TryFrom<ToolchainKeys> for ToolchainTable {
    type Error = String;

    fn try_from(keys: ToolchainKeys) -> Result<Self, String> {
        match keys.version {
            _ if keys.name.eq_ignore_ascii_case("system") => Ok(Self(None)),
            Some(version) => Ok(Self(Some(Toolchain { name: keys.name, version }))),
            None => Err("missing field `version`".into()),
        }
    }
}

impl Shorthand for ToolchainTable {
    fn from_text(text: &str) -> Result<Self, String> {
        Toolchain::parse(text).map(Self)
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "SourceKeys")]
#[schemars(with = "SourceKeys")]
pub struct SourceEntry(pub Source);

/// A `url`, a `file`, or `git` and `commit`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SourceKeys {
    url: Option<Url>,
    /// More URLs of the same file, tried in order.
    #[serde(default)]
    mirrors: Vec<Url>,
    /// A file beside the recipe or on the source path; with `url`, the name to save it under.
    file: Option<InnerPath>,
    sha256: Option<Sha256>,
    #[serde(default)]
    alternatives: Vec<Alternative>,
    /// A repository that git can fetch.
    git: Option<String>,
    commit: Option<Commit>,
    /// The folder of the sources to unpack into, if it is not the top.
    into: Option<InnerPath>,
}

impl TryFrom<SourceKeys> for SourceEntry {
    type Error = String;

    fn try_from(keys: SourceKeys) -> Result<Self, String> {
        let SourceKeys { url, mirrors, file, sha256, alternatives, git, commit, into } = keys;
        let urls: Vec<Url> = url.into_iter().chain(mirrors).collect();
        if git.is_some() || commit.is_some() {
            let has_file_keys =
                !urls.is_empty() || file.is_some() || sha256.is_some() || !alternatives.is_empty();
            return match git.zip(commit) {
                Some((repository, commit)) if !has_file_keys => {
                    Ok(Self(Source::Git(GitCommit { repository, commit, into })))
                }
                _ => Err("a git source takes `git`, `commit` and optionally `into`".into()),
            };
        }
        if !urls.is_empty() && sha256.is_none() {
            return Err(
                "a download needs its `sha256`; take it from the project's release notes".into()
            );
        }
        let file = match (file, urls.first()) {
            (Some(file), _) => file,
            (None, Some(url)) => last_segment(url)?,
            (None, None) => {
                return Err("a source needs `url`, `file`, or `git` and `commit`".into());
            }
        };
        Ok(Self(Source::Archive(Archive { file, urls, sha256, alternatives, into })))
    }
}

fn last_segment(url: &str) -> Result<InnerPath, String> {
    let path = url.split(['?', '#']).next().unwrap_or(url);
    let segment = path.split('/').skip(3).last().filter(|segment| !segment.is_empty());
    segment.ok_or("the URL does not end in a file name; add `file = \"NAME\"`")?.parse()
}

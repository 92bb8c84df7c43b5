//! What a recipe says, in TOML's keys. Every format is translated into them, and [`into_spec`] then
//! fills in the defaults. The doc comments here become the JSON Schema's descriptions.

mod concrete;

pub use concrete::into_spec;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::marker::PhantomData;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess};
use serde_json::{Map, Value};

use crate::spec::{
    Alternative, AmdTarget, Archive, Benchmark, BuildSettings, Checkout, Checksum, Commit,
    CudaTarget, Folder, GitCommit, InnerPath, ModuleSettings, Name, Patch, Range, Relocation,
    Sanity, Sha256, Source, Suffix, Toolchain, Url, VariableName, Version, with_plain_keys,
};

/// Defines a table with the keys that a recipe and its variants share. serde's `flatten` would
/// lose both the check for unknown keys and the path to a bad value.
macro_rules! with_shared_keys {
    ($(#[$meta:meta])* struct $name:ident { $($fields:tt)* }) => {
        with_plain_keys! { $(#[$meta])*
        #[derive(Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        pub struct $name {
            $($fields)*
            /// Text after the version and toolchain in the module's name, such as `-ROCm`.
            pub versionsuffix: Option<Suffix>,
            /// Shown by `module help` and `module whatis`.
            pub description: Option<String>,
            /// Other names that this package stands in for, each perhaps with its own version: `MPI/4.0`.
            #[serde(default)]
            #[schemars(with = "Vec<String>")]
            pub provides: Vec<Provision>,
            /// What dependents can ask for, such as `rocm`.
            #[serde(default)]
            pub features: BTreeSet<Name>,
            #[serde(default)]
            pub sources: Vec<SourceEntry>,
            /// Applied in order, at the top of the unpacked sources.
            #[serde(default)]
            pub patches: Vec<TextOr<Patch>>,
            /// Needed at run time: a version, a range, or a table.
            #[serde(default)]
            pub dependencies: IndexMap<Name, TextOr<Wanted>>,
            /// Needed only to build.
            #[serde(default)]
            pub build_dependencies: IndexMap<Name, TextOr<Wanted>>,
            /// The easyblock's own options.
            #[serde(default)]
            pub options: Map<String, Value>,
        } }
    };
}

with_shared_keys! {
    /// An rbuild recipe.
    struct RecipeFile {
        pub name: Name,
        pub version: Version,
        /// Text before the version in the module's name.
        pub versionprefix: Option<Suffix>,
        /// How the package is built. A name that starts with `eb.` brings EasyBuild's conventions.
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
        /// Each is laid over the recipe where its conditions hold.
        #[serde(default)]
        pub when: Vec<When>,
        /// A recipe beside this one, or a built-in one. This file then gives only its differences.
        pub extends: Option<String>,
        /// With `extends`: keys or list entries of that recipe to take out first.
        #[serde(default)]
        pub remove: Vec<String>,
        /// More names for templates.
        #[serde(default)]
        #[allow(dead_code, reason = "used while templates are rendered")]
        pub variables: BTreeMap<VariableName, String>,
        /// With an `eb.` block: packages to build in turn into this one's prefix.
        #[serde(default)]
        pub components: Vec<RecipeFile>,
        /// With an `eb.` block: packages of a language, to install into this one's prefix after it.
        #[serde(default)]
        pub extensions: Vec<RecipeFile>,
        /// For an extension: its name in its language, such as `Text::CSV`, where `name` cannot be that.
        pub known_as: Option<String>,
        /// What an easyconfig asked for and rbuild cannot do. Any entry stops a build.
        #[serde(default)]
        pub unsupported: Vec<String>,
    }
}

with_shared_keys! {
    /// Tables merge with the recipe's, lists are appended, and other values replace.
    #[allow(dead_code, reason = "read only to check a variant at its own place in the file")]
    struct Variant {
        /// Keys or list entries to take out of the recipe first, such as `dependencies.MPI`.
        #[serde(default)]
        pub remove: Vec<String>,
    }
}

with_shared_keys! {
    /// Conditions, all of which have to hold, and what is then laid over the recipe as a variant is.
    struct When {
        /// A range for the recipe's own version, such as `>=2, <3`.
        #[schemars(with = "Option<String>")]
        pub version: Option<Range>,
        /// Variants that are all chosen.
        #[serde(default)]
        pub variants: Vec<Name>,
        /// Variants of which none is chosen.
        #[serde(default)]
        pub without: Vec<Name>,
        /// A compiler family: `GCC`, `LLVM`, `ROCm`, `Intel` or `NVHPC`.
        pub compiler: Option<String>,
        /// `x86_64`, `aarch64`, `powerpc64` or `riscv64`.
        pub arch: Option<String>,
        /// Keys or list entries to take out of the recipe first.
        #[serde(default)]
        pub remove: Vec<String>,
    }
}

/// `NAME` or `NAME/VERSION`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Provision {
    pub name: Name,
    pub version: Option<Version>,
}

impl std::str::FromStr for Provision {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, version) = text.split_once('/').unzip();
        Ok(Self {
            name: name.unwrap_or(text).parse()?,
            version: version.map(str::parse).transpose()?,
        })
    }
}

crate::text_form!(read Provision);

/// A table that has a short form as text.
pub trait Shorthand: Sized {
    fn from_text(text: &str) -> Result<Self, String>;

    fn from_list<'de, A: SeqAccess<'de>>(_: A) -> Result<Self, A::Error> {
        Err(de::Error::invalid_type(
            de::Unexpected::Seq,
            &"a string or a table",
        ))
    }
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

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<T, A::Error> {
                T::from_list(list)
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
    /// The toolchain that it must have.
    pub toolchain: Option<TextOr<ToolchainTable>>,
    /// A module of the site that stands for it.
    pub module: Option<String>,
    /// Install it as a hidden module.
    pub hidden: bool,
}

/// What is asked under one name: a list only where an easyconfig names a dependency twice.
#[derive(Debug, Deserialize)]
#[serde(from = "DependencyTable")]
pub struct Wanted(pub Vec<DependencyTable>);

impl From<DependencyTable> for Wanted {
    fn from(table: DependencyTable) -> Self {
        Self(vec![table])
    }
}

impl Shorthand for Wanted {
    fn from_text(text: &str) -> Result<Self, String> {
        Ok(DependencyTable {
            version: text.parse()?,
            ..DependencyTable::default()
        }
        .into())
    }

    fn from_list<'de, A: SeqAccess<'de>>(list: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Self)
    }
}

impl JsonSchema for Wanted {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Dependency".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let table = generator.subschema_for::<DependencyTable>();
        schemars::json_schema!({ "anyOf": [table, { "type": "array", "items": table }] })
    }
}

impl Shorthand for Patch {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse().map(Self::named)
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
            Some(version) => Ok(Self(Some(Toolchain {
                name: keys.name,
                version,
            }))),
            None => Err("the key `version` is missing".into()),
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

/// A `url`, a `file`, a `folder`, or `git` and `commit`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct SourceKeys {
    url: Option<Url>,
    /// More URLs of the same file, tried in order.
    #[serde(default)]
    mirrors: Vec<Url>,
    /// A file beside the recipe or on the source path; with `url`, the name to save it under.
    file: Option<InnerPath>,
    sha256: Option<Sha256>,
    /// Others, such as `md5:...`, of which one will do.
    #[serde(default)]
    checksums: Vec<Checksum>,
    #[serde(default)]
    alternatives: Vec<Alternative>,
    /// A folder, from that of the recipe.
    folder: Option<String>,
    /// A repository that git can fetch.
    git: Option<String>,
    commit: Option<Commit>,
    /// The folder of the sources to unpack into, if it is not the top.
    into: Option<InnerPath>,
    /// With an `eb.` block: the shell command that unpacks it, with `%s` for the file.
    extract: Option<String>,
    /// The package in whose folders `file` lies, if that is another.
    filed_under: Option<InnerPath>,
    /// How to make `file` where it is not found.
    checkout: Option<Checkout>,
    /// How a person gets `file`. Shown when it is not found.
    instructions: Option<String>,
}

impl TryFrom<SourceKeys> for SourceEntry {
    type Error = String;

    fn try_from(keys: SourceKeys) -> Result<Self, String> {
        let SourceKeys {
            url,
            mirrors,
            file,
            sha256,
            alternatives,
            git,
            commit,
            into,
            ..
        } = keys;
        let SourceKeys {
            checksums,
            extract,
            filed_under,
            checkout,
            instructions,
            ..
        } = keys;
        let urls: Vec<Url> = url.into_iter().chain(mirrors).collect();
        let has_file_keys =
            !urls.is_empty() || file.is_some() || sha256.is_some() || !alternatives.is_empty();
        if let Some(path) = keys.folder {
            if has_file_keys || git.is_some() || commit.is_some() {
                return Err("a folder source takes `folder` and optionally `into`".into());
            }
            return Ok(Self(Source::Folder(Folder { path, into })));
        }
        if git.is_some() || commit.is_some() {
            return match git.zip(commit) {
                Some((repository, commit)) if !has_file_keys => Ok(Self(Source::Git(GitCommit {
                    repository,
                    commit,
                    into,
                }))),
                _ => Err("a git source takes `git`, `commit` and optionally `into`".into()),
            };
        }
        let file = match (file, urls.first()) {
            (Some(file), _) => file,
            (None, Some(url)) => last_segment(url)?,
            (None, None) => {
                return Err("a source needs `url`, `file`, `folder`, or `git` and `commit`".into());
            }
        };
        Ok(Self(Source::Archive(Archive {
            file,
            urls,
            sha256,
            checksums,
            alternatives,
            into,
            extract,
            filed_under,
            found_in: None,
            checkout,
            instructions,
        })))
    }
}

pub fn last_segment(url: &str) -> Result<InnerPath, String> {
    let path = &url[..url
        .bytes()
        .position(|byte| byte == b'?' || byte == b'#')
        .unwrap_or(url.len())];
    let segment = path
        .splitn(4, '/')
        .nth(3)
        .and_then(|after_host| after_host.rsplit('/').next())
        .filter(|segment| !segment.is_empty());
    segment
        .ok_or("the URL does not end in a file name; add `file = \"NAME\"`")?
        .parse()
}

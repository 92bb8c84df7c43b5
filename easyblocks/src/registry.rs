//! The blocks that recipes can name.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::{Mutex, PoisonError};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::value::MapDeserializer;
use serde::de::{self, DeserializeOwned};
use serde_json::Value;

use crate::{ConfigureMake, Easyblock, generic, pip, specific};

/// Options that do not fit their block, with the path to the offending value.
pub type OptionsError = serde_path_to_error::Error<serde_json::Error>;

struct Block {
    create: fn(&Value) -> Result<Box<dyn Easyblock>, OptionsError>,
    schema: fn(&mut SchemaGenerator) -> Schema,
    may_take: fn(&str) -> bool,
    /// What `may_take` has said, because each extension of a bundle asks the same.
    answers: Mutex<BTreeMap<String, bool>>,
}

/// Easyblocks by the name that recipes use.
#[derive(Default)]
pub struct Registry(BTreeMap<String, Block>);

/// What a block says to one option without a value.
#[derive(Debug, PartialEq, Eq)]
enum Objection {
    UnknownName,
    Other,
}

impl de::Error for Objection {
    fn custom<T: Display>(_: T) -> Self {
        Self::Other
    }

    fn unknown_field(_: &str, _: &[&str]) -> Self {
        Self::UnknownName
    }
}

impl std::error::Error for Objection {}

impl Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Registry {
    /// The blocks for TOML recipes that ship with rbuild. `rbuild::run` adds those for easyconfigs.
    pub fn builtin() -> Self {
        Self::default()
            .with::<generic::Bundle>("Bundle")
            .with::<generic::CMakeMake>("CMakeMake")
            .with::<generic::Commands>("Commands")
            .with::<generic::ConfigureMake>("ConfigureMake")
            .with::<generic::MakeCp>("MakeCp")
            .with::<generic::MesonNinja>("MesonNinja")
            .with::<generic::Tarball>("Tarball")
            .with::<pip::Pip>("Pip")
            .with::<specific::Libfabric>("libfabric")
            .with::<specific::OpenMpi<ConfigureMake>>("OpenMPI")
            .with::<specific::Ucc>("UCC")
            .with::<specific::Ucx>("UCX")
    }

    /// Adds or replaces a block. One whose name starts with `eb.` serves easyconfigs.
    ///
    /// A recipe's `[options]` are deserialized into `B`. Give each field a default, because a
    /// variant's options are also checked on their own.
    pub fn with<B>(mut self, name: &str) -> Self
    where
        B: Easyblock + DeserializeOwned + JsonSchema + 'static,
    {
        let block = Block {
            create: |options| Ok(Box::new(serde_path_to_error::deserialize::<_, B>(options)?)),
            schema: SchemaGenerator::subschema_for::<B>,
            may_take: |key| {
                let option = MapDeserializer::new([(key, ())].into_iter());
                B::deserialize(option).err() != Some(Objection::UnknownName)
            },
            answers: Mutex::default(),
        };
        self.0.insert(name.into(), block);
        self
    }

    /// Adds the blocks of `weaker` whose names are free.
    pub fn over(mut self, mut weaker: Self) -> Self {
        weaker.0.append(&mut self.0);
        weaker
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// False if the block called `name` has no option `key`.
    pub fn may_take(&self, name: &str, key: &str) -> bool {
        self.0.get(name).is_none_or(|block| {
            let mut answers = block.answers.lock().unwrap_or_else(PoisonError::into_inner);
            let known = answers.get(key).copied();
            known.unwrap_or_else(|| *answers.entry(key.into()).or_insert((block.may_take)(key)))
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The block called `name` with these options, or `None` for an unknown name.
    pub fn create(
        &self,
        name: &str,
        options: &Value,
    ) -> Option<Result<Box<dyn Easyblock>, OptionsError>> {
        self.0.get(name).map(|block| (block.create)(options))
    }

    /// Each block's name with the JSON Schema of its options.
    pub fn schemas(&self, generator: &mut SchemaGenerator) -> Vec<(&str, Schema)> {
        self.0
            .iter()
            .map(|(name, block)| (name.as_str(), (block.schema)(generator)))
            .collect()
    }
}

//! The blocks that recipes can name.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Easyblock;
use crate::generic::{Bundle, CMakeMake, Commands, ConfigureMake, MakeCp, MesonNinja, Tarball};
use crate::specific::{Libfabric, OpenMpi, Ucc, Ucx};

/// Options that do not fit their block, with the path to the offending value.
pub type OptionsError = serde_path_to_error::Error<serde_json::Error>;

type Create = fn(&Value) -> Result<Box<dyn Easyblock>, OptionsError>;
type Describe = fn(&mut SchemaGenerator) -> Schema;

/// Easyblocks by the name that recipes use.
pub struct Registry {
    blocks: BTreeMap<String, (Create, Describe)>,
    /// The answers of [`Self::may_take`] so far.
    taken: Mutex<BTreeMap<(String, String), bool>>,
}

impl Registry {
    /// The blocks that ship with rbuild.
    pub fn builtin() -> Self {
        crate::easybuild::register(Self { blocks: BTreeMap::new(), taken: Mutex::default() })
            .with::<Bundle>("Bundle")
            .with::<CMakeMake>("CMakeMake")
            .with::<Commands>("Commands")
            .with::<ConfigureMake>("ConfigureMake")
            .with::<MakeCp>("MakeCp")
            .with::<MesonNinja>("MesonNinja")
            .with::<crate::pip::Pip>("Pip")
            .with::<Tarball>("Tarball")
            .with::<Libfabric>("libfabric")
            .with::<OpenMpi>("OpenMPI")
            .with::<Ucc>("UCC")
            .with::<Ucx>("UCX")
    }

    /// Adds or replaces a block. One whose name starts with `eb.` serves easyconfigs. A recipe's `[options]` are deserialized into `B`; give each
    /// field a default, because a variant's options are also checked on their own.
    pub fn with<B>(mut self, name: &str) -> Self
    where
        B: Easyblock + DeserializeOwned + JsonSchema + 'static,
    {
        let create: Create =
            |options| Ok(Box::new(serde_path_to_error::deserialize::<_, B>(options)?));
        self.blocks.insert(name.into(), (create, SchemaGenerator::subschema_for::<B>));
        self.taken = Mutex::default();
        self
    }

    /// False if the block called `name` has no option `key`.
    pub fn may_take(&self, name: &str, key: &str) -> bool {
        // No option takes this value, so the complaint shows whether the name is known.
        let ask = || match self.create(name, &serde_json::json!({ key: 0.5 })) {
            Some(Err(cause)) => !cause.inner().to_string().starts_with("unknown field"),
            _ => true,
        };
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        *taken.entry((name.into(), key.into())).or_insert_with(ask)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.blocks.keys().map(String::as_str)
    }

    /// The block called `name` with these options, or `None` for an unknown name.
    pub fn create(
        &self,
        name: &str,
        options: &Value,
    ) -> Option<Result<Box<dyn Easyblock>, OptionsError>> {
        self.blocks.get(name).map(|(create, _)| create(options))
    }

    /// Each block's name with the JSON Schema of its options.
    pub fn schemas(&self, generator: &mut SchemaGenerator) -> Vec<(&str, Schema)> {
        self.blocks.iter().map(|(name, (_, schema))| (name.as_str(), schema(generator))).collect()
    }
}

//! Takes a block's own parameters out of its options, and leaves the rest to [`Parameters`].
//!
//! serde's `flatten` would report an unknown name only in words, which no caller can tell apart.

use std::fmt;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, StringDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, Visitor};
use serde_json::{Map, Value};

use super::parameters::Parameters;

pub(crate) struct Own {
    names: &'static [&'static str],
    values: Map<String, Value>,
}

/// The options without the block's own, which it sets aside.
struct Shared<'a, A> {
    options: A,
    of_block: &'a mut Own,
}

pub(crate) fn split<'de, D: Deserializer<'de>>(
    options: D,
    names: &'static [&'static str],
) -> Result<(Parameters, Own), D::Error> {
    options.deserialize_map(Own {
        names,
        values: Map::new(),
    })
}

/// A field's name, without the `r#` that a keyword of Rust needs.
pub(crate) const fn unescaped(name: &str) -> &str {
    if let [b'r', b'#', ..] = name.as_bytes() {
        name.split_at(2).1
    } else {
        name
    }
}

impl Own {
    pub fn get<T: DeserializeOwned, E: Error>(&self, name: &str) -> Result<Option<T>, E> {
        self.values
            .get(unescaped(name))
            .map(T::deserialize)
            .transpose()
            .map_err(E::custom)
    }
}

impl<'de> Visitor<'de> for Own {
    type Value = (Parameters, Self);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, options: A) -> Result<Self::Value, A::Error> {
        let shared = MapAccessDeserializer::new(Shared {
            options,
            of_block: &mut self,
        });
        Ok((Parameters::deserialize(shared)?, self))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Shared<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        while let Some(name) = self.options.next_key::<String>()? {
            if !self.of_block.names.contains(&&*name) {
                return seed.deserialize(StringDeserializer::new(name)).map(Some);
            }
            self.of_block
                .values
                .insert(name, self.options.next_value()?);
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.options.next_value_seed(seed)
    }
}

//! The setting `optarch`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Family, GCC};

/// `--optarch`: `GENERIC`, flags, or `FAMILY:FLAGS` for each of several, parted by `;`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Optarch(pub(super) Option<String>);

rbuild_model::text_form!(read Optarch);

impl FromStr for Optarch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(';') && !text.split(';').all(|part| part.contains(':')) {
            return Err(format!(
                "`{text}` is no optarch; write GENERIC, -march=znver3, or GCC:FLAGS;Intel:FLAGS"
            ));
        }
        Ok(Self(Some(text.trim().into())))
    }
}

impl Optarch {
    /// The setting that gives gcc these flags.
    pub fn of_flags(flags: &str) -> Self {
        Self(Some(
            if flags == GCC.any_cpu {
                "GENERIC"
            } else {
                flags
            }
            .into(),
        ))
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub fn text(&self) -> Option<&str> {
        self.0.as_deref()
    }

    pub fn is_generic(&self) -> bool {
        self.0.as_deref() == Some("GENERIC")
    }

    /// `None` when the setting says nothing about this compiler.
    pub(super) fn flag(&self, family: &Family) -> Option<String> {
        let text = self.0.as_deref()?;
        let mut by_family = text.split(';').filter_map(|part| part.split_once(':'));
        let of_family =
            by_family.find_map(|(name, flags)| family.answers_to(name.trim()).then_some(flags));
        let flags = if text.contains(':') {
            of_family?.trim()
        } else {
            text
        };
        Some(spelled_out(flags, family))
    }
}

pub(super) fn spelled_out(flags: &str, family: &Family) -> String {
    match flags {
        _ if flags.is_empty() || flags.starts_with('-') => flags.into(),
        _ if flags.eq_ignore_ascii_case("generic") => family.any_cpu.into(),
        _ => format!("-{flags}"),
    }
}

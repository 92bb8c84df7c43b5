//! What a transaction writes down before it changes an install, for whoever has to finish after it.

use rbuild_model::layout::Sibling;
use rbuild_model::receipt::ModuleFile;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "kebab-case")]
pub enum Journal {
    /// Nothing changes yet, and no further build may start to use the install.
    Pause,
    FirstInstall,
    /// A new module or receipt for the same files.
    Replacement,
    /// A rebuild or a rollback that one call on the install's path commits.
    Swap(Swap),
    /// A rebuild or a rollback that is committed through a switch, with all others that lead through that.
    Switched(Switched),
    /// The sibling `copy` is whole, and is to take the place of the folder that is called `name`.
    Copied {
        name: String,
        copy: Sibling,
    },
    Removal,
}

/// One package's part in a change. While that lasts, its path is a link that leads through the switch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switched {
    /// The name of the switch's folder.
    pub switch: String,
    /// Where the live files wait meanwhile. `None` for a package that is new.
    pub outgoing: Option<Sibling>,
    /// `None` for a package that was new in a group that is now rolled back.
    pub incoming: Option<Incoming>,
    /// Whether the install's path stays a link afterwards.
    pub keeps_link: bool,
    /// The modules that change with the files.
    pub modules: Vec<ModuleFile>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incoming {
    /// A rebuild's prefix or the previous install. `None` for a first install, which lies at the install's path.
    pub from: Option<Sibling>,
    pub waits_at: Sibling,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Swap {
    /// The prefix of the rebuild. `None` for a rollback.
    pub built_in: Option<Sibling>,
    /// Where the new files wait for the commit.
    pub incoming: Sibling,
    #[serde(rename = "way")]
    pub method: SwapMethod,
    /// Whether `incoming` is the rebuild's own prefix, which other installs already use. Only the
    /// groups of commit 4f1a0b1 have set this.
    #[serde(default)]
    pub is_in_place: bool,
    /// The modules that change with the files.
    pub modules: Vec<ModuleFile>,
}

/// How the install's path comes to lead to other files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SwapMethod {
    /// The two folders change places.
    Exchange,
    /// The path is a link to `outgoing`, and gets another target.
    Relink { outgoing: Sibling },
    /// The path is a folder. It moves to `outgoing`, and a link follows.
    MoveAndLink { outgoing: Sibling },
}

impl Journal {
    /// Whether all that is in the prefix is rbuild's, with a receipt or without.
    pub(super) fn owns_prefix(&self) -> bool {
        matches!(self, Self::FirstInstall | Self::Removal)
    }
}

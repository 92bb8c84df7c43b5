//! One package of a plan, and what has been decided for it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rbuild_model::cache_entry::UsableEntry;
use rbuild_model::receipt::{Address, Inputs, Request, Resolution};
use rbuild_model::spec::Spec;
use serde::{Deserialize, Serialize};
use typed_index_collections::TiVec;

use crate::recipe::Gap;
use crate::settings::Settings;
use crate::solve::{Dependency, Need, Package};

/// Names an item within one plan. An item's dependencies have lower ids than it has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ItemId(usize);

/// One value for each item of a plan.
pub type PerItem<T> = TiVec<ItemId, T>;

pub struct Item {
    pub package: Package,
    pub task: Task,
    pub release: Release,
    pub requested: bool,
    /// Whether it is built again for another's sake. It then stays as hidden or as unasked for as it is.
    pub is_taken_along: bool,
    /// The address of its module, if it has one.
    pub address: Option<Address>,
    pub dependencies: Vec<(Dependency, ItemId)>,
    /// For an install, the inputs that it was built from.
    pub inputs: Inputs,
    /// The inputs that have changed since it was installed.
    pub stale: Vec<String>,
    /// Why more may have changed than `stale` tells.
    pub unjudged: Option<String>,
    /// What a lock file wants its resolver to choose.
    pub pinned: Option<Resolution>,
    /// Where its install remembers flags that this run lacks. See [`super::Plan::settings_of`].
    pub settings: Option<Arc<Settings>>,
    /// What its new install is to record.
    pub request: Request,
    pub(super) gaps: OnceLock<Vec<Gap>>,
}

/// What a run does to an item.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Task {
    External,
    Keep,
    Install(Method),
    /// Check the install, then write its module.
    Module,
    Check,
    /// Check a build that was held back, then publish it.
    Accept,
}

/// How a package gets its files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Method {
    Compile,
    /// Compile only what has changed, in a build folder that stays for the next run.
    Develop,
    /// Hand it over to the tool that its recipe comes from.
    Delegate,
    /// Take it from this entry of a binary cache.
    Restore(Box<UsableEntry>),
}

/// When a new install reaches its users.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Release {
    Now,
    /// Once a later job has checked it on the hosts that it is for.
    AfterJob,
    /// Together with the other builds of this group, or not at all.
    WithGroup(GroupId),
}

/// Rebuilds that stand on each other. It is named after one of its members.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupId(pub(super) ItemId);

impl Task {
    pub fn installs(&self) -> bool {
        matches!(self, Self::Install(_))
    }

    /// Whether it installs from sources, and so needs those and the build tools.
    pub fn builds(&self) -> bool {
        self.installs() && self.cache_entry().is_none()
    }

    pub fn restores(&self) -> bool {
        self.cache_entry().is_some()
    }

    pub fn cache_entry(&self) -> Option<&UsableEntry> {
        match self {
            Self::Install(Method::Restore(entry)) => Some(entry),
            _ => None,
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self, Self::Keep | Self::External)
    }
}

impl Release {
    pub fn group(self) -> Option<GroupId> {
        match self {
            Self::WithGroup(group) => Some(group),
            Self::Now | Self::AfterJob => None,
        }
    }
}

impl Item {
    /// An item that is kept, until the plan decides otherwise.
    pub(super) fn new(package: Package, dependencies: Vec<(Dependency, ItemId)>) -> Self {
        Self {
            package,
            task: Task::Keep,
            release: Release::Now,
            requested: false,
            is_taken_along: false,
            address: None,
            dependencies,
            inputs: Inputs::default(),
            stale: Vec::new(),
            unjudged: None,
            pinned: None,
            settings: None,
            request: Request::default(),
            gaps: OnceLock::new(),
        }
    }

    /// Whether it is in the plan for its own sake.
    pub fn is_root(&self) -> bool {
        self.requested || self.is_taken_along
    }

    /// Whether its recipe gives its install another module than it has.
    pub fn has_new_module_settings(&self) -> bool {
        let of_module = |spec: &Spec| {
            serde_json::json!([
                spec.description,
                spec.homepage,
                spec.licence,
                spec.moduleclass,
                spec.module
            ])
        };
        let both = self.package.recipe().zip(self.package.receipt());
        both.is_some_and(|((now, _), built)| of_module(now) != of_module(&built.spec))
    }

    /// Its direct dependencies of every kind.
    pub fn dependency_ids(&self) -> impl DoubleEndedIterator<Item = ItemId> {
        self.dependencies.iter().map(|&(_, id)| id)
    }

    pub fn needs(&self, need: Need) -> impl DoubleEndedIterator<Item = ItemId> {
        let wanted = self
            .dependencies
            .iter()
            .filter(move |(dependency, _)| dependency.need == need);
        wanted.map(|&(_, id)| id)
    }

    /// What its recipe says today, or else what it was built from. `None` for an external.
    pub fn spec(&self) -> Option<&Spec> {
        self.package
            .recipe()
            .map(|(spec, _)| spec)
            .or(self.package.facts().ok())
    }
}

impl From<usize> for ItemId {
    fn from(position: usize) -> Self {
        Self(position)
    }
}

impl From<ItemId> for usize {
    fn from(id: ItemId) -> Self {
        id.0
    }
}

impl fmt::Display for ItemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

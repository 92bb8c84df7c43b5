//! Every change to the install tree. A build hands a checked install over, and users get its module.
//!
//! A [`Transaction`] takes the package's [`Lock`], and gives the build a prefix. For a rebuild it then waits
//! for each [`Hold`] on the old install, and changes the files and, by `bridge`, the modules in one step.
//! `switch` does that for any number of installs, and `swap` is the short way for one that needs no
//! more than one call. `view` has each view above a change change with it.
//! `disposal` deletes. `rbuild_plan::tree` says where things are.

mod bridge;
mod disposal;
mod failures;
pub mod generation;
pub mod group;
mod heartbeat;
mod killed;
mod links;
mod lock;
mod manifest;
mod markers;
mod modulefile;
mod modules;
mod others;
mod overlay;
mod package_lock;
mod presence;
mod scheme_path;
mod spider;
mod stacks;
mod swap;
mod switch;
mod transaction;
mod users;
pub mod view;

pub use bridge::{has_changed_since_swap, has_kept_modules};
pub use disposal::{empty_trash, note_set_aside, take_set_aside, trash};
pub use failures::{Failure, failures, forget_failure, note_failure};
pub use links::add_path;
pub use lock::{Lock, OnWait, is_locked};
pub use manifest::{Drift, Manifest};
pub use markers::{is_default, is_hidden, set_default, set_hidden, unset_default};
pub use modulefile::{Form, modules_of, with_notice};
pub use modules::publish_unrecorded;
pub use others::can_remove;
pub use package_lock::PackageLock;
pub use spider::keep_spider_cache;
pub use stacks::{change_stack_record, disown};
pub use switch::{Committed, Replacement, replace_all};
pub use transaction::Transaction;
pub use users::{Hold, use_all};

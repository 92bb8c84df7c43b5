//! Every change to the install tree. A build hands a checked install over, and users get its module.
//!
//! A [`Transaction`] takes the package's [`Lock`], and gives the build a prefix. For a rebuild it then waits
//! for each [`Hold`] on the old install, and `swap` changes the files and, by `bridge`, the modules in one
//! step. `rbuild_plan::tree` says where things are.

mod bridge;
mod disposal;
mod failures;
pub mod group;
mod heartbeat;
mod links;
mod lock;
mod manifest;
mod modulefile;
mod modules;
mod others;
mod presence;
mod spider;
mod swap;
mod transaction;
mod users;

pub use bridge::{has_changed_since_swap, has_kept_modules};
pub use disposal::{empty_trash, trash};
pub use failures::{Failure, failures, forget_failure, note_failure};
pub use links::add_path;
pub use lock::{Lock, OnWait, is_locked};
pub use manifest::{Drift, Manifest};
pub use modulefile::modules_of;
pub use modules::{publish_unrecorded, set_default};
pub use others::can_remove;
pub use spider::keep_spider_cache;
pub use transaction::Transaction;
pub use users::{Hold, use_all};

//! Every change to the install tree. A build hands a checked install over, and users get its module.
//!
//! A [`Transaction`] takes the package's [`Lock`], waits for each [`Hold`] on the old install, moves
//! the new one in, and writes its receipt and modules. `rbuild_plan::tree` says where things are.

mod disposal;
mod failures;
mod lock;
mod manifest;
mod modulefile;
mod modules;
mod presence;
mod spider;
mod transaction;
mod users;

pub use disposal::{empty_trash, trash};
pub use failures::{Failure, failures, forget_failure, note_failure};
pub use lock::{Lock, OnWait, is_locked};
pub use manifest::{Drift, Manifest};
pub use modulefile::modules_of;
pub use modules::set_default;
pub use spider::keep_spider_cache;
pub use transaction::Transaction;
pub use users::{Hold, use_all};

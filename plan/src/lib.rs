//! From settings and recipes to a plan. Nothing here downloads, builds or changes the tree.
//!
//! 1. [`settings`] adds up the flags, variables and files.
//! 2. [`recipe`] finds each recipe, and has its [`recipe::Format`] load it into specs.
//! 3. [`solve`] chooses a package for each requirement, among the recipes, the installs in the
//!    [`tree`] and what the [`host`] has.
//! 4. [`plan`] puts them in order, decides what to do to each, and works out its commands, with the
//!    variables of its [`toolchain`] and the files that [`sources`] finds.
//!
//! The `rbuild` crate carries the plan out.

pub mod host;
pub mod naming;
pub mod parallel;
pub mod plan;
pub mod recipe;
pub mod resources;
pub mod settings;
pub mod solve;
pub mod sources;
pub mod toolchain;
pub mod tree;

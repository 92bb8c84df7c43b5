//! EasyBuild as a front end of rbuild. The planner sees it only as a [`rbuild_plan::recipe::Format`].
//!
//! `python` evaluates an easyconfig without running any code, and `easyconfig` translates the result
//! into the keys of a TOML recipe. `blocks` has the easyblocks that easyconfigs name, and
//! `hand_over` gives the site's own `eb` the packages that those cannot build. For a site that
//! moves over, [`import()`] turns its configuration into settings, and [`convert`] a file into TOML.

mod advice;
mod blocks;
mod easyconfig;
pub mod easystack;
mod flags;
mod hand_over;
mod import;
mod options;
mod python;

pub use advice::advice_for;
pub use blocks::proofs::{Proof, proofs};
pub use easyconfig::{Easyconfigs, convert};
pub use flags::of_command_line as translate_flags;
pub use hand_over::fetch_proposed;
pub use import::import;

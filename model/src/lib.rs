//! The data that the stages of rbuild hand to each other, and the files that hold it.
//!
//! A loader fills a [`recipe_file::RecipeFile`], which becomes a [`spec::Spec`]. A build turns that
//! into a [`receipt::Receipt`], and a binary cache wraps the receipt in a [`cache_entry::Entry`].
//! This crate decides nothing and starts no build. Every other crate but the easyblocks uses it.

pub mod cache_entry;
pub mod document;
pub mod environment;
pub mod error;
pub mod files;
pub mod layout;
pub mod receipt;
pub mod recipe_file;
pub mod sharing;
pub mod spec;
pub mod stored;

//! Easyblocks: what each kind of package needs in order to be built and checked.
//!
//! A block does no I/O. It turns a [`Context`] into [`Action`]s and [`Check`]s, which rbuild
//! prints (`-x`) or carries out. A block's own fields are the `[options]` of its recipes.

mod action;
mod check;
mod context;
mod generic;
mod registry;
mod specific;

pub use action::{Action, Jobs, Requirement, Run};
pub use check::{Check, Evidence};
pub use context::{Context, Dependency};
pub use generic::ConfigureMake;
pub use registry::{OptionsError, Registry};

/// The actions of one step, or why the recipe cannot be built as it stands.
pub type Actions = Result<Vec<Action>, String>;

/// How to build and check one kind of package.
pub trait Easyblock: Send + Sync {
    /// Prepares the unpacked sources for the build.
    fn configure(&self, _: &Context) -> Actions {
        Ok(Vec::new())
    }

    /// Compiles.
    fn build(&self, _: &Context) -> Actions {
        Ok(Vec::new())
    }

    /// Runs the package's own tests.
    fn test(&self, _: &Context) -> Actions {
        Ok(Vec::new())
    }

    /// Puts the files in [`Context::staged_prefix`].
    fn install(&self, context: &Context) -> Actions;

    /// What must hold before the module is published.
    fn sanity(&self, _: &Context) -> Vec<Check> {
        vec![Check::new("files.installed", Evidence::NotEmpty)]
    }

    /// Patterns for host libraries that the install may need, beyond the C and compiler runtimes.
    fn system_libraries(&self) -> Vec<String> {
        Vec::new()
    }

    /// Raise this when the block starts to give a different install, to mark old ones stale.
    fn revision(&self) -> u32 {
        1
    }
}

//! Easyblocks: what each kind of package needs in order to be built and checked.
//!
//! A block does no I/O. It turns a [`Context`] into [`Action`]s and [`Check`]s, which rbuild
//! prints (`-x`) or carries out. A block's own fields are the `[options]` of its recipes.
//!
//! `generic` has a block for each build system, `specific` those for single packages, and [`steps`]
//! the commands that they share with the blocks of other recipe formats.

mod action;
mod check;
mod context;
mod generic;
mod module;
mod pip;
mod registry;
mod specific;
pub mod steps;

pub use action::{Action, Jobs, Requirement, Resolver, Run, Transfer, word};
pub use check::{Check, Evidence};
pub use context::{Context, Dependency, Fabric, Numbers, numbers};
pub use generic::{Commands, ConfigureMake};
pub use module::ModuleEdit;
pub use registry::{OptionsError, Registry};
pub use specific::{Gpu, OpenMpi, checks_by_name};

/// The actions of one step, or why the recipe cannot be built as it stands.
pub type Actions = Result<Vec<Action>, String>;

/// What an install is, where that changes how it is unpacked, checked or loaded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Nature {
    #[default]
    Compiled,
    /// Someone else linked it, so a library that it lacks is reported and fails nothing.
    Prebuilt,
    /// It stands for software on the host, whose prefix and version the install step has written
    /// to the files [`Self::HOST_PREFIX`] and [`Self::HOST_VERSION`].
    Wrapper,
    /// Its module is another name for that of its only dependency.
    Alias,
}

impl Nature {
    pub const HOST_PREFIX: &str = "host-prefix";
    pub const HOST_VERSION: &str = "host-version";
}

/// Terms that a site has to accept before the package is fetched or installed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Agreement {
    /// What the setting `accept-eula-for` calls it.
    pub name: &'static str,
    pub url: &'static str,
}

/// How to build and check one kind of package.
pub trait Easyblock: Send + Sync {
    /// How to get the files that only a package manager can name.
    fn resolver(&self, _: &Context) -> Option<Resolver> {
        None
    }

    /// Variables for its commands, and for those of the components and extensions that follow.
    fn environment(&self, _: &Context) -> Vec<(String, String)> {
        Vec::new()
    }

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

    /// Puts the files in [`Context::prefix`].
    fn install(&self, context: &Context) -> Actions;

    /// The settings that the install step stores as the package's own defaults. They are an input
    /// of the install, and an MPI has to select what they name.
    fn run_time_defaults(&self, _: &Context) -> Vec<(String, String)> {
        Vec::new()
    }

    /// What must hold before the module is published.
    fn sanity(&self, _: &Context) -> Vec<Check> {
        vec![Check::new("files.installed", Evidence::NotEmpty)]
    }

    /// Patterns for host libraries that the install may need, beyond the C and compiler runtimes.
    fn system_libraries(&self) -> Vec<String> {
        Vec::new()
    }

    /// How often to go from unpack to install, each time from fresh sources into the same prefix.
    fn rounds(&self) -> usize {
        1
    }

    /// The rounds for one package, where its toolchain or its dependencies add variants.
    fn rounds_for(&self, _: &Context) -> usize {
        self.rounds()
    }

    /// Whether the site's GPU targets apply to it even without a dependency on a toolkit.
    fn takes_gpu_targets(&self) -> bool {
        false
    }

    /// The licence agreement that its vendor asks for.
    fn agreement(&self) -> Option<Agreement> {
        None
    }

    /// The shell command that unpacks the source `%s`, where that is no usual archive.
    fn unpack_command(&self) -> Option<&'static str> {
        None
    }

    /// Whether this source is unpacked, rather than copied as it is.
    fn unpacks(&self, _file: &str) -> bool {
        true
    }

    fn nature(&self) -> Nature {
        Nature::Compiled
    }

    /// How its module differs from the usual one.
    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        Vec::new()
    }

    /// A command that succeeds where the host has what the components would build. They are then
    /// neither fetched nor built.
    fn host_test(&self, _: &Context) -> Option<Run> {
        None
    }

    /// Patterns for the files in which an extension's sources name the packages that they use.
    /// Without any, the extension is installed on its own, in its turn.
    fn metadata_files(&self, _: &Context) -> &[&str] {
        &[]
    }

    /// Raise this when the block starts to give a different install, to mark old ones stale.
    fn revision(&self) -> u32 {
        1
    }
}

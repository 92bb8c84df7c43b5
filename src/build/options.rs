//! What a run is told besides its plan.

use std::path::Path;

use crate::verify::mpi;

#[derive(Debug, Clone, Copy)]
pub struct Options<'a> {
    pub switches: Switches,
    pub mpi: &'a mpi::Options,
    /// A batch job's own log, which outlasts its scratch folder.
    pub log: Option<&'a Path>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Switches {
    pub keep_going: bool,
    pub fetch_only: bool,
    pub skip_tests: bool,
    pub ignore_test_failure: bool,
    /// Whether to start over where a build could be resumed.
    pub fresh: bool,
    /// Whether a rebuild starts from the old install, where that lacks only extensions.
    pub extends_install: bool,
}

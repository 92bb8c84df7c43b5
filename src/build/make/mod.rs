//! The ways in which a package gets its files. All give the same [`Made`], and nothing later asks how.

mod compile;
mod delegate;
mod restore;

pub use compile::pristine_sources;
pub use delegate::{author_of, fetch_ahead, fetch_by_tool};

use std::path::PathBuf;

use rbuild_model::error::Result;
use rbuild_model::receipt::Receipt;
use rbuild_plan::plan::{ItemId, Method, Plan};

use super::Outcome;
use super::commands::{Confinement, Log};
use super::resume::Reuse;
use super::work::Work;
use crate::cache;
use crate::fetch::Fetched;
use crate::publish::Transaction;

/// A plan's [`Method`], with what that starts from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Sources(&'a [Fetched], Reuse),
    Tool,
    Cache(cache::Source<'a>),
}

pub trait Maker {
    /// Fills the prefix.
    fn make(&mut self, transaction: &Transaction, outcome: &mut Outcome) -> Result<Made<'_>>;

    /// Called once the install has passed its checks.
    fn after_checks(&self) -> Result<()>;

    /// Clears up after a success, or keeps what helps after a failure. It notes the times of the steps.
    fn close(self: Box<Self>, result: Result<Receipt>, outcome: &mut Outcome) -> Result<Receipt>;
}

/// What goes with the files in the prefix.
pub struct Made<'a> {
    /// It still lacks the size and the checks.
    pub receipt: Receipt,
    /// `None` if the files have brought their records with them.
    pub records: Option<BuildRecords<'a>>,
    /// The run paths that rbuild has given the linker.
    pub run_paths: Vec<String>,
}

pub struct BuildRecords<'a> {
    pub recipe_name: String,
    pub recipe_text: String,
    pub log: &'a Log,
}

impl<'a> Origin<'a> {
    pub fn of(method: &'a Method, sources: &'a [Fetched]) -> Self {
        match method {
            Method::Compile => Self::Sources(sources, Reuse::AfterFailure),
            Method::Develop => Self::Sources(sources, Reuse::Always),
            Method::Delegate => Self::Tool,
            Method::Restore(entry) => Self::Cache(cache::Source::Archive(entry)),
        }
    }

    pub fn open_prefix(
        self,
        plan: &Plan,
        id: ItemId,
        transaction: &Transaction,
    ) -> Result<PathBuf> {
        let sharing = plan.sharing_of(id)?;
        match self {
            Self::Sources(_, Reuse::Always) => transaction.open_prefix_to_develop(sharing),
            _ => transaction.open_prefix(sharing),
        }
    }

    pub fn maker(
        self,
        work: &'a Work<'a>,
        confinement: &'a Confinement<'a>,
    ) -> Result<Box<dyn Maker + 'a>> {
        Ok(match self {
            Self::Sources(fetched, reuse) => {
                Box::new(compile::Compiler::open(work, confinement, fetched, reuse)?)
            }
            Self::Tool => Box::new(delegate::Delegate::open(work, confinement)?),
            Self::Cache(source) => Box::new(restore::Restorer { work, source }),
        })
    }
}

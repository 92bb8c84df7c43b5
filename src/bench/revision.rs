//! What `rbuild bench` builds of a recipe.

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::{GitCommit, Skipped, Source, Spec};

use crate::fetch;

#[derive(Debug, Clone)]
pub enum Revision {
    /// The recipe as it stands.
    Release,
    Commit {
        /// A tag, a branch or a hash.
        reference: String,
        repository: Option<String>,
    },
    /// A folder, as `rbuild develop` builds it.
    Checkout,
}

impl Revision {
    pub fn reference(&self) -> Option<&str> {
        match self {
            Self::Commit { reference, .. } => Some(reference),
            Self::Release | Self::Checkout => None,
        }
    }

    /// A commit, or a build whose folder the runs need, gets a hidden module of its own.
    pub fn of(&self, spec: &Spec) -> Result<Spec> {
        let mut spec = spec.clone();
        let mut benchmarks = spec.benchmarks.values();
        let runs_ctest = benchmarks.any(|benchmark| benchmark.ctest_label.is_some());
        let installs_nothing =
            spec.build.skip.contains(&Skipped::Install) && !spec.benchmarks.is_empty();
        // `develop` keeps its folder anyway.
        spec.keeps_build = installs_nothing || (runs_ctest && !matches!(self, Self::Checkout));
        let mut suffix = if spec.keeps_build {
            Spec::BENCH_SUFFIX.to_owned()
        } else {
            String::new()
        };
        if let Self::Commit {
            reference,
            repository,
        } = self
        {
            let first_git = spec.sources.iter_mut().find_map(|source| {
                if let Source::Git(git) = source {
                    Some(git)
                } else {
                    None
                }
            });
            let of_recipe = first_git.as_ref().map(|git| git.repository.clone());
            let repository = repository.clone().or(of_recipe).ok_or_else(|| {
                Error::request(format!(
                    "{} has no git source to take a commit from",
                    spec.name
                ))
                .help("name one with --repository")
            })?;
            let commit = fetch::resolve_commit(&repository, reference)?;
            suffix = format!("{}-g{}", Spec::BENCH_SUFFIX, &commit[..10]);
            match first_git {
                Some(git) => (git.repository, git.commit) = (repository, commit),
                None => {
                    spec.sources = vec![Source::Git(GitCommit {
                        repository,
                        commit,
                        into: None,
                    })]
                }
            }
        }
        spec.module.hidden |= !suffix.is_empty();
        spec.versionsuffix = format!("{}{suffix}", spec.versionsuffix)
            .parse()
            .map_err(Error::request)?;
        Ok(spec)
    }
}

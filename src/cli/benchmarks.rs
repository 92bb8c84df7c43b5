//! `rbuild bench`: building and running benchmarks, and looking at their results.

use std::path::PathBuf;

use rbuild_easyblocks::Registry;
use serde_json::json;

use super::cells::Assignment;
use super::{Args, Matrix, Session, building, submitting};
use crate::bench::compare::{self, Verdict};
use crate::bench::{self, Measured, Order, Revision};
use crate::error::{Error, Result};
use crate::plan::{Goal, Plan};
use crate::process;
use crate::report::{self, Verbosity, json::FORMAT, print, print_aside};
use crate::settings::Glob;

#[derive(Debug, Clone, clap::Args)]
pub struct BenchArgs {
    #[command(subcommand)]
    command: Option<BenchCommand>,

    #[arg(value_name = "RECIPE")]
    recipes: Vec<PathBuf>,

    /// Build these commits, tags or branches of the recipes' git source
    #[arg(long, value_name = "REVISION,...", value_delimiter = ',')]
    commit: Vec<String>,

    /// Take the commits from this repository, in place of the recipes' sources
    #[arg(long, value_name = "URL", requires = "commit")]
    repository: Option<String>,

    /// Only the benchmarks with these names
    #[arg(long, global = true, value_name = "PATTERN,...", value_delimiter = ',')]
    only: Vec<Glob>,

    /// How often to run each [default: the recipe's, or 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    repeats: Option<u16>,

    /// Build the recipes again first
    #[arg(long)]
    rebuild: bool,
}

#[derive(Debug, Clone, clap::Subcommand)]
enum BenchCommand {
    /// Show the stored results
    List,
    /// Compare two commits, versions or compilers; fail if the second is worse beyond the noise
    Compare {
        base: String,
        new: String,
        /// The least change that counts, in percent
        #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = percentage)]
        threshold: f64,
    },
}

fn percentage(text: &str) -> std::result::Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|value| (0.0..=1000.0).contains(value))
        .ok_or("give a number from 0 to 1000")
}

pub fn run(args: &Args, own: &BenchArgs, easyblocks: &Registry) -> Result<u8> {
    let Some(command) = &own.command else { return measure(args, own, easyblocks) };
    let settings = super::settings(args, None)?;
    let mut results = bench::read_all(&settings)?;
    let fits = |patterns: &[Glob], name: &str| {
        patterns.is_empty() || patterns.iter().any(|pattern| pattern.selects(name))
    };
    results.retain(|result| {
        fits(&own.only, &result.benchmark)
            && fits(&args.host_group, result.host_group.as_deref().unwrap_or_default())
    });
    let BenchCommand::Compare { base, new, threshold } = command else {
        match (args.wants_json(), results.is_empty()) {
            (true, _) => print(json!({ "format": FORMAT, "results": results })),
            (_, true) => print_aside(format!("no such result is in {}", settings.base.display())),
            _ => report::bench::results(&results),
        }
        return Ok(0);
    };
    let changes = compare::compare(&results, base, new, *threshold)?;
    if args.wants_json() {
        print(json!({ "format": FORMAT, "changes": changes }))
    } else {
        report::bench::changes(&changes)
    }
    Ok(u8::from(changes.iter().any(|change| change.verdict == Verdict::Regression)))
}

impl BenchArgs {
    fn revisions(&self) -> Vec<Revision> {
        // git runs in another folder.
        let anchored = |path: &String| {
            std::fs::canonicalize(path).map_or(path.clone(), |found| found.display().to_string())
        };
        let repository = self.repository.as_ref().map(anchored);
        let each = self.commit.iter().map(|reference| Revision {
            reference: Some(reference.clone()),
            repository: repository.clone(),
        });
        if self.commit.is_empty() { vec![Revision::default()] } else { each.collect() }
    }

    fn orders(&self, session: &Session, plan: &Plan) -> Result<Vec<(usize, Order)>> {
        let (reference, mut orders) = (
            session.assignment.revision.as_ref().and_then(|revision| revision.reference.clone()),
            Vec::new(),
        );
        for index in (0..plan.items.len()).filter(|&index| plan.items[index].requested) {
            let order = |benchmark| {
                (index, Order { benchmark, repeats: self.repeats, reference: reference.clone() })
            };
            orders.extend(bench::names(plan, index, &self.only)?.into_iter().map(order));
        }
        Ok(orders)
    }
}

fn measure(args: &Args, own: &BenchArgs, easyblocks: &Registry) -> Result<u8> {
    let mut args = args.clone();
    args.rebuild = own.rebuild;
    let mut matrix = Matrix::of(&args, &own.recipes, args.job)?;
    let revised = |plain: &Assignment| {
        own.revisions()
            .into_iter()
            .map(|revision| Assignment { revision: Some(revision), ..plain.clone() })
            .collect::<Vec<_>>()
    };
    matrix.assignments = matrix.assignments.iter().flat_map(revised).collect();
    let planned =
        |session: &Session| own.orders(session, &session.plan(&session.args.recipes, args.goal())?);
    let orders = matrix.sessions(easyblocks).iter().map(planned).collect::<Result<Vec<_>>>()?;
    if !orders.is_empty() && orders.iter().all(Vec::is_empty) {
        return Err(Error::request("there is no such benchmark to run").help(
            "a recipe declares them under [benchmarks.NAME], and an MPI has `gather-scatter`",
        ));
    }
    if args.job {
        return submitting::submit(&args, matrix, easyblocks, &|session, plan| {
            own.orders(session, plan)
        });
    }

    let sessions = matrix.sessions(easyblocks);
    let (mut status, packages) = building::build_all(&sessions)?;
    let (mut results, mut errors) = (Vec::<Measured>::new(), Vec::new());
    let on_activity =
        |what: &str| _ = (args.verbosity() > Verbosity::Quiet).then(|| print_aside(what));
    for session in sessions.iter().filter(|_| status == 0) {
        let plan = session.plan(&session.args.recipes, Goal::Install)?;
        for (index, order) in own.orders(session, &plan)? {
            let subject = format!("{}: {}", plan.items[index].package.label(), order.benchmark);
            process::check_signal()?;
            if args.dry_run {
                print_aside(format!("would run {subject}"));
                continue;
            }
            match bench::run(&plan, index, &order, None, &on_activity) {
                Ok(result) => results.push(result),
                Err(error) => errors.push(error.about(subject)),
            }
        }
    }
    errors.iter().for_each(print_aside);
    status = errors.iter().map(Error::exit_code).fold(status, u8::max);
    if args.wants_json() {
        let mut document = matrix.document(packages);
        (document["results"], document["error"]) =
            (json!(results), errors.first().map(report::json::error).into());
        print(document);
    } else if !results.is_empty() {
        print("");
        report::bench::results(&results);
    }
    Ok(status)
}

//! `rbuild report`.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use rbuild_easyblocks::Registry;
use serde_json::json;

use super::cells::Assignment;
use super::{Args, Matrix};
use crate::dossier::{Dossier, Format};
use crate::error::{Error, Result};
use crate::jobs::Ledger;
use crate::plan::Goal;
use crate::report::{json::FORMAT, print, print_aside};
use crate::{bench, files, secrets};

#[derive(Debug, Clone, clap::Args)]
pub struct ReportArgs {
    /// Only these and what they need [default: those of the --stack, or else every package]
    #[arg(value_name = "RECIPE")]
    recipes: Vec<PathBuf>,

    /// [default: by the ending of --output (.md, .xml, .json, .html), or else markdown]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,

    /// The file to write [default: print the report]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn format_of(file: &Path) -> Option<Format> {
    match &*file.extension()?.to_str()?.to_lowercase() {
        "xml" => Some(Format::Junit),
        "json" => Some(Format::Sbom),
        "htm" => Some(Format::Html),
        other => Format::from_str(other, true).ok(),
    }
}

pub fn run(args: &Args, own: &ReportArgs, easyblocks: &Registry) -> Result<()> {
    let (mut matrix, site) = (Matrix::default(), super::settings(args, None)?);
    matrix.add(args, &own.recipes, true)?;
    let is_whole = own.recipes.is_empty() && args.stack.is_none();
    if is_whole && args.host_group.is_empty() && !site.layer.host_groups.is_empty() {
        matrix.assignments.insert(0, Assignment::new(args.clone(), Default::default())?);
    }
    let ledger = Ledger::read(&site)
        .inspect_err(|error| print_aside(format!("warning: jobs are left out: {}", error.message)));
    let jobs = ledger.as_ref().map(Ledger::latest).unwrap_or_default();

    let mut dossier = Dossier {
        skipped_host_groups: matrix.skipped.clone(),
        benchmarks: bench::read_all(&site)?,
        ..Dossier::default()
    };
    for session in matrix.sessions(easyblocks) {
        let plan = (!is_whole).then(|| {
            session
                .plan(&session.args.recipes, Goal::Install)
                .map_err(|error| session.about_cell(error))
        });
        dossier.add(session.settings, session.tree, plan.transpose()?.as_ref(), &jobs)?;
    }
    if dossier.rows.is_empty() {
        return Err(Error::request(format!("nothing has been built in {}", site.base.display()))
            .help("check --prefix and --profile"));
    }
    let rows = &dossier.rows;
    dossier.benchmarks.retain(|result| {
        rows.iter().any(|row| {
            row.host_group == result.host_group
                && row.module.split('/').next() == Some(&result.name)
        })
    });

    let format =
        own.format.or(own.output.as_deref().and_then(format_of)).unwrap_or(Format::Markdown);
    if let Some(file) = &own.output {
        files::write_atomically(
            &Path::new(".").join(file),
            secrets::hide(&dossier.render(format)?).as_bytes(),
        )?;
        print_aside(format!("wrote {}: {}", file.display(), dossier.summary()));
    }
    if args.wants_json() && (format != Format::Sbom || own.output.is_some()) {
        let mut document = json!(dossier);
        document["time"] = json!(dossier.spending());
        document["format"] = FORMAT.into();
        print(document);
    } else if own.output.is_none() {
        print(dossier.render(format)?.trim_end());
    }
    Ok(())
}

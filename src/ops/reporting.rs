//! `rbuild report`.

use std::path::Path;

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_plan::plan::Goal;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Invocation, Matrix, Workspace};
use crate::jobs::Ledger;
use crate::output::{Answer, Verbosity, print, print_aside};
use crate::report::{Report, ReportFormat};
use crate::{bench, secrets};

#[derive(Serialize)]
pub struct Reported {
    #[serde(flatten)]
    report: Report,
    time: Value,
    /// The document, unless it went to a file.
    #[serde(skip)]
    text: Option<String>,
}

impl Answer for Reported {
    fn print_text(&self, _: Verbosity) {
        self.text.iter().for_each(|text| print(text.trim_end()));
    }
}

pub fn report(asked: &Invocation, format: ReportFormat, output: Option<&Path>) -> Result<Reported> {
    let mut matrix = Matrix::default();
    let site = asked.settings(None)?;
    matrix.add(asked, true)?;
    let is_whole = asked.recipes.is_empty() && asked.stack.is_none();
    if is_whole && asked.host_groups.is_empty() && !site.host_groups.is_empty() {
        matrix
            .workspaces
            .insert(0, Workspace::new(asked.clone(), Default::default(), None)?);
    }
    let ledger = Ledger::read(&site)
        .inspect_err(|error| print_aside(format!("warning: jobs are left out: {}", error.message)));
    let jobs = ledger.as_ref().map(Ledger::latest).unwrap_or_default();

    let mut results = bench::read_all(&site)?;
    let mut report = Report {
        skipped_host_groups: matrix.skipped.clone(),
        ..Report::default()
    };
    for ws in &matrix.workspaces {
        let plan =
            (!is_whole).then(|| ws.plan(Goal::Install).map_err(|error| ws.about_cell(error)));
        report.add(&ws.settings, &ws.tree, plan.transpose()?.as_ref(), &jobs)?;
    }
    if report.rows.is_empty()
        && results.is_empty()
        && (format != ReportFormat::Sbom || report.others.is_empty())
    {
        return Err(
            Error::request(format!("nothing has been built in {}", site.base.display()))
                .help("check --prefix and --profile"),
        );
    }
    let rows = &report.rows;
    results.retain(|result| {
        // An external has no row.
        let is_of_tree =
            |ws: &Workspace| ws.cell.host_group.as_deref() == result.host_group.as_deref();
        (is_whole && matrix.workspaces.iter().any(is_of_tree))
            || rows.iter().any(|row| {
                row.host_group == result.host_group
                    && row.module.split('/').next() == Some(&result.name)
            })
    });
    report.set_benchmarks(results);

    let text = report.render(format)?;
    if let Some(file) = output {
        files::write_atomically(&Path::new(".").join(file), secrets::hide(&text).as_bytes())?;
        print_aside(format!("wrote {}: {}", file.display(), report.summary()));
    }
    Ok(Reported {
        time: json!(report.spending()),
        report,
        text: output.is_none().then_some(text),
    })
}

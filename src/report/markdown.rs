//! A test report for a pull request. Free text goes in code, where no markup or mention works.

use super::{Report, Row};

/// More backquotes than any run of them in `text`, and at least `least`.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(
        text.split(|c| c != '`')
            .map(|run| run.len() + 1)
            .fold(least, usize::max),
    )
}

fn block(text: &str) -> String {
    format!("{0}text\n{text}\n{0}", fence(text, 3))
}

pub(super) fn code(text: &str) -> String {
    let line = text.replace(['\n', '\r'], " ");
    let padding = if text.contains('`') { " " } else { "" };
    format!("{0}{padding}{line}{padding}{0}", fence(text, 1))
}

pub fn render(report: &Report) -> String {
    let rows = &report.rows;
    let mut parts = vec![format!("## rbuild test report: {}", report.summary())];
    let has_groups = rows.iter().any(|row| row.host_group.is_some());
    let line = |cells: [&str; 6]| {
        let shown = cells
            .iter()
            .enumerate()
            .filter(|(column, _)| has_groups || *column != 1);
        shown.fold("|".to_owned(), |line, (_, cell)| {
            format!("{line} {} |", cell.replace('|', "\\|"))
        })
    };
    let body = rows.iter().map(|row| {
        let group = row.host_group.as_deref().map(code);
        let rung = row.rung.map(|rung| rung.to_string());
        line([
            &code(&row.module),
            &group.unwrap_or_default(),
            &row.verdict.to_string(),
            &row.time(),
            &row.check_counts(),
            &rung.unwrap_or_default(),
        ])
    });
    let head = [
        line(["Package", "Host group", "Result", "Time", "Checks", "Rung"]),
        line(["---", "---", "---", "---:", "---", "---"]),
    ];
    parts.push(head.into_iter().chain(body).collect::<Vec<_>>().join("\n"));

    let mut section = |title: &str, entries: Vec<String>, between: &str| {
        if !entries.is_empty() {
            parts.push(format!("### {title}\n\n{}", entries.join(between)));
        }
    };
    let failure = |row: &Row| {
        Some(format!(
            "{}\n\n{}",
            code(&row.title()),
            block(&row.failure_text()?)
        ))
    };
    section(
        "Failures",
        rows.iter().filter_map(failure).collect(),
        "\n\n",
    );
    let listed = |texts: fn(&Row) -> &Vec<String>| {
        let all = rows
            .iter()
            .flat_map(|row| texts(row).iter().map(move |text| (row, text)));
        all.map(|(row, text)| format!("- {}: {}", code(&row.title()), code(text)))
            .collect()
    };
    section(
        "Flaky tests that failed, and do not count",
        listed(|row| &row.flaky_tests),
        "\n",
    );
    section("Notes", listed(|row| &row.notes), "\n");
    let skipped = report
        .skipped_host_groups
        .iter()
        .map(|(name, why)| format!("- {}: {why}", code(name)));
    section("Skipped host groups", skipped.collect(), "\n");
    if let Some(spending) = report.spending() {
        let path = spending.path().into_iter();
        let path = path.map(|(module, times)| format!("\n1. {}: {times}", code(module)));
        let path = format!("The critical path:\n{}", path.collect::<String>());
        section(
            "Where the time went",
            vec![spending.summary(), path],
            "\n\n",
        );
    }
    let hosts = report
        .machines()
        .into_iter()
        .map(|machine| format!("- {}", code(&machine)));
    section("Hosts", hosts.collect(), "\n");
    let version = env!("CARGO_PKG_VERSION");
    let now = rbuild_model::files::timestamp();
    parts.push(format!("Written by rbuild {version} at {now}.\n"));
    parts.join("\n\n")
}

//! One page that needs no other file and runs no script.

use indexmap::{IndexMap, IndexSet};
use rbuild_model::error::Result;
use rbuild_model::receipt::CheckStatus;
use serde_json::{Value, json};

use super::{Report, Row, drawings, plots};

fn entry((number, row): (usize, &Row)) -> Value {
    let unproved =
        crate::verify::alike(&row.checks).filter(|(_, check)| check.status == CheckStatus::NotRun);
    let unproved = unproved.map(|(names, check)| {
        format!(
            "not run: {names}: {}",
            check.detail.lines().next().unwrap_or_default()
        )
    });
    json!({
        "anchor": format!("package-{number}"),
        "title": row.title(),
        "class": row.verdict,
        "result": row.verdict.to_string(),
        "rung": row.rung.map(|rung| rung.to_string()),
        "time": row.time(),
        "checks": row.check_counts(),
        "failure": row.failure_text(),
        "flaky": row.flaky_tests,
        "notes": row.notes.iter().cloned().chain(unproved).collect::<Vec<_>>(),
    })
}

pub fn render(report: &Report) -> Result<String> {
    let entries: Vec<Value> = report.rows.iter().enumerate().map(entry).collect();
    let groups: IndexSet<Option<&str>> = report
        .rows
        .iter()
        .map(|row| row.host_group.as_deref())
        .collect();
    let mut matrix: IndexMap<&str, Vec<&Value>> = IndexMap::new();
    for (row, entry) in report.rows.iter().zip(&entries) {
        let column = groups
            .get_index_of(&row.host_group.as_deref())
            .unwrap_or_default();
        matrix
            .entry(&row.module)
            .or_insert(vec![&Value::Null; groups.len()])[column] = entry;
    }
    let has_more = |entry: &&Value| {
        !entry["failure"].is_null() || entry["flaky"] != json!([]) || entry["notes"] != json!([])
    };
    let values = json!({
        "summary": report.summary(),
        "written": format!("rbuild {}, {}", env!("CARGO_PKG_VERSION"), rbuild_model::files::timestamp()),
        "groups": groups.iter().map(|name| name.unwrap_or("Result")).collect::<Vec<_>>(),
        "matrix": matrix.iter().map(|(module, cells)| json!({ "module": module, "cells": cells })).collect::<Vec<_>>(),
        "skipped": report.skipped_host_groups.iter().map(|(name, why)| format!("{name} is skipped: {why}.")).collect::<Vec<_>>(),
        "details": entries.iter().filter(has_more).collect::<Vec<_>>(),
        "machines": report.machines(),
        "graph": drawings::graph(&report.rows),
        "timeline": drawings::timeline(&report.rows),
        "time": report.spending().map(|spending| json!({
            "summary": spending.summary(),
            "path": spending.path().iter().map(|(module, times)| format!("{module}: {times}")).collect::<Vec<_>>(),
        })),
        "faults": report.benchmark_faults,
        "plots": plots::bars(&report.benchmarks),
        "charts": [
            { "heading": "Scaling", "all": plots::scaling(&report.benchmarks) },
            { "heading": "History", "all": plots::history(&report.benchmarks) },
        ],
    });
    super::fill(include_str!("page.html.tera"), &values)
}

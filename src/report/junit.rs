//! JUnit XML: a suite for each package, with a case for its install and one for each check.

use rbuild_model::error::Result;
use rbuild_model::receipt::CheckStatus;
use serde_json::{Value, json};

use super::{Report, Row, Verdict};

/// `outcome` is `passed`, or the name of an element.
fn case(name: &str, outcome: &str, text: &str, seconds: f64) -> Value {
    json!({ "name": name, "outcome": outcome, "message": text.lines().next().unwrap_or_default(), "text": text, "time": format!("{seconds:.3}") })
}

fn counts<'a>(cases: impl Iterator<Item = &'a Value> + Clone) -> Value {
    let with = |outcome: &str| {
        cases
            .clone()
            .filter(|case| case["outcome"] == outcome)
            .count()
    };
    json!({ "tests": cases.clone().count(), "failures": with("failure"), "skipped": with("skipped") })
}

fn cases(row: &Row) -> Vec<Value> {
    let seconds = row.seconds.unwrap_or_default();
    let install = match row.verdict {
        Verdict::Passed => case("install", "passed", "", seconds),
        Verdict::Failed => case(
            "install",
            "failure",
            &row.failure_text().unwrap_or_default(),
            seconds,
        ),
        other => case("install", "skipped", &other.to_string(), seconds),
    };
    let checks = row.checks.iter().map(|check| {
        let outcome = match check.status {
            CheckStatus::Pass => "passed",
            CheckStatus::Fail => "failure",
            CheckStatus::NotRun => "skipped",
        };
        case(&check.name, outcome, &check.detail, 0.0)
    });
    let why = "it failed, and the recipe lists it as flaky";
    let flaky = row
        .flaky_tests
        .iter()
        .map(|test| case(&format!("flaky.{test}"), "skipped", why, 0.0));
    [install].into_iter().chain(checks).chain(flaky).collect()
}

pub fn render(report: &Report) -> Result<String> {
    let all: Vec<Vec<Value>> = report.rows.iter().map(cases).collect();
    let suites = report.rows.iter().zip(&all).map(|(row, cases)| {
        let host = row.machine.as_ref().map_or("", |machine| &machine.host);
        json!({ "name": row.title(), "host": host, "time": cases[0]["time"], "counts": counts(cases.iter()), "cases": cases, "notes": row.notes.join("\n") })
    });
    super::fill(
        include_str!("junit.xml.tera"),
        &json!({ "suites": suites.collect::<Vec<_>>(), "counts": counts(all.iter().flatten()) }),
    )
}

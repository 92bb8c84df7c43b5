//! What became of a package, for people: what its checks showed, and its ladder.

use std::collections::BTreeMap;

use rbuild_model::error::count;
use rbuild_model::receipt::{CheckResult, CheckStatus, Ladder, Receipt, Selected, Verification};
use rbuild_plan::plan::Task;

use super::{achievement, print};
use crate::build::{Outcome, Status};
use crate::verify::alike;

pub(super) fn result(task: &Task, outcome: &Outcome) -> String {
    match &outcome.status {
        Status::Done => achievement(task, outcome),
        Status::Planned => "sources ready".into(),
        Status::Failed(error) => format!("FAILED: {}", error.message),
        Status::Skipped if outcome.is_held => "built, and not published".into(),
        Status::Skipped => "skipped".into(),
    }
}

/// For `--verbose`. It has the whole detail, because the run may never come to its summary.
pub fn live_line(label: &str, check: &CheckResult) -> String {
    let detail = check.detail.replace('\n', "\n    ");
    format!("{label}: {:<7}  {}: {detail}", check.status, check.name)
}

pub(super) fn details(outcome: &Outcome, lists_passes: bool) {
    let is_on_ladder = |reason: &str| {
        outcome
            .ladder
            .iter()
            .flat_map(|ladder| &ladder.rungs)
            .any(|rung| rung.detail == reason)
    };
    for (names, check) in alike(&outcome.checks) {
        let reason = check.detail.lines().next().unwrap_or_default();
        let is_news = check.status == CheckStatus::Fail
            || (check.status == CheckStatus::NotRun && !is_on_ladder(reason));
        if is_news || lists_passes {
            print(format!("  {:<7}  {names}: {reason}", check.status));
        }
    }
    for test in &outcome.flaky_tests {
        print(format!(
            "  flaky    {test}: failed, and the recipe lists it as flaky"
        ));
    }
    if let Some(ladder) = &outcome.ladder {
        print(format!("  {}", reached(ladder)));
        for result in &ladder.rungs {
            print(format!(
                "    {:<12}  {:<7}  {}",
                result.rung, result.status, result.detail
            ));
        }
        selected(&ladder.selected)
            .into_iter()
            .for_each(|line| print(format!("  {line}")));
        ladder
            .links
            .iter()
            .for_each(|link| print(format!("  {link}")));
        warn_of_calls(ladder);
    }
}

/// One line for the layers, and one for each component with the checks whose calls it completed.
fn selected(selected: &Selected) -> Vec<String> {
    let layers = [
        ("the PML", &selected.pml),
        ("the libfabric provider", &selected.provider),
    ];
    let layers = layers
        .iter()
        .filter_map(|(what, name)| Some(format!("{what} {}", name.as_ref()?)));
    let layers = layers.reduce(|first, second| format!("{first} and {second}"));
    let mut calls: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for (check, components) in &selected.components {
        let (place, call) = check.split_once('.').unwrap_or_default();
        calls
            .entry((place == "gpu", components.join(" and ")))
            .or_default()
            .push(call);
    }
    let mut groups = Vec::from_iter(calls);
    groups.sort_by_key(|((on_device, _), calls)| (*on_device, calls.len()));
    let lines = groups
        .iter()
        .enumerate()
        .map(|(at, ((on_device, components), calls))| {
            let place = if *on_device { "device" } else { "host" };
            let is_largest = groups
                .get(at + 1)
                .is_none_or(|((next, _), _)| next != on_device);
            let calls = match calls.len() {
                many @ 9.. if is_largest => format!("the other {many} collectives"),
                _ => calls.join(", "),
            };
            format!("  {place} buffers: {calls} by {components}")
        });
    layers
        .map(|layers| format!("it selected {layers}"))
        .into_iter()
        .chain(lines)
        .collect()
}

fn warn_of_calls(ladder: &Ladder) {
    for feature in &ladder.lacks {
        print(format!("  it lacks {feature}"));
    }
    if !ladder.avoid.is_empty() {
        print(format!(
            "  users must avoid on device buffers: {}",
            ladder.avoid.join(", ")
        ));
    }
}

/// The checks that an install has had before this run.
pub(super) fn earlier_checks(receipt: &Receipt) {
    receipt
        .ladder
        .iter()
        .for_each(|ladder| print(format!("  when installed, {}", reached(ladder))));
    receipt
        .verifications
        .iter()
        .for_each(|later| print(format!("  {}", verified(later))));
    receipt.latest_ladder().into_iter().for_each(warn_of_calls);
}

pub fn verified(later: &Verification) -> String {
    let place = later.host_group.as_ref().unwrap_or(&later.machine.host);
    match (&later.failure, &later.ladder) {
        (Some(why), _) => format!("on {place}, FAILED: {why}"),
        (None, Some(ladder)) => format!("on {place}, {}", reached(ladder)),
        (None, None) => format!("on {place}, passed its checks"),
    }
}

pub fn reached(ladder: &Ladder) -> String {
    let rung = ladder.rung.map_or("reached no rung".into(), |rung| {
        format!("reached the rung \"{rung}\"")
    });
    let hardware = &ladder.hardware;
    let hosts = match &hardware.hosts[..] {
        [] => return rung,
        few @ ([_] | [_, _]) => few.join(" and "),
        many => count(many.len(), "host"),
    };
    let devices = if hardware.devices.is_empty() {
        "no GPU used".into()
    } else {
        hardware.devices.join(", ")
    };
    format!(
        "{rung} with {} on {hosts} ({}; {devices})",
        ladder.mpi,
        hardware.cpus.join(", ")
    )
}

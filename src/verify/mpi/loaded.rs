//! The second rung: what MPI and UCX really load, as each rank reports it.

use std::collections::BTreeSet;
use std::path::Path;

use rbuild_model::error::count;
use rbuild_model::files;
use rbuild_model::receipt::Rung;
use rbuild_plan::settings::Settings;
use rbuild_probe::protocol::{Rank, Verdict};

use super::rungs::Findings;
use super::{Target, selection};
use crate::verify::{Finding, no_driver};

/// Open MPI unloads an accelerator that has no device, so only `ompi_info` can show that it loads.
pub fn check_components(target: &Target, findings: &mut Findings) {
    let Some(vendor) = target.gpu.filter(|_| target.installation.has_accelerators) else {
        return;
    };
    let name = format!("command.{}.accelerator", vendor.feature());
    let component = format!("accelerator:{}", vendor.feature());
    match target.lacks_driver() {
        _ if target.installation.has_component(&component) => {
            findings.add(
                Rung::Loaded,
                &name,
                Verdict::Pass(format!("ompi_info loads {component}")),
            );
        }
        Some(driver) => findings.add(Rung::Loaded, &name, Verdict::NotRun(no_driver(driver))),
        None => {
            findings.fail(Rung::Loaded, &name, &format!("ompi_info cannot load {component}"), &[])
        }
    }
}

pub fn check_ranks(target: &Target, settings: &Settings, ranks: &[Rank], findings: &mut Findings) {
    findings.note_ranks(ranks);
    let version = ranks.first().map_or("", |rank| &rank.mpi_version);
    findings.add(
        Rung::Loaded,
        "mpi.launch",
        Verdict::Pass(format!("{} of {version} in one world", count(ranks.len(), "rank"))),
    );

    let libmpi = &target.installation.libmpi;
    let finding =
        all_map(ranks, "libmpi", |rank| Some(&rank.libmpi), |path| path == libmpi, libmpi);
    findings.conclude(Rung::Loaded, "mpi.library", finding, ranks);

    selection::check_pml(target, ranks, findings);
    if target.uses_ucx(ranks) {
        let intended = target.intended_ucx().and_then(|folder| folder.canonicalize().ok());
        let is_intended =
            |path: &Path| intended.as_ref().is_none_or(|folder| path.starts_with(folder));
        let mapped = |library: &str| {
            let name = format!("{library}.");
            all_map(
                ranks,
                library,
                |rank| rank.library(&name),
                is_intended,
                intended.as_deref().unwrap_or(Path::new("")),
            )
        };
        let finding = mapped("libucp").and_then(|found| mapped("libucs").map(|_| found));
        findings.conclude(Rung::Loaded, "mpi.ucx", finding, ranks);

        if let Some(vendor) = target.gpu.filter(|_| target.needs_ucx_plug_in(ranks)) {
            let (name, module) =
                (format!("mpi.{}.uct", vendor.feature()), format!("libuct_{}", vendor.feature()));
            let finding =
                all_map(ranks, &module, |rank| rank.library(&module), |_| true, Path::new(""));
            match target.lacks_driver().filter(|_| finding.is_err()) {
                Some(driver) => {
                    findings.add(Rung::Loaded, &name, Verdict::NotRun(no_driver(driver)))
                }
                None => findings.conclude(Rung::Loaded, &name, finding, ranks),
            }
        }
    }

    let hosts: BTreeSet<&str> = ranks.iter().map(|rank| &*rank.host).collect();
    let asked: BTreeSet<&String> = settings.hosts.iter().collect();
    let verdict = match hosts.len() {
        2.. => Verdict::Pass(format!("the ranks are on {} hosts", hosts.len())),
        _ if asked.len() > 1 => {
            Verdict::Fail(format!("{} hosts were named, and every rank ran on one", asked.len()))
        }
        _ => Verdict::NotRun("all ranks are on one host; name two with --hosts".into()),
    };
    findings.add(Rung::AcrossNodes, "mpi.hosts", verdict);
}

/// Whether every rank has mapped a library, and the right one.
fn all_map<'a>(
    ranks: &'a [Rank],
    library: &str,
    mapped: impl Fn(&'a Rank) -> Option<&'a str>,
    is_right: impl Fn(&Path) -> bool,
    right: &Path,
) -> Finding {
    let mut paths = BTreeSet::new();
    for rank in ranks {
        let who = format!("rank {} on {}", rank.number, rank.host);
        let path = mapped(rank).ok_or_else(|| format!("{who} has not loaded {library}"))?;
        if !is_right(Path::new(path)) {
            let folder = if right.is_dir() { right } else { files::parent(right) };
            return Err(format!("{who} uses {path}, not the {library} in {}", folder.display()));
        }
        paths.insert(path);
    }
    Ok(format!("every rank uses {}", Vec::from_iter(paths).join(" or ")))
}

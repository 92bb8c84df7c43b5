//! The second rung: what MPI and UCX really load, as each rank reports it.

use std::collections::BTreeSet;
use std::path::Path;

use rbuild_model::error::count;
use rbuild_model::files;
use rbuild_model::receipt::Rung;
use rbuild_plan::settings::Settings;
use rbuild_probe::protocol::{Fault, Rank, Symptom, Verdict};

use super::rungs::Findings;
use super::{Target, selection, who};
use crate::verify::no_driver;

/// Open MPI unloads an accelerator that has no device, so only `ompi_info` can show that it loads.
pub fn check_components(target: &Target, findings: &mut Findings) {
    let Some(vendor) = target.gpu.filter(|_| target.installation.has_accelerators) else {
        return;
    };
    let name = format!("command.{}.accelerator", vendor.feature());
    let component = format!("accelerator:{}", vendor.feature());
    if target.installation.has_component(&component) {
        findings.pass(Rung::Loaded, &name, format!("ompi_info loads {component}"));
    } else if let Some(driver) = target.lacks_driver() {
        findings.skip(Rung::Loaded, &name, &no_driver(driver));
    } else {
        findings.fail(
            Rung::Loaded,
            &name,
            &format!("ompi_info cannot load {component}").into(),
            &[],
        );
    }
}

pub fn check_ranks(target: &Target, settings: &Settings, ranks: &[Rank], findings: &mut Findings) {
    findings.note_ranks(ranks);
    let version = ranks.first().map_or("", |rank| &rank.mpi_version);
    let world = format!("{} of {version} in one world", count(ranks.len(), "rank"));
    findings.pass(Rung::Loaded, "mpi.launch", world);

    let libmpi = Some(&*target.installation.libmpi);
    let finding = all_map(ranks, "libmpi", |rank| Some(&rank.libmpi), libmpi);
    findings.conclude(Rung::Loaded, "mpi.library", finding, ranks);

    selection::check_pml(target, ranks, findings);
    if target.uses_ucx(ranks) {
        let intended = target
            .intended_ucx()
            .and_then(|folder| folder.canonicalize().ok());
        let mapped = |library: &str| {
            let name = format!("{library}.");
            all_map(
                ranks,
                library,
                |rank| rank.library(&name),
                intended.as_deref(),
            )
        };
        let finding = mapped("libucp").and_then(|found| mapped("libucs").map(|_| found));
        findings.conclude(Rung::Loaded, "mpi.ucx", finding, ranks);

        if let Some(vendor) = target.gpu.filter(|_| target.needs_ucx_plug_in(ranks)) {
            let name = format!("mpi.{}.uct", vendor.feature());
            let module = format!("libuct_{}", vendor.feature());
            let finding = all_map(ranks, &module, |rank| rank.library(&module), None);
            match target.lacks_driver().filter(|_| finding.is_err()) {
                Some(driver) => findings.skip(Rung::Loaded, &name, &no_driver(driver)),
                None => findings.conclude(Rung::Loaded, &name, finding, ranks),
            }
        }
    }

    let hosts: BTreeSet<&str> = ranks.iter().map(|rank| &*rank.host).collect();
    let asked: BTreeSet<&String> = settings.hosts.iter().collect();
    let verdict = match hosts.len() {
        2.. => Verdict::Pass(format!("the ranks are on {} hosts", hosts.len())),
        _ if asked.len() > 1 => Verdict::Fail(
            format!(
                "{} hosts were named, and every rank ran on one",
                asked.len()
            )
            .into(),
        ),
        _ => Verdict::NotRun("all ranks are on one host; name two with --hosts".into()),
    };
    findings.add(Rung::AcrossNodes, "mpi.hosts", verdict);
}

/// Whether every rank has mapped a library, and the right one: the file `right`, or one in that folder.
fn all_map<'a>(
    ranks: &'a [Rank],
    library: &str,
    mapped: impl Fn(&'a Rank) -> Option<&'a str>,
    right: Option<&Path>,
) -> Result<String, Fault> {
    let mut paths = BTreeSet::new();
    for rank in ranks {
        let who = who(rank);
        let path = mapped(rank).ok_or_else(|| format!("{who} has not loaded {library}"))?;
        if let Some(right) = right.filter(|right| !Path::new(path).starts_with(right)) {
            let folder = if right.is_dir() {
                right
            } else {
                files::parent(right)
            };
            let text = format!(
                "{who} uses {path}, not the {library} in {}",
                folder.display()
            );
            return Err(Symptom::WrongLibrary.fault(text));
        }
        paths.insert(path);
    }
    Ok(format!(
        "every rank uses {}",
        Vec::from_iter(paths).join(" or ")
    ))
}

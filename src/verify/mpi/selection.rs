//! What the MPI chose with nothing forced, held against what its install promises and what the
//! hosts offer.

use std::collections::HashMap;

use rbuild_model::receipt::Rung;
use rbuild_plan::settings::Settings;
use rbuild_probe::hardware::Network;
use rbuild_probe::measurement::{Between, Link};
use rbuild_probe::protocol::{Rank, Symptom, Vendor, Verdict};

use super::launch::Session;
use super::rungs::Findings;
use super::{Target, ready_devices};

pub fn check_pml(target: &Target, ranks: &[Rank], findings: &mut Findings) {
    let Some(pml) = ranks.first().and_then(|rank| rank.pml.as_deref()) else {
        return;
    };
    let needs_ucx = target.gpu == Some(Vendor::Rocm) && !target.installation.has_accelerators;
    let finding = match pml {
        "ucx" => Ok("Open MPI selects ucx".into()),
        _ if target.promises_ucx() => Err(Symptom::IgnoredSettings.fault(format!(
            "Open MPI selects {pml}, and this install is meant to select ucx"
        ))),
        _ if needs_ucx => Err(format!(
            "Open MPI selects {pml}, and before version 5 only ucx takes ROCm buffers"
        )
        .into()),
        _ if target.installation.is_built_with("pml:ucx", "libucp.") => Ok(format!(
            "Open MPI selects {pml}; it has UCX too, and does not use it here"
        )),
        _ => Ok(format!("Open MPI selects {pml}")),
    };
    findings.conclude(Rung::Loaded, "mpi.pml", finding, ranks);
}

/// Right bytes prove little between two devices: they can go through the host, and on AMD the CPU
/// can even read them where they are.
pub fn check_ipc(session: &Session, findings: &mut Findings) {
    let on_host = ready_devices(&session.ranks).map(|facts| facts.on_host);
    let link = session
        .links
        .iter()
        .find(|link| link.between == Between::Devices);
    let has = |link: &Link, is_it: fn(&str) -> bool| link.transports.iter().any(|name| is_it(name));
    let verdict = match (link, on_host.max()) {
        _ if session.links.is_empty() => return,
        (Some(link), _) if has(link, |name| name.contains("_ipc")) => Verdict::Pass(format!(
            "between two devices, data goes over {}",
            link.route()
        )),
        (Some(link), _) if has(link, |name| !name.starts_with("libfabric/")) => {
            let fault = format!(
                "between two devices of one host, data goes over {}, and over no GPU transport",
                link.route()
            );
            return findings.fail(Rung::OnDevice, "gpu.ipc", &fault.into(), &session.ranks);
        }
        (Some(link), _) => Verdict::NotRun(format!(
            "between two devices, data goes over {}, with no sign of GPU IPC",
            link.route()
        )),
        (None, _) if has_two_devices_in_use(&session.ranks) => Verdict::Inapplicable(
            "the devices of neighbouring ranks have no peer access, so data goes through the host"
                .into(),
        ),
        (None, Some(devices @ 2..)) => Verdict::NotRun(format!(
            "a host has {devices} devices, and no two of its ranks got different ones; give each host two ranks and two GPUs"
        )),
        (None, _) => return,
    };
    findings.add(Rung::OnDevice, "gpu.ipc", verdict);
}

fn has_two_devices_in_use(ranks: &[Rank]) -> bool {
    let mut first_of_host = HashMap::new();
    let mut in_use = ranks
        .iter()
        .filter_map(|rank| Some((&rank.host, &rank.ready_device()?.address)));
    in_use.any(|(host, address)| *first_of_host.entry(host).or_insert(address) != address)
}

/// UCX and libfabric fall back to TCP in silence.
pub fn check_fabric(settings: &Settings, ranks: &[Rank], findings: &mut Findings) {
    let of_all_hosts = || {
        ranks
            .iter()
            .map(|rank| rank.fabric)
            .reduce(Option::and)
            .flatten()
    };
    let fabric = settings
        .fabric
        .or_else(of_all_hosts)
        .filter(|&fabric| fabric != Network::Ethernet);
    let links = findings
        .links
        .iter()
        .filter(|link| link.between == Between::Hosts);
    let Some((fabric, first)) = fabric.map(Network::name).zip(links.clone().next()) else {
        return;
    };
    let is_slow = |link: &&Link| {
        link.over_tcp
            || link
                .transports
                .iter()
                .any(|name| name.starts_with("libfabric/udp"))
    };
    let finding = match links.clone().find(is_slow) {
        Some(link) => Err(format!(
            "{} buffers cross between hosts over {}, although the hosts have {fabric}",
            link.place,
            link.route()
        )),
        None => Ok(format!(
            "the hosts have {fabric}, and data crosses over {}, not TCP",
            first.route()
        )),
    };
    findings.conclude(Rung::AcrossNodes, "mpi.fabric", finding, ranks);
}

//! Which jobs an item of a plan still needs.

use rbuild_model::error::Result;
use rbuild_model::receipt::Receipt;
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::{Goal, Plan, Task};

use super::Size;
use super::places::Place;
use crate::bench::Trial;

/// A job may have installed it since the plan was made. With `holds_back`, a build that only lacks
/// its check will do.
pub fn needs_install(plan: &Plan, id: ItemId, holds_back: bool) -> Result<bool> {
    let item = &plan.items[id];
    let Some(module) = item.package.module_name().filter(|_| {
        item.task.installs() && !plan.may_replace(id) && item.release.group().is_none()
    }) else {
        return Ok(item.task.installs() || matches!(item.task, Task::Module));
    };
    let is_current =
        |receipt: Receipt| receipt.inputs == item.inputs && plan.is_published(id, &receipt);
    let is_waiting = holds_back
        && plan.tree.candidate(&module)?.is_some_and(|candidate| {
            candidate.is_build_of(&item.inputs, false) && plan.is_same_build(id, &candidate.receipt)
        });
    Ok(!is_waiting && !plan.tree.receipt(&module)?.is_some_and(is_current))
}

/// The size of the job that checks an item on its own hosts, and whether that needs a GPU. `None`
/// where such a job could show nothing that its build does not, or has shown it already.
pub fn verification(
    plan: &Plan,
    id: ItemId,
    place: &Place,
    requires_gpu: bool,
) -> Result<Option<(Size, bool)>> {
    let item = &plan.items[id];
    let is_asked = plan.goal == Goal::SanityCheckOnly && matches!(item.task, Task::Check);
    let mut earlier = item
        .package
        .receipt()
        .into_iter()
        .flat_map(|receipt| &receipt.verifications);
    let has_passed = earlier.any(|check| {
        check.host_group.as_deref() == place.name.as_deref() && check.failure.is_none()
    });
    if !is_asked
        && (has_passed || item.package.facts().is_err() || plan.goal == Goal::SanityCheckOnly)
    {
        return Ok(None);
    }
    let instructions = plan.planned_instructions(id)?;
    let vendor = place.group.gpu_vendor();
    let is_mpi = instructions.is_mpi();
    let is_built_elsewhere = place.group.build_on.is_some();
    let shows_more = if is_mpi {
        vendor.is_some() || place.nodes > 1 || is_built_elsewhere || requires_gpu
    } else {
        item.requested && is_built_elsewhere
    };
    let needs_gpu =
        is_mpi && (requires_gpu || (vendor.is_some() && vendor == instructions.claimed_gpu()));
    let nodes = if is_mpi { place.nodes.min(2) } else { 1 };
    let tasks = match (is_mpi, needs_gpu) {
        // Two on each node, so that data goes between a node's devices too.
        (_, true) => plan.settings.rank_count().max(2 * nodes),
        (true, false) => plan.settings.rank_count(),
        (false, false) => 1,
    };
    let tasks = tasks.min(nodes * place.cores);
    let size = Size {
        nodes,
        tasks,
        cores_per_task: 1,
        gpus_per_node: None,
        is_exclusive: false,
    };
    Ok((is_asked || shows_more).then_some((size, needs_gpu)))
}

/// The whole nodes for one point of a benchmark, or why the place has none such.
pub fn size_of_trial(
    plan: &Plan,
    trial: &Trial,
    place: &Place,
) -> std::result::Result<Size, String> {
    let point = trial.point(plan, place.nodes.min(2));
    let name = place.name.as_deref().unwrap_or("the cluster");
    if point.nodes > place.nodes {
        return Err(format!(
            "it needs {} nodes, and {name} gives a job {}",
            point.nodes, place.nodes
        ));
    }
    let ranks = point.ranks_per_node();
    let cores_per_task = point.threads.unwrap_or(place.cores / ranks).max(1);
    if place.knows_cores && ranks * cores_per_task > place.cores {
        let cores = ranks * cores_per_task;
        return Err(format!(
            "it needs {cores} cores on a node, and {name} has {}",
            place.cores
        ));
    }
    let lacks_gpus = place.name.is_some() && place.group.gpu.is_none();
    if lacks_gpus && point.gpus_per_rank.is_some() {
        return Err(format!("it needs GPUs, and {name} has no `gpu`"));
    }
    Ok(Size {
        nodes: point.nodes,
        tasks: point.ranks,
        cores_per_task,
        gpus_per_node: point.gpus_per_rank.map(|gpus| gpus * ranks),
        is_exclusive: true,
    })
}

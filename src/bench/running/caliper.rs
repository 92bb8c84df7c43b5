//! Profiling by Caliper, which an annotated program turns on by itself when it finds `CALI_CONFIG`.

use std::collections::BTreeMap;
use std::path::Path;

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::spec::Benchmark;
use rbuild_plan::plan::{ItemId, Plan};
use serde_json::json;

use crate::bench::Measured;

pub const PROFILE: &str = "profile.cali";

/// `None` unless the benchmark asks for Caliper, and the package's graph has it.
pub fn options(plan: &Plan, id: ItemId, benchmark: &Benchmark) -> Option<Vec<String>> {
    let options = benchmark.caliper_options()?;
    let mut graph = plan.run_closure(id).into_iter().chain([id]);
    let has_caliper = graph.any(|at| {
        plan.items[at]
            .package
            .name()
            .eq_ignore_ascii_case("Caliper")
    });
    has_caliper.then(|| options.to_vec())
}

/// The value of `CALI_CONFIG` for a run in `folder`, where this writes what the profile is to carry.
pub fn configure(result: &Measured, options: &[String], folder: &Path) -> Result<String> {
    let mut facts = BTreeMap::from_iter(result.point.values());
    facts.extend([
        ("system", result.place().into()),
        ("package", result.name.clone()),
        ("variant", result.variant.clone().unwrap_or("none".into())),
        ("revision", result.revision_label()),
        ("compiler", result.compiler.clone()),
        ("benchmark", result.benchmark.clone()),
    ]);
    let metadata = folder.join("metadata.json");
    files::write_atomically(&metadata, json!(facts).to_string().as_bytes())?;
    let output = format!("output={}", quoted(&folder.join(PROFILE)));
    let options = [&[output], options].concat().join(",");
    Ok(format!(
        "spot({options}),metadata(file={})",
        quoted(&metadata)
    ))
}

fn quoted(path: &Path) -> String {
    let escaped = path
        .to_string_lossy()
        .replace('\\', r"\\")
        .replace('"', r#"\""#);
    format!("\"{escaped}\"")
}

//! Spatter's JSON suites. Flags and the built-in workloads go through the same reader.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::pattern::{MAX_INDICES, Pattern};
use super::{Kernel, Workload};
use crate::Result;

const MAX_FILE_BYTES: u64 = 256 << 20;
/// The indices that a name shows of a longer list.
const INDICES_IN_A_NAME: usize = 6;
const KEYS: [&str; 15] = [
    "name",
    "kernel",
    "pattern",
    "pattern-gather",
    "pattern-scatter",
    "delta",
    "delta-gather",
    "delta-scatter",
    "count",
    "wrap",
    "nruns",
    "pattern-size",
    "boundary",
    "seed",
    "local-work-size",
];

/// What to benchmark. With nothing selected, it is the standard set.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    /// Suite entries that were given as flags.
    pub entries: Vec<Value>,
    /// Files that every rank can read.
    pub suites: Vec<PathBuf>,
    /// Threads for each rank's host kernels. By default the ranks of a host share its cores.
    pub threads: Option<usize>,
}

impl Selection {
    pub fn is_standard(&self) -> bool {
        self.entries.is_empty() && self.suites.is_empty()
    }

    /// Expands one entry at a time, because a line of a suite can stand for millions of indices.
    /// The standard set depends on the place, because a device needs more work to fill it.
    pub fn each_workload(
        &self,
        on_device: bool,
        mut visit: impl FnMut(&Workload) -> Result<()>,
    ) -> Result<()> {
        let mut taken = HashSet::new();
        let mut named_apart = |mut workload: Workload| {
            while !taken.insert((workload.kernel, workload.name.clone())) {
                workload.name += &format!(" (entry {})", taken.len() + 1);
            }
            visit(&workload)
        };
        let standard = self.is_standard().then(|| standard(on_device));
        for entry in standard.iter().flatten().chain(&self.entries) {
            named_apart(Workload::from_json(entry)?)?;
        }
        for path in &self.suites {
            let about = |cause: String| format!("{}: {cause}", path.display());
            for (number, entry) in (1..).zip(read(path).map_err(about)?) {
                let workload = Workload::from_json(&entry)
                    .map_err(|cause| about(format!("entry {number}: {cause}")))?;
                named_apart(workload)?;
            }
        }
        Ok(())
    }
}

/// Arrays of 256 MiB for each rank on the host and 1 GiB on a device, well past any cache.
fn standard(on_device: bool) -> Vec<Value> {
    let doubles: usize = if on_device { 1 << 27 } else { 1 << 25 };
    let strided = |kernel: &str, stride: usize| {
        let count = doubles / 8 / stride;
        json!({ "kernel": kernel, "pattern": format!("UNIFORM:8:{stride}:NR"), "count": count })
    };
    ["gather", "scatter"]
        .into_iter()
        .flat_map(|kernel| [1, 2, 8].map(|stride| strided(kernel, stride)))
        .collect()
}

fn read(path: &Path) -> Result<Vec<Value>> {
    let mut text = String::new();
    let file =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
    if file.map_err(|cause| cause.to_string())? as u64 > MAX_FILE_BYTES {
        return Err("it is larger than the limit of 256 MiB".into());
    }
    let suite: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| format!("it is not plain JSON: {cause}"))?;
    match suite {
        Value::Array(entries) if !entries.is_empty() => Ok(entries),
        _ => Err("a suite is a JSON array of one or more objects".into()),
    }
}

struct SuiteEntry<'a>(&'a Map<String, Value>);

impl SuiteEntry<'_> {
    fn get(&self, key: &str) -> Option<&Value> {
        self.0
            .iter()
            .find(|(entry_key, value)| entry_key.eq_ignore_ascii_case(key) && !value.is_null())
            .map(|(_, value)| value)
    }

    fn number(&self, key: &str) -> Result<Option<usize>> {
        let whole = |value: &Value| {
            whole_number(value).ok_or_else(|| format!("`{key}` is {value}, not a whole number"))
        };
        self.get(key).map(whole).transpose()
    }

    fn positive(&self, key: &str, default: usize) -> Result<usize> {
        Some(self.number(key)?.unwrap_or(default))
            .filter(|&n| n > 0)
            .ok_or_else(|| format!("`{key}` has to be at least 1"))
    }

    fn text(&self, key: &str) -> Result<Option<&str>> {
        self.get(key)
            .map(|value| {
                value
                    .as_str()
                    .ok_or_else(|| format!("`{key}` is {value}, not text"))
            })
            .transpose()
    }

    /// The indices under `pattern{suffix}`, and their delta.
    fn pattern(&self, suffix: &str, kernel: Kernel) -> Result<(Vec<usize>, usize)> {
        let key = format!("pattern{suffix}");
        let Pattern { mut indices, delta } = match self
            .get(&key)
            .ok_or_else(|| format!("{kernel} needs `{key}`"))?
        {
            Value::String(text) => Pattern::parse(text)?,
            other => {
                let indices = other
                    .as_array()
                    .and_then(|items| items.iter().map(whole_number).collect());
                let indices = indices.ok_or_else(|| {
                    format!("`{key}` has to be text, or an array of whole numbers")
                })?;
                Pattern {
                    indices,
                    delta: None,
                }
            }
        };
        if let Some(size) = self.number("pattern-size")?.filter(|&size| size > 0) {
            indices.truncate(size);
        }
        if let Some(boundary) = self.number("boundary")?.filter(|&boundary| boundary > 0) {
            indices.iter_mut().for_each(|index| *index %= boundary);
        }
        if !(1..=MAX_INDICES).contains(&indices.len()) {
            return Err(format!(
                "`{key}` has to have from 1 to {MAX_INDICES} indices"
            ));
        }
        Ok((
            indices,
            delta
                .or(self.number(&format!("delta{suffix}"))?)
                .unwrap_or(8),
        ))
    }

    fn default_name(&self) -> String {
        let patterns = ["pattern", "pattern-gather", "pattern-scatter"]
            .into_iter()
            .filter_map(|key| self.get(key));
        let short = |pattern: &Value| {
            let text = pattern.as_str().map_or(pattern.to_string(), String::from);
            let indices = Vec::from_iter(text.trim_matches(['[', ']']).split(',').map(str::trim));
            if text.contains(':') || indices.len() <= INDICES_IN_A_NAME {
                return indices.join(",");
            }
            let start = indices[..INDICES_IN_A_NAME].join(",");
            format!("{start},... ({} indices)", indices.len())
        };
        patterns.map(short).collect::<Vec<_>>().join(" / ")
    }
}

/// Scripts that write suites often give `1e6` or `8.0`.
fn whole_number(value: &Value) -> Option<usize> {
    let from_float = || {
        value
            .as_f64()
            .filter(|n| n.fract() == 0.0 && (0.0..9e15).contains(n))
            .map(|n| n as u64)
    };
    value.as_u64().or_else(from_float)?.try_into().ok()
}

impl Workload {
    pub fn from_json(entry: &Value) -> Result<Self> {
        let entry = SuiteEntry(entry.as_object().ok_or("it is not a JSON object")?);
        if let Some(unknown) = entry
            .0
            .keys()
            .find(|key| !KEYS.iter().any(|known| known.eq_ignore_ascii_case(key)))
        {
            return Err(format!(
                "unknown key `{unknown}`; the keys are: {}",
                KEYS.join(", ")
            ));
        }
        let kernel: Kernel = entry.text("kernel")?.unwrap_or("gather").parse()?;
        let used = |suffix: &str, is_used: bool| {
            if is_used {
                entry.pattern(suffix, kernel)
            } else {
                Ok((Vec::new(), 0))
            }
        };
        let (pattern, delta) = used("", kernel != Kernel::Gs)?;
        let (gather, delta_gather) = used(
            "-gather",
            matches!(kernel, Kernel::Gs | Kernel::MultiGather),
        )?;
        let (scatter, delta_scatter) = used(
            "-scatter",
            matches!(kernel, Kernel::Gs | Kernel::MultiScatter),
        )?;
        let given_name = entry.text("name")?.filter(|name| !name.is_empty());
        let name = given_name.map_or_else(|| entry.default_name(), String::from);
        let workload = Self {
            name: name.chars().take(200).collect(),
            kernel,
            pattern,
            gather,
            scatter,
            delta,
            delta_gather,
            delta_scatter,
            count: entry.positive("count", 1024)?,
            wrap: entry.positive("wrap", 1)?,
            runs: entry.positive("nruns", 10)?,
            // Spatter writes -1 for no seed.
            seed: entry.get("seed").and_then(Value::as_u64).unwrap_or(0),
            block: entry.positive("local-work-size", 256)?.min(1024),
        };
        workload.validate().map(|()| workload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_combine_as_in_spatter() {
        let entry = json!({ "kernel": "GS", "pattern-gather": "UNIFORM:8:3:5", "delta-gather": 99,
            "pattern-scatter": [9, 1, 2, 3, 4], "delta-scatter": 2.0, "pattern-size": 4, "boundary": 7, "Count": 1e3 });
        let found = Workload::from_json(&entry).unwrap();
        assert_eq!(
            (&found.gather[..], found.delta_gather),
            (&[0, 3, 6, 2][..], 5)
        );
        assert_eq!(
            (&found.scatter[..], found.delta_scatter),
            (&[2, 1, 2, 3][..], 2)
        );
        assert_eq!(found.bytes(), 2 * 8 * 4 * 1000);

        let plain = Workload::from_json(&json!({ "pattern": "0,1" })).unwrap();
        assert_eq!(
            (
                plain.kernel,
                plain.delta,
                plain.count,
                plain.wrap,
                plain.runs
            ),
            (Kernel::Gather, 8, 1024, 1, 10)
        );
    }

    #[test]
    fn no_two_rows_of_a_kernel_have_one_name() {
        let long = |last: usize| json!({ "pattern": [0, 8, 16, 24, 32, 40, 48, last] });
        let scatter = json!({ "kernel": "scatter", "pattern": "0,1" });
        let selection = Selection {
            entries: vec![long(56), long(57), json!({ "pattern": [0, 1] }), scatter],
            ..Selection::default()
        };
        let mut names = Vec::new();
        let note = |workload: &Workload| {
            names.push(workload.name.clone());
            Ok(())
        };
        selection.each_workload(false, note).unwrap();
        let first = "0,8,16,24,32,40,... (8 indices)";
        assert_eq!(names, [first, &format!("{first} (entry 2)"), "0,1", "0,1"]);
    }

    #[test]
    fn faults_are_named() {
        for (entry, cause) in [
            (json!({ "patern": "0" }), "unknown key `patern`"),
            (
                json!({ "kernel": "copy", "pattern": "0" }),
                "no kernel `copy`",
            ),
            (
                json!({ "kernel": "gs", "pattern-gather": "0" }),
                "gs needs `pattern-scatter`",
            ),
            (
                json!({ "kernel": "gs", "pattern-gather": "0", "pattern-scatter": "0,1" }),
                "same length",
            ),
            (
                json!({ "kernel": "multigather", "pattern": "0,1", "pattern-gather": "2" }),
                "past the end",
            ),
            (json!({ "pattern": [] }), "from 1 to"),
            (json!({ "pattern": [1.5] }), "whole numbers"),
            (json!({ "pattern": "0", "count": 0 }), "at least 1"),
            (
                json!({ "pattern": "0", "count": 1_000_000, "delta": u64::MAX }),
                "limit of 128 GiB",
            ),
        ] {
            let error = Workload::from_json(&entry).unwrap_err();
            assert!(error.contains(cause), "{entry}: {error}");
        }
    }
}

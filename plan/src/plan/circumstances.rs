//! What changes a build besides its hashed inputs: where the externals are, the variables that it
//! is given, and how the source that it happened to find is prepared.

use std::collections::{BTreeMap, BTreeSet};

use super::ItemId;
use rbuild_model::environment::is_named_like_a_secret;
use rbuild_model::files;
use rbuild_model::receipt::{Inputs, Receipt, Target};
use rbuild_model::spec::{Source, Spec};
use serde_json::json;

use super::Plan;
use crate::sources::Locator;

const EXTERNAL: &str = "external";
const VARIABLE: &str = "variable";
/// These say who builds, where, and by which way out. `*` is any text, and letter case is ignored.
const INCIDENTAL: &str = "user logname home tmpdir term display *_proxy ssl_cert_* *_ca_bundle \
                          slurm_* *licen[cs]e* *_visible_devices";

fn is_incidental(variable: &str) -> bool {
    let mut patterns = INCIDENTAL.split(' ').flat_map(glob::Pattern::new);
    is_named_like_a_secret(variable)
        || patterns.any(|pattern| pattern.matches(&variable.to_lowercase()))
}

impl Plan<'_> {
    /// The circumstances of a build now. `used` are the SHA-256 sums of its source files.
    pub fn circumstances(&self, id: ItemId, used: &[&str]) -> Inputs {
        let item = &self.items[id];
        let mut all = Vec::new();
        for (_, at) in &item.dependencies {
            if let Target::External(external) = self.items[*at].package.target()
                && external.adopted.is_none()
            {
                all.push((
                    format!("{EXTERNAL} {}", external.name),
                    json!([external.prefix, external.module, external.env]),
                ));
            }
        }
        let variables = self.passed_variables(id).into_iter();
        all.extend(variables.map(|(name, value)| (format!("{VARIABLE} {name}"), json!(value))));
        let group = item.spec().filter(|spec| spec.build.group.is_none());
        let group = group.and_then(|spec| self.settings_of(id).licence_group_of(spec));
        all.extend(group.map(|group| ("licence group".into(), json!(group))));
        let commands = item
            .spec()
            .map(|spec| prepare_commands(spec, used))
            .unwrap_or_default();
        all.extend((!commands.is_empty()).then(|| ("prepare commands".into(), json!(commands))));
        Inputs(
            all.into_iter()
                .map(|(name, value)| (name, files::sha256(value.to_string())))
                .collect(),
        )
    }

    /// The variables of `keep-env` and of the host group that could change a result.
    pub fn passed_variables(&self, id: ItemId) -> BTreeMap<String, String> {
        let settings = self.settings_of(id);
        let mut environment = settings.clean_environment().0;
        let passed = settings.keep_env.iter().chain(settings.env.keys());
        passed
            .filter(|name| !is_incidental(name))
            .filter_map(|name| environment.remove_entry(&**name))
            .collect()
    }

    /// For a benchmark, whose runs get the caller's variables whatever its build has had.
    pub fn overlook_kept_variables(&mut self) {
        for id in self.ids() {
            let kept = self.settings_of(id).keep_env.iter();
            let kept = Vec::from_iter(kept.map(|name| format!("{VARIABLE} {name}")));
            self.items[id].stale.retain(|reason| !kept.contains(reason));
        }
    }

    /// The names of those that are no longer as they were for `built`.
    pub(super) fn changed_circumstances(&self, id: ItemId, built: &Receipt) -> BTreeSet<String> {
        let Some(Inputs(then)) = &built.circumstances else {
            return BTreeSet::new();
        };
        let used = Vec::from_iter(built.sources.iter().map(|source| &*source.sha256));
        let Inputs(now) = self.circumstances(id, &used);
        // A plan leaves out the build tools of an install, and a new dependency is a changed input.
        let is_known = |name: &&String| {
            !name.starts_with(EXTERNAL) || (then.contains_key(*name) && now.contains_key(*name))
        };
        let names = then.keys().chain(now.keys()).filter(is_known);
        let changed = names
            .filter(|name| then.get(*name) != now.get(*name))
            .cloned();
        changed
            .chain(
                self.is_resolved_otherwise(id, built)
                    .then(|| "resolved packages".into()),
            )
            .collect()
    }

    fn is_resolved_otherwise(&self, id: ItemId, built: &Receipt) -> bool {
        let item = &self.items[id];
        match (&item.pinned, &built.resolution, item.package.recipe()) {
            (Some(pinned), Some(then), _) => !then.lines_beyond(pinned).is_empty(),
            (_, Some(_), Some((spec, recipe))) => {
                Locator::new(self.settings_of(id), spec, recipe).is_resolved_otherwise(built)
            }
            _ => false,
        }
    }
}

fn prepare_commands<'a>(spec: &'a Spec, used: &[&str]) -> Vec<&'a String> {
    let alternatives =
        spec.parts()
            .flat_map(|part| &part.sources)
            .flat_map(|source| match source {
                Source::Archive(archive) => &archive.alternatives[..],
                _ => &[],
            });
    alternatives
        .filter(|alternative| used.contains(&&*alternative.sha256))
        .flat_map(|alternative| &alternative.prepare)
        .collect()
}

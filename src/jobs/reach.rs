//! Which paths the nodes can reach.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, Result};
use rbuild_plan::host;
use rbuild_plan::plan::Plan;
use rbuild_plan::settings::Settings;

/// Each node is taken to have its own of these, and a job checks what it needs there.
const OF_THE_SYSTEM: [&str; 7] = ["/usr", "/opt", "/etc", "/bin", "/sbin", "/lib", "/lib64"];

pub struct Reach {
    shared: Vec<PathBuf>,
}

/// With every link resolved, in as much of the path as exists.
fn real(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|above| {
        Some(
            above
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(above).ok()?),
        )
    });
    resolved.as_deref().unwrap_or(path).components().collect()
}

impl Reach {
    pub fn new(settings: &Settings) -> Self {
        let shared = settings
            .shared_paths
            .clone()
            .unwrap_or_else(host::network_mounts);
        Self {
            shared: shared
                .iter()
                .flat_map(|path| [path.clone(), real(path)])
                .collect(),
        }
    }

    /// A link that leads out of the shared folders is as bad as a path outside of them.
    pub fn is_shared(&self, path: &Path) -> bool {
        [path, &real(path)]
            .iter()
            .all(|path| self.shared.iter().any(|top| path.starts_with(top)))
    }

    /// Recipes and sources need no check, because the jobs get copies.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        let settings = plan.settings;
        let places = [
            &settings.base,
            &settings.installpath,
            &settings.software,
            &settings.modules,
        ];
        let outside = places.into_iter().find(|path| !self.is_shared(path));
        let mut unreachable =
            BTreeMap::from_iter(outside.map(|path| (path, "the install path".into())));
        let hooks = settings.all_hooks().map(|hook| (hook, "a hook".into()));
        let needs_tool = plan
            .items
            .iter()
            .filter_map(|item| item.spec())
            .any(|spec| spec.needs_tool());
        let tool = plan.abilities.builder().filter(|_| needs_tool);
        let site_code = tool
            .map(|tool| tool.site_code(settings))
            .unwrap_or_default();
        let hooks = hooks.chain(
            site_code
                .files
                .iter()
                .map(|file| (file, "code for EasyBuild".into())),
        );
        let search_path = settings
            .system_path
            .iter()
            .map(|folder| (folder, "in `system-path`".into()));
        let externals = plan
            .items
            .iter()
            .filter_map(|item| item.package.facts().err())
            .flat_map(|external| {
                let module = external.adopted.iter().map(|adopted| &adopted.foreign.file);
                external
                    .prefix
                    .iter()
                    .chain(module)
                    .map(|path| (path, external.label()))
            });
        let is_there = |path: &Path| {
            self.is_shared(path) || OF_THE_SYSTEM.iter().any(|top| path.starts_with(top))
        };
        let needed = hooks.chain(search_path).chain(externals);
        unreachable.extend(needed.filter(|(path, _)| !is_there(path)));
        if unreachable.is_empty() {
            return Ok(());
        }
        let describe = |(path, what): (&PathBuf, String)| match real(path) {
            same if same == *path => format!("{} ({what})", path.display()),
            other => format!(
                "{}, which leads to {} ({what})",
                path.display(),
                other.display()
            ),
        };
        Err(Error::request("the nodes cannot reach these paths, so nothing was submitted")
            .details(unreachable.into_iter().map(describe))
            .help(
                "move them to a shared file system, or list one that is shared in `shared-paths`",
            ))
    }
}

//! Lock files: for each cell of a stack, every package with its recipe, checksums and dependencies.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use petgraph::visit::EdgeRef;
use rbuild_model::document::Document;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::receipt::{Receipt, Resolution};
use rbuild_model::spec::conventions::Files;
use rbuild_model::spec::{Archive, Source};
use rbuild_model::spec::{Toolchain, Version};
use rbuild_plan::plan::Plan;
use rbuild_plan::plan::{Item, ItemId};
use rbuild_plan::recipe::SITE_CODE;
use rbuild_plan::settings::Settings;
use rbuild_plan::solve::{ANY_MODULE, Need, Package, Pins, Solution};
use rbuild_plan::sources::{LOCK_HEADER, Locator};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Cell;
use crate::fetch;

const FORMAT: u32 = 1;
/// 5,000 small packages take 2 MiB in each cell.
const MAX_MEBIBYTES: u64 = 256;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LockFile {
    format: u32,
    cells: Vec<Locked>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Locked {
    #[serde(rename = "for")]
    pub cell: Cell,
    /// A digest of each external's place, of each variable that builds get, and of the site's code.
    /// Older lock files have none.
    circumstances: Option<BTreeMap<String, String>>,
    /// Whether each machine may bring externals of its own.
    #[serde(
        rename = "without-externals",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub is_without_externals: bool,
    /// By module.
    pub packages: BTreeMap<String, Pinned>,
    /// Whether the plan that it was made from has a block that chooses further packages.
    #[serde(skip)]
    pub has_resolver: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pinned {
    version: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    requested: bool,
    /// The SHA-256 sum of its text. An external has none.
    recipe: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    overrides: Vec<String>,
    /// Each source and patch, with its checksum or commit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    dependencies: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    build_dependencies: BTreeSet<String>,
    /// What its block's resolver chose.
    pub resolved: Option<Resolution>,
}

/// Of a key in [`Locked::packages`].
pub fn name_of(module: &str) -> &str {
    module.split('/').next().unwrap_or(module)
}

pub fn path_for(stack: &Path) -> PathBuf {
    stack.with_extension("lock")
}

pub fn write(path: &Path, cells: Vec<Locked>) -> Result<()> {
    let text = toml::to_string_pretty(&LockFile {
        format: FORMAT,
        cells,
    })
    .on("write", path)?;
    files::write_atomically(&Path::new(".").join(path), format!("{LOCK_HEADER}\n{text}"))
}

pub fn read(path: &Path) -> Result<Vec<Locked>> {
    let document = Document::read_up_to(path, MAX_MEBIBYTES)
        .map_err(|error| error.help("`rbuild lock STACK` writes it"))?;
    let tree = document.parse()?;
    if let Some(format) = tree["format"]
        .as_u64()
        .filter(|&format| format > FORMAT.into())
    {
        let message = format!(
            "{} has format {format}, and this rbuild reads {FORMAT}",
            path.display()
        );
        return Err(Error::request(message).help("use the newer rbuild that wrote it"));
    }
    document.typed(&tree).map(|file: LockFile| file.cells)
}

pub fn has_drifted(differences: Vec<String>) -> Error {
    Error::request("the plan is not the one in the lock file")
        .details(differences)
        .help("bring back what has changed, or run `rbuild lock STACK` again")
}

/// The cells of one host group share a tree, in which a module can be built in only one way.
pub fn check_agreement<'a>(cells: impl IntoIterator<Item = &'a Locked>) -> Result<()> {
    let mut first = BTreeMap::new();
    for Locked { cell, packages, .. } in cells {
        for (module, pinned) in packages {
            let needs = &pinned.dependencies | &pinned.build_dependencies;
            let (other_cell, other_needs) = first
                .entry((&cell.host_group, module))
                .or_insert((cell, needs.clone()));
            if *other_needs != needs {
                let only =
                    |these: &BTreeSet<String>, those| Vec::from_iter(these - those).join(", ");
                return Err(Error::request(format!("two cells need {module} built in different ways"))
                    .details([
                        format!("`{other_cell}` needs it on {}", only(other_needs, &needs)),
                        format!("`{cell}` needs it on {}", only(&needs, other_needs)),
                    ])
                    .help("give the variant a `versionsuffix` in that recipe, or have both cells take one release"));
            }
        }
    }
    Ok(())
}

/// A file without a checksum is fetched, and pinned by what it holds.
fn files_of(package: &Package, settings: &Settings) -> Result<Vec<String>> {
    let Some((spec, recipe)) = package.recipe() else {
        return Ok(Vec::new());
    };
    let locator = Locator::new(settings, spec, recipe);
    let pin = |archive: &Archive| match archive.accepted().first() {
        Some(declared) => Ok(format!("{} {declared}", archive.local_name())),
        None => fetch::fetch_file(&locator, archive, &|_| {})
            .map(|found| format!("{} sha256:{}", archive.local_name(), found.sha256)),
    };
    let sources = spec
        .parts()
        .flat_map(|part| &part.sources)
        .map(|source| match source {
            Source::Archive(archive) => pin(archive),
            Source::Folder(folder) => locator
                .folder_sha256(folder)
                .map(|sum| format!("{} sha256:{sum}", folder.path)),
            Source::Git(git) => Ok(format!("git {}", git.commit)),
        });
    let patches =
        spec.parts()
            .flat_map(|part| &part.patches)
            .map(|patch| match spec.conventions().files {
                Files::Fetched => pin(&locator.patch_as_download(patch)),
                Files::BesideRecipe => locator
                    .patch(patch)
                    .map(|bytes| format!("{} sha256:{}", patch.file, files::sha256(bytes))),
            });
    sources.chain(patches).collect()
}

/// The choices that a plan has made.
pub fn pins_of(plan: &Plan) -> Pins {
    let label = |at: ItemId| plan.items[at].package.label();
    let pins = plan.items.iter().map(|item| {
        (
            item.package.label(),
            item.dependencies.iter().map(|&(_, at)| label(at)).collect(),
        )
    });
    pins.collect()
}

impl Pinned {
    /// The keys of the lock file that have another value `now`.
    pub fn changed_keys(&self, now: &Self) -> Vec<String> {
        if self == now {
            return Vec::new();
        }
        let [then, now] = [self, now].map(|pinned| json!(pinned));
        let keys = [&then, &now]
            .into_iter()
            .filter_map(|table| table.as_object())
            .flat_map(|table| table.keys());
        let changed = BTreeSet::from_iter(keys.filter(|&key| then[key] != now[key]));
        changed.into_iter().cloned().collect()
    }

    /// A line for each key of the lock file that has another value `now`.
    fn changes(&self, now: &Self, module: &str) -> Vec<String> {
        let changed = self
            .changed_keys(now)
            .into_iter()
            .filter(|key| key != "resolved");
        changed
            .map(|key| {
                format!(
                    "{module}: {key} is {}, and was locked as {}",
                    json!(now)[&key],
                    json!(self)[&key]
                )
            })
            .collect()
    }
}

impl Locked {
    /// `plan` is that of `solution`, which is for an empty tree.
    pub fn new(
        cell: Cell,
        Solution {
            graph, requested, ..
        }: &Solution,
        plan: &Plan,
    ) -> Result<Self> {
        let settings = plan.settings;
        let requested = BTreeSet::from_iter(requested);
        let mut packages = BTreeMap::new();
        for node in graph.node_indices() {
            let package = &graph[node];
            let needs = |need| {
                let edges = graph.edges(node).filter(|edge| edge.weight().need == need);
                edges.map(|edge| graph[edge.target()].label()).collect()
            };
            let (spec, recipe) = package.recipe().unzip();
            let pinned = Pinned {
                version: package.version().to_string(),
                requested: requested.contains(&node),
                recipe: recipe.map(|recipe| files::sha256(&*recipe.document.whole_text())),
                overrides: spec.map(|spec| spec.overrides.clone()).unwrap_or_default(),
                files: files_of(package, settings).map_err(|error| error.about(package.label()))?,
                dependencies: needs(Need::Run),
                build_dependencies: needs(Need::Build),
                resolved: None,
            };
            packages.insert(package.label(), pinned);
        }
        let each = plan
            .ids()
            .flat_map(|index| plan.circumstances(index, &[]).0);
        let hooks = plan
            .items
            .iter()
            .find_map(|item| item.inputs.0.get_key_value("hooks"));
        let all = each.chain(hooks.map(|(name, digest)| (name.clone(), digest.clone())));
        let has_easyconfigs = plan
            .items
            .iter()
            .filter_map(|item| item.package.recipe())
            .any(|(_, recipe)| plan.abilities.format_of(&recipe.origin).builder().is_some());
        let tool = plan.abilities.builder().filter(|_| has_easyconfigs);
        let all = all.chain(tool.map(|tool| (SITE_CODE.into(), tool.site_code(settings).digest)));
        Ok(Self {
            cell,
            circumstances: Some(all.collect()),
            is_without_externals: false,
            packages,
            has_resolver: plan.ids().any(|id| plan.has_resolver(id)),
        })
    }

    fn with_names_changed(mut self, from: &str, to: &str) -> Self {
        let changed =
            |names: BTreeSet<String>| names.iter().map(|name| name.replace(from, to)).collect();
        let each = self.packages.into_iter().map(|(module, package)| {
            let dependencies = changed(package.dependencies);
            let build_dependencies = changed(package.build_dependencies);
            (
                module.replace(from, to),
                Pinned {
                    dependencies,
                    build_dependencies,
                    ..package
                },
            )
        });
        self.packages = each.collect();
        self
    }

    /// Only what has a recipe stays pinned. An external compiler's version in the modules' names becomes `*`.
    pub fn without_externals(mut self, toolchain: Option<&Toolchain>) -> Self {
        let externals = BTreeSet::from_iter(
            self.packages
                .extract_if(.., |_, package| package.recipe.is_none())
                .map(|(module, _)| module),
        );
        for package in self.packages.values_mut() {
            package.dependencies = &package.dependencies - &externals;
            package.build_dependencies = &package.build_dependencies - &externals;
        }
        self.circumstances
            .iter_mut()
            .for_each(|all| all.retain(|name, _| name == "hooks" || name == SITE_CODE));
        self.is_without_externals = true;
        match toolchain.filter(|toolchain| externals.contains(&toolchain.to_string())) {
            Some(Toolchain { name, version }) => {
                self.with_names_changed(&format!("-{name}-{version}"), &format!("-{name}-*"))
            }
            None => self,
        }
    }

    /// With this machine's version of an external compiler.
    pub fn on_this_machine(self, toolchain: Option<&Toolchain>) -> Self {
        match toolchain {
            Some(Toolchain { name, version }) => {
                self.with_names_changed(&format!("-{name}-*"), &format!("-{name}-{version}"))
            }
            None => self,
        }
    }

    /// Tells each resolver what to choose.
    pub fn pin_resolutions(&self, plan: &mut Plan) {
        for item in &mut plan.items {
            item.pinned = self
                .packages
                .get(&item.package.label())
                .and_then(|package| package.resolved.clone());
        }
    }

    /// Those that it has without a recipe.
    pub fn externals(&self) -> BTreeSet<String> {
        let external = self
            .packages
            .iter()
            .filter(|(_, pinned)| pinned.recipe.is_none());
        external.map(|(module, _)| module.clone()).collect()
    }

    /// The modules that the stack names itself.
    pub fn requests(&self) -> impl Iterator<Item = &String> {
        self.packages
            .iter()
            .filter(|(_, pinned)| pinned.requested)
            .map(|(module, _)| module)
    }

    /// The version that a name alone in the stack's `recipes` has stood for.
    pub fn version_requested(&self, name: &str) -> Option<Version> {
        let named = self
            .requests()
            .filter(|module| name_of(module).eq_ignore_ascii_case(name));
        named
            .filter_map(|module| self.packages[module].version.parse().ok())
            .max()
    }

    /// It pins no release of these packages any more.
    pub fn without_names(mut self, names: &[String]) -> Self {
        let stays = |module: &String| {
            !names
                .iter()
                .any(|name| name_of(module).eq_ignore_ascii_case(name))
        };
        self.packages.retain(|module, _| stays(module));
        for pinned in self.packages.values_mut() {
            pinned.dependencies.retain(stays);
            pinned.build_dependencies.retain(stays);
        }
        self
    }

    /// What an installed item loads that it is not to, and what it is to load and does not.
    pub fn other_loads(&self, plan: &Plan, item: &Item) -> Option<[BTreeSet<String>; 2]> {
        let pinned = &self.packages.get(&item.package.label())?.dependencies;
        let is_pinned = |package: &&Package| !self.is_without_externals || package.facts().is_ok();
        let loaded = item.needs(Need::Run).map(|at| &plan.items[at].package);
        let loads = BTreeSet::from_iter(loaded.filter(is_pinned).map(Package::label));
        (loads != *pinned).then(|| [&loads - pinned, pinned - &loads])
    }

    /// A build dependency of the install, and the other release of it that is pinned.
    pub fn other_tool(&self, installed: &Receipt) -> Option<(String, &String)> {
        let module = installed.spec.module_name().to_string();
        let pinned = &self.packages.get(&module)?.build_dependencies;
        let used = installed.build_dependencies.iter();
        let mut used = used.filter_map(|link| Some(link.target.module()?.to_string()));
        used.find_map(|tool| {
            let new = pinned.iter().find(|new| name_of(new) == name_of(&tool))?;
            (!pinned.contains(&tool)).then_some((tool, new))
        })
    }

    /// A package that it does not know takes the releases that the others have.
    pub fn pins(&self) -> Pins {
        let all = |pinned: &Pinned| {
            pinned
                .dependencies
                .iter()
                .chain(&pinned.build_dependencies)
                .cloned()
                .collect()
        };
        self.packages
            .iter()
            .map(|(module, pinned)| (module.clone(), all(pinned)))
            .chain([(ANY_MODULE.into(), self.packages.keys().cloned().collect())])
            .collect()
    }

    /// Fails unless the recipes give `now` what they gave then.
    pub fn check_recipes(&self, now: &Self, toolchain: Option<&Toolchain>) -> Result<()> {
        let mut differences = Vec::new();
        let floating = self.is_without_externals.then(|| {
            now.clone()
                .without_externals(toolchain)
                .on_this_machine(toolchain)
        });
        let now = floating.as_ref().unwrap_or(now);
        if let Some((then, now)) = self.circumstances.as_ref().zip(now.circumstances.as_ref()) {
            let names = BTreeSet::from_iter(then.keys().chain(now.keys()));
            let changed = names
                .into_iter()
                // A lock file of commit 4f1a0b1 does not pin that.
                .filter(|name| *name != SITE_CODE || then.contains_key(SITE_CODE))
                .filter(|name| then.get(*name) != now.get(*name));
            differences.extend(changed.map(|name| format!("{name}: this is not as it was locked")));
        }
        for module in self
            .packages
            .keys()
            .chain(now.packages.keys())
            .collect::<BTreeSet<_>>()
        {
            let changes = match (self.packages.get(module), now.packages.get(module)) {
                (Some(then), Some(now)) => then.changes(now, module),
                (Some(_), None) => vec![format!("{module} is locked, and is not in the plan")],
                (None, _) => vec![format!("{module} is in the plan, and is not locked")],
            };
            differences.extend(changes);
        }
        if differences.is_empty() {
            return Ok(());
        }
        Err(has_drifted(differences).about(&self.cell))
    }

    /// Fails unless each of its packages that `plan` keeps was built as it says.
    pub fn check_installs(&self, plan: &Plan) -> Result<()> {
        let mut differences = Vec::new();
        for item in plan
            .items
            .iter()
            .filter(|item| item.package.receipt().is_some())
        {
            let module = item.package.label();
            if !self.packages.contains_key(&module) {
                continue;
            }
            let mut changed = item.stale.clone();
            if self.other_loads(plan, item).is_some() {
                changed.push("dependencies".into());
            }
            if item
                .package
                .receipt()
                .is_some_and(|receipt| self.other_tool(receipt).is_some())
            {
                changed.push("build dependencies".into());
            }
            let resolved = item
                .package
                .receipt()
                .and_then(|receipt| receipt.resolution.as_ref());
            if resolved
                .zip(item.pinned.as_ref())
                .is_some_and(|(resolution, pinned)| !resolution.lines_beyond(pinned).is_empty())
            {
                changed.push("resolved packages".into());
            }
            changed.dedup();
            if !changed.is_empty() {
                differences.push(format!(
                    "{module} is installed with other inputs ({}), and needs --rebuild",
                    changed.join(", ")
                ));
            }
        }
        if differences.is_empty() {
            return Ok(());
        }
        let help = "`rbuild sync STACK` rebuilds them";
        Err(has_drifted(differences).help(help).about(&self.cell))
    }
}

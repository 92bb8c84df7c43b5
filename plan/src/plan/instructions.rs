//! One package's place, surroundings and checks.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::ItemId;
use rbuild_easyblocks::{
    Actions, Check, Context, Dependency, Easyblock, Evidence, Fabric, Gpu, Nature, word,
};
use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, Result};
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::late::{self, Bindings};
use rbuild_model::spec::{ModuleName, PartId, Skipped, Spec, version_templates};
use rbuild_probe::hardware::Network;
use rbuild_probe::protocol::Vendor;

use super::gpu_targets::{GpuTargets, gpu_targets};
use super::{Pass, Plan, Provided};
use crate::settings::Settings;
use crate::solve::Need;
use crate::toolchain::Family;

pub struct Instructions<'a> {
    pub plan: &'a Plan<'a>,
    pub id: ItemId,
    pub spec: &'a Spec,
    pub module: ModuleName,
    /// The install's path, or the one that a rebuild has to itself.
    pub prefix: PathBuf,
    /// Holds the sources, the out-of-tree build and the log.
    pub folder: PathBuf,
    /// The run-time graph, dependencies first.
    pub dependencies: Vec<Provided>,
    /// The build tools, and before them what they need that the run-time graph lacks.
    pub tools: Tools,
    pub compilers: &'static Family,
    /// As far as they are known before the sources are unpacked.
    pub context: Context,
    pub bindings: Bindings,
    pub block: Box<dyn Easyblock>,
    /// The number of the dependency set that all this is for.
    pub set: usize,
    /// In the first set's instructions, those of each other set.
    pub later_sets: Vec<Self>,
    /// Each of these costs as much as the graph is large.
    checks: OnceLock<Vec<Check>>,
    pub(super) of_dependencies: OnceLock<Environment>,
}

#[derive(Default)]
pub struct Tools {
    pub indirect: Vec<Provided>,
    pub direct: Vec<Provided>,
}

/// Stands for an EasyBuild block that rbuild lacks, so that its package can be planned and checked.
struct Lacking(String);

impl Easyblock for Lacking {
    fn install(&self, _: &Context) -> Actions {
        Err(self.0.clone())
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        vec![Check::new(
            "files.easyblock",
            Evidence::Unavailable(self.0.clone()),
        )]
    }
}

pub(super) fn block(plan: &Plan, spec: &Spec, bindings: &Bindings) -> Result<Box<dyn Easyblock>> {
    let name = spec.block();
    let problem = match plan
        .abilities
        .easyblocks
        .create(&name, &bindings.value(&spec.options))
    {
        Some(Ok(block)) => return Ok(block),
        Some(Err(cause)) => format!("[options]: {cause}"),
        None => format!("this rbuild has no easyblock `{}`", spec.block_label()),
    };
    if !spec.conventions().may_have_gaps {
        return Err(Error::request(problem));
    }
    let plain = plan
        .abilities
        .easyblocks
        .create(&name, &serde_json::json!({}))
        .and_then(std::result::Result::ok);
    Ok(plain.unwrap_or(Box::new(Lacking(problem))))
}

pub(super) fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

impl<'a> Instructions<'a> {
    pub fn new(
        plan: &'a Plan,
        id: ItemId,
        provided: &dyn Fn(ItemId) -> Result<Provided>,
    ) -> Result<Self> {
        Self::with_prefix(plan, id, None, provided)
    }

    /// For a build in `prefix`, or else at the install's path.
    pub fn with_prefix(
        plan: &'a Plan,
        id: ItemId,
        prefix: Option<PathBuf>,
        provided: &dyn Fn(ItemId) -> Result<Provided>,
    ) -> Result<Self> {
        let for_set = |set| Self::for_set(plan, id, set, prefix.clone(), provided);
        let first = for_set(0)?;
        let later_sets = (1..first.spec.build.dependency_sets.len())
            .map(for_set)
            .collect::<Result<_>>()?;
        Ok(Self {
            later_sets,
            ..first
        })
    }

    pub fn settings(&self) -> &'a Settings {
        self.plan.settings_of(self.id)
    }

    /// The group and permissions of the package's files, wherever they lie.
    pub fn sharing(&self) -> Result<Sharing> {
        self.plan.sharing_of(self.id)
    }

    pub fn sets(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.later_sets)
    }

    /// The instructions for one of [`Self::sets`], by its number.
    pub fn of_set(&self, set: usize) -> &Self {
        set.checked_sub(1)
            .map_or(self, |later| &self.later_sets[later])
    }

    /// What tells its set from the others, for people. Empty where there is only one.
    pub fn set_label(&self) -> String {
        let members = self.plan.members(self.id, self.set);
        let labels = Vec::from_iter(members.map(|at| self.plan.items[at].package.label()));
        if labels.is_empty() {
            String::new()
        } else {
            format!(" with {}", labels.join(" and "))
        }
    }

    fn for_set(
        plan: &'a Plan,
        id: ItemId,
        set: usize,
        prefix: Option<PathBuf>,
        provided: &dyn Fn(ItemId) -> Result<Provided>,
    ) -> Result<Self> {
        let item = &plan.items[id];
        let spec = item
            .spec()
            .ok_or_else(|| Error::failure("an external has no build"))?;
        let module = spec.module_name();
        let built = item
            .package
            .receipt()
            .filter(|receipt| receipt.spec.keeps_build);
        let mut prefix = prefix.unwrap_or_else(|| plan.tree.prefix(&module));
        let folder = match built {
            _ if !spec.keeps_build => plan.tree.build_folder(&module),
            Some(receipt) => plan.tree.kept_build_of(receipt),
            None => plan.tree.kept_build(&module, &prefix),
        };
        if item.package.adopted().is_some() && !prefix.exists() {
            prefix = provided(id)?.root.unwrap_or(prefix);
        }

        let mut closure = plan.loaded_with(id, set);
        closure.retain(|&at| !plan.items[at].package.facts().is_ok_and(Spec::is_alias));
        let dependencies = closure
            .iter()
            .map(|&at| provided(at))
            .collect::<Result<Vec<_>>>()?;
        let tools = match item.package.receipt() {
            Some(_) => Tools::default(),
            None => Tools::new(plan, plan.tools(id, set), &dependencies, provided)?,
        };

        let mut context = Context::default();
        context.features = spec.features.iter().map(ToString::to_string).collect();
        context.prefix = text(&prefix);
        context.build_dir = text(&if spec.build.in_prefix == Some(true) {
            prefix.clone()
        } else {
            folder.join("build")
        });
        context.resolved_dir = text(&folder.join("resolved"));
        context.launcher = (plan.settings.launcher_for("{ranks}"))
            .map(|words| Vec::from_iter(words.iter().map(|argument| word(argument))).join(" "));
        context.has_toolchain = spec.toolchain.is_some();
        context.build_dependencies = spec
            .build_dependencies
            .iter()
            .map(|needed| needed.name.to_string())
            .collect();
        context.filtered = plan.filtered(id).iter().map(ToString::to_string).collect();
        GpuTargets {
            amd: context.amdgcn_capabilities,
            nvidia: context.cuda_compute_capabilities,
        } = gpu_targets(plan, id, spec);
        context.fabric = match plan.settings_of(id).fabric() {
            Network::InfiniBand | Network::Roce => Some(Fabric::Verbs),
            Network::Slingshot => Some(Fabric::Cxi),
            Network::Ethernet => None,
        };
        let options = spec
            .build
            .toolchain_options
            .iter()
            .filter(|(_, value)| **value == true && spec.toolchain.is_some());
        context.toolchain_options = options.map(|(name, _)| name.clone()).collect();
        let direct = Vec::from_iter(item.needs(Need::Run).chain(plan.companions(id, set)));
        for (at, dependency) in closure.iter().zip(&dependencies) {
            let mut described = describe(dependency, direct.contains(at));
            described.is_toolchain = spec
                .toolchain
                .iter()
                .any(|toolchain| dependency.names.contains(&toolchain.name));
            context.dependencies.push(described);
        }

        let block = Box::new(Lacking(String::new()));
        let bindings = Bindings::default();
        let mut made = Self {
            plan,
            id,
            spec,
            module,
            prefix,
            folder,
            dependencies,
            tools,
            compilers: plan.compiler(id).0,
            context,
            bindings,
            block,
            set,
            later_sets: Vec::new(),
            checks: OnceLock::new(),
            of_dependencies: OnceLock::new(),
        };
        let mut loaded = Environment::default();
        loaded.apply(made.loaded().flat_map(|provided| &provided.environment));
        made.context.variables = loaded.0;
        let Pass {
            context,
            bindings,
            block,
            ..
        } = made.expected_pass(PartId::Main, 0)?;
        made.context = context;
        made.bindings = bindings;
        made.block = block;
        let mut environment = Environment::default();
        made.prepare(&mut environment);
        made.context.variables = environment.0;
        Ok(made)
    }

    /// The late values for a package or one of its parts.
    pub(super) fn bind(&self, part: &Spec, context: &Context) -> Bindings {
        let limit = part.build.max_jobs();
        let places = [
            (late::INSTALL_DIR, context.prefix.clone()),
            (late::STAGE_DIR, context.prefix.clone()),
            (late::SOURCE_DIR, context.source_dir.clone()),
            (late::BUILD_DIR, context.build_dir.clone()),
            (
                late::PARALLEL,
                self.plan.settings.parallel.min(limit).to_string(),
            ),
            (late::MPI_PREFIX, context.launch(1)),
            (late::PYTHON, context.python().into()),
        ];
        let gpus = late::GPU_LISTS.iter().map(|list| match list.vendor {
            Vendor::Rocm => (list.name, list.spell(&context.amdgcn_capabilities)),
            Vendor::Cuda => (list.name, list.spell(&context.cuda_compute_capabilities)),
        });
        let on_host = context
            .filtered
            .iter()
            .map(|name| (late::root_of(name), "/usr".into()));
        let found = self.dependencies.iter().chain(&self.tools.direct);
        let roots = found.flat_map(|found| {
            found.names.iter().flat_map(|name| {
                [
                    (late::root_of(name), root_text(found)),
                    (late::version_of(name), found.version.to_string()),
                ]
            })
        });
        let named = places
            .into_iter()
            .chain(gpus)
            .map(|(name, value)| (name.into(), value));
        let members = self
            .spec
            .build
            .dependency_sets
            .get(self.set)
            .into_iter()
            .flatten();
        let versions = members.flat_map(|(name, version)| version_templates::of(name, version));
        let versions = versions.map(|(key, value)| (version_templates::of_set(key), value.into()));
        Bindings(named.chain(on_host).chain(roots).chain(versions).collect())
    }

    /// The block's checks, then the recipe's, for the package and then for its other parts.
    pub fn checks(&self) -> &[Check] {
        self.checks.get_or_init(|| self.gather_checks())
    }

    fn gather_checks(&self) -> Vec<Check> {
        let mut checks = Vec::new();
        let runs_from_build_folder =
            self.spec.keeps_build && self.spec.build.skip.contains(&Skipped::Install);
        let skips_check = |part| self.spec.part(part).build.skip.contains(&Skipped::Check);
        for part in self.spec.part_ids() {
            if skips_check(part) || (part.is_extension() && skips_check(PartId::Main)) {
                continue;
            }
            let Ok(pass) = self.expected_pass(part, 0) else {
                continue;
            };
            for check in pass.checks() {
                if check.evidence == Evidence::NotEmpty && runs_from_build_folder {
                    continue;
                }
                if !checks.contains(&check) {
                    checks.push(check);
                }
            }
        }
        checks
    }

    pub fn has_prebuilt_part(&self) -> bool {
        self.spec.parts().any(|part| {
            block(self.plan, part, &self.bindings)
                .is_ok_and(|block| block.nature() == Nature::Prebuilt)
        })
    }

    /// The vendor that the package has as a feature or as a dependency of its own.
    pub fn claimed_gpu(&self) -> Option<Vendor> {
        Gpu::of(&self.context)
            .next()
            .map(super::gpu_targets::vendor_of)
    }

    pub fn is_mpi(&self) -> bool {
        self.checks()
            .iter()
            .any(|check| check.evidence == Evidence::Mpi)
    }
}

impl Tools {
    fn new(
        plan: &Plan,
        direct: impl Iterator<Item = ItemId>,
        run_time: &[Provided],
        provided: &dyn Fn(ItemId) -> Result<Provided>,
    ) -> Result<Self> {
        let mut tools = Self::default();
        for tool in direct {
            for at in plan.run_closure(tool) {
                let needed = provided(at)?;
                let mut present = run_time
                    .iter()
                    .chain(&tools.indirect)
                    .flat_map(|other| &other.names);
                if !present.any(|name| needed.names.contains(name)) {
                    tools.indirect.push(needed);
                }
            }
            if !plan.items[tool].package.facts().is_ok_and(Spec::is_alias) {
                tools.direct.push(provided(tool)?);
            }
        }
        Ok(tools)
    }
}

fn root_text(provided: &Provided) -> String {
    provided
        .root
        .as_deref()
        .map_or_else(|| format!("<root of {}>", provided.label), text)
}

fn describe(provided: &Provided, direct: bool) -> Dependency {
    let mut dependency = Dependency::default();
    dependency.names = provided.names.iter().map(ToString::to_string).collect();
    dependency.version = provided.version.to_string();
    dependency.root = root_text(provided);
    dependency.libdir = provided
        .libdirs
        .first()
        .map_or_else(|| format!("{}/lib", dependency.root), |d| text(d));
    dependency.direct = direct;
    dependency
}

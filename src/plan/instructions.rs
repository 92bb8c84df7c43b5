//! One package's steps, variables and checks. `-x` prints these, and a build carries them out.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use rbuild_easyblocks::{Action, Check, Context, Dependency, Easyblock, Run};

use super::{Plan, Provided};
use crate::environment::Edit;
use crate::error::{Error, Result};
use crate::host::Family;
use crate::solve::Need;
use crate::spec::late::{self, Bindings};
use crate::spec::{ModuleName, Patch, Spec};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Unpack,
    Patch,
    Configure,
    Build,
    Test,
    Install,
    Check,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

pub struct Instructions<'a> {
    pub spec: &'a Spec,
    pub module: ModuleName,
    pub prefix: PathBuf,
    /// Holds the sources, the out-of-tree build and the log.
    pub folder: PathBuf,
    /// The run-time graph, dependencies first.
    pub dependencies: Vec<Provided>,
    /// The build tools, and before them what they need that the run-time graph lacks.
    pub tools: Tools,
    pub compilers: &'static Family,
    pub context: Context,
    pub bindings: Bindings,
    pub block: Box<dyn Easyblock>,
}

#[derive(Default)]
pub struct Tools {
    pub indirect: Vec<Provided>,
    pub direct: Vec<Provided>,
}

/// The AMD and NVIDIA targets. The settings' apply to packages that depend on that toolkit.
pub fn gpu_targets(plan: &Plan, spec: &Spec) -> (Vec<String>, Vec<String>) {
    fn choose<T: ToString>(uses_toolkit: bool, settings: &[T], recipe: &[T]) -> Vec<String> {
        let chosen = if uses_toolkit && !settings.is_empty() { settings } else { recipe };
        chosen.iter().map(T::to_string).collect()
    }
    let uses = |toolkit: &str| {
        spec.dependencies.iter().chain(&spec.build_dependencies).any(|r| *r.name == *toolkit)
    };
    let settings = plan.settings;
    (
        choose(uses("ROCm"), &settings.amdgcn_capabilities, &spec.amdgcn_capabilities),
        choose(uses("CUDA"), &settings.cuda_compute_capabilities, &spec.cuda_compute_capabilities),
    )
}

fn text(path: &Path) -> String {
    path.display().to_string()
}

impl<'a> Instructions<'a> {
    pub fn new(
        plan: &'a Plan,
        index: usize,
        provided: &dyn Fn(usize) -> Result<Provided>,
    ) -> Result<Self> {
        let item = &plan.items[index];
        let spec = item.spec().ok_or_else(|| Error::failure("an external has no build"))?;
        let module = spec.module_name();
        let prefix = plan.tree.prefix(&module);
        let folder = plan.tree.build_folder(&module);

        let closure = plan.run_closure(index);
        let dependencies = closure.iter().map(|&at| provided(at)).collect::<Result<Vec<_>>>()?;
        let tools = match item.package.receipt() {
            Some(_) => Tools::default(),
            None => Tools::new(plan, index, &dependencies, provided)?,
        };

        // An installer that ignored DESTDIR last time would write over the old install.
        let was_staged = plan.tree.receipt(&module).ok().flatten().is_none_or(|old| old.staged);
        let is_staged = spec.build.destdir.unwrap_or(was_staged);

        let mut context = Context::default();
        context.name = spec.name.to_string();
        context.version = spec.version.to_string();
        context.features = spec.features.iter().map(ToString::to_string).collect();
        context.prefix = text(&prefix);
        context.destdir = if is_staged { text(&plan.tree.destdir(&module)) } else { String::new() };
        let sources = folder.join("source");
        context.source_dir =
            text(&spec.build.start_dir.iter().fold(sources, |top, start| top.join(start)));
        context.build_dir = text(&folder.join("build"));
        context.filtered = plan.filtered(index).iter().map(ToString::to_string).collect();
        (context.amdgcn_capabilities, context.cuda_compute_capabilities) = gpu_targets(plan, spec);
        for (at, dependency) in closure.iter().zip(&dependencies) {
            context
                .dependencies
                .push(describe(dependency, item.needs(Need::Run).any(|direct| direct == *at)));
        }

        let bindings =
            bindings(&context, dependencies.iter().chain(&tools.direct), plan.settings.parallel);
        let block = match plan.easyblocks.create(&spec.easyblock, &bindings.value(&spec.options)) {
            Some(block) => block.map_err(|cause| Error::request(format!("[options]: {cause}")))?,
            None => {
                return Err(Error::request(format!(
                    "this rbuild has no easyblock `{}`",
                    spec.easyblock
                )));
            }
        };
        let compilers = compilers(plan, index, spec);
        Ok(Self {
            spec,
            module,
            prefix,
            folder,
            dependencies,
            tools,
            compilers,
            context,
            bindings,
            block,
        })
    }

    /// The top of the unpacked sources.
    pub fn sources(&self) -> PathBuf {
        self.folder.join("source")
    }

    pub fn patch_folder(&self) -> PathBuf {
        self.folder.join("patches")
    }

    /// Each patch, where its copy goes, and the command that applies that copy.
    pub fn patches(&self) -> impl Iterator<Item = (&Patch, PathBuf, Run)> {
        self.spec.patches.iter().map(|patch| {
            let copy = self.patch_folder().join(&patch.file);
            let flags =
                ["--batch", "--forward", "--no-backup-if-mismatch", "--input", &text(&copy)];
            let command = Run::new("patch").arg(format!("-p{}", patch.strip)).args(flags);
            (patch, copy, command)
        })
    }

    /// The actions from configure to install.
    pub fn steps(&self) -> Result<Vec<(Step, Vec<Action>)>> {
        let (block, context, extra) = (&self.block, &self.context, &self.spec.build);
        let none: &[String] = &[];
        let steps = [
            (Step::Configure, &*extra.pre_configure, block.configure(context), none),
            (Step::Build, &extra.pre_build, block.build(context), none),
            (Step::Test, none, block.test(context), none),
            (Step::Install, &extra.pre_install, block.install(context), &extra.post_install),
        ];
        let shell = |commands: &[String]| -> Vec<Action> {
            commands.iter().map(|command| Run::shell(self.bindings.text(command)).into()).collect()
        };
        let complete =
            |(step, before, actions, after): (Step, _, rbuild_easyblocks::Actions, _)| {
                Ok((step, [shell(before), actions.map_err(Error::request)?, shell(after)].concat()))
            };
        steps.into_iter().map(complete).collect()
    }

    /// The block's checks, then the recipe's.
    pub fn checks(&self) -> Vec<Check> {
        let sanity = &self.spec.sanity;
        let mut checks = self.block.sanity(&self.context);
        let files = sanity.files.iter().map(|file| Check::file(file));
        let folders = sanity.dirs.iter().map(|folder| Check::folder(folder));
        let commands =
            sanity.commands.iter().map(|command| Check::command(&self.bindings.text(command)));
        for check in files.chain(folders).chain(commands).chain(sanity.mpi.then(Check::mpi)) {
            if !checks.contains(&check) {
                checks.push(check);
            }
        }
        checks
    }

    pub fn is_mpi(&self) -> bool {
        self.checks().contains(&Check::mpi())
    }

    /// The folders that the install's programs and libraries are bound to.
    pub fn run_paths(&self) -> Vec<String> {
        let own = ["lib", "lib64"].map(|folder| text(&self.prefix.join(folder)));
        own.into_iter().chain(self.dependency_libdirs()).collect()
    }

    fn dependency_libdirs(&self) -> impl Iterator<Item = String> {
        self.dependencies.iter().rev().flat_map(Provided::run_paths).map(|folder| text(folder))
    }

    /// The variables that a build gets unless a dependency's module or the recipe sets them.
    pub fn default_variables(&self) -> Vec<Edit> {
        let Family { c, cxx, fortran, .. } = *self.compilers;
        let commands = [("CC", c), ("CXX", cxx), ("FC", fortran), ("F77", fortran)];
        let flags = ["CFLAGS", "CXXFLAGS", "FCFLAGS", "FFLAGS"].map(|name| (name, "-O2"));
        commands.into_iter().chain(flags).map(|(name, value)| Edit::set(name, value)).collect()
    }

    /// The variables that a build gets on top of its dependencies' modules.
    pub fn variables(&self) -> Vec<Edit> {
        let own =
            self.spec.build.env.iter().map(|(name, value)| (&**name, self.bindings.text(value)));
        let mut variables: BTreeMap<&str, String> = own.collect();

        // DT_RPATH outranks LD_LIBRARY_PATH; the linker's default, DT_RUNPATH, does not.
        let run_paths = self.run_paths();
        let link_flags = ["-Wl,--disable-new-dtags".into()]
            .into_iter()
            .chain(run_paths.iter().map(|folder| format!("-Wl,-rpath,{folder}")))
            .chain(self.dependency_libdirs().map(|folder| format!("-L{folder}")))
            .chain(variables.remove("LDFLAGS"));
        variables.insert("LDFLAGS", link_flags.collect::<Vec<_>>().join(" "));
        // For Makefiles that ignore LDFLAGS.
        variables.entry("LD_RUN_PATH").or_insert(run_paths.join(":"));
        variables.into_iter().map(|(name, value)| Edit::set(name, value)).collect()
    }
}

impl Tools {
    fn new(
        plan: &Plan,
        index: usize,
        run_time: &[Provided],
        provided: &dyn Fn(usize) -> Result<Provided>,
    ) -> Result<Self> {
        let mut tools = Self::default();
        for tool in plan.items[index].needs(Need::Build) {
            for at in plan.run_closure(tool) {
                let needed = provided(at)?;
                let mut present =
                    run_time.iter().chain(&tools.indirect).flat_map(|other| &other.names);
                if !present.any(|name| needed.names.contains(name)) {
                    tools.indirect.push(needed);
                }
            }
            tools.direct.push(provided(tool)?);
        }
        Ok(tools)
    }
}

/// The family of the topmost compiler in the toolchain.
fn compilers(plan: &Plan, index: usize, spec: &Spec) -> &'static Family {
    let is_toolchain =
        |name| spec.toolchain.as_ref().is_some_and(|toolchain| toolchain.name == name);
    let mut dependencies = plan.items[index].dependencies.iter();
    let toolchain =
        dependencies.find(|(dependency, _)| is_toolchain(dependency.requirement.name.clone()));
    let parts = toolchain
        .into_iter()
        .flat_map(|&(_, at)| plan.run_closure(at).into_iter().chain([at]).rev());
    let mut names = parts.flat_map(|at| plan.items[at].package.names());
    names.find_map(|name| Family::named(name)).unwrap_or(&Family::GCC)
}

fn root_text(provided: &Provided) -> String {
    provided.root.as_deref().map_or_else(|| format!("<root of {}>", provided.label), text)
}

fn describe(provided: &Provided, direct: bool) -> Dependency {
    let mut dependency = Dependency::default();
    dependency.names = provided.names.iter().map(ToString::to_string).collect();
    dependency.version = provided.version.to_string();
    dependency.root = root_text(provided);
    dependency.libdir =
        provided.libdirs.first().map_or_else(|| format!("{}/lib", dependency.root), |d| text(d));
    dependency.direct = direct;
    dependency
}

fn bindings<'a>(
    context: &Context,
    dependencies: impl Iterator<Item = &'a Provided>,
    parallel: usize,
) -> Bindings {
    let places = [
        (late::INSTALL_DIR, context.prefix.clone()),
        (late::STAGE_DIR, context.staged_prefix()),
        (late::SOURCE_DIR, context.source_dir.clone()),
        (late::BUILD_DIR, context.build_dir.clone()),
        (late::PARALLEL, parallel.to_string()),
    ];
    let on_host = context.filtered.iter().map(|name| (late::root_of(name), "/usr".into()));
    let roots = dependencies
        .flat_map(|found| found.names.iter().map(|name| (late::root_of(name), root_text(found))));
    Bindings(
        places
            .into_iter()
            .map(|(name, value)| (name.into(), value))
            .chain(on_host)
            .chain(roots)
            .collect(),
    )
}

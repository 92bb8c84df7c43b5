//! The stages of a set's extensions: as many at once as their order and the free job slots allow.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use rbuild_easyblocks::Action;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::{PartId, Spec};
use rbuild_plan::plan::{
    Instructions, Pass, PatchTarget, Stage, Step, extension_folder, extension_inputs,
};

use super::ordering::{ExtensionQueue, Mentions};
use super::{patching, unpacking};
use crate::build::commands::{Log, Shell};
use crate::build::folder::BuildFolder;
use crate::build::run::without_panic;
use crate::build::sources::Sources;
use crate::process;

/// An extension that is unpacked and patched.
struct Extension<'a> {
    part: PartId,
    steps: Vec<Step>,
    /// Its name among the package's inputs.
    input: String,
    folder: PathBuf,
    pass: Pass<'a>,
}

/// What an extension's thread knows when it ends.
struct Attempt<'a> {
    shell: Shell<'a>,
    flaky_tests: Vec<String>,
    tests_failed: bool,
}

/// Runs the `stages` of each extension that is not among the `installed`, and adds it to those.
pub fn install(
    folder: &mut BuildFolder,
    sources: &Sources,
    stages: &[Stage],
    installed: &mut BTreeSet<String>,
) -> Result<()> {
    let spec = folder.shell.instructions.spec;
    folder
        .state
        .extension_folders
        .drain(..)
        .try_for_each(|stale| files::remove(&stale))?;
    let mut missing = Vec::new();
    let by_extension = stages.chunk_by(|one, next| one.part == next.part);
    for (input, stages) in extension_inputs(spec).into_iter().zip(by_extension) {
        if !installed.contains(&input) {
            let part = stages[0].part;
            let unpacked_in = reserve_folder(folder, spec.part(part))?;
            missing.push(Extension {
                part,
                steps: stages.iter().map(|stage| stage.step).collect(),
                input,
                pass: unpack_and_patch(folder, sources, part, &unpacked_in)?,
                folder: unpacked_in,
            });
        }
    }
    install_side_by_side(folder, sources, &missing, installed)
}

fn label(extension: &Spec) -> String {
    format!("{} {}", extension.true_name(), extension.version)
}

fn reserve_folder(folder: &mut BuildFolder, extension: &Spec) -> Result<PathBuf> {
    let build_dir = Path::new(&folder.shell.instructions.context.build_dir);
    let mut unused = build_dir.join(extension_folder(extension));
    while files::is_present(&unused) {
        unused.as_mut_os_string().push("_");
    }
    folder.state.extension_folders.push(unused.clone());
    folder.save()?;
    Ok(unused)
}

fn unpack_and_patch<'a>(
    folder: &BuildFolder<'a>,
    sources: &Sources,
    part: PartId,
    target: &Path,
) -> Result<Pass<'a>> {
    let shell = &folder.shell;
    let instructions = shell.instructions;
    let spec = instructions.spec.part(part);
    let prepare = || {
        process::check_signal()?;
        files::remove(target)?;
        files::create_folder(target)?;
        let block = instructions.expected_pass(part, 0)?.block;
        for (source, fetched) in instructions
            .sources_to_unpack(part)
            .into_iter()
            .zip(sources.of(part))
        {
            unpacking::unpack_one(shell, &*block, source, fetched, target)?;
        }
        let top = match &folder.state.unpacked {
            // An extension without a source works where the package was built.
            Some(package) if spec.sources.is_empty() => package.start.clone(),
            _ => unpacking::innermost(target),
        };
        let pass = instructions.pass(
            part,
            0,
            &unpacking::survey(instructions, sources, part, top.clone()),
        )?;
        patching::apply(shell, &pass, PatchTarget::Sources, &top)?;
        Ok(pass)
    };
    prepare().map_err(|error: Error| error.about(format!("cannot prepare {}", label(spec))))
}

fn install_side_by_side(
    folder: &mut BuildFolder,
    sources: &Sources,
    all: &[Extension],
    installed: &mut BTreeSet<String>,
) -> Result<()> {
    let work = folder.shell.work;
    let spec = work.instructions.spec;
    let without_extensions = Spec {
        extensions: Vec::new(),
        ..spec.clone()
    };
    let mut queue = ExtensionQueue::new(&Vec::from_iter(all.iter().map(Extension::mentions)));
    let (sender, finished) = mpsc::channel();
    // The package's own slot serves the first extension, and these serve the others.
    let mut spare_slots = Vec::new();
    thread::scope(|scope| {
        loop {
            while let Some(number) = queue
                .next()
                .filter(|_| queue.running() < spec.build.max_jobs())
            {
                if spare_slots.len() < queue.running() {
                    let Some(slot) = work.run.jobserver.spare_slot() else {
                        break;
                    };
                    spare_slots.push(slot);
                }
                let extension = &all[number];
                let progress = format!("{} of {} done", installed.len(), spec.extensions.len());
                work.activity(&format!(
                    "extension {}, {progress}",
                    label(extension.pass.spec)
                ));
                let mut attempt =
                    Attempt::new(&folder.shell, number, extension, &without_extensions)?;
                let sender = sender.clone();
                queue.start(number);
                scope.spawn(move || {
                    let result = without_panic(|| attempt.install(extension));
                    let _ = sender.send((number, attempt, process::thread_usage(), result));
                });
            }
            if queue.running() == 0 {
                return Ok(());
            }
            spare_slots.truncate(queue.running() - 1);

            let Ok((number, attempt, usage, result)) = finished.recv_timeout(process::POLL) else {
                continue;
            };
            let extension = &all[number];
            process::charge(usage);
            move_log(&attempt.shell.log, &folder.shell.log)?;
            match result {
                Ok(()) => {
                    queue.finish(number);
                    installed.insert(extension.input.clone());
                    folder
                        .state
                        .extension_folders
                        .retain(|other| *other != extension.folder);
                    folder.state.flaky_tests.extend(attempt.flaky_tests);
                    folder.state.tests_failed |= attempt.tests_failed;
                }
                Err(_) if queue.fail(number) && process::caught_signal().is_none() => {
                    let name = label(extension.pass.spec);
                    folder.shell.notify(&format!(
                        "{name} failed beside other extensions, and is tried again alone"
                    ))?;
                    unpack_and_patch(folder, sources, extension.part, &extension.folder)?;
                }
                Err(error) => {
                    // That is where `rbuild shell` should open.
                    folder.shell.environment = attempt.shell.environment;
                    folder.shell.folder = attempt.shell.folder;
                    return Err(error);
                }
            }
        }
    })
}

fn move_log(from: &Log, to: &Log) -> Result<()> {
    let copied =
        File::open(&from.path).and_then(|mut file| std::io::copy(&mut file, &mut &to.file));
    copied.on("write", &to.path)?;
    files::remove(&from.path)
}

impl Extension<'_> {
    fn mentions(&self) -> Mentions {
        let Pass {
            spec,
            block,
            context,
            ..
        } = &self.pass;
        let patterns = block
            .metadata_files(context)
            .iter()
            .filter(|_| !spec.sources.is_empty());
        let found = patterns.flat_map(|pattern| {
            files::matches(Path::new(&context.source_dir), pattern).unwrap_or_default()
        });
        let metadata: Vec<Vec<u8>> = found.filter_map(|file| fs::read(file).ok()).collect();
        let of_recipe = serde_json::json!([spec.options, spec.build.post_install]);
        let text = format!(
            "{of_recipe} {}",
            String::from_utf8_lossy(&metadata.join(&b' '))
        );
        Mentions::new(spec.true_name(), (!metadata.is_empty()).then_some(&text))
            .imported_as(spec.options["options"]["modulename"].as_str())
    }
}

impl<'a> Attempt<'a> {
    /// It gets a log of its own, so that the output of two extensions does not mix.
    fn new(
        of_package: &Shell<'a>,
        number: usize,
        extension: &Extension,
        package: &Spec,
    ) -> Result<Self> {
        let instructions @ Instructions {
            context, folder, ..
        } = of_package.instructions;
        let log = folder.join(format!("extension-{number}.log"));
        files::remove(&log)?;
        let mut shell = of_package.for_extension(Log::create(log)?);
        shell.label = format!(" of {}", label(extension.pass.spec));
        shell.max_jobs = extension.pass.spec.build.max_jobs();
        // The module's search paths grow with each extension.
        shell
            .environment
            .apply(&instructions.module_edits(package, Path::new(&context.prefix))?);
        Ok(Self {
            shell,
            flaky_tests: Vec::new(),
            tests_failed: false,
        })
    }

    fn install(&mut self, extension: &Extension) -> Result<()> {
        let pass = &extension.pass;
        self.shell
            .log
            .note(&format!("== extension {}", label(pass.spec)))?;
        self.shell.go_to_start(pass)?;
        let script = pass.script()?;
        for &step in &extension.steps {
            match step {
                // These came before any extension was installed.
                Step::Unpack | Step::Patch => {}
                Step::PostInstall => {
                    self.perform(Step::Install, &pass.post_install())?;
                    patching::apply(
                        &self.shell,
                        pass,
                        PatchTarget::Install,
                        Path::new(&pass.context.prefix),
                    )?;
                }
                _ => self.perform(step, script.of(step))?,
            }
        }
        Ok(())
    }

    fn perform(&mut self, step: Step, actions: &[Action]) -> Result<()> {
        let result = self
            .shell
            .perform_all(step, actions)
            .map(|flaky| self.flaky_tests.extend(flaky));
        self.tests_failed |= self.shell.judge(step, result)?.has_failed();
        Ok(())
    }
}

//! The extensions step: as many at once as their order and the free job slots allow.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::Spec;
use rbuild_plan::plan::{Instructions, Pass, Step, extension_folder, extension_inputs};
use rbuild_plan::recipe::Recipe;

use super::hooks::Moment;
use super::log::Log;
use super::ordering::{Mentions, Order};
use super::sources::innermost;
use super::state::ResumePoint;
use super::steps::Steps;
use crate::process;

/// One that is unpacked and patched.
struct Extension<'a> {
    input: String,
    folder: PathBuf,
    pass: Pass<'a>,
}

fn label(spec: &Spec) -> String {
    format!("{} {}", spec.true_name(), spec.version)
}

impl Extension<'_> {
    fn mentions(&self) -> Mentions {
        let Pass { spec, block, context, .. } = &self.pass;
        let patterns = block.metadata_files(context).iter().filter(|_| !spec.sources.is_empty());
        let found = patterns.flat_map(|pattern| {
            files::matches(Path::new(&context.source_dir), pattern).unwrap_or_default()
        });
        let texts: Vec<Vec<u8>> = found.filter_map(|file| fs::read(file).ok()).collect();
        let own = serde_json::json!([spec.options, spec.build.post_install]);
        let text = format!("{own} {}", String::from_utf8_lossy(&texts.join(&b' ')));
        Mentions::new(spec.true_name(), (!texts.is_empty()).then_some(&text))
    }
}

impl<'a> Steps<'a> {
    pub(super) fn install_extensions(&mut self, recipe: &Recipe) -> Result<()> {
        let spec = self.instructions.spec;
        self.enter(Step::Extensions)?;
        self.call_hooks(Moment::Before, Step::Extensions)?;
        self.state.extension_folders.drain(..).try_for_each(|folder| files::remove(&folder))?;
        let mut missing = Vec::new();
        for (input, part) in extension_inputs(spec).into_iter().zip(&spec.extensions) {
            if !self.installed.contains(&input) {
                let folder = self.unused_folder(part)?;
                missing.push(Extension {
                    pass: self.lay_out(part, &folder, recipe)?,
                    input,
                    folder,
                });
            }
        }
        self.install_all(&missing, recipe)?;
        self.call_hooks(Moment::After, Step::Extensions)
    }

    fn unused_folder(&mut self, part: &Spec) -> Result<PathBuf> {
        let mut folder =
            Path::new(&self.instructions.context.build_dir).join(extension_folder(part));
        while files::is_present(&folder) {
            folder.as_mut_os_string().push("_");
        }
        self.state.extension_folders.push(folder.clone());
        self.state.save(&self.instructions.folder).map(|()| folder)
    }

    /// One without a source works where the package was built.
    fn lay_out(&self, part: &'a Spec, folder: &Path, recipe: &Recipe) -> Result<Pass<'a>> {
        let instructions = self.instructions;
        let lay_out = || {
            process::check_signal()?;
            files::remove(folder).and_then(|()| files::create_folder(folder))?;
            let block = instructions.pass(part, 0, &instructions.expected_sources(part))?.block;
            for (source, fetched) in part.sources.iter().zip(self.fetched_for(part)) {
                self.log.note(&format!("$ unpack {}", fetched.path.display()))?;
                self.unpack_one(&*block, source, fetched, folder)?;
            }
            let built_in = self.state.unpacked.as_ref().filter(|_| part.sources.is_empty());
            let top = built_in.map_or_else(|| innermost(folder), |package| package.start.clone());
            let pass = instructions.pass(part, 0, &self.survey(part, top.clone(), true))?;
            self.apply_patches(&pass, false, &top, recipe).map(|()| pass)
        };
        lay_out().map_err(|error: Error| error.about(format!("cannot prepare {}", label(part))))
    }

    fn install_all(&mut self, all: &[Extension<'a>], recipe: &Recipe) -> Result<()> {
        let spec = self.instructions.spec;
        let bare = Spec { extensions: Vec::new(), ..spec.clone() };
        let mut order = Order::new(&all.iter().map(Extension::mentions).collect::<Vec<_>>());
        let (sender, finished) = mpsc::channel();
        // The package's own slot serves the first.
        let mut slots = Vec::new();
        thread::scope(|scope| {
            loop {
                while let Some(at) =
                    order.next().filter(|_| order.running() < spec.build.max_jobs())
                {
                    if slots.len() < order.running() {
                        match self.run.jobserver.spare_slot() {
                            Some(slot) => slots.push(slot),
                            None => break,
                        }
                    }
                    let (mut own, sender) =
                        (self.for_extension(at, &all[at].pass, &bare)?, sender.clone());
                    order.start(at);
                    scope.spawn(move || {
                        let result =
                            super::without_panic(|| own.install_extension(&all[at].pass, recipe));
                        let _ = sender.send((at, own, process::thread_usage(), result));
                    });
                }
                if order.running() == 0 {
                    return Ok(());
                }
                slots.truncate(order.running() - 1);
                let Ok((at, own, used, result)) = finished.recv_timeout(process::POLL) else {
                    continue;
                };
                process::charge(used);
                self.take_log_of(&own)?;
                let Extension { input, folder, pass } = &all[at];
                match result {
                    Ok(()) => {
                        order.finish(at);
                        self.installed.insert(input.clone());
                        self.state.extension_folders.retain(|other| other != folder);
                        self.state.tests_failed |= own.state.tests_failed;
                    }
                    Err(_) if order.fail(at) && process::caught_signal().is_none() => {
                        self.notify(&format!(
                            "{} failed beside other extensions, and is tried again alone",
                            label(pass.spec)
                        ))?;
                        self.lay_out(pass.spec, folder, recipe)?;
                    }
                    Err(error) => {
                        self.state.environment =
                            self.run.plan.settings.without_kept(&own.environment);
                        self.state.folder = own.state.folder;
                        return Err(error);
                    }
                }
            }
        })
    }

    /// With a log of its own, so that the output of two does not mix.
    fn for_extension(&self, at: usize, pass: &Pass, bare: &Spec) -> Result<Self> {
        let Instructions { spec, context, folder, .. } = self.instructions;
        let progress = format!("{} of {} done", self.installed.len(), spec.extensions.len());
        self.run
            .observer
            .activity(self.index, &format!("extension {}, {progress}", label(pass.spec)));
        let (log, mut environment) =
            (folder.join(format!("extension-{at}.log")), self.environment.clone());
        files::remove(&log)?;
        // The module's search paths grow with each extension.
        environment.apply(&self.instructions.module_edits(bare, Path::new(&context.prefix))?);
        Ok(Self {
            environment,
            wrappers: Vec::new(),
            pass: format!(" of {}", label(pass.spec)),
            max_jobs: pass.spec.build.max_jobs(),
            installed: Default::default(),
            log: Log::create(log)?,
            state: ResumePoint { step: Step::Extensions.to_string(), ..ResumePoint::default() },
            times: Vec::new(),
            ..*self
        })
    }

    fn take_log_of(&self, other: &Self) -> Result<()> {
        let path = &other.log.path;
        let copied =
            File::open(path).and_then(|mut file| std::io::copy(&mut file, &mut &self.log.file));
        copied.on("write", &self.log.path).and_then(|_| files::remove(path))
    }

    fn install_extension(&mut self, pass: &Pass, recipe: &Recipe) -> Result<()> {
        self.log.note(&format!("== extension {}", label(pass.spec)))?;
        self.add_environment_of(pass)?;
        self.go_to_start(pass)?;
        for (step, actions) in
            pass.steps()?.into_iter().chain([(Step::Install, pass.post_install())])
        {
            if step != Step::Test || !self.run.options.switches.skip_tests {
                self.perform_step(step, &actions, 0)?;
            }
        }
        self.apply_patches(pass, true, Path::new(&pass.context.prefix), recipe)
    }
}

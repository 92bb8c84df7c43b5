//! The source that a block's resolver makes: one archive, found again by all that it came from.

use std::ffi::OsStr;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use rbuild_easyblocks::{Resolver, Run};
use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::receipt::Resolution;
use rbuild_model::spec::{Archive, PartId, Spec};
use rbuild_plan::plan::{Instructions, ItemId, Pass, Plan, Provided, Unpacked};
use rbuild_plan::recipe::Recipe;
use rbuild_plan::sources::{Locator, RESOLVED, pack, resolution_in};

use crate::fetch::{self, Fetched, unpack};
use crate::process::{self, Limits};
use crate::verify::capture_within;

/// What any program needs from the caller in order to reach the network as the site does.
const FOR_NETWORK: [&str; 9] = [
    "HOME",
    "XDG_CONFIG_",
    "NETRC",
    "SSL_CERT_",
    "REQUESTS_CA_BUNDLE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "SSH_AUTH_SOCK",
];

struct Resolving<'a> {
    plan: &'a Plan<'a>,
    pass: Pass<'a>,
    resolver: Resolver,
    environment: Environment,
    scratch: &'a Path,
}

fn recipe_with_resolver<'a>(plan: &'a Plan, id: ItemId) -> Option<(&'a Spec, &'a Recipe)> {
    let recipe = plan.items[id].package.recipe();
    recipe.filter(|_| plan.has_resolver(id))
}

/// `None` for a block without a resolver. It sees those of the dependencies that are installed by now.
pub fn resolve(
    plan: &Plan,
    id: ItemId,
    sources: &[Fetched],
    on_download: &dyn Fn(&str),
) -> Result<Option<Fetched>> {
    let Some((spec, recipe)) = recipe_with_resolver(plan, id) else {
        return Ok(None);
    };
    let as_it_is = |at: ItemId| match plan.items[at].package.facts() {
        Ok(spec) if plan.tree.receipt(&spec.module_name())?.is_none() => {
            Ok(Provided::expected(plan, at))
        }
        _ => Provided::actual(plan, at),
    };
    let scratch = files::scratch()?;
    let mut instructions = Instructions::new(plan, id, &as_it_is)?;
    instructions.context.resolved_dir = scratch.path().join("resolved").display().to_string();
    let Some(work) = Resolving::new(plan, &instructions, scratch.path())? else {
        return Ok(None);
    };

    let locator = Locator::new(plan.settings_of(id), spec, recipe);
    let patches = spec
        .patches
        .iter()
        .map(|patch| locator.patch(patch))
        .collect::<Result<Vec<_>>>()?;
    let graph: Vec<&String> = instructions
        .dependencies
        .iter()
        .map(|provided| &provided.label)
        .collect();
    let origins = serde_json::json!([
        work.run(&work.resolver.platform, scratch.path())
            .map_err(|error| error
                .help("its interpreter has to be installed before its packages can be fetched"))?,
        spec.options,
        sources
            .iter()
            .map(|source| &source.sha256)
            .collect::<Vec<_>>(),
        patches.iter().map(files::sha256).collect::<Vec<_>>(),
        graph,
    ]);
    let pinned = plan.items[id].pinned.as_ref();
    let unpinned = |path: &Path| {
        pinned.map_or(Ok(Vec::new()), |pinned| {
            resolution_in(path).map(|found| found.lines_beyond(pinned))
        })
    };
    let named = |origins: String| {
        let name = format!(
            "{}-{}{RESOLVED}{}.tar",
            spec.name,
            spec.version,
            &files::sha256(origins)[..16]
        );
        name.parse().map(Archive::named).map_err(Error::request)
    };
    let mut archive = named(origins.to_string())?;
    if let Some(path) = locator.copies(&archive).next() {
        if unpinned(&path)?.is_empty() {
            return Fetched::at(path).map(Some);
        }
        archive = named(format!("{origins} {pinned:?}"))?;
        if let Some(path) = locator.copies(&archive).next() {
            return Fetched::at(path).map(Some);
        }
    }
    if plan.settings.offline {
        return Err(locator.absent(&archive).help(fetch::OFFLINE_HELP));
    }

    on_download(archive.local_name());
    for (list, lines) in pinned.iter().flat_map(|pinned| &pinned.0) {
        let inner = Path::new(list)
            .iter()
            .filter(|part| !["/", ".."].map(OsStr::new).contains(part));
        files::write_unsynced(
            &scratch
                .path()
                .join("pinned")
                .join(PathBuf::from_iter(inner)),
            lines.join("\n"),
        )?;
    }
    let start = work.unpack(sources, &patches)?;
    work.run(&work.resolver.download, &start)?;
    let path = locator.cached(archive.local_name());
    let resolved = Path::new(&work.pass.context.resolved_dir);
    let draft = files::private_draft(&path)?;
    pack(resolved, |_| true, BufWriter::new(draft.as_file())).on("write", &path)?;
    let others = unpinned(draft.path())?;
    if !others.is_empty() {
        return Err(
            Error::request("it resolves to packages that the lock file lacks")
                .details(others)
                .help("run `rbuild lock STACK` again"),
        );
    }
    fetch::keep_download(draft, &path, locator.sharing()?)?;
    Fetched::at(path).map(Some)
}

/// What a build would be made of now. `None` for a block without a resolver.
pub fn resolution(plan: &Plan, id: ItemId) -> Result<Option<Resolution>> {
    let Some((spec, recipe)) = recipe_with_resolver(plan, id) else {
        return Ok(None);
    };
    let locator = Locator::new(plan.settings_of(id), spec, recipe);
    let sources = spec
        .parts()
        .flat_map(|part| &part.sources)
        .map(|source| fetch::fetch(&locator, source, &|_| {}));
    let archive = resolve(plan, id, &sources.collect::<Result<Vec<_>>>()?, &|_| {})?;
    archive
        .map(|archive| resolution_in(&archive.path))
        .transpose()
}

impl<'a> Resolving<'a> {
    fn new(
        plan: &'a Plan<'a>,
        instructions: &'a Instructions<'a>,
        scratch: &'a Path,
    ) -> Result<Option<Self>> {
        let spec = instructions.spec;
        let top = scratch.join("source");
        let start = top.join(spec.build.start_dir.as_deref().unwrap_or_default());
        let pass = instructions.pass(
            PartId::Main,
            0,
            &Unpacked {
                top,
                start,
                ..instructions.expected_sources(PartId::Main)
            },
        )?;
        let Some(resolver) = pass.block.resolver(&pass.context) else {
            return Ok(None);
        };
        let starts = || {
            FOR_NETWORK
                .into_iter()
                .chain(resolver.caller_variables.iter().map(String::as_str))
        };
        let mut environment = Environment::of_caller();
        environment
            .0
            .retain(|name, _| starts().any(|start| name.to_uppercase().starts_with(start)));
        environment
            .0
            .extend(instructions.settings().clean_environment().0);
        environment.set("TMPDIR", scratch.to_string_lossy());
        environment.hide_repositories_above(&[scratch]);
        instructions.prepare(&mut environment);
        Ok(Some(Self {
            plan,
            pass,
            resolver,
            environment,
            scratch,
        }))
    }

    /// Returns the folder where commands start.
    fn unpack(&self, sources: &[Fetched], patches: &[Vec<u8>]) -> Result<PathBuf> {
        let spec = self.pass.spec;
        let top = Path::new(&self.pass.context.source_top);
        files::create_folder(top)?;
        for (source, fetched) in spec.sources.iter().zip(sources) {
            let inner = source.target_folder().map(AsRef::as_ref);
            unpack::unpack(
                &fetched.path,
                &self.scratch.join("unpacking"),
                top,
                inner,
                false,
            )?;
            for command in &fetched.prepare {
                self.run(
                    &Run::shell(command),
                    &top.join(inner.unwrap_or(Path::new(""))),
                )?;
            }
        }
        for (patch, bytes) in spec
            .patches
            .iter()
            .zip(patches)
            .filter(|(patch, _)| !patch.after_install && patch.copy_to.is_none())
        {
            let file = self.scratch.join("patch");
            files::write_atomically(&file, bytes)?;
            let run = self
                .pass
                .patch_command(patch, &file, patch.strip.unwrap_or(1));
            self.run(&run, &top.join(patch.folder.as_deref().unwrap_or_default()))?;
        }
        Ok(self.pass.context.source_dir.clone().into())
    }

    fn run(&self, run: &Run, folder: &Path) -> Result<String> {
        let mut command = self.environment.command(&run.program);
        command
            .args(&run.args)
            .envs(run.env.iter().cloned())
            .current_dir(folder);
        let time = self
            .plan
            .settings
            .step_timeout
            .map(|limit| (std::time::Instant::now(), limit));
        let output = capture_within(
            &mut command,
            Limits {
                time,
                ..Limits::default()
            },
        );
        process::check_signal()?;
        match &output.ended {
            Ok(()) => Ok(output.text),
            Err(how) => Err(Error::failure(format!(
                "cannot resolve its packages: `{}` {how}",
                run.program
            ))
            .details(
                crate::secrets::hide(&output.last_lines())
                    .lines()
                    .skip(1)
                    .map(String::from),
            )),
        }
    }
}

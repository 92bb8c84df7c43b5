//! `rbuild cache`: keys, pushing and restoring.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use indicatif::HumanBytes;
use rbuild_easyblocks::Registry;
use serde_json::{Value, json};

use super::{Args, Matrix, Session, building};
use crate::cache::{self, PrivateKey};
use crate::error::{Error, Result};
use crate::plan::Goal;
use crate::process;
use crate::report::{self, Verbosity, json::FORMAT, print, print_aside};
use crate::spec::ModuleName;
use crate::tree::Inventory;

#[derive(Debug, Clone, clap::Subcommand)]
pub enum CacheCommand {
    /// Write a new private key to FILE, and print its public key
    Keygen { file: PathBuf },
    /// Sign installs with all that they load, and put them in a folder
    Push {
        /// Modules or recipes [default: those of the --stack, or else every install]
        #[arg(value_name = "MODULE")]
        modules: Vec<String>,
        /// [default: the first folder in --binary-caches]
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
        /// Replace entries that are there
        #[arg(short, long)]
        force: bool,
    },
    /// Install recipes from the caches, and build nothing
    Restore {
        #[arg(value_name = "RECIPE")]
        recipes: Vec<PathBuf>,
        /// A folder or URL, in place of --binary-caches
        #[arg(long, value_name = "CACHE")]
        from: Option<String>,
    },
}

pub fn run(args: &Args, command: &CacheCommand, easyblocks: &Registry) -> Result<u8> {
    match command {
        CacheCommand::Keygen { file } => {
            let key = PrivateKey::create(file)?.public();
            print_aside(format!(
                "wrote {}; name it in `signing-key`, and this public key in `trusted-keys`:",
                file.display()
            ));
            if args.wants_json() {
                print(json!({ "format": FORMAT, "public_key": key }))
            } else {
                print(key)
            }
            Ok(0)
        }
        CacheCommand::Push { modules, to, force } => {
            push(args, modules, to.as_deref(), *force, easyblocks)
        }
        CacheCommand::Restore { recipes, from } => {
            let mut args = args.clone();
            args.settings.binary_caches =
                from.clone().map(|cache| vec![cache]).or(args.settings.binary_caches);
            let site = super::settings(&args, None)?;
            if site.binary_caches.is_empty() || args.job {
                return Err(Error::request("`cache restore` needs a cache, and takes no --job")
                    .help("pass --from; a plain `rbuild RECIPE --job` restores in jobs"));
            }
            let mut matrix = Matrix::of(&args, recipes, false)?;
            matrix.assignments.iter_mut().for_each(|assignment| assignment.may_build = false);
            building::run(&args, matrix, easyblocks)
        }
    }
}

impl Session<'_> {
    /// With all that they load.
    fn installs_to_push(&self, names: &[String]) -> Result<IndexSet<ModuleName>> {
        let mut modules =
            names.iter().map(|name| self.installed(name)).collect::<Result<IndexSet<_>>>()?;
        if self.args.stack.is_some() {
            let plan = self.plan(&self.args.recipes, Goal::Install)?;
            for item in plan.items.iter().filter(|item| item.requested) {
                modules.insert(self.installed(&item.package.label())?);
            }
        } else if names.is_empty() {
            modules.extend(Inventory::read(self.tree)?.modules().cloned());
        }
        let mut next = 0;
        while let Some(module) = modules.get_index(next) {
            let loaded: Vec<ModuleName> = self
                .tree
                .receipt(module)?
                .iter()
                .flat_map(|receipt| receipt.run_modules())
                .cloned()
                .collect();
            modules.extend(
                loaded
                    .into_iter()
                    .filter(|module| matches!(self.tree.receipt(module), Ok(Some(_)))),
            );
            next += 1;
        }
        Ok(modules)
    }
}

fn push(
    args: &Args,
    names: &[String],
    to: Option<&Path>,
    force: bool,
    easyblocks: &Registry,
) -> Result<u8> {
    let site = super::settings(args, None)?;
    let folder = to.or_else(|| {
        site.binary_caches.iter().find_map(|url| url.strip_prefix("file://")).map(Path::new)
    });
    let folder = folder.filter(|folder| !folder.to_string_lossy().contains("://"));
    let folder = folder.ok_or_else(|| {
        Error::request("there is no folder to push to")
            .help("pass --to DIR, and serve that folder over HTTP if you like")
    })?;
    let key = site.layer.signing_key.as_deref().ok_or_else(|| {
        Error::request("there is no key to sign with")
            .help("`rbuild cache keygen FILE` makes one for --signing-key")
    })?;
    let (key, folder) = (PrivateKey::read(key)?, &Path::new(".").join(folder));
    let mut matrix = Matrix::default();
    matrix.add(args, &[], false)?;
    site.apply_umask();
    process::catch_signals()?;

    let (mut entries, mut errors, mut seen) = (Vec::<Value>::new(), Vec::new(), IndexSet::new());
    for session in matrix.sessions(easyblocks) {
        session.announce_cell();
        for module in session
            .installs_to_push(names)?
            .iter()
            .rev()
            .filter(|module| seen.insert(session.tree.prefix(module)))
        {
            process::check_signal()?;
            let pushed = (!args.dry_run)
                .then(|| cache::push(module, folder, &key, force, session.tree, session.settings));
            let (status, told) = match pushed {
                None => ("planned", "would be pushed".into()),
                Some(Ok(Some(bytes))) => ("pushed", format!("pushed ({})", HumanBytes(bytes))),
                Some(Ok(None)) => ("present", "already there".into()),
                Some(Err(error)) => {
                    errors.push(error.about(module));
                    ("failed", "FAILED".into())
                }
            };
            if !args.wants_json() && args.verbosity() > Verbosity::Quiet {
                print(format!("{module}: {told}"));
            }
            entries.push(json!({ "module": module.to_string(), "host_group": session.settings.host_group, "status": status }));
        }
    }
    if entries.is_empty() {
        return Err(
            Error::request("there is no install to push").help("check --prefix and --host-group")
        );
    }
    errors.iter().for_each(print_aside);
    if args.wants_json() {
        print(
            json!({ "format": FORMAT, "entries": entries, "error": errors.first().map(report::json::error) }),
        );
    }
    Ok(u8::from(!errors.is_empty()))
}

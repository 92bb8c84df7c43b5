//! `list`, `uninstall`, `rollback` and `clean`.

use std::path::PathBuf;

use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::Session;
use crate::error::{Error, Result};
use crate::lifecycle::{self, Selection};
use crate::plan::{Goal, Item, Plan, Purpose};
use crate::recipe::Catalog;
use crate::report::{self, Verbosity, print, print_aside};
use crate::solve::{self, Request};
use crate::spec::ModuleName;
use crate::tree::{Inventory, Receipt};
use crate::{files, process};

#[derive(Debug, Clone, clap::Args)]
pub struct CleanArgs {
    /// The folders of failed builds, which is the default
    #[arg(long)]
    builds: bool,
    /// The previous installs that rollback would go back to
    #[arg(long)]
    generations: bool,
    /// Packages that came only as dependencies, and that nothing requested loads any more
    #[arg(long)]
    unused: bool,
    /// The sources that rbuild downloaded
    #[arg(long)]
    downloads: bool,
    /// All of these
    #[arg(long)]
    all: bool,
}

fn announce_wait(holder: &str) -> Result<()> {
    print_aside(format!("waiting for {holder}"));
    Ok(())
}

impl Session<'_> {
    /// Prints what was done, or would be, as it happens; with `--json` it is kept for the end.
    fn tell(&self, done: &mut Vec<Value>, action: &str, [past, subject]: [&str; 2], more: Value) {
        let is_dry = self.args.dry_run;
        let mut entry =
            json!({ "action": action, "status": if is_dry { "planned" } else { "done" } });
        more.as_object().into_iter().flatten().for_each(|(key, value)| entry[key] = value.clone());
        done.push(entry);
        if !self.args.wants_json() && self.args.verbosity() > Verbosity::Quiet {
            print(if is_dry {
                format!("would {action} {subject}")
            } else {
                format!("{past} {subject}")
            });
        }
    }

    /// After an error, the document still lists what was changed before it.
    fn conclude(&self, done: Vec<Value>, errors: Vec<Error>) -> u8 {
        errors.iter().for_each(print_aside);
        if self.args.wants_json() {
            print(
                json!({ "format": report::json::FORMAT, "changes": done, "error": errors.first().map(report::json::error) }),
            );
        }
        errors.iter().map(Error::exit_code).max().unwrap_or(0)
    }

    pub(super) fn list(&self, pattern: Option<&str>) -> Result<u8> {
        let (mut readable, mut rows) = (Vec::new(), Vec::new());
        let is_listed = |module: &ModuleName| {
            pattern
                .is_none_or(|text| module.to_string().to_lowercase().contains(&text.to_lowercase()))
        };
        for module in self.tree.all_traces().into_iter().filter(is_listed) {
            match self.tree.receipt(&module) {
                Ok(receipt) => readable.extend(receipt.filter(|r| r.spec.module_name() == module).map(|_| Request::Install(module))),
                Err(error) => rows.push(json!({ "module": module.to_string(), "state": "unreadable", "detail": error.message })),
            }
        }
        // A recipe that is broken today hides only whether its install is stale.
        let plan = self.survey(&readable, &Catalog::new(self.settings, self.easyblocks)?);
        let plan = plan.or_else(|_| {
            self.survey(&readable, &Catalog::without_recipes(self.settings, self.easyblocks))
        })?;
        for item in plan.items.iter().filter(|item| item.requested) {
            rows.extend(item.package.receipt().map(|receipt| self.row(item, receipt)));
        }
        rows.sort_by_key(|row| row["module"].to_string().to_lowercase());

        if self.args.wants_json() {
            print(json!({ "format": report::json::FORMAT, "installs": rows }));
            return Ok(0);
        }
        let text = |row: &Value, key: &str| row[key].as_str().unwrap_or_default().to_owned();
        let width = rows.iter().map(|row| text(row, "module").len()).max().unwrap_or(0);
        for row in &rows {
            let size = row["bytes"]
                .as_u64()
                .map(|bytes| HumanBytes(bytes).to_string())
                .unwrap_or_default();
            let rung = row["ladder"]["rung"]
                .as_str()
                .map(|rung| format!("reached \"{}\"", rung.replace('-', " ")));
            let notes: Vec<String> = rung
                .into_iter()
                .chain(Some(text(row, "detail")).filter(|detail| !detail.is_empty()))
                .collect();
            print(
                format!(
                    "{:<width$}  {size:>10}  {:<11}  {}",
                    text(row, "module"),
                    text(row, "state"),
                    notes.join("; ")
                )
                .trim_end(),
            );
        }
        if rows.is_empty() {
            print_aside(format!("no such install is in {}", self.settings.installpath.display()));
        }
        Ok(0)
    }

    fn survey(&self, requests: &[Request], catalog: &Catalog) -> Result<Plan<'_>> {
        let solution = solve::solve(
            requests,
            catalog,
            self.settings,
            self.tree,
            Goal::SanityCheckOnly.gone(),
        )?;
        Plan::new(
            &solution,
            (Goal::SanityCheckOnly, Purpose::Act),
            self.settings,
            self.easyblocks,
            self.tree,
        )
    }

    fn row(&self, item: &Item, receipt: &Receipt) -> Value {
        let module = receipt.spec.module_name();
        let gone = receipt.gone(self.tree).next();
        let (state, detail) = match gone {
            _ if self.tree.is_locked(&module) => ("busy", "another rbuild is working on it".into()),
            Some(dependency) => ("broken", format!("its dependency {dependency} is gone")),
            None if !self.tree.is_published(receipt) => {
                ("interrupted", "build it again, or run `rbuild clean`".into())
            }
            None if let Some(failed) =
                receipt.verifications.iter().find(|later| later.failure.is_some()) =>
            {
                ("broken", report::outcome::verified(failed))
            }
            None if !item.stale.is_empty() => {
                ("stale", format!("changed: {}", item.stale.join(", ")))
            }
            None => ("ok", String::new()),
        };
        json!({
            "name": module.name, "version": receipt.spec.version, "module": module.to_string(), "state": state,
            "detail": detail, "stale": item.stale, "bytes": receipt.bytes, "installed_at": receipt.installed_at,
            "ladder": receipt.latest_ladder(), "verifications": receipt.verifications,
            "requested": !self.tree.dependency_mark(&module).exists(),
            "has_previous": self.tree.previous(&module).exists(),
        })
    }

    pub(super) fn uninstall(&self, names: &[String], with_dependents: bool) -> Result<u8> {
        process::catch_signals()?;
        let asked = names.iter().map(|name| self.installed(name)).collect::<Result<Vec<_>>>()?;
        let mut done = Vec::new();
        for module in
            lifecycle::removal_order(&Inventory::read(self.tree)?, &asked, with_dependents)?
        {
            let kept = if self.args.dry_run {
                Ok(Vec::new())
            } else {
                lifecycle::uninstall(self.tree, &module, &announce_wait)
            };
            let kept: Vec<String> = match kept {
                Ok(folders) => folders.iter().map(|folder| folder.display().to_string()).collect(),
                Err(error) => return Ok(self.conclude(done, vec![error])),
            };
            self.tell(
                &mut done,
                "uninstall",
                ["uninstalled", &module.to_string()],
                json!({ "module": module.to_string(), "kept": kept }),
            );
            for folder in kept {
                print_aside(format!(
                    "warning: {folder} has files that rbuild did not install, or that are still in use"
                ));
            }
        }
        Ok(self.conclude(done, Vec::new()))
    }

    pub(super) fn roll_back(&self, name: &str) -> Result<u8> {
        process::catch_signals()?;
        let module = self.installed(name)?;
        let receipt = match self.args.dry_run {
            true => lifecycle::previous_install(self.tree, &module)?,
            false => lifecycle::roll_back(self.tree, &module, &announce_wait)?,
        };
        let (mut done, subject) =
            (Vec::new(), format!("{module} to the install of {}", receipt.installed_at));
        self.tell(
            &mut done,
            "rollback",
            ["rolled back", &subject],
            json!({ "module": module.to_string(), "installed_at": receipt.installed_at }),
        );
        report::text::note_dependents(self.tree, &module);
        Ok(self.conclude(done, Vec::new()))
    }

    pub(super) fn clean(&self, args: &CleanArgs) -> Result<u8> {
        process::catch_signals()?;
        let [generations, unused, downloads] =
            [args.generations, args.unused, args.downloads].map(|flag| flag || args.all);
        let builds = args.builds || args.all || !(generations || unused || downloads);
        let (mut done, mut errors) = (Vec::new(), Vec::new());
        for clutter in lifecycle::find_clutter(
            self.tree,
            self.settings,
            Selection { builds, generations, unused, downloads },
        )? {
            process::check_signal()?;
            let (kind, name, paths) = clutter.describe(self.tree);
            let bytes: u64 = paths.iter().map(|path: &PathBuf| files::size(path)).sum();
            if !self.args.dry_run
                && let Err(error) = clutter.remove(self.tree)
            {
                errors.push(error.about(name));
                continue;
            }
            let subject = format!("{kind} {name} ({})", HumanBytes(bytes));
            self.tell(
                &mut done,
                "remove",
                ["removed", &subject],
                json!({ "kind": kind, "name": name, "bytes": bytes }),
            );
        }
        if done.is_empty() && errors.is_empty() && self.args.verbosity() > Verbosity::Quiet {
            print_aside(if args.all {
                "nothing to clean"
            } else {
                "nothing to clean; --all also takes generations, unused packages and downloads"
            });
        }
        Ok(self.conclude(done, errors))
    }
}

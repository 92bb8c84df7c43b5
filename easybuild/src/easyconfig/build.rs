//! The parameters that become `[build]` and `[sanity]`.

use rbuild_easyblocks::word;
use rbuild_model::error::Result;
use rbuild_model::spec::{InnerPath, Name};
use serde_json::{Map, Value};

use super::dependencies::{Listed, for_architecture};
use super::parameters::lists;
use super::translate::{Translator, tidy_table};
use crate::python::Data;

/// EasyBuild cannot skip these steps either, or rbuild has nothing like them.
const NEVER_SKIPPED: &str = "fetch ready prepare extensions cleanup module package testcases";

impl Translator<'_> {
    pub fn build(&self, listed: &Listed) -> Result<Value> {
        let given = self.given;
        let templates = &self.templates;
        let late = |name: &str| {
            Ok(given
                .texts(name)?
                .iter()
                .map(|text| templates.late(text))
                .collect::<Vec<_>>())
        };
        let mut env = Map::new();
        for entry in given.list("allow_system_deps")? {
            let [name, version] = given.as_texts("allow_system_deps", entry)?[..] else {
                return Err(given.expected("allow_system_deps", "a name and a version", entry));
            };
            let variable = name
                .parse::<Name>()
                .map_err(|problem| given.fault("allow_system_deps", problem))?
                .in_variable();
            env.insert(format!("EBROOT{variable}"), name.into());
            env.insert(
                format!("EBVERSION{variable}"),
                templates.early(version).into(),
            );
        }
        let shebangs = tidy_table!({
            "bash": late("fix_bash_shebang_for")?,
            "perl": late("fix_perl_shebang_for")?,
            "python": late("fix_python_shebang_for")?,
        });
        let loads_default = given
            .get("multi_deps_load_default")
            .is_none_or(Data::is_true);
        let options = Data::Dict(given.dict("toolchainopts")?.into());
        Ok(tidy_table!({
            "toolchain-options": self.data(&options, &|text| templates.late(text)),
            "unpack-options": late("unpack_options")?.pop(),
            "in-prefix": given.is_on("buildininstalldir"),
            "start-dir": late("start_dir")?.pop(),
            "max-parallel": self.max_parallel()?,
            "skip": self.skipped()?,
            "unset": given.texts("unwanted_env_vars")?,
            "env": env,
            "group": given.group()?.0.map(|name| templates.early(name)),
            "post-install": late("postinstallcmds")?,
            "fix-shebangs": shebangs,
            "dependency-sets": self.dependency_sets(listed),
            "runs-with": given.is_on("multi_deps").then_some(if loads_default { "first-set" } else { "any-set" }),
        }))
    }

    /// A component inherits `postinstallcmds`, which run once for the whole bundle.
    pub fn part_build(&self, is_checked: bool, has_own_ending: bool) -> Result<Value> {
        let mut skipped = self.skipped()?;
        skipped.extend((!is_checked).then_some("check"));
        let late = |text: &str| self.templates.late(text);
        let ending = self
            .given
            .texts("postinstallcmds")?
            .into_iter()
            .filter(|_| has_own_ending);
        Ok(tidy_table!({
            "start-dir": self.given.text("start_dir")?.map(late),
            "max-parallel": self.max_parallel()?,
            "skip": skipped,
            "post-install": ending.map(late).collect::<Vec<_>>(),
        }))
    }

    fn max_parallel(&self) -> Result<Option<u32>> {
        let mut limits = Vec::new();
        for name in ["maxparallel", "parallel"] {
            let limit = match self.given.get(name) {
                None => continue,
                Some(Data::Bool(_)) => 1,
                Some(other) => other
                    .to_string()
                    .parse()
                    .map_err(|_| self.given.expected(name, "a number of jobs", other))?,
            };
            limits.push(u32::max(limit, 1));
        }
        Ok(limits.into_iter().min())
    }

    fn skipped(&self) -> Result<Vec<&str>> {
        let mut steps = self.given.texts("skipsteps")?;
        steps.retain(|step| !lists(NEVER_SKIPPED, step));
        if steps.contains(&"permissions") {
            self.lacks("skipping the `permissions` step");
            steps.retain(|step| *step != "permissions");
        }
        let renamed = |step| match step {
            "source" | "extract" => "unpack",
            "postproc" => "post-install",
            "sanitycheck" => "check",
            same => same,
        };
        Ok(steps.into_iter().map(renamed).collect())
    }

    pub fn sanity(&self) -> Result<Value> {
        let given = self.given;
        let paths = Data::Dict(given.dict("sanity_check_paths")?.into());
        given.check_keys("sanity_check_paths", &paths, &["files", "dirs"])?;
        let (files, any_file) = self.paths(paths.get("files"))?;
        let (dirs, any_dir) = self.paths(paths.get("dirs"))?;
        let mut commands = Vec::new();
        for command in given.list("sanity_check_commands")? {
            let part = |at: usize| command.items().and_then(|parts| parts.get(at)?.text());
            let help = || {
                format!(
                    "{} {}",
                    part(0).unwrap_or("%(namelower)s"),
                    part(1).unwrap_or("-h")
                )
            };
            commands.push(command.text().map_or_else(help, String::from));
        }
        let loads =
            |name: &str| format!("R -q --no-save <<< {}", word(&format!("library({name})")));
        commands.extend(given.bare_extensions().map(loads));
        let mut scripts = Vec::new();
        for test in given.usual_list("tests")?.iter().filter_map(Data::text) {
            if test.starts_with(['/', '%']) {
                commands.push(test.into());
            } else if let Some(script) = given.origin.sibling(test) {
                // With its text in the check, it also runs where the easyconfig's folder is not.
                let name = word(test);
                let text = word(&String::from_utf8_lossy(&script));
                let run =
                    format!("# {name}\nprintf %s {text} > script && chmod +x script && ./script");
                scripts.push(self.templates.literal(&run));
            } else {
                self.lacks(format!(
                    "the script {test} of `tests`, which is not beside the easyconfig"
                ));
            }
        }
        Ok(tidy_table!({
            "files": files,
            "dirs": dirs,
            "any-file": any_file,
            "any-dir": any_dir,
            "commands": commands.iter().map(|command| self.templates.late(command)).chain(scripts).collect::<Vec<_>>(),
            "linked-dirs": given.texts("bin_lib_subdirs")?.iter().map(|folder| self.templates.early(folder)).collect::<Vec<_>>(),
            "enhance": given.is_on("enhance_sanity_check"),
            "ignore-device-code": given.texts("cuda_sanity_ignore_files")?.iter().map(|file| self.templates.early(file)).collect::<Vec<_>>(),
        }))
    }

    /// The plain paths, and the groups of which one will do.
    fn paths(&self, listed: Option<&Data>) -> Result<(Vec<String>, Vec<Vec<String>>)> {
        let mut plain = Vec::new();
        let mut groups = Vec::new();
        let Some(listed) = listed else {
            return Ok((plain, groups));
        };
        let entries = listed
            .items()
            .ok_or_else(|| self.given.expected("sanity_check_paths", "a list", listed))?;
        for entry in entries.iter().filter_map(for_architecture) {
            let paths = self
                .given
                .as_texts("sanity_check_paths", entry)?
                .into_iter();
            let paths: Vec<&str> = paths
                .map(|path| path.strip_prefix("%(installdir)s/").unwrap_or(path))
                .collect();
            match paths[..] {
                [only]
                    if self.templates.is_early(only)
                        && self.templates.plain(only).parse::<InnerPath>().is_ok() =>
                {
                    plain.push(self.templates.early(only));
                }
                _ => groups.push(paths.iter().map(|path| self.templates.late(path)).collect()),
            }
        }
        Ok((plain, groups))
    }
}

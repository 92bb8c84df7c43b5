//! Easyconfigs, held against the real EasyBuild that `scripts/test` installs.

mod adopting;
mod blocks;
mod consulting;
mod corpus;
mod extensions;
mod generations;
mod habits;
mod julia;
mod languages;
mod layouts;
mod policy;
mod procedure;
mod reading;
mod scripts;
mod sets;
mod sites;
mod slots;
mod switching;
mod vendors;
mod writing;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use crate::site::{CHECKOUT, Ran, Site};

const PEERS: &str = env!("CARGO_TARGET_TMPDIR");
const PYTHON: &str = "dependencies = [('Python', '3.11.2')]";
const CORE: &str = "toolchain = {'name': 'GCCcore', 'version': '12.3.0'}";

fn corpus() -> String {
    let folder = format!("{PEERS}/easybuild/easybuild/easyconfigs");
    assert!(
        fs::exists(&folder).unwrap(),
        "run scripts/test, which installs EasyBuild"
    );
    folder
}

#[track_caller]
fn assert_same(ours: &BTreeMap<String, String>, theirs: &BTreeMap<String, String>, subject: &str) {
    let both = ours
        .keys()
        .chain(theirs.keys())
        .map(|name| (name, (ours.get(name), theirs.get(name))));
    let differing: BTreeMap<_, _> = both.filter(|(_, (ours, theirs))| ours != theirs).collect();
    assert!(
        differing.is_empty() && ours.keys().any(|name| name.starts_with("EBROOT")),
        "{subject}: {differing:?}"
    );
}

impl Site {
    /// With the toy easyconfigs and their sources.
    fn with_toys() -> Self {
        let site = Self::new();
        let pack = "tar czf toy-1.0.tar.gz toy-1.0 && zip -qry toy-1.0.zip toy-1.0 && cp toy-1.0/src/toy.c . && gzip -k toy.c";
        site.shell(&format!(
            "cp -a {CHECKOUT}/tests/fixtures/easyconfigs/toys/. . && {pack}"
        ))
        .ok();
        site.stand_in("prefix", "GCCcore/12.3.0", "");
        site
    }

    /// With toy packages of three languages, and EasyBuild's own Python as a module in two trees.
    fn with_language_toys() -> Self {
        let site = Self::new();
        site.shell(&format!(
            "bash {CHECKOUT}/tests/fixtures/easyconfigs/language-toys.sh"
        ))
        .ok();
        let root = format!("{PEERS}/easybuild");
        let module = format!(
            "setenv('EBROOTPYTHON', '{root}')\nsetenv('EBVERSIONPYTHON', '3.11.2')\nprepend_path('PATH', '{root}/bin')\n"
        );
        for tree in ["prefix", "peer"] {
            site.write(&format!("{tree}/modules/all/Python/3.11.2.lua"), &module);
        }
        site
    }

    /// A module that stands in for a package, over what the host has in /usr.
    fn stand_in(&self, tree: &str, module: &str, more: &str) {
        let (name, version) = module.split_once('/').unwrap();
        let name = name.to_uppercase().replace('-', "MIN").replace('.', "");
        let version = version.split('-').next().unwrap();
        let text = format!(
            "{more}\nsetenv(\"EBROOT{name}\", \"/usr\")\nsetenv(\"EBVERSION{name}\", \"{version}\")\n"
        );
        self.write(&format!("{tree}/modules/all/{module}.lua"), text);
    }

    /// Writes `FILE.eb`, whose name starts with the package's name and version.
    fn easyconfig(&self, file: &str, easyblock: &str, rest: &str) {
        let parts: Vec<&str> = file.rsplit('/').next().unwrap().split('-').collect();
        let head = format!(
            "easyblock = '{easyblock}'\nname = '{}'\nversion = '{}'",
            parts[0], parts[1]
        );
        self.write(
            &format!("{file}.eb"),
            format!(
                "{head}\nhomepage = 'none'\ndescription = 'none'\ntoolchain = SYSTEM\n{rest}\n"
            ),
        );
    }

    /// An easyconfig whose install is what a shell command leaves in `$D`.
    fn shell_easyconfig(&self, file: &str, command: &str, rest: &str) {
        self.easyconfig(
            file,
            "Bundle",
            &format!("postinstallcmds = [r'''D=%(installdir)s; {command} ''']\n{rest}"),
        );
    }

    /// A program of EasyBuild's environment, with no network.
    fn peer(&self, program: &str) -> Command {
        let mut command = self.command("unshare");
        command.args([
            "--net",
            "--map-root-user",
            "bash",
            "-c",
            r#"source /usr/share/lmod/lmod/init/bash; exec "$@""#,
            "-",
        ]);
        command
            .arg(program)
            .env("PATH", format!("{PEERS}/easybuild/bin:/usr/bin:/bin"));
        command
            .env("EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES", "1")
            .env("EASYBUILD_PREFIX", self.path("prefix"));
        command
            .env(
                "EASYBUILD_ROBOT_PATHS",
                format!("{}:{}", self.text(""), corpus()),
            )
            .env("TMPDIR", self.path(""))
            .env("EASYBUILD_DISABLE_TRACE", "1")
            // In its user namespace, tar cannot give files to an archive's owners.
            .env("TAR_OPTIONS", "--no-same-owner");
        command
    }

    fn eb(&self, args: &str) -> Ran {
        Ran::of(self.peer("eb").args(args.split_whitespace()))
    }

    /// Each file of an install with its kind, but for each tool's own records.
    fn files_of(&self, tree: &str, module: &str) -> Vec<String> {
        let list = "find . -path ./easybuild -prune -o -path ./.rbuild -prune -o -printf '%p %y %l ' -executable -printf 'x\\n' -o -printf '\\n' | sort";
        let listed = self
            .shell(&format!("cd {tree}/software/{module} && {list}"))
            .ok()
            .stdout;
        listed
            .replace(&self.text(tree), "TREE")
            .lines()
            .map(String::from)
            .collect()
    }

    /// What loading a module sets, but for Lmod's own records and EasyBuild's `devel` module.
    fn variables_of(&self, tree: &str, module: &str) -> BTreeMap<String, String> {
        let script = format!(
            "source /usr/share/lmod/lmod/init/bash; export MANPATH=/own XDG_DATA_DIRS=/own; module use {}/modules/all && module load {module} && env -0",
            self.text(tree)
        );
        let text = self
            .shell(&script)
            .ok()
            .stdout
            .replace(&self.text(tree), "TREE");
        // rbuild leads to interpreted code by the path of one build.
        let generation = regex::Regex::new(r"/\.([^/]+)\.gen-\d+").unwrap();
        let text = generation.replace_all(&text, "/$1");
        let is_kept = |name: &str| {
            !["_ModuleTable", "__LMOD", "EBDEVEL", "_LMFILES_", "RBUILD_"]
                .iter()
                .any(|start| name.starts_with(start))
        };
        let all = text.split('\0').filter_map(|entry| entry.split_once('='));
        all.filter(|(name, _)| is_kept(name))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    #[track_caller]
    fn assert_same_plan(&self, asked: &str) {
        let listed = self.eb(&format!("{asked} -D --robot")).ok().stdout;
        let theirs: BTreeSet<&str> = listed
            .lines()
            .filter_map(|line| line.split_once("(module: ")?.1.strip_suffix(')'))
            .collect();
        let ours = self.plan(&format!("{asked} --robot-paths {}", corpus()));
        let ours: BTreeSet<&str> = ours.iter().map(String::as_str).collect();
        assert!(
            ours == theirs,
            "{asked}: only here {:?}, only there {:?}",
            &ours - &theirs,
            &theirs - &ours
        );
    }

    #[track_caller]
    fn assert_same_install(&self, module: &str) {
        assert_eq!(
            self.files_of("prefix", module),
            self.files_of("peer", module),
            "{module}"
        );
        assert_same(
            &self.variables_of("prefix", module),
            &self.variables_of("peer", module),
            module,
        );
    }
}

//! A site with two administrators and a few packages that need each other in every way.
//!
//! | Package | What it is |
//! |---|---|
//! | `low` | A library, a program and a Python module. All their names have its interface number. |
//! | `mid` | Calls `low`'s program by `PATH`, and imports its module. It has a URL with a password. |
//! | `top` | A compiled program that links `low`'s library. Each of its requests has `--optarch`. |
//! | `seen` | Calls `mid`. Its module is a view of itself, `mid` and `low`. |
//! | `paid` | Licensed by a flag, and has `low`'s program built in. |
//! | `dev` | A checkout, for `rbuild develop`. |
//! | `theirs` | An easyconfig, which rbuild builds, hands over, or finds installed by `eb`. |
//!
//! Each build writes the number of its step into its files, which tells it from all others.

use std::process::Command;

use crate::site::{CHECKOUT, Ran, Site};

pub const PACKAGES: [&str; 7] = ["low", "mid", "top", "seen", "paid", "dev", "theirs"];
pub const SECRET: &str = "SECRET-0f-the-site";
pub const LICENSED: &str = "LICENSED-text";
const EASYBUILD: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/easybuild/bin");

/// The stand-in for Slurm, which only lists the jobs. The test runs them in that order.
const SCHEDULER: &str = r#"mkdir slurm; cd slurm
printf '#!/bin/sh\necho "n1|main*|(null)|8|8000|(null)|idle|up|n/a|infinite"\n' > sinfo
echo '#!/bin/sh' | tee squeue sacct scancel scontrol
printf '#!/bin/sh\nfor last; do :; done; echo "$last" >> %s/queue; wc -l < %s/queue\n' "$PWD" "$PWD" > sbatch
chmod +x *; : > queue; chmod 666 queue"#;

const BINARIES: &str = r#"for n in 1 2; do
  echo "int interface_$n(void) { return 0; }" | gcc -shared -fPIC -xc - -Wl,-soname,liblow.so.$n -o liblow.so.$n
  echo "int interface_$n(void); int main() { return interface_$n(); }" | gcc -c -xc - -o linked.$n.o
done"#;

/// Where a package has its build's number and its settings. Those of a view's members must not clash.
pub fn data_folder(package: &str) -> String {
    match package {
        "mid" | "seen" => format!("share/{package}"),
        _ => "share".into(),
    }
}

pub struct World {
    pub site: Site,
    pub history: Vec<String>,
    /// The number in `low`'s recipe, which makes its install stale.
    pub edition: usize,
    pub interface: usize,
    lacks: &'static str,
    public_key: String,
    /// Only root can act as other users.
    pub has_users: bool,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let site = Site::new();
        let has_users = rustix::process::geteuid().is_root();
        let program = std::env::var("MODEL_RBUILD").unwrap_or(env!("CARGO_BIN_EXE_rbuild").into());
        site.shell(&format!(
            "set -e; chmod 755 .; ln {program} rbuild || cp {program} rbuild; mkdir -m 777 home scratch cache; mkdir prefix
             gcc -shared -fPIC {CHECKOUT}/tests/fixtures/fault_injector.c -o inject.so; ({SCHEDULER}); {BINARIES}
             echo 'def parse_hook(ec, *args, **more): pass' > hooks.py"
        ))
        .ok();
        let public_key = site
            .shell("./rbuild cache keygen key")
            .ok()
            .stdout
            .trim()
            .into();
        let mut settings = format!(
            "shared-paths = ['{}']\nkeep-env = ['API_TOKEN']\numask = '002'\nread-only-installdir = {}\n",
            site.text(""),
            has_users && seed % 5 == 4
        );
        if has_users {
            settings += "group = '1'\n";
            site.shell("chgrp 1 prefix cache key; chmod 2775 prefix cache; chmod 640 key")
                .ok();
        }
        site.write(
            "site.toml",
            format!(
                "{settings}[scheduler]\nkind = 'slurm'\nscratch = '{}'\n",
                site.text("scratch")
            ),
        );
        let lacks = ["", "exchange flock namespaces", "namespaces"][seed as usize % 3];
        let history = vec![format!(
            "The host lacks `{lacks}`, and has these settings: {settings:?}"
        )];
        let world = Self {
            site,
            history,
            edition: 1,
            interface: 1,
            lacks,
            public_key,
            has_users,
        };
        world.write_low();
        world.write_others();
        world
    }

    /// A recipe whose program `NAME` runs `then`, and prints its name and its build. The module has the build too.
    fn recipe(&self, name: &str, install: &str, then: &str, rest: &str) {
        let top = self.site.text("");
        let share = data_folder(name);
        let script = format!(
            r#"set -e; cd {{{{ installdir }}}}; mkdir -p bin share {share}; build=$(cat {top}/step); echo "token: $API_TOKEN"
echo $build > {share}/build; echo usual > {share}/settings; {install}
printf '#!/bin/sh\nset -e\n%s\necho {name} %s $(cat {{{{ installdir }}}}/{share}/build)\n' "{then}" $build > bin/{name}; chmod +x bin/{name}
test ! -e {top}/fail-{name}"#
        );
        self.site.scripted(
            &format!("{name}/1"),
            &script,
            &format!("sanity.commands = ['{name}']\n{rest}"),
        );
    }

    pub fn write_low(&self) {
        let Self {
            edition, interface, ..
        } = self;
        let install = format!(
            "mkdir lib python; cp {}/liblow.so.{interface} lib; echo {interface} > share/interface; echo {edition} > share/edition
echo \"BUILD = $build\" > python/low_{interface}.py; printf '#!/bin/sh\\n# %s\\n' $build > bin/low-{interface}; chmod +x bin/*",
            self.site.text("")
        );
        let module =
            format!("module.paths.PYTHONPATH = ['python']\nmodule.env.LOW_EDITION = '{edition}'");
        self.recipe("low", &install, ":", &module);
    }

    fn write_others(&self) {
        let interface = "n=$(cat $EBROOTLOW/share/interface)";
        let rest = format!(
            "dependencies.low = '1'\nbuild.env.DATA = 'https://me:{SECRET}@example.org/data?set=1'"
        );
        let install = format!("{interface}; echo $DATA | cksum > share/data");
        self.recipe(
            "mid",
            &install,
            "low-$n; python3 -SBc 'import low_$n'",
            &rest,
        );
        let install = format!(
            "{interface}; $CC {}/linked.$n.o $LDFLAGS -l:liblow.so.$n -o bin/linked; echo $CFLAGS > share/flags",
            self.site.text("")
        );
        self.recipe(
            "top",
            &install,
            "linked; mid > /dev/null",
            "dependencies.mid = '1'",
        );
        self.recipe(
            "seen",
            ":",
            "mid > /dev/null",
            "dependencies.mid = '1'\nmodule.view = true",
        );
        // The recipe is not licensed, so it must not hold the text as one piece.
        let (start, end) = LICENSED.split_at(4);
        let install = format!(
            "cp $EBROOTLOW/bin/low-? share/copy; mkdir -p {{{{ builddir }}}}; printf %s%s {start} {end} | tee share/text {{{{ builddir }}}}/text"
        );
        self.recipe("paid", &install, ":", "build-dependencies.low = '1'");

        self.site.write(
            "checkout/Makefile",
            "all:\n\tcp version made\ninstall:\n\tsh install.sh\n",
        );
        self.site.write(
            "checkout/configure",
            "#!/bin/sh\necho \"${1#--prefix=}\" > prefix\n",
        );
        self.site.write("checkout/version", "0");
        let top = self.site.text("");
        self.site.write(
            "checkout/install.sh",
            format!(
                "set -e; p=$(cat prefix); mkdir -p $p/bin $p/share; cp {top}/step $p/share/build; echo usual > $p/share/settings
printf '#!/bin/sh\\nset -e\\nlow-%s\\necho dev %s $(cat %s/share/build)\\n' $(cat $EBROOTLOW/share/interface $p/share/build) $p > $p/bin/dev
chmod +x $p/bin/dev; test ! -e {top}/fail-dev\n"
            ),
        );
        self.site.shell("chmod +x checkout/configure").ok();
        self.site.recipe("dev/1", "ConfigureMake", "sources = [{ folder = 'checkout' }]\ndependencies.low = '1'\nsanity.commands = ['dev']");
        self.site.write(
            "theirs-1.eb",
            format!(
                r##"easyblock = 'Bundle'
name = 'theirs'
version = '1'
homepage = description = 'none'
toolchain = SYSTEM
postinstallcmds = ["""cd %(installdir)s; mkdir bin share; b=$(cat {top}/step); echo usual > share/settings; echo token: $API_TOKEN
(echo '#!/bin/sh'; echo echo theirs $b $b) > bin/theirs; chmod +x bin/theirs"""]
modextrapaths = {{'PATH': 'bin'}}
sanity_check_paths = {{'files': ['bin/theirs'], 'dirs': []}}
"##
            ),
        );
    }

    /// The flags with which a package is first asked for. No later command repeats them.
    pub fn request(&self, package: &str) -> String {
        match package {
            "top" => "top-1.toml --optarch=-DTUNED".into(),
            "paid" if self.has_users => "paid-1.toml --licence-group 2".into(),
            "theirs" => "theirs-1.eb".into(),
            other => format!("{other}-1.toml"),
        }
    }

    pub fn cache_flags(&self) -> String {
        format!("--binary-caches cache --trusted-keys {}", self.public_key)
    }

    /// A command of administrator 0 or 1, or else of the test's own user, who can read EasyBuild's files.
    pub fn command(&self, administrator: Option<usize>, words: &str) -> Command {
        let mut command = self.site.command("setpriv");
        let mut path = format!("{}:/usr/bin:/bin", self.site.text("slurm"));
        match administrator {
            Some(number) if self.has_users => {
                let id = (2001 + number).to_string();
                command.args(["--reuid", &id, "--regid", &id, "--groups", "1,2"]);
            }
            Some(_) => {}
            None => path = format!("{EASYBUILD}:/usr/share/lmod/lmod/libexec:{path}"),
        }
        command.args(words.split_whitespace()).envs([
            ("PATH", &*path),
            ("RBUILD_SITE_CONFIG", &self.site.text("site.toml")),
            ("LD_PRELOAD", &self.site.text("inject.so")),
            ("HOST_LACKS", self.lacks),
            ("API_TOKEN", SECRET),
            ("LMOD_CMD", "/usr/share/lmod/lmod/libexec/lmod"),
            ("MODULEPATH", &self.site.text("prefix/modules/all")),
            ("EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES", "1"),
        ]);
        command
    }

    pub fn list(&self) -> Ran {
        Ran::of(&mut self.command(Some(0), "./rbuild list --json"))
    }
}

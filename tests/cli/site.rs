//! A throw-away site: a folder of recipes, a prefix, and ways to run rbuild and Lmod there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use sha2::{Digest, Sha256};

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// The folder of the real cargo and rustc, which need no rustup in the site's home.
pub fn rust_bin() -> String {
    let sysroot = Ran::of(Command::new("rustc").args(["--print", "sysroot"]))
        .ok()
        .stdout;
    format!("{}/bin", sysroot.trim())
}

pub struct Site {
    folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Read-only installs would keep the folder from being removed.
impl Drop for Site {
    fn drop(&mut self) {
        let _ = rbuild_model::files::remove(self.folder.path());
    }
}

impl Site {
    pub fn new() -> Self {
        Self {
            // A digit at the end of its name would look like a version in a `file://` address.
            folder: tempfile::Builder::new().suffix("x").tempdir().unwrap(),
        }
    }

    /// One that is not under a temporary folder, to which every build may write.
    pub fn lasting() -> Self {
        Self {
            folder: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
        }
    }

    pub fn path(&self, inner: &str) -> PathBuf {
        self.folder.path().join(inner)
    }

    pub fn text(&self, inner: &str) -> String {
        self.path(inner).display().to_string()
    }

    pub fn write(&self, inner: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(inner).parent().unwrap()).unwrap();
        fs::write(self.path(inner), content).unwrap();
    }

    pub fn read(&self, inner: &str) -> String {
        fs::read_to_string(self.path(inner)).unwrap_or_else(|cause| panic!("{inner}: {cause}"))
    }

    pub fn edit(&self, inner: &str, from: &str, to: &str) {
        assert!(self.read(inner).contains(from), "{inner} lacks {from}");
        self.write(inner, self.read(inner).replace(from, to));
    }

    pub fn has(&self, inner: &str) -> bool {
        self.path(inner).exists()
    }

    pub fn has_module(&self, module: &str) -> bool {
        self.has(&format!("prefix/modules/all/{module}.lua"))
    }

    /// The files of the tree that have `text`, and that any user can reach and read.
    pub fn readable_by_all(&self, text: &str) -> String {
        self.shell(&format!(
            "find prefix ! -perm -o=r -prune -o -type f -exec grep -l {text} {{}} +"
        ))
        .stdout
    }

    pub fn sha256(&self, inner: &str) -> String {
        hex::encode(Sha256::digest(fs::read(self.path(inner)).unwrap()))
    }

    /// Writes `NAME-VERSION.toml` for `NAME/VERSION`.
    pub fn recipe(&self, module: &str, easyblock: &str, rest: &str) {
        let (name, version) = module.split_once('/').unwrap();
        let head = format!("name = '{name}'\nversion = '{version}'\neasyblock = '{easyblock}'");
        self.write(
            &format!("{name}-{version}.toml"),
            format!("{head}\n{rest}\n"),
        );
    }

    /// A package with no files.
    pub fn bundle(&self, module: &str, rest: &str) {
        self.recipe(module, "Bundle", rest);
    }

    /// A package whose install step is a shell script.
    pub fn scripted(&self, module: &str, script: &str, rest: &str) {
        self.bundle(
            module,
            &format!("build.post-install = ['''{script}''']\n{rest}"),
        );
    }

    /// A package built from an archive of `files`, all of them executable.
    pub fn package(&self, module: &str, easyblock: &str, files: &[(&str, &str)], rest: &str) {
        let stem = module.replace('/', "-");
        files
            .iter()
            .for_each(|(name, text)| self.write(&format!("src/{stem}/{name}"), text));
        self.shell(&format!(
            "chmod -R +x src/{stem} && tar -C src -czf {stem}.tar.gz {stem}"
        ))
        .ok();
        let sum = self.sha256(&format!("{stem}.tar.gz"));
        let sources = format!("sources = [{{ file = '{stem}.tar.gz', sha256 = '{sum}' }}]");
        self.recipe(module, easyblock, &format!("{sources}\n{rest}"));
    }

    /// A ConfigureMake package: `make` runs `build`, and `make install` runs `install`.
    pub fn made(
        &self,
        module: &str,
        files: &[(&str, &str)],
        build: &str,
        install: &str,
        rest: &str,
    ) {
        let configure = "#!/bin/sh\necho \"PREFIX = ${1#--prefix=}\" > config.mk\n";
        let makefile = format!(
            "include config.mk\nD = $(DESTDIR)$(PREFIX)\nall:\n\t{build}\ninstall:\n\t{install}\n"
        );
        let files = [files, &[("configure", configure), ("Makefile", &makefile)]].concat();
        self.package(module, "ConfigureMake", &files, rest);
    }

    /// Installs `libSONAME.so`, whose function `SONAME()` returns the module's name.
    pub fn library(&self, module: &str, soname: &str, libdir: &str, rest: &str) {
        let source = format!("const char *{soname}(void) {{ return \"{module}\"; }}");
        let build = format!("$(CC) -shared -fPIC $(LDFLAGS) lib.c -o lib{soname}.so");
        let install = format!("install -D -t $(D)/{libdir} lib{soname}.so");
        self.made(module, &[("lib.c", &source)], &build, &install, rest);
    }

    /// Installs `bin/app`, which prints what `SONAME()` returns. `flags` go to its linker.
    pub fn program(&self, module: &str, soname: &str, flags: &str, rest: &str) {
        let source = format!(
            "#include <stdio.h>\nconst char *{soname}(void);\nint main() {{ puts({soname}()); }}"
        );
        let build = format!("$(CC) app.c {flags} -l{soname} -o app");
        self.made(
            module,
            &[("app.c", &source)],
            &build,
            "install -D -t $(D)/bin app",
            rest,
        );
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.path("home"));
        command
            .env("RBUILD_PREFIX", self.path("prefix"))
            .env("RBUILD_SITE_CONFIG", "/dev/null");
        command
            .env("RBUILD_PARALLEL", "2")
            .current_dir(self.folder.path())
            .stdin(Stdio::null());
        command
    }

    pub fn rbuild_command(&self, args: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_rbuild"));
        command.args(args.split_whitespace());
        command
    }

    pub fn rbuild(&self, args: &str) -> Ran {
        Ran::of(&mut self.rbuild_command(args))
    }

    /// With the fault injector, on a host that `lacks` what that can take away.
    pub fn rbuild_on(&self, lacks: &str, args: &str) -> Command {
        if !self.has("inject.so") {
            self.shell(&format!(
                "gcc -shared -fPIC {CHECKOUT}/tests/fixtures/fault_injector.c -o inject.so"
            ))
            .ok();
        }
        let mut command = self.rbuild_command(args);
        command
            .env("LD_PRELOAD", self.path("inject.so"))
            .env("HOST_LACKS", lacks);
        command
    }

    /// The modules of a plan, in order.
    pub fn plan(&self, args: &str) -> Vec<String> {
        self.rbuild(&format!("{args} -D --json"))
            .ok()
            .column("module")
    }

    pub fn shell(&self, script: &str) -> Ran {
        Ran::of(self.command("bash").args(["-c", script]))
    }

    /// Runs `script` in a shell that has Lmod and the site's modules.
    pub fn lmod(&self, script: &str) -> Ran {
        let modules = self.text("prefix/modules/all");
        self.shell(&format!("source /usr/share/lmod/lmod/init/bash; export LMOD_PAGER=cat; module use {modules}\n{script}"))
    }

    pub fn configure(&self, settings: &str) {
        self.write("home/.config/rbuild/config.toml", settings);
    }

    pub fn wait_for(&self, inner: &str) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !self.has(inner) {
            assert!(Instant::now() < deadline, "{inner} never appeared");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Shell text that waits until the test, or another package, makes `inner`.
    pub fn gate(&self, inner: &str) -> String {
        format!(
            "timeout 120 sh -c 'until test -e {}; do sleep 0.02; done'",
            self.text(inner)
        )
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "{text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}\n{self:?}"))
    }

    /// One key of each package.
    pub fn column(&self, key: &str) -> Vec<String> {
        self.json()["packages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|p| p[key].as_str().unwrap().into())
            .collect()
    }

    #[track_caller]
    pub fn package(&self, module: &str) -> Value {
        let found = self.json()["packages"]
            .as_array()
            .unwrap()
            .iter()
            .find(|p| p["module"] == module)
            .cloned();
        found.unwrap_or_else(|| panic!("no {module} in {self:?}"))
    }

    /// The names of a package's checks that have this status.
    pub fn checks(&self, module: &str, status: &str) -> Vec<String> {
        let checks = self.package(module)["checks"].as_array().unwrap().clone();
        checks
            .iter()
            .filter(|c| c["status"] == status)
            .map(|c| c["name"].as_str().unwrap().into())
            .collect()
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

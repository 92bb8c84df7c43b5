//! Which easyblock fits a folder of sources, going by the files at its top.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use super::origin::Kind;
use regex::Regex;

use super::quoted;

/// Where projects keep their build files, if not at the top.
const FOLDERS: [&str; 7] = [
    "",
    "src",
    "source",
    "unix",
    "cmake",
    "build/cmake",
    "build/meson",
];

/// In seconds since 1970.
const GCC_10_RELEASED: i64 = 1_588_809_600;

/// The lines for each table of the recipe.
#[derive(Default)]
pub struct Project {
    pub easyblock: &'static str,
    pub description: Option<String>,
    pub dependencies: Vec<String>,
    pub build: Vec<String>,
    pub options: Vec<String>,
    pub module: Vec<String>,
    pub doubts: Vec<String>,
}

fn block(easyblock: &'static str, options: &[&str]) -> Project {
    Project {
        easyblock,
        options: options.iter().map(|&option| option.into()).collect(),
        ..Project::default()
    }
}

struct Folder<'a>(&'a Path);

impl Folder<'_> {
    fn has(&self, file: &str) -> bool {
        self.0.join(file).is_file()
    }

    fn text(&self, file: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.0.join(file)).unwrap_or_default()).into()
    }

    /// The pattern's first group, or else all that it matches.
    fn find(&self, file: &str, pattern: &str) -> Option<String> {
        let text = self.text(file);
        let found = Regex::new(pattern).ok()?.captures(&text)?;
        Some(found.get(1).or(found.get(0))?.as_str().into())
    }

    fn autotools(&self) -> Project {
        let mut project = block("ConfigureMake", &[]);
        let is_program = |file: &str| {
            self.0
                .join(file)
                .metadata()
                .is_ok_and(|metadata| metadata.permissions().mode() & 0o100 != 0)
        };
        if self.has("configure") && !is_program("configure") {
            project
                .build
                .push(r#"pre-configure = ["chmod +x configure"]"#.into());
        }
        // Such a script often does more than autoreconf, such as making a file that it needs.
        if let Some(script) = ["autogen.sh", "bootstrap.sh"]
            .into_iter()
            .find(|script| !self.has("configure") && self.has(script))
        {
            project.build.push(format!(
                r#"pre-configure = ["NOCONFIGURE=1 bash {script}"]"#
            ));
        }
        project
    }

    fn cmake(&self) -> Project {
        let description = self.find(
            "CMakeLists.txt",
            r#"(?i)project\s*\([^)]*DESCRIPTION\s+"([^"$\n]+)""#,
        );
        let mut project = Project {
            description,
            ..block("CMakeMake", &[])
        };
        // Tests often need a framework that the sources do not bring.
        let text = self.text("CMakeLists.txt");
        let switches = Regex::new(r"(?i)option\s*\(\s*((?:\w+_)?TEST(?:S|ING)?)\s").into_iter();
        let mut names = Vec::from_iter(switches.flat_map(|switch| {
            Vec::from_iter(switch.captures_iter(&text).map(|found| found[1].to_owned()))
        }));
        names.retain(|name| {
            !["DISABLE", "SKIP", "NO_", "WITHOUT"]
                .iter()
                .any(|word| name.to_uppercase().contains(word))
        });
        names.extend(
            self.find("CMakeLists.txt", r"(?i)include\s*\(\s*CTest")
                .map(|_| "BUILD_TESTING".into()),
        );
        let flags = indexmap::IndexSet::<_>::from_iter(
            names.iter().map(|name| quoted(&format!("-D{name}=OFF"))),
        );
        project.options.extend(
            (!flags.is_empty())
                .then(|| format!("configure = [{}]", Vec::from_iter(flags).join(", "))),
        );
        let needs_mpi = self.find(
            "CMakeLists.txt",
            r"(?im)^find_package\s*\(\s*MPI\b[^)]*REQUIRED",
        );
        project
            .dependencies
            .extend(needs_mpi.map(|_| r#"MPI = "*""#.into()));
        project
    }

    fn python(&self, name: &str) -> Project {
        let description = self
            .find("PKG-INFO", r"(?m)^Summary: (.+)")
            .or_else(|| self.find("pyproject.toml", r#"(?m)^description = "([^"\n]+)""#));
        let mut project = Project {
            description,
            ..block("Pip", &[r#"project = ".""#])
        };
        let module = name.to_lowercase().replace(['-', '.'], "_");
        let is_there = |top: &str| {
            self.has(&format!("{top}/{module}/__init__.py"))
                || self.has(&format!("{top}/{module}.py"))
        };
        project.options.extend(
            (is_there(".") || is_there("src")).then(|| format!("imports = [{}]", quoted(&module))),
        );
        project
    }

    /// A Makefile that knows no prefix would install into the host's own folders.
    fn make(&self, file: &str) -> Project {
        let has_rule = self
            .find(file, r"(?m)^(?:[\w-]+ +)*install(?: [\w -]*)?:|^-?include ")
            .is_some();
        if has_rule
            && self
                .find(file, r"\b(?:PREFIX|prefix)\b\s*[?:)}=]")
                .is_some()
        {
            let places = "PREFIX={{ installdir }} prefix={{ installdir }}";
            let install = format!(
                r#"install = ["mkdir -p {{{{ installdir }}}}/bin", "make install {places}"]"#
            );
            return block(
                "Commands",
                &[&format!(r#"build = ["make {places}"]"#), &install],
            );
        }
        let copy = |tests: &str, folder: &str| {
            format!(
                r#"  "find . -type f {tests} -exec install -D -t {{{{ installdir }}}}/{folder} {{}} +","#
            )
        };
        let mut lines = vec![
            r#"build = ["test -e .started || touch .started", "make"]"#.to_owned(),
            "install = [".into(),
        ];
        lines.push(copy("-newer .started -executable ! -name '*.so*'", "bin"));
        if self.find(file, r"\blib\S*\.(?:a|so)\b").is_some() {
            lines.extend([
                copy("-regex '.*/lib[^/]*[.][as][o.0-9]*'", "lib"),
                copy(
                    "-name '*.h' -exec test -d {{ installdir }}/lib ';'",
                    "include",
                ),
            ]);
        }
        lines.push("]".into());
        let doubt = "its Makefile cannot install into a prefix, so the recipe copies all that make has built".into();
        Project {
            options: lines,
            doubts: vec![doubt],
            ..block("Commands", &[])
        }
    }

    /// Whether it is C from before GCC 10, which refuses a variable that several files define.
    fn is_old_c(&self) -> bool {
        let all = walkdir::WalkDir::new(self.0).into_iter().flatten();
        let sources =
            all.filter(|entry| entry.path().extension().is_some_and(|ending| ending == "c"));
        sources
            .filter_map(|entry| Some(entry.path().metadata().ok()?.mtime()))
            .max()
            .is_some_and(|time| (1..GCC_10_RELEASED).contains(&time))
    }

    fn perl() -> Project {
        let steps = [
            r#"configure = ["perl Makefile.PL INSTALL_BASE={{ installdir }}"]"#,
            r#"build = ["make"]"#,
            r#"install = ["make install"]"#,
        ];
        Project {
            module: vec![r#"paths.PERL5LIB = ["lib/perl5"]"#.into()],
            ..block("Commands", &steps)
        }
    }

    fn cargo(&self) -> Project {
        let install = r#"install = ["cargo install --path . --root {{ installdir }}"]"#;
        let doubt = "it needs cargo, from [build-dependencies] or --system-path, and a network for its crates".into();
        let description = self.find("Cargo.toml", r#"(?m)^description = "([^"\n]+)""#);
        Project {
            description,
            doubts: vec![doubt],
            ..block("Commands", &[install])
        }
    }

    fn project(&self, name: &str, prefers_python: bool) -> Option<Project> {
        let is_python = self.has("setup.py")
            || self
                .find("pyproject.toml", r"(?m)^\[(?:build-system|project)\]")
                .is_some();
        let makefile = ["GNUmakefile", "Makefile", "makefile"]
            .into_iter()
            .find(|makefile| self.has(makefile));
        Some(match () {
            () if is_python && prefers_python => self.python(name),
            () if self.has("configure") => self.autotools(),
            () if self.has("CMakeLists.txt") => self.cmake(),
            () if self.has("meson.build") && !is_python => block("MesonNinja", &[]),
            () if self.has("configure.ac") || self.has("configure.in") => self.autotools(),
            () if is_python => self.python(name),
            () if self.has("Makefile.PL") => Self::perl(),
            () if self.has("Cargo.toml") => self.cargo(),
            () => self.make(makefile?),
        })
    }
}

pub fn survey(top: &Path, name: &str, kind: Kind) -> Project {
    let found = FOLDERS.iter().find_map(|inner| {
        let mut project = Folder(&top.join(inner)).project(name, kind == Kind::Pypi)?;
        // Only an archive tells the true times of its files.
        if kind == Kind::Archive && Folder(top).is_old_c() {
            project
                .build
                .push(r#"env.CFLAGS = "-fcommon" # these sources are older than GCC 10"#.into());
        }
        project
            .build
            .extend((!inner.is_empty()).then(|| format!("start-dir = {}", quoted(inner))));
        Some(project)
    });
    let doubt =
        "no build system was recognized, so the recipe installs the files as they are".into();
    found.unwrap_or(Project {
        doubts: vec![doubt],
        ..block("Tarball", &[])
    })
}

pub fn of_wheels(name: &str) -> Project {
    let doubt = "this release has only wheels; `rbuild lock` pins their checksums".into();
    Project {
        doubts: vec![doubt],
        ..block(
            "Pip",
            &[&format!(r#"requirements = ["{name}=={{{{ version }}}}"]"#)],
        )
    }
}

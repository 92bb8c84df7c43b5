//! Where each library that an install needs will come from, worked out as the loader would.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use glob::Pattern;
use rbuild_model::environment::{Environment, is_system_prefix, system_library_folders};
use rbuild_model::error::count;
use rbuild_model::files;
use rbuild_model::spec::Spec;
use rbuild_plan::plan::Provided;
use rbuild_plan::tree;

use super::{Finding, Subject, unless_faulty};
use crate::elf::{self, Dynamic};

/// glibc and the compilers' runtimes.
const RUNTIMES: &[&str] = &[
    "ld-linux*",
    "ld64.so*",
    "libc.so*",
    "libm.so*",
    "libmvec.so*",
    "libdl.so*",
    "librt.so*",
    "libpthread.so*",
    "libutil.so*",
    "libresolv.so*",
    "libanl.so*",
    "libnsl.so*",
    "libcrypt.so*",
    "libgcc_s.so*",
    "libstdc++.so*",
    "libgfortran.so*",
    "libquadmath.so*",
    "libgomp.so*",
    "libatomic.so*",
    "libomp.so*",
];
/// These come with the GPU driver, so a build host may lack them. A stub without a soname gives the short names.
const DRIVERS: &[&str] = &[
    "libcuda.so.1",
    "libcuda.so",
    "libnvidia-ml.so.1",
    "libnvidia-ml.so",
];
const OWN: &str = "the install";

#[derive(Default)]
pub struct Audit {
    files: usize,
    /// The labels of the dependencies that libraries come from, and the libraries from the host.
    providers: BTreeSet<String>,
    from_host: BTreeSet<String>,
    /// Those of the host's that only a bare `*` allows.
    unnamed: BTreeSet<String>,
    wrong_libraries: Vec<String>,
    wrong_run_paths: Vec<String>,
    unbound: Vec<String>,
    /// What a lenient audit reports without failing.
    excused_libraries: Vec<String>,
    excused_run_paths: Vec<String>,
}

struct Auditor<'a> {
    /// With its links resolved.
    prefix: PathBuf,
    dependencies: Vec<(&'a Provided, Vec<PathBuf>)>,
    /// What other tools' modules load: each label, and its folder with the links resolved.
    behind: Vec<(&'a str, PathBuf)>,
    /// The library folders of the install and its dependencies, each with its owner's label.
    offered: Vec<(String, PathBuf)>,
    library_path: Vec<PathBuf>,
    allowed: Vec<Pattern>,
    /// Whether any other library may come from the host too, unless the stack has one of its name.
    allows_unlisted: bool,
    build_folder: &'a Path,
    /// For a lenient audit, the folders whose files it judges.
    judged: Option<Vec<PathBuf>>,
    /// The library that the loader would find at each path.
    found: HashMap<PathBuf, Option<PathBuf>>,
    /// The symbol versions that each of those defines.
    versions: HashMap<PathBuf, Vec<String>>,
    audit: Audit,
}

/// Whether a dependency in a prefix such as `/usr` names the library as one of its own.
fn claims(provided: &Provided, library: &str) -> bool {
    let mut patterns = provided
        .libraries
        .iter()
        .flat_map(|pattern| Pattern::new(pattern));
    provided.is_in_system_prefix() && patterns.any(|pattern| pattern.matches(library))
}

fn is_stub(path: &Path) -> bool {
    path.ends_with("stubs") || files::parent(path).ends_with("stubs")
}

fn holds_stubs(folder: &Path) -> bool {
    folder.ends_with("stubs")
        || folder
            .canonicalize()
            .is_ok_and(|real| real.ends_with("stubs"))
}

fn first_of(remarks: &[String], title: &str) -> Option<String> {
    let more = if remarks.len() > 1 {
        format!(", and {} more", remarks.len() - 1)
    } else {
        String::new()
    };
    remarks
        .first()
        .map(|first| format!("; {title}: {first}{more}"))
}

/// With their links resolved.
fn judged_folders(spec: &Spec, prefix: &Path) -> Vec<PathBuf> {
    let usual = ["bin", "lib", "lib64"].map(String::from);
    let listed = if spec.sanity.linked_dirs.is_empty() {
        &usual[..]
    } else {
        &spec.sanity.linked_dirs
    };
    listed
        .iter()
        .filter_map(|folder| prefix.join(folder).canonicalize().ok())
        .collect()
}

impl Audit {
    pub fn run(subject: &Subject) -> Self {
        let mut all = elf::files_under(subject.prefix()).peekable();
        if all.peek().is_none() {
            return Self::default();
        }
        let mut auditor = Auditor::new(subject, &subject.environment());
        for (path, dynamic) in all {
            let name = path.strip_prefix(subject.prefix()).unwrap_or(&path);
            match dynamic {
                Ok(dynamic) => auditor.file(name, &dynamic),
                Err(cause) => {
                    let fault = format!("{} cannot be read: {cause}", name.display());
                    auditor.faults_of(name).push(fault);
                }
            }
        }
        auditor.audit
    }

    pub fn has_subjects(&self) -> bool {
        self.files > 0 || !self.wrong_libraries.is_empty()
    }

    pub fn unnamed_host_libraries(&self) -> &BTreeSet<String> {
        &self.unnamed
    }

    pub fn needed(&self) -> Finding {
        let list = |what: &str, names: &BTreeSet<String>| {
            (!names.is_empty()).then(|| {
                format!(
                    "; {what}: {}",
                    Vec::from_iter(names.iter().cloned()).join(", ")
                )
            })
        };
        let lists = [
            list("from dependencies", &self.providers),
            list("from the host", &self.from_host),
        ];
        let excused = first_of(&self.excused_libraries, "not judged outside bin and lib");
        self.finding(
            &self.wrong_libraries,
            &lists
                .into_iter()
                .flatten()
                .chain(excused)
                .collect::<String>(),
        )
    }

    pub fn run_paths(&self) -> Finding {
        let excused = first_of(&self.excused_run_paths, "not judged");
        let clean = "; no run path leads to a build folder or to stubs";
        self.finding(&self.wrong_run_paths, excused.as_deref().unwrap_or(clean))
    }

    pub fn bound(&self) -> Finding {
        if self.files == 0 {
            return Err("the install has no ELF file".into());
        }
        self.finding(&self.unbound, "; DT_RPATH finds each library of the stack")
    }

    fn finding(&self, faults: &[String], summary: &str) -> Finding {
        unless_faulty(faults, count(self.files, "ELF file") + summary)
    }
}

impl<'a> Auditor<'a> {
    fn new(subject: &'a Subject, environment: &Environment) -> Self {
        let Subject {
            plan,
            id,
            instructions,
            receipt,
            ..
        } = *subject;
        let prefix = subject
            .prefix()
            .canonicalize()
            .unwrap_or(subject.prefix().into());
        let of_install =
            tree::library_folders(&prefix).map(|folder| (OWN.into(), prefix.join(folder)));
        let theirs = instructions.dependencies.iter().flat_map(|provided| {
            provided
                .run_paths()
                .map(|folder| (provided.label.clone(), folder.clone()))
        });
        let dependencies = instructions.dependencies.iter().map(|provided| {
            let places = provided.root.iter().chain(&provided.libdirs);
            (
                provided,
                places
                    .filter_map(|folder| folder.canonicalize().ok())
                    .collect(),
            )
        });
        // Which libraries a filtered dependency has cannot be known, so any of the host's may be one.
        let mut loaded = plan.run_closure(id).into_iter().chain([id]);
        let has_filtered = loaded.any(|at| !plan.filtered(at).is_empty());
        let allows_any = instructions.spec.conventions().checks.allow_host_libraries;
        let lists = [
            &instructions.block.system_libraries(),
            &instructions.spec.sanity.system_libraries,
            &instructions.settings().system_libraries,
            &receipt.system_libraries,
        ];
        let listed = lists.into_iter().flatten().map(String::as_str);
        let allowed = listed.chain(RUNTIMES.iter().copied());
        Self {
            prefix: prefix.clone(),
            dependencies: dependencies.collect(),
            behind: (instructions
                .dependencies
                .iter()
                .flat_map(|provided| &provided.behind))
            .filter(|(_, root)| !is_system_prefix(root))
            .filter_map(|(label, root)| Some((&**label, root.canonicalize().ok()?)))
            .collect(),
            offered: of_install.chain(theirs).collect(),
            library_path: environment
                .entries("LD_LIBRARY_PATH")
                .map(PathBuf::from)
                .collect(),
            allowed: allowed
                .filter_map(|pattern| Pattern::new(pattern).ok())
                .collect(),
            build_folder: &receipt.build_folder,
            judged: (instructions.spec.conventions().checks.audit_is_lenient)
                .then(|| judged_folders(instructions.spec, &prefix)),
            allows_unlisted: has_filtered || allows_any,
            found: HashMap::new(),
            versions: HashMap::new(),
            audit: Audit::default(),
        }
    }

    fn judges(&self, file: &Path) -> bool {
        let folder = self.prefix.join(files::parent(file));
        self.judged
            .as_ref()
            .is_none_or(|judged| judged.contains(&folder))
    }

    fn faults_of(&mut self, file: &Path) -> &mut Vec<String> {
        match self.judges(file) {
            true => &mut self.audit.wrong_libraries,
            false => &mut self.audit.excused_libraries,
        }
    }

    /// Without those in the build folder, which is gone by the time that users come.
    fn lasting_run_paths(&mut self, file: &Path, mut folders: Vec<PathBuf>) -> Vec<PathBuf> {
        let is_lenient = self.judged.is_some();
        // The loader ignores a run path that is empty as a whole.
        if folders == [PathBuf::new()] {
            return Vec::new();
        }
        folders.retain(|folder| {
            let is_passing = self.is_in_build_folder(folder);
            let has_stubs = holds_stubs(folder);
            let is_relative = folder.is_relative();
            let why = if is_passing {
                "is in the build folder; have the build link without it, in CMake by -DCMAKE_SKIP_BUILD_RPATH=ON"
            } else if is_relative {
                "is relative, and so is searched from wherever a user stands; link with a whole path, or a quoted $ORIGIN"
            } else {
                "holds stubs of driver libraries; name that folder with -L alone"
            };
            let is_unsafe = has_stubs || is_relative;
            let fault = format!(
                "{} has the run path {}, which {why}",
                file.display(),
                if folder.as_os_str().is_empty() { Path::new("\"\"") } else { folder }.display()
            );
            // CMake pads a run path in the build folder with empty entries.
            let is_padding = folder.as_os_str().is_empty();
            if ((is_passing || is_padding) && is_lenient) || (is_unsafe && !self.judges(file)) {
                self.audit.excused_run_paths.push(fault);
            } else if is_passing || is_unsafe {
                self.audit.wrong_run_paths.push(fault);
            }
            !(is_passing && is_lenient)
        });
        folders
    }

    fn file(&mut self, file: &Path, dynamic: &Dynamic) {
        self.audit.files += 1;
        let path = self.prefix.join(file);
        let name = file.display();
        let [rpath, runpath] = [&dynamic.rpath, &dynamic.runpath]
            .map(|run_path| self.lasting_run_paths(file, elf::expand(run_path, &path)));

        // The loader ignores DT_RPATH in a file that has DT_RUNPATH.
        let rpath = if dynamic.runpath.is_empty() {
            rpath
        } else {
            Vec::new()
        };
        let later = [&self.library_path[..], &runpath, system_library_folders()].concat();
        for library in &dynamic.needed {
            let bound = self.search(dynamic.places(library, &rpath));
            let found = bound
                .clone()
                .or_else(|| self.search(dynamic.places(library, &later)));
            let origin = self.classify(library, found.as_deref()).and_then(|origin| {
                let needed = dynamic.needed_versions.get(library).zip(found);
                needed.map_or(Ok(()), |(needed, path)| self.check_versions(needed, path))?;
                Ok(origin)
            });
            match origin {
                Ok(Origin::Stack) if bound.is_none() => {
                    self.audit
                        .unbound
                        .push(format!("{name} has no DT_RPATH to {library}"));
                }
                Ok(_) => {}
                Err(fault) => self
                    .faults_of(file)
                    .push(format!("{name} needs {library}, {fault}")),
            }
        }
    }

    fn check_versions(&mut self, needed: &[String], library: PathBuf) -> Result<(), String> {
        let read = |path: &PathBuf| elf::read(path).ok().flatten();
        let known = self.versions.entry(library.clone());
        let defined = known.or_insert_with_key(|path| read(path).unwrap_or_default().versions);
        // The loader takes a library that has no versions at all.
        match needed
            .iter()
            .find(|version| !defined.is_empty() && !defined.contains(version))
        {
            Some(version) => Err(format!(
                "and gets {}, which lacks {version}",
                library.display()
            )),
            None => Ok(()),
        }
    }

    /// The first library of this file name in the stack, and its owner's label.
    fn offer(&self, name: &str) -> Option<(String, PathBuf)> {
        let mut folders = self.offered.iter();
        folders.find_map(|(label, folder)| {
            Some((label.clone(), folder.join(name).canonicalize().ok()?))
        })
    }

    fn is_in_build_folder(&self, folder: &Path) -> bool {
        let real = folder.canonicalize().unwrap_or(folder.into());
        folder.starts_with(self.build_folder)
            || self
                .build_folder
                .canonicalize()
                .is_ok_and(|top| real.starts_with(top))
    }

    fn search(&mut self, places: Vec<PathBuf>) -> Option<PathBuf> {
        let is_loadable = |real: &PathBuf| elf::read(real).is_ok_and(|elf| elf.is_some());
        places
            .into_iter()
            .filter(|place| place.is_absolute())
            .find_map(|place| {
                let known = self.found.entry(place);
                known
                    .or_insert_with_key(|path| path.canonicalize().ok().filter(is_loadable))
                    .clone()
            })
    }

    fn classify(&mut self, library: &str, found: Option<&Path>) -> Result<Origin, String> {
        let path = match found {
            Some(path) if is_stub(path) => {
                return Err(format!("and gets the stub {}", path.display()));
            }
            _ if DRIVERS.contains(&library) => return Ok(self.note_host_library(library)),
            Some(path) if path.starts_with(&self.prefix) => return Ok(Origin::Stack),
            Some(path) => path,
            None => return Err("which is not found; is a run-time dependency missing?".into()),
        };
        if let Some((label, _)) = self.behind.iter().find(|(_, root)| path.starts_with(root)) {
            self.audit.providers.insert((*label).into());
            return Ok(Origin::Stack);
        }
        let within = |places: &[PathBuf]| places.iter().any(|place| path.starts_with(place));
        let mut own_prefixes = self
            .dependencies
            .iter()
            .filter(|(provided, _)| !provided.is_in_system_prefix());
        if let Some((provided, _)) = own_prefixes.find(|(_, places)| within(places)) {
            self.audit.providers.insert(provided.label.clone());
            return Ok(Origin::Stack);
        }
        let is_listed = self.allowed.iter().any(|pattern| pattern.matches(library));
        // The host's may be of another release, which shares only the name that the linker looks for.
        let for_linker = library.split_once(".so.").filter(|_| !is_listed);
        match self
            .offer(library)
            .or_else(|| self.offer(&format!("{}.so", for_linker?.0)))
        {
            Some((label, intended)) if intended != path => {
                return Err(format!(
                    "and gets {} in place of the one in {label}",
                    path.display()
                ));
            }
            // A wrapper, such as OpenSSL's, is made of links to the host's libraries.
            Some((label, _)) if label != OWN => {
                self.audit.providers.insert(label);
                return Ok(Origin::Host);
            }
            _ => {}
        }
        let mut allowing = self
            .allowed
            .iter()
            .filter(|pattern| pattern.matches(library));
        if is_listed && allowing.all(|pattern| pattern.as_str() == "*") {
            self.audit.unnamed.insert(library.into());
        }
        if is_listed || self.allows_unlisted {
            return Ok(self.note_host_library(library));
        }
        match self
            .dependencies
            .iter()
            .find(|(provided, _)| claims(provided, library))
        {
            Some((provided, _)) => {
                self.audit.providers.insert(provided.label.clone());
                Ok(Origin::Host)
            }
            None => Err(format!(
                "and gets {}, which no dependency provides; add one, or list it in [sanity] system-libraries",
                path.display()
            )),
        }
    }

    fn note_host_library(&mut self, library: &str) -> Origin {
        self.audit.from_host.insert(library.into());
        Origin::Host
    }
}

/// Whether a library has a folder of its own that a run path could name.
enum Origin {
    Stack,
    Host,
}

//! Having the loader open each library of an install at its first try.
//!
//! Given only a library's name, the loader looks in each folder of the run path, and in up to twenty
//! folders below each for a build that suits the CPU. So the files get the whole paths of the
//! libraries that their run paths lead to. They keep their run paths for `dlopen`.
//!
//! The host's and externals' libraries keep their plain names, because they lie elsewhere on another
//! node or after an upgrade, and a module may bring newer ones. See `glibc` for the commonest of those.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};

use rbuild_model::environment::{Environment, is_system_prefix};
use rbuild_model::error::Result;
use rbuild_plan::plan::Instructions;

use super::glibc::Glibc;
use crate::elf::{self, Dynamic, Text};
use crate::process;

/// Makes the files of an install name their libraries by path. `loaded` is what its module gives.
/// `linked_with` are the run paths that rbuild has given the linker.
pub fn bind(
    instructions: &Instructions,
    loaded: &Environment,
    linked_with: &[String],
) -> Result<()> {
    let is_wanted = instructions.spec.build.library_paths != Some(false);
    let mut binder = None;
    for (path, dynamic) in elf::files_under(&instructions.prefix) {
        process::check_signal()?;
        let Ok(mut dynamic) = dynamic else { continue };
        // `LDFLAGS` asks for DT_RPATH, but some Makefiles ignore it, and `mpicc` and PMIx's
        // pkg-config file add `--enable-new-dtags` after it.
        let is_ours = |folder: &String| linked_with.contains(folder);
        if dynamic.rpath.is_empty() && dynamic.runpath.iter().any(is_ours) {
            dynamic.turn_runpath_into_rpath(&path)?;
        }
        // DT_RUNPATH is there to let `LD_LIBRARY_PATH` choose.
        let is_fixed = dynamic.runpath.is_empty() && !dynamic.rpath.is_empty();
        if is_wanted && is_fixed && !checks_itself(&path) {
            let binder = binder.get_or_insert_with(|| Binder::new(instructions, loaded));
            binder.bind(&path, &dynamic)?;
        }
    }
    Ok(())
}

/// In FIPS mode, such a library refuses to work unless it has the checksum that its build recorded.
fn checks_itself(library: &Path) -> bool {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    let sums = [
        library.with_extension("chk"),
        library.with_file_name(format!(".{name}.hmac")),
    ];
    library.ends_with("ossl-modules/fips.so") || sums.iter().any(|sum| sum.exists())
}

struct Binder<'a> {
    /// The folder of the install and of each that it was built on: with its links resolved, and as users name it.
    installs: HashMap<PathBuf, &'a Path>,
    software: &'a Path,
    build_folder: &'a Path,
    glibc: Option<Glibc<'a>>,
    /// Whether the loader would take the file at each path.
    is_library: HashMap<PathBuf, bool>,
}

impl<'a> Binder<'a> {
    fn new(instructions: &'a Instructions, loaded: &Environment) -> Self {
        let plan = instructions.plan;
        let packages = plan.items.iter().map(|item| &item.package);
        let externals = packages.filter(|package| package.module_name().is_none());
        let externals = Vec::from_iter(externals.map(|package| package.label()));
        let roots = (instructions.loaded())
            .filter(|provided| !externals.contains(&provided.label))
            .flat_map(|provided| {
                let behind = provided.behind.iter().map(|(_, root)| root);
                provided.root.iter().chain(behind)
            })
            .chain([&instructions.prefix])
            .filter(|root| !is_system_prefix(root));
        Self {
            installs: (roots.filter_map(|root| Some((root.canonicalize().ok()?, &**root))))
                .collect(),
            software: &plan.tree.software,
            build_folder: &instructions.folder,
            glibc: Glibc::for_build(plan.tree, loaded),
            is_library: HashMap::new(),
        }
    }

    fn bind(&mut self, path: &Path, dynamic: &Dynamic) -> Result<()> {
        // A vendor's file names no install, and stays as it came.
        let names_install = |folder: &String| {
            let mut above = Path::new(folder).ancestors();
            above.any(|top| {
                top == self.software || self.installs.values().any(|install| *install == top)
            })
        };
        if !dynamic.rpath.iter().any(names_install) {
            return Ok(());
        }
        let folders = elf::expand(&dynamic.rpath, path);
        let mut paths = BTreeMap::new();
        let mut has_own_glibc = false;
        for name in (dynamic.needed.iter()).filter(|name| !dynamic.paths.contains_key(*name)) {
            let Some(at) = self.search(name, &folders) else {
                continue;
            };
            has_own_glibc |= Glibc::has(name);
            // `$ORIGIN` keeps a running job's Python package with the libraries of its own build.
            if dynamic.rpath[at].starts_with('/') {
                let found = self.in_install(&folders[at], name);
                paths.extend(found.map(|found| (&**name, found)));
            }
        }
        let mut first = None;
        if let Some(glibc) = self.glibc.as_ref().filter(|glibc| glibc.suits(dynamic)) {
            let links = glibc.links()?;
            first = (!has_own_glibc && !folders.contains(&links)).then_some(links);
        }
        if paths.is_empty() && first.is_none() {
            return Ok(());
        }
        // A file that cannot be rewritten finds the same libraries, only more slowly.
        elf::rewrite(path, |text| match text {
            Text::Library(name) => paths.get(name).cloned(),
            Text::RunPath(old) => Some(format!("{}:{old}", first.as_ref()?.display())),
        })
        .map(drop)
    }

    /// Which of the folders will give users the library.
    fn search(&mut self, name: &str, folders: &[PathBuf]) -> Option<usize> {
        folders.iter().position(|folder| {
            let known = self.is_library.entry(folder.join(name));
            folder.is_absolute()
                && !folder.starts_with(self.build_folder)
                && *known.or_insert_with_key(|path| matches!(elf::read(path), Ok(Some(_))))
        })
    }

    /// The lasting path of a library that is an install's own file, and the same for every CPU.
    fn in_install(&self, folder: &Path, name: &str) -> Option<String> {
        let owner = |path: &Path| {
            let real = path.canonicalize().ok()?;
            let (top, root) =
                (real.ancestors()).find_map(|top| self.installs.get_key_value(top))?;
            Some((*root, real.strip_prefix(top).ok()?.to_owned()))
        };
        // A wrapper, such as OpenSSL's, is made of links to the host's libraries.
        let (_, file) = owner(&folder.join(name))?;
        let (root, inner) = owner(folder)?;
        if file.iter().any(|part| part == "stubs") || folder.join("glibc-hwcaps").exists() {
            return None;
        }
        // All files are to use one spelling, by which the loader knows a library that a rebuild has since replaced.
        let is_plain = folder.components().all(|part| part != Component::ParentDir);
        let inner = folder
            .strip_prefix(root)
            .ok()
            .filter(|_| is_plain)
            .unwrap_or(&inner);
        let path = PathBuf::from_iter(root.join(inner).join(name).components());
        path.into_os_string().into_string().ok()
    }
}

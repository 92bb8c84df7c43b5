//! What an ELF file tells the loader. `rewriting` and `layout` change that.

mod layout;
mod rewriting;

pub use layout::Layout;
pub use rewriting::{Text, rewrite};

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use object::elf::{self, Dyn64, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{NativeEndian, ReadCache};
use rbuild_model::error::Result;
use rbuild_model::files;
use walkdir::WalkDir;

const MACHINE: elf::Machine = if cfg!(target_arch = "aarch64") {
    elf::EM_AARCH64
} else if cfg!(target_arch = "powerpc64") {
    elf::EM_PPC64
} else if cfg!(target_arch = "riscv64") {
    elf::EM_RISCV
} else {
    elf::EM_X86_64
};

#[derive(Debug, Default)]
pub struct Dynamic {
    pub soname: Option<String>,
    /// The file names of its libraries.
    pub needed: Vec<String>,
    /// For those of them that it names by a path, that path.
    pub paths: BTreeMap<String, PathBuf>,
    /// Only a program names one.
    pub loader: Option<PathBuf>,
    pub rpath: Vec<String>,
    pub runpath: Vec<String>,
    /// The symbol versions that it defines, such as `GLIBC_2.34`.
    pub versions: Vec<String>,
    /// For each library, the symbol versions that the file cannot start without.
    pub needed_versions: BTreeMap<String, Vec<String>>,
    /// Where in the file the DT_RUNPATH entry is.
    runpath_entry: Option<u64>,
}

impl Dynamic {
    /// The files that the loader would try for a library, given these folders.
    pub fn places<'a>(
        &self,
        library: &str,
        folders: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Vec<PathBuf> {
        match self.paths.get(library) {
            Some(path) => vec![path.clone()],
            None => Vec::from_iter(folders.into_iter().map(|folder| folder.join(library))),
        }
    }

    /// The folders of its run paths, if it lies at `path`.
    pub fn folders(&self, path: &Path) -> Vec<PathBuf> {
        expand(&[&self.rpath[..], &self.runpath].concat(), path)
    }

    /// For the file at `path`. The two entries differ only in their tag.
    pub fn turn_runpath_into_rpath(&mut self, path: &Path) -> Result<()> {
        let Some(position) = self.runpath_entry.take() else {
            return Ok(());
        };
        self.rpath = std::mem::take(&mut self.runpath);
        rewriting::patch(path, &[(position, elf::DT_RPATH.0.to_ne_bytes().into())])
    }
}

fn file_name(library: &str) -> String {
    library.rsplit('/').next().unwrap_or(library).into()
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// `None` for a file that this host's loader would not take: no ELF, GPU code, another CPU's.
pub fn read(path: &Path) -> io::Result<Option<Dynamic>> {
    let mut file = File::open(path)?;
    let mut magic = [0; 4];
    if file.read_exact(&mut magic).is_err() || magic != elf::ELFMAG {
        return Ok(None);
    }
    let data = &ReadCache::new(file);
    let Ok(header) = FileHeader64::<NativeEndian>::parse(data) else {
        return Ok(None);
    };
    let is_loadable = [elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(NativeEndian));
    if header.endian().is_err() || header.e_machine(NativeEndian) != MACHINE || !is_loadable {
        return Ok(None);
    }
    let parse = || -> object::Result<Dynamic> {
        let sections = header.sections(NativeEndian, data)?;
        let table = sections.dynamic_table(NativeEndian, data)?;
        let section = sections
            .iter()
            .find(|section| section.sh_type(NativeEndian) == elf::SHT_DYNAMIC);
        let mut dynamic = Dynamic::default();
        for segment in header.program_headers(NativeEndian, data)? {
            if let Some(loader) = segment.interpreter(NativeEndian, data)? {
                dynamic.loader = Some(lossy(loader).into());
            }
        }
        for (position, entry) in table.iter().enumerate() {
            let text = || table.string(entry).map(lossy);
            let folders = || text().map(|list| list.split(':').map(String::from).collect());
            match entry.tag {
                elf::DT_SONAME => dynamic.soname = Some(text()?),
                elf::DT_NEEDED => {
                    let named = text()?;
                    dynamic.needed.push(file_name(&named));
                    if named.contains('/') {
                        let place = expand(std::slice::from_ref(&named), path).remove(0);
                        dynamic.paths.insert(file_name(&named), place);
                    }
                }
                elf::DT_RPATH => dynamic.rpath = folders()?,
                elf::DT_RUNPATH => {
                    dynamic.runpath = folders()?;
                    let within = (position * size_of::<Dyn64<NativeEndian>>()) as u64;
                    dynamic.runpath_entry =
                        section.map(|section| section.sh_offset(NativeEndian) + within);
                }
                _ => {}
            }
        }
        if let Some((definitions, names)) = sections.gnu_verdef(NativeEndian, data)? {
            let names = sections.strings(NativeEndian, data, names)?;
            for definition in definitions {
                if let Some(first_name) = definition?.1.next()? {
                    dynamic
                        .versions
                        .push(lossy(first_name.name(NativeEndian, names)?));
                }
            }
        }
        if let Some((needs, names)) = sections.gnu_verneed(NativeEndian, data)? {
            let names = sections.strings(NativeEndian, data, names)?;
            for need in needs {
                let (library, mut versions) = need?;
                let library = file_name(&lossy(library.file(NativeEndian, names)?));
                let needed = dynamic.needed_versions.entry(library).or_default();
                while let Some(version) = versions.next()? {
                    if version.vna_flags.get(NativeEndian).0 & elf::VER_FLG_WEAK.0 == 0 {
                        needed.push(lossy(version.name(NativeEndian, names)?));
                    }
                }
            }
        }
        Ok(dynamic)
    };
    parse().map(Some).map_err(io::Error::other)
}

/// The libraries that a file names. One that cannot be loaded or read has none.
pub fn needed(path: &Path) -> Vec<String> {
    read(path).ok().flatten().unwrap_or_default().needed
}

/// The dynamic symbols of a file.
#[derive(Default)]
pub struct Symbols {
    pub defined: HashSet<String>,
    /// Those that it cannot do without.
    pub needed: Vec<String>,
    /// A program's variables. The loader fills each that the program has taken over from a library.
    pub maybe_copied: Vec<String>,
}

/// A file that cannot be read has none.
pub fn symbols(path: &Path) -> Symbols {
    let read = |data: &ReadCache<File>| -> object::Result<Symbols> {
        let sections = FileHeader64::<NativeEndian>::parse(data)?.sections(NativeEndian, data)?;
        let is_program = sections.section_by_name(NativeEndian, b".interp").is_some();
        let table = sections.symbols(NativeEndian, data, elf::SHT_DYNSYM)?;
        // One read for all names, where the table would make one for each.
        let names = sections
            .section(table.string_section())?
            .data(NativeEndian, data)?;
        let names: object::StringTable = object::StringTable::new(names);
        let mut symbols = Symbols::default();
        for symbol in table.iter().filter(|symbol| !symbol.is_local()) {
            let name = lossy(symbol.name(NativeEndian, names)?);
            if symbol.is_undefined(NativeEndian) {
                symbols.needed.extend((!symbol.is_weak()).then_some(name));
                continue;
            } else if is_program && !symbol.is_weak() && symbol.st_type() == elf::STT_OBJECT {
                symbols.maybe_copied.push(name.clone());
            }
            symbols.defined.insert(name);
        }
        Ok(symbols)
    };
    File::open(path)
        .ok()
        .and_then(|file| read(&ReadCache::new(file)).ok())
        .unwrap_or_default()
}

/// Whether the file defines a dynamic symbol.
pub fn exports(path: &Path, name: &str) -> bool {
    symbols(path).defined.contains(name)
}

/// The folders of a run path of the file at `path`.
pub fn expand(run_path: &[String], path: &Path) -> Vec<PathBuf> {
    let origin = files::parent(path).to_string_lossy();
    run_path
        .iter()
        .map(|folder| {
            folder
                .replace("${ORIGIN}", &origin)
                .replace("$ORIGIN", &origin)
                .into()
        })
        .collect()
}

/// The folder in which `file` by itself finds the library whose name starts with `library`.
pub fn bound_folder(file: &Path, library: &str) -> Option<PathBuf> {
    let dynamic = read(file).ok()??;
    let name = dynamic
        .needed
        .iter()
        .find(|name| name.starts_with(library))?;
    let places = dynamic.places(name, &dynamic.folders(file));
    let found = places.iter().find(|place| place.exists())?;
    Some(files::parent(found).into())
}

/// Each ELF file under `top`, or why it could not be read.
pub fn files_under(top: &Path) -> impl Iterator<Item = (PathBuf, io::Result<Dynamic>)> {
    WalkDir::new(top)
        .sort_by_file_name()
        .into_iter()
        .filter_map(|entry| match entry {
            Ok(entry) if entry.file_type().is_file() => {
                Some((entry.path().into(), read(entry.path()).transpose()?))
            }
            Ok(_) => None,
            Err(cause) => Some((
                cause.path().unwrap_or(Path::new("")).into(),
                Err(cause.into()),
            )),
        })
}

//! The dynamic section of an ELF file.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::elf::{self, Dyn64, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{NativeEndian, ReadCache};
use rbuild_model::error::{OnPath, Result};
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
    pub needed: Vec<String>,
    pub rpath: Vec<String>,
    pub runpath: Vec<String>,
    /// The symbol versions that it defines, such as `GLIBC_2.34`.
    pub versions: Vec<String>,
    /// For each library, the symbol versions that the file cannot start without.
    pub needed_versions: BTreeMap<String, Vec<String>>,
    /// Where in the file the DT_RUNPATH entry is.
    runpath_entry: Option<u64>,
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
        for (position, entry) in table.iter().enumerate() {
            let text = || table.string(entry).map(lossy);
            let folders = || text().map(|list| list.split(':').map(String::from).collect());
            match entry.tag {
                elf::DT_SONAME => dynamic.soname = Some(text()?),
                elf::DT_NEEDED => dynamic.needed.push(text()?),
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
                let library = lossy(library.file(NativeEndian, names)?);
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

/// The folder in which the run path of `file` finds the library whose name starts with `library`.
pub fn bound_folder(file: &Path, library: &str) -> Option<PathBuf> {
    let dynamic = read(file).ok()??;
    let name = dynamic
        .needed
        .iter()
        .find(|name| name.starts_with(library))?;
    let folders = expand(&[&dynamic.rpath[..], &dynamic.runpath].concat(), file);
    folders
        .into_iter()
        .find(|folder| folder.join(name).exists())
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

/// Turns DT_RUNPATH into DT_RPATH in the files that were linked with one of `run_paths`.
///
/// `LDFLAGS` asks for DT_RPATH, but some Makefiles ignore it, and `mpicc` and PMIx's pkg-config
/// file add `--enable-new-dtags` after it. The two entries differ only in their tag.
pub fn pin_run_paths(top: &Path, run_paths: &[String]) -> Result<()> {
    for (path, dynamic) in files_under(top) {
        let Ok(Dynamic {
            runpath,
            runpath_entry: Some(offset),
            rpath,
            ..
        }) = dynamic
        else {
            continue;
        };
        if rpath.is_empty() && runpath.iter().any(|folder| run_paths.contains(folder)) {
            let permissions = path.metadata().on("read", &path)?.permissions();
            files::grant_owner(&path, 0o200)?;
            let file = File::options().write(true).open(&path);
            file.and_then(|file| file.write_all_at(&elf::DT_RPATH.0.to_ne_bytes(), offset))
                .on("write", &path)?;
            fs::set_permissions(&path, permissions).on("change", &path)?;
        }
    }
    Ok(())
}

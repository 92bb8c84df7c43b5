//! Changing the run path of an ELF file in the room that the old one took.

use std::ops::Range;
use std::path::{Path, PathBuf};

use object::NativeEndian;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};

/// Positions are those in the file.
pub struct Layout {
    pub run_paths: Vec<RunPath>,
    /// The sections that the program can read, unlike those for debuggers.
    loaded: Vec<Range<usize>>,
}

pub struct RunPath {
    pub text: Range<usize>,
    /// The linker lets a symbol such as `lib` share the end of the text. This much is the text's alone.
    room: usize,
}

impl Layout {
    /// `None` for any other kind of file.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let sections = FileHeader64::<NativeEndian>::parse(bytes)
            .ok()?
            .sections(NativeEndian, bytes)
            .ok()?;
        let span = |section: &elf::SectionHeader64<NativeEndian>| {
            section
                .file_range(NativeEndian)
                .map(|(start, length)| start as usize..start.saturating_add(length) as usize)
        };
        let is_loaded =
            |section: &&elf::SectionHeader64<NativeEndian>| section.sh_addr(NativeEndian) != 0;
        let loaded: Vec<_> = sections.iter().filter(is_loaded).filter_map(span).collect();
        let mut run_paths = Vec::new();
        let table = sections.dynamic_table(NativeEndian, bytes).ok()?;
        let symbols = sections
            .symbols(NativeEndian, bytes, elf::SHT_DYNSYM)
            .ok()?;
        for entry in table
            .iter()
            .filter(|entry| [elf::DT_RPATH, elf::DT_RUNPATH].contains(&entry.tag))
        {
            let strings = span(sections.section(symbols.string_section()).ok()?)?;
            let offset = entry.val as usize;
            let length = table.string(entry).ok()?.len();
            let shared = symbols.iter().filter_map(|symbol| {
                (symbol.st_name(NativeEndian) as usize).checked_sub(offset + 1)
            });
            let start = strings.start + offset;
            run_paths.push(RunPath {
                text: start..start + length,
                room: shared.fold(length, usize::min),
            });
        }
        (!loaded.is_empty()).then_some(Self { run_paths, loaded })
    }

    pub fn is_loaded_data(&self, at: usize) -> bool {
        self.loaded.iter().any(|span| span.contains(&at))
            && !self
                .run_paths
                .iter()
                .any(|run_path| run_path.text.contains(&at))
    }
}

fn from_origin(folder: &Path, origin: &Path) -> PathBuf {
    let shared = origin
        .ancestors()
        .find(|above| folder.starts_with(above))
        .unwrap_or(Path::new("/"));
    let up = origin
        .iter()
        .skip(shared.iter().count())
        .map(|_| "..".as_ref());
    ["$ORIGIN".as_ref()]
        .into_iter()
        .chain(up)
        .chain(folder.iter().skip(shared.iter().count()))
        .collect()
}

impl RunPath {
    /// Writes `new` as it is, or else with its folders under `tree` relative to `origin`. `None` if neither fits.
    pub fn write(&self, bytes: &mut [u8], new: &str, origin: &Path, tree: &Path) -> Option<()> {
        let shorten = |folder: &str| match Path::new(folder) {
            inside if inside.starts_with(tree) => from_origin(inside, origin).display().to_string(),
            _ => folder.into(),
        };
        let relative = Vec::from_iter(
            new.split(':')
                .map(shorten)
                .collect::<indexmap::IndexSet<_>>(),
        )
        .join(":");
        let fitting = [new, &relative]
            .into_iter()
            .find(|text| text.len() <= self.room)?;
        let place = bytes.get_mut(self.text.start..=self.text.start + self.room)?;
        place.fill(0);
        place[..fitting.len()].copy_from_slice(fitting.as_bytes());
        Some(())
    }
}

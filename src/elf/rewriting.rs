//! Giving an ELF file other library names and another run path, of any length.
//!
//! The dynamic string table is copied to a new segment at the end of the file, and the new texts
//! are added there. That segment needs one more program header. The room for it comes from sliding
//! the loader's tables, which follow the program headers, into the place that the strings have left.
//! No code or data moves, and only these few parts of the file are read.

use std::fs::{self, File};
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::Path;

use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, SectionHeader64, Sym64, Verneed};
use object::pod::{bytes_of, bytes_of_slice};
use object::read::elf::{FileHeader, SectionHeader};
use object::{NativeEndian, ReadCache, ReadRef, U32, U64};
use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;

const E: NativeEndian = NativeEndian;
type Segment = ProgramHeader64<NativeEndian>;
type Section = SectionHeader64<NativeEndian>;

/// The tables that only the dynamic section points to.
const TABLES: [(elf::SectionType, elf::DynamicTag); 6] = [
    (elf::SHT_HASH, elf::DT_HASH),
    (elf::SHT_GNU_HASH, elf::DT_GNU_HASH),
    (elf::SHT_DYNSYM, elf::DT_SYMTAB),
    (elf::SHT_GNU_VERSYM, elf::DT_VERSYM),
    (elf::SHT_GNU_VERDEF, elf::DT_VERDEF),
    (elf::SHT_GNU_VERNEED, elf::DT_VERNEED),
];
/// How the names start of the other sections that no code points to.
const UNREFERENCED: [&str; 6] = [
    ".interp",
    ".note.gnu",
    ".note.ABI-tag",
    ".note.go",
    ".note.package",
    ".note.dlopen",
];

/// A text that tells the loader where to look.
#[derive(Clone, Copy)]
pub enum Text<'a> {
    Library(&'a str),
    RunPath(&'a str),
}

/// Bytes for a position in the file. A later one goes over an earlier one.
type Patch = (u64, Vec<u8>);

/// Replaces each text for which `new` has another. Returns false, and changes nothing, for a file
/// that a linker has not laid out in the usual way, or that has other data appended to it.
pub fn rewrite(path: &Path, new: impl Fn(Text) -> Option<String>) -> Result<bool> {
    let data = ReadCache::new(File::open(path).on("read", path)?);
    let Some(patches) = Image::read(&data).and_then(|image| image.rewritten(new)) else {
        return Ok(false);
    };
    patch(path, &patches).map(|()| true)
}

/// In place, so that hard links stay, and also where the permissions forbid writing.
pub(super) fn patch(path: &Path, patches: &[Patch]) -> Result<()> {
    let permissions = path.metadata().on("read", path)?.permissions();
    files::grant_owner(path, 0o200)?;
    let file = File::options().write(true).open(path).on("write", path)?;
    for (position, bytes) in patches {
        file.write_all_at(bytes, *position).on("write", path)?;
    }
    // Another administrator can write to the file, but cannot give it permissions.
    match path
        .metadata()
        .is_ok_and(|now| now.permissions() == permissions)
    {
        true => Ok(()),
        false => fs::set_permissions(path, permissions).on("change", path),
    }
}

/// The parts of a file that change.
struct Image<'a> {
    data: &'a ReadCache<File>,
    header: FileHeader64<NativeEndian>,
    segments: Vec<Segment>,
    sections: Vec<Section>,
    /// For each section, whether it may get another address.
    can_move: Vec<bool>,
    dynamic: Vec<Dyn64<NativeEndian>>,
    dynamic_at: u64,
    strings: Vec<u8>,
    /// The number of their section.
    strings_in: usize,
    /// For each library that versions are needed from: its position within their table, and its name.
    versioned: Vec<(u64, u32)>,
}

fn add(field: &mut U64<NativeEndian>, more: u64) {
    field.set(E, field.get(E).wrapping_add(more));
}

fn end_of(section: &Section) -> u64 {
    let range = section.file_range(E);
    range.map_or(0, |(start, size)| start.saturating_add(size))
}

impl<'a> Image<'a> {
    fn read(data: &'a ReadCache<File>) -> Option<Self> {
        let header = *FileHeader64::<NativeEndian>::parse(data).ok()?;
        let table = header.sections(E, data).ok()?;
        let sections = Vec::from_iter(table.iter().copied());
        let dynamic = sections
            .iter()
            .find(|section| section.sh_type(E) == elf::SHT_DYNAMIC)?;
        let strings_in = dynamic.sh_link(E) as usize;

        // A program finds an archive that has been appended to it by reading from the end.
        let end_of_headers = (header.e_shoff(E)).checked_add(size_of_val(&*sections) as u64)?;
        if data.len().ok()? != sections.iter().map(end_of).fold(end_of_headers, u64::max) {
            return None;
        }
        let can_move = |section: &Section| {
            let name = table.section_name(E, section).unwrap_or_default();
            TABLES.iter().any(|(kind, _)| *kind == section.sh_type(E))
                || (UNREFERENCED.iter()).any(|start| name.starts_with(start.as_bytes()))
        };
        let mut versioned = Vec::new();
        let mut within = 0;
        for need in (table.gnu_verneed(E, data).ok()?.into_iter()).flat_map(|(needs, _)| needs) {
            let (need, _) = need.ok()?;
            versioned.push((within, need.vn_file.get(E)));
            within += u64::from(need.vn_next.get(E));
        }
        Some(Self {
            data,
            header,
            segments: header.program_headers(E, data).ok()?.into(),
            can_move: sections.iter().map(can_move).collect(),
            dynamic: dynamic.data_as_array(E, data).ok()?.into(),
            dynamic_at: dynamic.sh_offset(E),
            strings: sections.get(strings_in)?.data(E, data).ok()?.into(),
            strings_in,
            versioned,
            sections,
        })
    }

    fn rewritten(mut self, new: impl Fn(Text) -> Option<String>) -> Option<Vec<Patch>> {
        self.replace_texts(new)?;
        let before = self.sections.clone();
        let old = before[self.strings_in];
        let mut patches = vec![(old.sh_offset(E), vec![0; old.sh_size(E) as usize])];
        let has_only_strings = |segment: &Segment| {
            (segment.p_offset.get(E), segment.p_memsz.get(E)) == (old.sh_offset(E), old.sh_size(E))
        };
        match self.segments.iter().position(has_only_strings) {
            // It has been rewritten before.
            Some(at) => _ = self.segments.remove(at),
            None => patches.push(self.make_room_for_segment()?),
        }
        patches.push(self.append_strings()?);
        patches.push(self.append_section_names()?);
        patches.extend(self.moved_symbols(&before)?);

        // The loader pairs the versions with their library by its name.
        let is_of_versions = |section: &&Section| section.sh_type(E) == elf::SHT_GNU_VERNEED;
        for table in self.sections.iter().filter(is_of_versions) {
            let field = table.sh_offset(E) + offset_of!(Verneed<NativeEndian>, vn_file) as u64;
            let named = |&(within, name): &(u64, u32)| (field + within, name.to_ne_bytes().into());
            patches.extend(self.versioned.iter().map(named));
        }
        (self.header.e_phnum).set(E, self.segments.len().try_into().ok()?);
        let whole = [
            (0, bytes_of(&self.header)),
            (self.header.e_phoff(E), bytes_of_slice(&self.segments)),
            (self.header.e_shoff(E), bytes_of_slice(&self.sections)),
            (self.dynamic_at, bytes_of_slice(&self.dynamic)),
        ];
        patches.extend(whole.map(|(position, bytes)| (position, bytes.into())));
        Some(patches)
    }

    fn replace_texts(&mut self, new: impl Fn(Text) -> Option<String>) -> Option<()> {
        let old_strings = self.strings.clone();
        let text_at = |start: u64| {
            let rest = old_strings.get(start as usize..)?;
            std::ffi::CStr::from_bytes_until_nul(rest)
                .ok()?
                .to_str()
                .ok()
        };
        for entry in &mut self.dynamic {
            let start = entry.d_val.get(E);
            let (old, text) = match entry.d_tag.get(E) {
                elf::DT_NEEDED => text_at(start).map(|old| (old, Text::Library(old)))?,
                elf::DT_RPATH | elf::DT_RUNPATH => {
                    text_at(start).map(|old| (old, Text::RunPath(old)))?
                }
                _ => continue,
            };
            let Some(replacement) = new(text) else {
                continue;
            };
            let moved_to = u32::try_from(self.strings.len()).ok()?;
            self.strings.extend(replacement.bytes().chain([0]));
            entry.d_val.set(E, moved_to.into());
            for (_, name) in &mut self.versioned {
                if text_at((*name).into()) == Some(old) {
                    *name = moved_to;
                }
            }
            // No old folder may stay named. A symbol such as `lib` can share what follows the last slash.
            let folders = old.rfind('/').unwrap_or(0);
            self.strings[start as usize..][..folders].fill(0);
        }
        Some(())
    }

    /// Slides all between the program headers and the strings.
    fn make_room_for_segment(&mut self) -> Option<Patch> {
        let strings = self.sections[self.strings_in];
        let start = (self.header.e_phoff(E)).checked_add(size_of_val(&*self.segments) as u64)?;
        let span = start..strings.sh_offset(E);
        let is_within = |section: &Section| span.contains(&section.sh_offset(E));
        let sliding =
            || (self.sections.iter().zip(&self.can_move)).filter(|(one, _)| is_within(one));
        let alignment = sliding()
            .map(|(section, _)| section.sh_addralign(E))
            .max()?;
        let distance = (size_of::<Segment>() as u64).checked_next_multiple_of(alignment)?;
        let holds_all = |segment: &Segment| {
            segment.p_type.get(E) == elf::PT_LOAD
                && segment.p_offset.get(E) == 0
                && segment.p_filesz.get(E) >= end_of(&strings)
        };
        let is_possible = sliding().all(|(_, can_move)| *can_move)
            && self.segments.iter().any(holds_all)
            && distance <= strings.sh_size(E);
        if !is_possible {
            return None;
        }

        for section in self.sections.iter_mut().filter(|one| is_within(one)) {
            add(&mut section.sh_offset, distance);
            add(&mut section.sh_addr, distance);
            let tag = TABLES.iter().find(|(kind, _)| *kind == section.sh_type(E));
            for entry in &mut self.dynamic {
                if tag.is_some_and(|(_, tag)| *tag == entry.d_tag.get(E)) {
                    add(&mut entry.d_val, distance);
                }
            }
        }
        for segment in &mut self.segments {
            if segment.p_type.get(E) == elf::PT_PHDR {
                add(&mut segment.p_filesz, size_of::<Segment>() as u64);
                add(&mut segment.p_memsz, size_of::<Segment>() as u64);
            } else if span.contains(&segment.p_offset.get(E)) {
                add(&mut segment.p_offset, distance);
                add(&mut segment.p_vaddr, distance);
                add(&mut segment.p_paddr, distance);
            }
        }
        let tables = self.data.read_bytes_at(start, span.end - start).ok()?;
        Some((start + distance, tables.into()))
    }

    /// Those for debuggers, such as `__abi_tag`, go with their sections.
    fn moved_symbols(&self, before: &[Section]) -> Option<Vec<Patch>> {
        let mut patches = Vec::new();
        for table in (self.sections.iter()).filter(|one| one.sh_type(E) == elf::SHT_SYMTAB) {
            let symbols: &[Sym64<NativeEndian>] = table.data_as_array(E, self.data).ok()?;
            for (number, symbol) in symbols.iter().enumerate() {
                let at = usize::from(symbol.st_shndx.get(E).0);
                let Some((now, then)) = self.sections.get(at).zip(before.get(at)) else {
                    continue;
                };
                if now.sh_addr != then.sh_addr {
                    let mut moved = *symbol;
                    add(
                        &mut moved.st_value,
                        now.sh_addr(E).wrapping_sub(then.sh_addr(E)),
                    );
                    let position = table.sh_offset(E) + (number * size_of_val(symbol)) as u64;
                    patches.push((position, bytes_of(&moved).into()));
                }
            }
        }
        Some(patches)
    }

    /// patchelf cannot change a program whose last section is its dynamic strings.
    fn append_section_names(&mut self) -> Option<Patch> {
        let offset = end_of(&self.sections[self.strings_in]);
        let number = self.header.shstrndx(E, self.data).ok()?;
        let section = self.sections.get_mut(number as usize)?;
        let names = section.data(E, self.data).ok()?;
        section.sh_offset.set(E, offset);
        Some((offset, names.into()))
    }

    /// In a segment above all others.
    fn append_strings(&mut self) -> Option<Patch> {
        let is_loaded = |segment: &Segment| segment.p_type.get(E) == elf::PT_LOAD;
        let at = self.segments.iter().rposition(is_loaded)?;
        let last = self.segments[at];
        let alignment = last.p_align.get(E);
        let offset = self.data.len().ok()?;
        let address = (last.p_vaddr.get(E).checked_add(last.p_memsz.get(E))?)
            .checked_next_multiple_of(alignment)?
            .checked_add(offset % alignment)?;
        let [offset, address, size] =
            [offset, address, self.strings.len() as u64].map(|value| U64::new(E, value));
        let segment = Segment {
            p_flags: U32::new(E, elf::PF_R),
            p_offset: offset,
            p_vaddr: address,
            p_paddr: address,
            p_filesz: size,
            p_memsz: size,
            ..last
        };
        self.segments.insert(at + 1, segment);
        let section = &mut self.sections[self.strings_in];
        (section.sh_offset, section.sh_addr, section.sh_size) = (offset, address, size);
        for entry in &mut self.dynamic {
            match entry.d_tag.get(E) {
                elf::DT_STRTAB => entry.d_val = address,
                elf::DT_STRSZ => entry.d_val = size,
                _ => {}
            }
        }
        Some((offset.get(E), self.strings.clone()))
    }
}

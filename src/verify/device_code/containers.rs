//! The targets in AMD's offload bundles and NVIDIA's fat binaries. Only headers are read, so the
//! time does not grow with the size of the kernels.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use object::elf::{ELFMAG, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{NativeEndian, ReadCache};

use super::target::{Capability, Scope, Target};

const BUNDLE: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE: &[u8; 4] = b"CCOB";
const FAT_BINARY: &[u8; 4] = &0xba55_ed50_u32.to_le_bytes();
/// Real bundles have a few dozen entries, with names of under a hundred bytes.
const MAX_ENTRIES: u64 = 4096;
const MAX_NAME: u64 = 4096;

/// The device code of an ELF file or a static library. Any other file has none.
pub fn targets_in(path: &Path) -> io::Result<BTreeSet<Target>> {
    let file = File::open(path)?;
    let mut found = BTreeSet::new();
    let data = &ReadCache::new(file.try_clone()?);
    let members = match ArchiveFile::parse(data) {
        Ok(archive) if !archive.is_thin() => archive
            .members()
            .flatten()
            .map(|member| member.file_range())
            .collect(),
        _ => vec![(0, file.metadata()?.len())],
    };
    for (start, size) in members {
        let mut magic = [0; 4];
        if file.read_exact_at(&mut magic, start).is_err() || magic != ELFMAG {
            continue;
        }
        let data = data.range(start, size);
        let table = FileHeader64::<NativeEndian>::parse(data).and_then(|header| {
            header
                .endian()
                .and_then(|endian| header.sections(endian, data))
        });
        let Ok(table) = table else { continue };
        for section in table.iter() {
            let name = table
                .section_name(NativeEndian, section)
                .unwrap_or_default();
            // A file of debugging symbols has the sections without their bytes.
            let Some((offset, size)) = section.file_range(NativeEndian) else {
                continue;
            };
            let from = start.saturating_add(offset);
            let bytes = Section {
                file: &file,
                rest: from..from.saturating_add(size),
            };
            match name {
                b".hip_fatbin" | b".nv_fatbin" | b"__nv_relfatbin" => bytes.read_all(&mut found)?,
                // Relocatable HIP code has a section for each target.
                _ => found.extend(name.strip_prefix(BUNDLE).and_then(amd_target)),
            }
        }
    }
    Ok(found)
}

/// The part of a section that has not been read.
#[derive(Clone)]
struct Section<'a> {
    file: &'a File,
    rest: Range<u64>,
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self
            .rest
            .end
            .saturating_sub(self.rest.start)
            .min(buffer.len() as u64);
        let read = self
            .file
            .read_at(&mut buffer[..size as usize], self.rest.start)?;
        self.rest.start += read as u64;
        Ok(read)
    }
}

fn bytes<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian
        .iter()
        .rev()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn damaged(what: &str) -> io::Error {
    io::Error::other(format!(
        "{what} is damaged, or of a format that this rbuild does not know"
    ))
}

impl Section<'_> {
    /// The linker joins one container for each source file, with zeros between them.
    fn read_all(mut self, found: &mut BTreeSet<Target>) -> io::Result<()> {
        loop {
            let mut ahead = [0; 4096];
            let read = self.clone().read(&mut ahead)?;
            let zeros = ahead[..read].iter().take_while(|&&byte| byte == 0).count();
            self.rest.start += zeros as u64;
            if read == 0 {
                return Ok(());
            } else if zeros == read {
                continue;
            }
            let size = match &bytes::<4>(&mut self.clone())? {
                FAT_BINARY => self.clone().fat_binary(found)?,
                COMPRESSED_BUNDLE => self.clone().compressed_bundle(found)?,
                _ => bundle(&mut self.clone(), found)?,
            };
            self.rest.start = self.rest.start.saturating_add(size.max(1));
            if self.rest.start > self.rest.end {
                return Err(damaged("the last container of device code"));
            }
        }
    }

    /// Returns its size, as the next two do.
    fn fat_binary(mut self, found: &mut BTreeSet<Target>) -> io::Result<u64> {
        const SHORTEST_ENTRY: u64 = 48;
        let start = self.rest.start;
        let header = bytes::<16>(&mut self)?;
        let size = number(&header[6..8]).saturating_add(number(&header[8..]));
        self.rest = start + number(&header[6..8])..start.saturating_add(size).min(self.rest.end);
        while !self.rest.is_empty() {
            let entry = bytes::<{ SHORTEST_ENTRY as usize }>(&mut self.clone())?;
            let scope = match number(&entry[40..]) >> 20 & 3 {
                1 => Scope::Exact,
                2 => Scope::Family,
                _ => Scope::Usual,
            };
            let capability = Capability {
                number: number(&entry[28..32]) as u32,
                scope,
            };
            found.extend(match number(&entry[..2]) {
                1 => Some(Target::Ptx(capability)),
                2 => Some(Target::Cubin(capability)),
                _ => None,
            });
            let length = number(&entry[4..8]).saturating_add(number(&entry[8..16]));
            if length < SHORTEST_ENTRY {
                return Err(damaged("a fat binary"));
            }
            self.rest.start = self.rest.start.saturating_add(length);
        }
        Ok(size)
    }

    fn compressed_bundle(mut self, found: &mut BTreeSet<Target>) -> io::Result<u64> {
        let header = bytes::<8>(&mut self)?;
        // After its own size come the unpacked size and a hash.
        let size = match number(&header[4..6]) {
            1 => bytes::<12>(&mut self).map(|_| None)?,
            2 => Some(number(&bytes::<16>(&mut self)?[..4])),
            3 => Some(number(&bytes::<24>(&mut self)?[..8])),
            _ => return Err(damaged("a compressed offload bundle")),
        };
        let stream_start = self.rest.start;
        let mut packed = BufReader::new(self);
        let mut unpacked: Box<dyn Read> = match number(&header[6..]) {
            0 => Box::new(flate2::bufread::ZlibDecoder::new(&mut packed)),
            1 => {
                let mut decoder = zstd::Decoder::with_buffer(&mut packed)?.single_frame();
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
            _ => return Err(damaged("a compressed offload bundle")),
        };
        bundle(&mut unpacked, found)?;
        if let Some(size) = size {
            return Ok(size);
        }
        // The first format ends where its stream does.
        io::copy(&mut unpacked, &mut io::sink())?;
        drop(unpacked);
        Ok(20 + packed.get_ref().rest.start - packed.buffer().len() as u64 - stream_start)
    }
}

fn bundle(from: &mut impl Read, found: &mut BTreeSet<Target>) -> io::Result<u64> {
    let magic = bytes::<24>(from)?;
    let entries = number(&bytes::<8>(from)?);
    if magic != *BUNDLE || entries > MAX_ENTRIES {
        return Err(damaged("a container of device code"));
    }
    let mut header_size = 32;
    let mut end = 0;
    for _ in 0..entries {
        let entry = bytes::<24>(from)?;
        let [offset, size, length] = [0, 8, 16].map(|at| number(&entry[at..at + 8]));
        if length > MAX_NAME {
            return Err(damaged("an offload bundle"));
        }
        let mut name = vec![0; length as usize];
        from.read_exact(&mut name)?;
        found.extend(amd_target(&name).filter(|_| size > 0));
        header_size = header_size + 24 + length;
        end = end.max(offset.saturating_add(size));
    }
    Ok(end.max(header_size))
}

/// From a name such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`. The host's entry has no target.
fn amd_target(name: &[u8]) -> Option<Target> {
    let (_, target) = str::from_utf8(name).ok()?.split_once("-amd-amdhsa-")?;
    let start = target.find("gfx").or_else(|| target.find("amdgcn"))?;
    Some(Target::Amd(target[start..].into()))
}

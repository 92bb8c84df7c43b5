//! The two buffers of a message check, and what they must hold before and after a call.

use std::ops::Range;

use rbuild_probe::Result;
use rbuild_probe::device::{Device, Kind, Memory};
use rbuild_probe::protocol::{Fault, Symptom};

/// Bytes on each side of a payload that must not change.
pub const GUARD: usize = 64;
const GUARD_BYTE: u8 = 0xa5;

pub struct Buffers<'a> {
    pub send: Memory<'a>,
    pub receive: Memory<'a>,
}

/// One exchange, as this rank sees it. The vectors are kept, because fresh pages cost more than
/// the messages do.
#[derive(Default)]
pub struct Images {
    sent: Vec<u8>,
    expected: Vec<u8>,
    /// The parts of `expected` that MPI has to write.
    written: Vec<Range<usize>>,
    /// Whether what this rank sends starts out in the buffer that it receives into.
    pub is_in_place: bool,
}

impl<'a> Buffers<'a> {
    /// A kind of `None` is host memory.
    pub fn new(
        device: Option<&'a dyn Device>,
        kinds: [Option<Kind>; 2],
        payload: usize,
    ) -> Result<Self> {
        let allocate = |kind| Memory::new(device.zip(kind), payload + 2 * GUARD);
        Ok(Self {
            send: allocate(kinds[0])?,
            receive: allocate(kinds[1])?,
        })
    }

    /// Loads the buffers, lets `exchange` use their payloads, and describes the first wrong byte.
    pub fn trial(
        &mut self,
        images: &mut Images,
        exchange: impl FnOnce(*mut u8, *mut u8),
    ) -> Result<Option<Fault>> {
        let Images {
            sent: scratch,
            expected,
            written,
            is_in_place,
        } = images;
        scratch.extend([GUARD_BYTE; GUARD]);
        expected.extend([GUARD_BYTE; GUARD]);
        self.send.write(scratch)?;
        if !*is_in_place {
            // Every byte that MPI leaves alone is then wrong.
            scratch.clone_from(expected);
            for part in &*written {
                scratch[part.clone()]
                    .iter_mut()
                    .for_each(|byte| *byte = !*byte);
            }
        }
        self.receive.write(scratch)?;

        exchange(
            self.send.pointer_mut().wrapping_add(GUARD),
            self.receive.pointer_mut().wrapping_add(GUARD),
        );

        self.receive.read(scratch)?;
        if scratch == expected {
            return Ok(None);
        }
        Ok(scratch
            .iter()
            .zip(&*expected)
            .position(|(found, expected)| found != expected)
            .map(|at| {
                let is_payload = written.iter().any(|part| part.contains(&at));
                let (symptom, note) = match (is_payload, scratch[at] == !expected[at]) {
                    (false, _) => (Symptom::WrongData, " (outside the message)"),
                    (true, true) => (Symptom::UnwrittenData, " (never written)"),
                    (true, false) => (Symptom::WrongData, ""),
                };
                symptom.fault(format!(
                    "byte {}{note} is {:#04x}, not {:#04x}",
                    at as isize - GUARD as isize,
                    scratch[at],
                    expected[at]
                ))
            }))
    }
}

impl Images {
    pub fn clear(&mut self) {
        for image in [&mut self.sent, &mut self.expected] {
            image.clear();
            image.resize(GUARD, GUARD_BYTE);
        }
        self.written.clear();
        self.is_in_place = false;
    }

    /// Appends to what this rank sends.
    pub fn send(&mut self, bytes: usize, word: impl Fn(u64) -> u64) {
        append(&mut self.sent, bytes, word);
    }

    /// Appends to what this rank must receive.
    pub fn expect(&mut self, bytes: usize, word: impl Fn(u64) -> u64) {
        self.written
            .push(self.expected.len()..self.expected.len() + bytes);
        append(&mut self.expected, bytes, word);
    }

    /// Appends bytes to the sending buffer that are no part of the message.
    pub fn withhold(&mut self, bytes: usize) {
        self.sent.resize(self.sent.len() + bytes, !GUARD_BYTE);
    }

    /// Appends bytes to the receiving buffer that must not change.
    pub fn keep(&mut self, bytes: usize) {
        self.expected
            .resize(self.expected.len() + bytes, GUARD_BYTE);
    }
}

fn append(image: &mut Vec<u8>, bytes: usize, word: impl Fn(u64) -> u64) {
    let start = image.len();
    image.resize(start + bytes, 0);
    let (words, rest) = image[start..].as_chunks_mut::<8>();
    words
        .iter_mut()
        .zip(0..)
        .for_each(|(bytes, position)| *bytes = word(position).to_ne_bytes());
    rest.copy_from_slice(&word(words.len() as u64).to_ne_bytes()[..rest.len()]);
}

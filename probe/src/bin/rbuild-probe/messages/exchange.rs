//! One call on every rank: what each sends, and what each must then hold.

use rbuild_probe::protocol::Message::{self, *};

use super::buffers::Images;
use super::values::{
    PAIR_BLOCK_BYTES, fractions, least_pairs, located, stream, terms, terms_of_two,
};
use crate::team::Team;

pub const LARGEST: usize = 64 << 20;
/// A device copies each block of a strided type by itself, so there are few of them.
const STRIDED_BLOCKS: usize = 31;
pub const IN_FLIGHT: usize = 64;
/// Five words: one to swap in, one to add, one to compare with, and the two results.
pub const ATOMIC_BYTES: usize = 40;
/// Bytes between blocks that are no part of the message.
pub const GAP: usize = 7;

#[derive(Clone, Copy)]
pub struct Exchange<'a> {
    pub team: &'a Team,
    pub message: Message,
    /// The bytes that one rank has for one other, at most.
    pub size: usize,
    pub round: usize,
    pub root: usize,
    /// Whether this rank describes a block as one element of a type of its own, and not as bytes.
    pub uses_derived_type: bool,
}

/// How many blocks share one buffer.
fn blocks_in_buffer(message: Message, ranks: usize) -> usize {
    match message {
        Matched | InFlight => IN_FLIGHT,
        Gather | Gatherv | Scatter | Scatterv | Allgather | Allgatherv | Alltoall | Alltoallv
        | ReduceScatter | ReduceScatterBlock => ranks,
        _ => 1,
    }
}

impl<'a> Exchange<'a> {
    pub fn new(team: &'a Team, message: Message, size: usize, round: usize) -> Self {
        let size = size.min(LARGEST / blocks_in_buffer(message, team.size));
        let size = match message {
            Reduce | Allreduce | Iallreduce | InPlace | Float | UserOp | Scan | Accumulate => {
                size.next_multiple_of(4)
            }
            Double | Minloc | ReduceScatter | ReduceScatterBlock => size.next_multiple_of(8),
            AccumulatePairs => size.next_multiple_of(PAIR_BLOCK_BYTES),
            Strided => size - size % size.clamp(1, STRIDED_BLOCKS),
            _ => size,
        };
        Self {
            team,
            message,
            size,
            round,
            root: round % team.size,
            uses_derived_type: false,
        }
    }

    /// Every other rank uses a derived type, and they change places in each round. Two rounds have
    /// one root, so that an MPI which sorts calls by their type delivers them swapped.
    pub fn with_differing_types(self) -> Self {
        let uses_derived_type = (self.team.rank + self.round).is_multiple_of(2);
        Self {
            uses_derived_type,
            root: self.round / 2 % self.team.size,
            ..self
        }
    }

    /// Bytes enough for either buffer of this call, and of any smaller one.
    pub fn capacity(&self) -> usize {
        (self.size + GAP) * blocks_in_buffer(self.message, self.team.size)
            + STRIDED_BLOCKS * (GAP + 1)
    }

    /// The number and length of the blocks of a strided message.
    pub fn strided_blocks(&self) -> (usize, usize) {
        let count = self.size.clamp(1, STRIDED_BLOCKS);
        (count, self.size / count)
    }

    /// The bytes of block `number`, where a call lets the blocks differ.
    pub fn share(&self, number: usize) -> usize {
        let less = self.size / 3 * (number % 3);
        match self.message {
            Gatherv | Scatterv | Allgatherv | Alltoallv => self.size - less,
            ReduceScatter => self.size - less / 8 * 8,
            _ => self.size,
        }
    }

    /// From the start of one rank's block to the next one's.
    pub fn stride(&self) -> usize {
        let has_gaps = matches!(self.message, Gatherv | Scatterv | Allgatherv | Alltoallv);
        self.size + if has_gaps { GAP } else { 0 }
    }

    pub fn describe(&self, images: &mut Images) {
        let Self {
            team,
            size,
            round,
            root,
            message,
            ..
        } = *self;
        let me = team.rank;
        let everyone = 0..team.size;
        let from = |sender: usize, part: usize| stream(sender, part, round);
        let send_block = |images: &mut Images, bytes, part| {
            images.send(bytes, from(me, part));
            images.withhold(self.stride() - bytes);
        };
        let expect_block = |images: &mut Images, bytes, sender, part| {
            images.expect(bytes, from(sender, part));
            images.keep(self.stride() - bytes);
        };
        match message {
            SendRecv | Isend | Matched | InFlight | Put | Get | CrossGet => {
                for part in 0..blocks_in_buffer(message, team.size) {
                    send_block(images, size, part);
                    expect_block(images, size, team.previous(), part);
                }
            }
            Strided => {
                let (count, length) = self.strided_blocks();
                for block in 0..count {
                    images.send(length, from(me, block));
                    images.withhold(GAP);
                    images.expect(length, from(team.previous(), block));
                    images.keep(GAP);
                }
            }
            Accumulate => {
                images.is_in_place = true;
                images.send(size, terms(me..me + 1, round));
                images.expect(size, terms_of_two([me, team.previous()], round));
            }
            AccumulatePairs => {
                images.is_in_place = true;
                images.send(size, least_pairs(me, me, round));
                images.expect(size, least_pairs(me, team.previous(), round));
            }
            Atomics => {
                let mine = from(me, 0);
                let previous = from(team.previous(), 0);
                let to_compare = from(team.next(), 0)(0);
                let before = |at| if at == 2 { to_compare } else { mine(at) };
                images.is_in_place = true;
                images.send(size, before);
                images.expect(size, |at| match at {
                    0 => previous(0),
                    1 => mine(1).wrapping_add(previous(1)),
                    _ => before(at),
                });
            }
            Bcast if me == root => images.send(size, from(root, 0)),
            Bcast => images.expect(size, from(root, 0)),
            Reduce | Allreduce | Iallreduce | InPlace | UserOp | Scan => {
                images.is_in_place = message == InPlace;
                images.send(size, terms(me..me + 1, round));
                if message != Reduce || me == root {
                    images.expect(
                        size,
                        terms(if message == Scan { 0..me + 1 } else { everyone }, round),
                    );
                }
            }
            Float | Double => {
                images.send(size, fractions(me..me + 1, round, message == Double));
                images.expect(size, fractions(everyone, round, message == Double));
            }
            Minloc => {
                images.send(size, located(Some(me), team.size, round));
                images.expect(size, located(None, team.size, round));
            }
            ReduceScatter | ReduceScatterBlock => {
                let before = |rank| (0..rank).map(|earlier| self.share(earlier)).sum::<usize>();
                let sums = terms(everyone, round);
                let first = before(me) as u64 / 8;
                images.send(before(team.size), terms(me..me + 1, round));
                images.expect(self.share(me), |position| sums(first + position));
            }
            Gather | Gatherv | Allgather | Allgatherv => {
                images.send(self.share(me), from(me, 0));
                if matches!(message, Allgather | Allgatherv) || me == root {
                    everyone.for_each(|sender| expect_block(images, self.share(sender), sender, 0));
                }
            }
            Scatter | Scatterv => {
                everyone
                    .filter(|_| me == root)
                    .for_each(|part| send_block(images, self.share(part), part));
                images.expect(self.share(me), from(root, me));
            }
            Alltoall | Alltoallv => everyone.for_each(|other| {
                send_block(images, self.share(me + 2 * other), other);
                expect_block(images, self.share(other + 2 * me), other, me);
            }),
        }
    }
}

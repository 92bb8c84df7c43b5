//! Each kind of message, at each size, between each pair of kinds of memory.

use std::mem::MaybeUninit;

use mpi::collective::SystemOperation;
use mpi::datatype::{DatatypeRef, DynBuffer, DynBufferMut, Equivalence, UserDatatype};
use mpi::ffi;
use mpi::request::scope;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives, Destination, Root, Source};
use rbuild_probe::Result;
use rbuild_probe::device::{Device, Kind, Memory};
use rbuild_probe::protocol::{Message, Verdict};

use crate::buffers::{Buffers, GUARD, Images, stream, terms};
use crate::team::Team;

const LARGEST: usize = 64 << 20;
/// Up to here each size is sent twice from the same address, which shows stale caches.
const LARGEST_REPEATED: usize = 1 << 20;
/// A device copies each block of a strided type by itself, so there are few of them.
const STRIDED_BLOCKS: usize = 31;
const STRIDED_GAP: usize = 7;

/// Every power of two with its odd neighbours up to 1 MiB, which brackets any eager or rendezvous
/// threshold, then a few large ones.
pub fn sizes() -> Vec<usize> {
    let around_powers = (3..=20).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
    [0, 1, 3].into_iter().chain(around_powers).chain([(4 << 20) + 3, LARGEST]).collect()
}

/// The kinds of memory to send from and to receive into. `None` is the host's.
fn directions(message: Message, on_device: bool) -> Vec<[Option<Kind>; 2]> {
    let (device, managed) = (Some(Kind::Device), Some(Kind::Managed));
    match message {
        _ if !on_device => vec![[None, None]],
        Message::SendRecv
        | Message::Isend
        | Message::Strided
        | Message::Put
        | Message::Get
        | Message::CrossGet => {
            vec![[None, device], [device, None], [device, device], [managed, managed]]
        }
        // A collective's algorithm goes by the kind of memory, so the ranks have to agree on it.
        _ => vec![[device, device], [managed, managed]],
    }
}

pub fn check(team: &Team, message: Message, device: Option<&dyn Device>) -> Result<Verdict> {
    let (directions, mut sizes) = (directions(message, device.is_some()), sizes());
    let count = sizes.len();
    if message == Message::CrossGet {
        // Replies have to fill a queue before the race can show, and then it takes some tries.
        sizes.extend([4 << 20; 200]);
    }
    let mut fault = None;
    for &kinds in &directions {
        fault = fault.or(sweep(team, message, device, kinds, &sizes)?);
    }
    let routes: Vec<String> = directions.into_iter().map(route).collect();
    Ok(team.judge(fault, format!("{count} sizes from 0 B to 64 MiB; {}", routes.join(", "))))
}

fn route(kinds: [Option<Kind>; 2]) -> String {
    let [from, to] = kinds.map(|kind| kind.map_or("host".into(), |kind| kind.to_string()));
    format!("{from} to {to}")
}

/// This rank's first fault. It goes on to the end all the same, to keep step with the others.
pub fn sweep(
    team: &Team,
    message: Message,
    device: Option<&dyn Device>,
    kinds: [Option<Kind>; 2],
    sizes: &[usize],
) -> Result<Option<String>> {
    team.progress(&route(kinds));
    let largest = sizes.iter().copied().max().unwrap_or(0);
    let capacity = largest.saturating_mul(team.size).min(LARGEST) + STRIDED_BLOCKS * STRIDED_GAP;
    let mut buffers = Buffers::new(device, kinds, capacity)?;
    let window = match message {
        Message::Put => Some(Window::new(team, &mut buffers.receive)),
        Message::Get | Message::CrossGet => Some(Window::new(team, &mut buffers.send)),
        _ => None,
    };
    let (mut images, mut fault) = (team.images.borrow_mut(), None);
    let repeats =
        |&size: &usize| std::iter::repeat_n(size, if size <= LARGEST_REPEATED { 2 } else { 1 });
    for (round, size) in sizes.iter().flat_map(repeats).enumerate() {
        let exchange = Exchange::new(team, message, size, round);
        let place = format!("{} B, {}", exchange.size, route(kinds));
        team.progress(&place);
        images.clear();
        exchange.describe(&mut images);
        // SAFETY: the buffers hold what `describe` laid out, and nothing else uses them meanwhile.
        let wrong = buffers.trial(&mut images, |send, receive| unsafe {
            exchange.perform(send, receive, window.as_ref())
        })?;
        fault = fault.or(wrong.map(|wrong| format!("{place}: {wrong}")));
    }
    Ok(fault)
}

/// One call on every rank.
struct Exchange<'a> {
    team: &'a Team,
    message: Message,
    /// The bytes that one rank has for one other.
    size: usize,
    round: usize,
    root: usize,
}

impl<'a> Exchange<'a> {
    fn new(team: &'a Team, message: Message, size: usize, round: usize) -> Self {
        let size = match message {
            Message::Reduce | Message::Allreduce | Message::Iallreduce => size.next_multiple_of(4),
            // The blocks of all ranks share one buffer.
            Message::Gather | Message::Scatter | Message::Allgather | Message::Alltoall => {
                size.min(LARGEST / team.size)
            }
            Message::Strided => size - size % size.clamp(1, STRIDED_BLOCKS),
            _ => size,
        };
        Self { team, message, size, round, root: round % team.size }
    }

    /// The number and length of the blocks of a strided message.
    fn blocks(&self) -> (usize, usize) {
        let count = self.size.clamp(1, STRIDED_BLOCKS);
        (count, self.size / count)
    }

    fn describe(&self, images: &mut Images) {
        let Self { team, size, round, root, .. } = *self;
        let (me, everyone) = (team.rank, 0..team.size);
        let from = |sender: usize, part: usize| stream(sender, part, round);
        match self.message {
            Message::SendRecv
            | Message::Isend
            | Message::Put
            | Message::Get
            | Message::CrossGet => {
                images.send(size, from(me, 0));
                images.expect(size, from(team.previous(), 0));
            }
            Message::Strided => {
                let (count, length) = self.blocks();
                for block in 0..count {
                    images.send(length, from(me, block));
                    images.expect(length, from(team.previous(), block));
                    images.gap(STRIDED_GAP);
                }
            }
            Message::Bcast if me == root => images.send(size, from(root, 0)),
            Message::Bcast => images.expect(size, from(root, 0)),
            Message::Reduce | Message::Allreduce | Message::Iallreduce => {
                images.send(size, terms(me..me + 1, round));
                if self.message != Message::Reduce || me == root {
                    images.expect(size, terms(everyone, round));
                }
            }
            Message::Gather | Message::Allgather => {
                images.send(size, from(me, 0));
                if self.message == Message::Allgather || me == root {
                    everyone.for_each(|sender| images.expect(size, from(sender, 0)));
                }
            }
            Message::Scatter => {
                everyone
                    .filter(|_| me == root)
                    .for_each(|part| images.send(size, from(root, part)));
                images.expect(size, from(root, me));
            }
            Message::Alltoall => everyone.for_each(|other| {
                images.send(size, from(me, other));
                images.expect(size, from(other, me));
            }),
        }
    }

    /// # Safety
    /// The pointers lead to buffers that are laid out as `describe` says.
    unsafe fn perform(&self, send: *mut u8, receive: *mut u8, window: Option<&Window>) {
        let Self { team, size, .. } = *self;
        let world = &team.world;
        let [next, previous, root] = [team.next(), team.previous(), self.root]
            .map(|rank| world.process_at_rank(rank as i32));
        let (is_root, all) = (team.rank == self.root, size * team.size);
        let (byte, term, sum) =
            (u8::equivalent_datatype(), u32::equivalent_datatype(), SystemOperation::sum());
        // SAFETY: the caller's promise.
        let source =
            |count: usize, datatype| unsafe { DynBuffer::from_raw(send, count as i32, datatype) };
        let target = |count: usize, datatype| unsafe {
            DynBufferMut::from_raw(receive, count as i32, datatype)
        };
        match self.message {
            Message::SendRecv => pass_on(team, &source(size, byte), &mut target(size, byte)),
            Message::Isend => {
                let (source, mut target) = (source(size, byte), target(size, byte));
                scope(|scope| {
                    let arrival = previous.immediate_receive_into(scope, &mut target);
                    next.immediate_send(scope, &source).wait();
                    arrival.wait();
                });
            }
            Message::Strided => {
                let (count, length) = self.blocks();
                let vector = UserDatatype::vector(
                    count as i32,
                    length as i32,
                    (length + STRIDED_GAP) as i32,
                    &byte,
                );
                let vector: DatatypeRef = vector.as_ref();
                // SAFETY: the caller's promise.
                unsafe {
                    pass_on(
                        team,
                        &DynBuffer::from_raw(send, 1, vector),
                        &mut DynBufferMut::from_raw(receive, 1, vector),
                    )
                };
            }
            // SAFETY: the caller's promise.
            Message::Bcast if is_root => {
                root.broadcast_into(&mut unsafe { DynBufferMut::from_raw(send, size as i32, byte) })
            }
            Message::Bcast => root.broadcast_into(&mut target(size, byte)),
            Message::Reduce if is_root => {
                root.reduce_into_root(&source(size / 4, term), &mut target(size / 4, term), sum)
            }
            Message::Reduce => root.reduce_into(&source(size / 4, term), sum),
            Message::Allreduce => {
                world.all_reduce_into(&source(size / 4, term), &mut target(size / 4, term), sum)
            }
            Message::Iallreduce => {
                let (source, mut target) = (source(size / 4, term), target(size / 4, term));
                scope(|scope| {
                    world
                        .immediate_all_reduce_into(scope, &source, &mut target, sum)
                        .wait_without_status()
                });
            }
            Message::Gather if is_root => {
                root.gather_into_root(&source(size, byte), &mut target(all, byte))
            }
            Message::Gather => root.gather_into(&source(size, byte)),
            Message::Scatter if is_root => {
                root.scatter_into_root(&source(all, byte), &mut target(size, byte))
            }
            Message::Scatter => root.scatter_into(&mut target(size, byte)),
            Message::Allgather => {
                world.all_gather_into(&source(size, byte), &mut target(all, byte))
            }
            Message::Alltoall => world.all_to_all_into(&source(all, byte), &mut target(all, byte)),
            // SAFETY: the caller's promise; each rank's window is over a buffer of the same layout.
            Message::Put | Message::Get | Message::CrossGet => unsafe {
                let Some(&Window(window)) = window else { return };
                let (count, byte, offset) = (size as i32, byte.as_raw(), GUARD as ffi::MPI_Aint);
                let turns = if self.message == Message::CrossGet { 1 } else { 2 };
                ffi::MPI_Win_fence(0, window);
                for turn in 0..turns {
                    let has_turn = team.rank % turns == turn;
                    if has_turn && self.message == Message::Put {
                        ffi::MPI_Put(
                            send.cast(),
                            count,
                            byte,
                            next.rank(),
                            offset,
                            count,
                            byte,
                            window,
                        );
                    } else if has_turn {
                        ffi::MPI_Get(
                            receive.cast(),
                            count,
                            byte,
                            previous.rank(),
                            offset,
                            count,
                            byte,
                            window,
                        );
                    }
                    ffi::MPI_Win_fence(0, window);
                }
            },
        }
    }
}

/// Blocking calls round the ring. Odd ranks receive first, so that it cannot lock.
pub fn pass_on(team: &Team, source: &DynBuffer, target: &mut DynBufferMut) {
    let [next, previous] =
        [team.next(), team.previous()].map(|rank| team.world.process_at_rank(rank as i32));
    if team.rank.is_multiple_of(2) {
        next.send(source);
        previous.receive_into(target);
    } else {
        previous.receive_into(target);
        next.send(source);
    }
}

/// The `mpi` crate has no one-sided calls. A window has to be dropped before its memory.
struct Window(ffi::MPI_Win);

impl Window {
    fn new(team: &Team, memory: &mut Memory) -> Self {
        let (mut window, bytes) = (MaybeUninit::uninit(), memory.bytes() as ffi::MPI_Aint);
        // SAFETY: the memory has that size. MPI aborts on an error, so the handle is set.
        unsafe {
            ffi::MPI_Win_create(
                memory.pointer_mut().cast(),
                bytes,
                1,
                ffi::RSMPI_INFO_NULL,
                team.world.as_raw(),
                window.as_mut_ptr(),
            );
            Self(window.assume_init())
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and its last epoch has ended.
        unsafe { ffi::MPI_Win_free(&mut self.0) };
    }
}

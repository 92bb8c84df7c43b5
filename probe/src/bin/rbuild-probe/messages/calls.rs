//! The MPI calls themselves. They take raw pointers, because device memory cannot be a slice.

use std::ffi::{c_int, c_void};

use mpi::datatype::{DynBuffer, DynBufferMut, Equivalence, UserDatatype};
use mpi::ffi::{self, MPI_Datatype};
use mpi::traits::{AsRaw, Communicator, Destination, Source};
use rbuild_probe::protocol::Message::*;

use super::exchange::{Exchange, GAP, IN_FLIGHT};
use super::one_sided::Window;
use crate::constants;
use crate::team::Team;

unsafe extern "C" fn add(
    from: *mut c_void,
    to: *mut c_void,
    count: *mut c_int,
    _: *mut MPI_Datatype,
) {
    // SAFETY: MPI passes two arrays of that many terms.
    unsafe {
        for at in 0..*count as usize {
            let term = from.cast::<u32>().add(at);
            let sum = to.cast::<u32>().add(at);
            sum.write_unaligned(sum.read_unaligned().wrapping_add(term.read_unaligned()));
        }
    }
}

/// Sends `count` blocks of `size` bytes to one rank and receives as many from another, all at once.
///
/// # Safety
/// Each buffer that is given holds those blocks, `stride` bytes apart.
pub unsafe fn all_at_once(
    team: &Team,
    [send, receive]: [Option<(*mut u8, usize)>; 2],
    [count, size, stride]: [usize; 3],
) {
    let world = team.world.as_raw();
    let byte = u8::equivalent_datatype().as_raw();
    // SAFETY: the caller's promise, and every request has ended before this returns.
    unsafe {
        let mut requests = vec![ffi::RSMPI_REQUEST_NULL; 2 * count];
        for (tag, pair) in requests.chunks_mut(2).enumerate() {
            if let Some((buffer, peer)) = receive {
                let block = buffer.add(tag * stride).cast();
                ffi::MPI_Irecv(
                    block,
                    size as i32,
                    byte,
                    peer as i32,
                    tag as i32,
                    world,
                    &mut pair[0],
                );
            }
            // Backwards, so that messages arrive both before and after their receive.
            if let Some((buffer, peer)) = send {
                let tag = count - 1 - tag;
                let block = buffer.add(tag * stride).cast();
                ffi::MPI_Isend(
                    block,
                    size as i32,
                    byte,
                    peer as i32,
                    tag as i32,
                    world,
                    &mut pair[1],
                );
            }
        }
        ffi::MPI_Waitall(
            requests.len() as i32,
            requests.as_mut_ptr(),
            ffi::RSMPI_STATUSES_IGNORE,
        );
    }
}

/// Sends blocks round the ring, and receives each through `MPI_Mprobe` and `MPI_Imrecv`.
///
/// # Safety
/// Both buffers hold [`IN_FLIGHT`] blocks of `size` bytes.
unsafe fn by_handles(team: &Team, send: *mut u8, receive: *mut u8, size: usize) {
    let world = team.world.as_raw();
    let byte = u8::equivalent_datatype().as_raw();
    let [next, previous, bytes] = [team.next(), team.previous(), size].map(|number| number as i32);
    // SAFETY: the caller's promise, and every request has ended before this returns.
    unsafe {
        let mut requests = [ffi::RSMPI_REQUEST_NULL; 2 * IN_FLIGHT];
        let (sends, receives) = requests.split_at_mut(IN_FLIGHT);
        for (tag, request) in sends.iter_mut().enumerate() {
            let block = send.add(tag * size).cast();
            ffi::MPI_Isend(block, bytes, byte, next, tag as i32, world, request);
        }
        for (tag, request) in receives.iter_mut().enumerate() {
            let mut message = ffi::RSMPI_MESSAGE_NULL;
            ffi::MPI_Mprobe(
                previous,
                tag as i32,
                world,
                &mut message,
                ffi::RSMPI_STATUS_IGNORE,
            );
            ffi::MPI_Imrecv(
                receive.add(tag * size).cast(),
                bytes,
                byte,
                &mut message,
                request,
            );
        }
        ffi::MPI_Waitall(
            requests.len() as i32,
            requests.as_mut_ptr(),
            ffi::RSMPI_STATUSES_IGNORE,
        );
    }
}

/// Blocking calls round the ring. Every other rank receives first, so that it cannot lock.
pub fn pass_on(team: &Team, source: &DynBuffer, target: &mut DynBufferMut) {
    let [next, previous] =
        [team.next(), team.previous()].map(|rank| team.world.process_at_rank(rank as i32));
    if team.seat.is_multiple_of(2) {
        next.send(source);
        previous.receive_into(target);
    } else {
        previous.receive_into(target);
        next.send(source);
    }
}

impl Exchange<'_> {
    /// # Safety
    /// The pointers lead to buffers that are laid out as `describe` says, and a window lies over
    /// such a buffer on every rank.
    pub unsafe fn perform(&self, send: *mut u8, receive: *mut u8, window: Option<&Window>) {
        let Self { team, size, .. } = *self;
        let byte = u8::equivalent_datatype();
        let ring = [Some((send, team.next())), Some((receive, team.previous()))];
        // SAFETY: the caller's promise.
        unsafe {
            let pass = |count, datatype| {
                let mut target = DynBufferMut::from_raw(receive, count, datatype);
                pass_on(
                    team,
                    &DynBuffer::from_raw(send, count, datatype),
                    &mut target,
                );
            };
            match (self.message, window) {
                (SendRecv, _) => pass(size as i32, byte),
                (Isend, _) => all_at_once(team, ring, [1, size, size]),
                (Matched, _) => by_handles(team, send, receive, size),
                (InFlight, _) => all_at_once(team, ring, [IN_FLIGHT, size, size]),
                (Strided, _) => {
                    let (count, length) = self.strided_blocks();
                    let vector = UserDatatype::vector(
                        count as i32,
                        length as i32,
                        (length + GAP) as i32,
                        &byte,
                    );
                    let mut target = DynBufferMut::from_raw(receive, 1, vector.as_ref());
                    pass_on(
                        team,
                        &DynBuffer::from_raw(send, 1, vector.as_ref()),
                        &mut target,
                    );
                }
                (_, Some(window)) => self.access(send.cast(), receive.cast(), window),
                _ => drop(self.collective(send.cast(), receive.cast())),
            }
        }
    }

    /// An error ends the program, so the status that this returns says nothing.
    unsafe fn collective(&self, send: *mut c_void, receive: *mut c_void) -> c_int {
        let Self { team, size, .. } = *self;
        let world = team.world.as_raw();
        let me = team.rank;
        let root = self.root as i32;
        let byte = u8::equivalent_datatype().as_raw();
        let term = u32::equivalent_datatype().as_raw();
        let bytes = size as i32;
        let terms = size as i32 / 4;
        let my_share = self.share(me) as i32;
        let each = |value: &dyn Fn(usize) -> usize| {
            Vec::from_iter((0..team.size).map(|rank| value(rank) as i32))
        };
        let shares = each(&|rank| self.share(rank));
        let starts = each(&|rank| rank * self.stride());
        let counts = shares.as_ptr();
        let places = starts.as_ptr();
        let row = self
            .uses_derived_type
            .then(|| UserDatatype::contiguous(bytes, &u8::equivalent_datatype()));
        // How this rank describes one block.
        let (units, unit) = row.as_ref().map_or((bytes, byte), |row| (1, row.as_raw()));
        // SAFETY: the promise of `perform`'s caller. Each array outlives its call.
        unsafe {
            let sum = ffi::RSMPI_SUM;
            let allreduce =
                |count, datatype, op| ffi::MPI_Allreduce(send, receive, count, datatype, op, world);
            match self.message {
                Bcast => ffi::MPI_Bcast(
                    if me == self.root { send } else { receive },
                    units,
                    unit,
                    root,
                    world,
                ),
                Reduce => ffi::MPI_Reduce(send, receive, terms, term, sum, root, world),
                Allreduce => allreduce(terms, term, sum),
                Iallreduce => {
                    let mut request = ffi::RSMPI_REQUEST_NULL;
                    ffi::MPI_Iallreduce(send, receive, terms, term, sum, world, &mut request);
                    ffi::MPI_Wait(&mut request, ffi::RSMPI_STATUS_IGNORE)
                }
                InPlace => {
                    ffi::MPI_Allreduce(constants::in_place(), receive, terms, term, sum, world)
                }
                Float => allreduce(terms, ffi::RSMPI_FLOAT, sum),
                Double => allreduce(terms / 2, ffi::RSMPI_DOUBLE, sum),
                Minloc => allreduce(terms / 2, constants::two_int(), constants::minloc()),
                UserOp => {
                    let mut op = sum;
                    ffi::MPI_Op_create(Some(add), 1, &mut op);
                    allreduce(terms, term, op);
                    ffi::MPI_Op_free(&mut op)
                }
                ReduceScatter => {
                    let counts = each(&|rank| self.share(rank) / 4);
                    ffi::MPI_Reduce_scatter(send, receive, counts.as_ptr(), term, sum, world)
                }
                ReduceScatterBlock => {
                    ffi::MPI_Reduce_scatter_block(send, receive, terms, term, sum, world)
                }
                Scan => ffi::MPI_Scan(send, receive, terms, term, sum, world),
                Gather => ffi::MPI_Gather(send, units, unit, receive, units, unit, root, world),
                Gatherv => ffi::MPI_Gatherv(
                    send, my_share, byte, receive, counts, places, byte, root, world,
                ),
                Scatter => ffi::MPI_Scatter(send, units, unit, receive, units, unit, root, world),
                Scatterv => ffi::MPI_Scatterv(
                    send, counts, places, byte, receive, my_share, byte, root, world,
                ),
                Allgather => ffi::MPI_Allgather(send, units, unit, receive, units, unit, world),
                Allgatherv => {
                    ffi::MPI_Allgatherv(send, my_share, byte, receive, counts, places, byte, world)
                }
                Alltoall => ffi::MPI_Alltoall(send, units, unit, receive, units, unit, world),
                Alltoallv => {
                    let sent = each(&|other| self.share(me + 2 * other));
                    let received = each(&|other| self.share(other + 2 * me));
                    ffi::MPI_Alltoallv(
                        send,
                        sent.as_ptr(),
                        places,
                        byte,
                        receive,
                        received.as_ptr(),
                        places,
                        byte,
                        world,
                    )
                }
                SendRecv | Isend | Matched | InFlight | Strided | Put | Get | Accumulate
                | AccumulatePairs | Atomics | CrossGet => 0,
            }
        }
    }
}

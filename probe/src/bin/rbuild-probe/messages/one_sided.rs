//! One-sided calls between fences, and their windows. The `mpi` crate has none.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use mpi::ffi;
use mpi::traits::AsRaw;
use rbuild_probe::device::Memory;
use rbuild_probe::protocol::Message::*;

use super::buffers::GUARD;
use super::exchange::Exchange;
use super::values::{PAIR_BLOCK_BYTES, PAIRS_IN_BLOCK, PAIRS_IN_STRIDE};
use crate::constants;
use crate::team::Team;

/// It has to be dropped before its memory.
pub struct Window(ffi::MPI_Win);

impl Window {
    pub fn new(team: &Team, memory: &mut Memory) -> Self {
        let mut window = MaybeUninit::uninit();
        let bytes = memory.bytes() as ffi::MPI_Aint;
        let base = memory.pointer_mut().cast();
        let world = team.world.as_raw();
        // SAFETY: the memory has that size. MPI aborts on an error, so the handle is set.
        unsafe {
            ffi::MPI_Win_create(
                base,
                bytes,
                1,
                ffi::RSMPI_INFO_NULL,
                world,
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

impl Exchange<'_> {
    /// # Safety
    /// As for `perform`.
    pub(super) unsafe fn access(&self, send: *mut c_void, receive: *mut c_void, window: &Window) {
        let turns = if self.message == CrossGet { 1 } else { 2 };
        // SAFETY: the caller's promise.
        unsafe {
            ffi::MPI_Win_fence(0, window.0);
            for turn in 0..turns {
                if self.team.seat % turns == turn {
                    self.start_access(send, receive, window.0);
                }
                ffi::MPI_Win_fence(0, window.0);
            }
        }
    }

    unsafe fn start_access(&self, send: *mut c_void, receive: *mut c_void, window: ffi::MPI_Win) {
        let bytes = self.size as i32;
        let offset = GUARD as ffi::MPI_Aint;
        let [next, previous] = [self.team.next(), self.team.previous()].map(|rank| rank as i32);
        // SAFETY: the promise of `perform`'s caller. MPI keeps a freed type while a call needs it.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            let accumulate = |count, datatype, op| {
                ffi::MPI_Accumulate(
                    send, count, datatype, next, offset, count, datatype, op, window,
                )
            };
            match self.message {
                Put => ffi::MPI_Put(send, bytes, byte, next, offset, bytes, byte, window),
                Accumulate => accumulate(bytes / 4, ffi::RSMPI_UINT32_T, ffi::RSMPI_SUM),
                AccumulatePairs => {
                    let mut vector = byte;
                    ffi::MPI_Type_vector(
                        (self.size / PAIR_BLOCK_BYTES) as i32,
                        PAIRS_IN_BLOCK as i32,
                        PAIRS_IN_STRIDE as i32,
                        constants::double_int(),
                        &mut vector,
                    );
                    ffi::MPI_Type_commit(&mut vector);
                    accumulate(1, vector, constants::minloc());
                    ffi::MPI_Type_free(&mut vector)
                }
                Atomics => {
                    let [swapped, added, compared, old, fetched] =
                        [0, 1, 2, 3, 4].map(|at| send.add(8 * at));
                    let word = ffi::RSMPI_UINT64_T;
                    ffi::MPI_Compare_and_swap(swapped, compared, old, word, next, offset, window);
                    ffi::MPI_Fetch_and_op(
                        added,
                        fetched,
                        word,
                        next,
                        offset + 8,
                        ffi::RSMPI_SUM,
                        window,
                    )
                }
                _ => ffi::MPI_Get(receive, bytes, byte, previous, offset, bytes, byte, window),
            };
        }
    }
}

//! The components that Open MPI has selected, which no interface of it tells.
//!
//! They are read from its own tables, through `/proc/self/mem`: where a release lays them out
//! otherwise, a wrong guess is an error and not a crash, and the answer is "unknown".

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use rbuild_probe::protocol::Message::{self, *};

use crate::surroundings::address_of;

const WORD: usize = size_of::<usize>();
/// Where a component has the name of its framework, and its own.
const FRAMEWORK_NAME: usize = 40;
const COMPONENT_NAME: usize = 84;
/// In words: a communicator's padded size, where a class has the size of its objects, and where a
/// module's functions start.
const COMMUNICATOR_SIZE: usize = 64;
const CLASS_SIZE: usize = 7;
const MODULE_FUNCTIONS: usize = 3;
const UNKNOWN: &str = "an unknown component";

fn read<const N: usize>(address: usize) -> Option<[u8; N]> {
    static MEMORY: LazyLock<Option<File>> = LazyLock::new(|| File::open("/proc/self/mem").ok());
    let mut bytes = [0; N];
    MEMORY
        .as_ref()?
        .read_exact_at(&mut bytes, address as u64)
        .ok()
        .map(|()| bytes)
}

fn word(address: usize, index: usize) -> Option<usize> {
    read(address.checked_add(index * WORD)?).map(usize::from_ne_bytes)
}

fn text(address: usize) -> Option<String> {
    Some(
        CStr::from_bytes_until_nul(&read::<48>(address)?)
            .ok()?
            .to_str()
            .ok()?
            .into(),
    )
}

/// `None` for another MPI.
pub fn pml() -> Option<String> {
    let selected = address_of("mca_pml_base_selected_component")?;
    let is_pml = text(selected + FRAMEWORK_NAME).is_some_and(|name| name == "pml");
    Some(
        text(selected + COMPONENT_NAME)
            .filter(|_| is_pml)
            .unwrap_or(UNKNOWN.into()),
    )
}

/// A module starts with its class, which has a name such as `mca_coll_tuned_module_t`.
fn component_of(module: usize) -> Option<String> {
    let class = text(word(word(module, 0)?, 0)?)?;
    Some(
        class
            .split_once("_coll_")?
            .1
            .strip_suffix("_module_t")?
            .into(),
    )
}

/// A call's place among the collectives. Tables and modules keep the same order.
fn slot(message: Message) -> Option<usize> {
    Some(match message {
        Allgather => 0,
        Allgatherv => 1,
        Allreduce | InPlace | Float | Double | Minloc | UserOp => 2,
        Alltoall => 3,
        Alltoallv => 4,
        Bcast => 7,
        Gather => 9,
        Gatherv => 10,
        Reduce => 11,
        ReduceScatter => 12,
        ReduceScatterBlock => 13,
        Scan => 14,
        Scatter => 15,
        Scatterv => 16,
        Iallreduce => 19,
        SendRecv | Isend | Matched | InFlight | Strided | Put | Get | Accumulate
        | AccumulatePairs | Atomics | CrossGet => return None,
    })
}

/// The component that completes a collective when UCC does not. `None` for other calls and MPIs.
pub fn besides_ucc(message: Message) -> Option<String> {
    let slot = slot(message)?;
    let world = address_of("ompi_mpi_comm_world")?;
    // A table has a function and then its module for each call.
    let module_in = |table: usize, slot: usize| word(table, 2 * slot + 1);
    let is_table =
        |&table: &usize| (0..3).all(|slot| module_in(table, slot).and_then(component_of).is_some());
    let find = || {
        let table = (0..COMMUNICATOR_SIZE)
            .filter_map(|at| word(world, at))
            .find(is_table)?;
        let module = module_in(table, slot)?;
        component_of(module)
            .filter(|name| name != "ucc")
            .or_else(|| fallback_of(module, slot))
    };
    Some(find().unwrap_or(UNKNOWN.into()))
}

/// UCC's module keeps such a pair for each call that it has taken over.
fn fallback_of(module: usize, slot: usize) -> Option<String> {
    let words = word(word(module, 0)?, CLASS_SIZE)?.min(1 << 16) / WORD;
    (1..words).find_map(|at| {
        let function = word(module, at - 1)?;
        let other = word(module, at)?;
        component_of(other).filter(|_| word(other, MODULE_FUNCTIONS + slot) == Some(function))
    })
}

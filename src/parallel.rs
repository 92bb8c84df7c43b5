//! Short work on several cores, such as reading recipes. Builds draw from the jobserver instead.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// A login node has many cores, and many users.
const MAX_THREADS: usize = 8;
/// The main thread's, for which the limits on nesting are set.
const STACK: usize = 8 << 20;

/// The results are in the order of the items.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync + Send) -> Vec<R> {
    static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism().ok()?.get().min(MAX_THREADS);
        ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK).build().ok()
    });
    match (items.len() > 1).then(|| POOL.as_ref()).flatten() {
        Some(pool) => pool.install(|| items.par_iter().with_max_len(1).map(work).collect()),
        None => items.iter().map(work).collect(),
    }
}

//! Short work on several cores, such as reading recipes. Builds draw from the jobserver instead.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{Scope, ThreadPool, ThreadPoolBuilder};

/// A login node has many cores, and many users.
const MAX_THREADS: usize = 8;
/// The main thread's, for which the limits on nesting are set.
const STACK: usize = 8 << 20;

/// Starting threads for one item would only cost time.
fn pool_for<T>(items: &[T]) -> Option<&'static ThreadPool> {
    static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism()
            .ok()?
            .get()
            .min(MAX_THREADS);
        ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK)
            .build()
            .ok()
    });
    (items.len() > 1).then(|| POOL.as_ref()).flatten()
}

/// The results are in the order of the items.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync + Send) -> Vec<R> {
    match pool_for(items) {
        Some(pool) => pool.install(|| items.par_iter().with_max_len(1).map(work).collect()),
        None => items.iter().map(work).collect(),
    }
}

/// Works on the items, and on all further ones that the work returns, in no fixed order.
pub fn spread<T: Send>(mut items: Vec<T>, work: impl Fn(T) -> Vec<T> + Sync) {
    fn start<'a, T: Send + 'a>(
        scope: &Scope<'a>,
        items: Vec<T>,
        work: &'a (impl Fn(T) -> Vec<T> + Sync),
    ) {
        for item in items {
            scope.spawn(move |scope| start(scope, work(item), work));
        }
    }
    loop {
        if let Some(pool) = pool_for(&items) {
            return pool.scope(|scope| start(scope, items, &work));
        }
        let Some(item) = items.pop() else { return };
        items.extend(work(item));
    }
}

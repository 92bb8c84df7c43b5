//! Short work on several cores, such as reading recipes. Builds draw from the jobserver instead.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rayon::prelude::*;
use rayon::{Scope, ThreadPool, ThreadPoolBuilder};

/// A login node has many cores, and many users.
const MAX_THREADS: usize = 8;
/// The main thread's, for which the limits on nesting are set.
const STACK: usize = 8 << 20;

static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();

/// Starting threads for one item would only cost time.
fn pool_for<T>(items: &[T]) -> Option<&'static ThreadPool> {
    let start = || {
        let threads = std::thread::available_parallelism()
            .ok()?
            .get()
            .min(MAX_THREADS);
        ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK)
            .build()
            .ok()
    };
    (items.len() > 1)
        .then(|| POOL.get_or_init(start).as_ref())
        .flatten()
}

/// Frees plain data without waiting for that. For a large tree it takes a tenth of a command's time,
/// and most commands end first.
pub fn discard(data: impl Send + 'static) {
    if let Some(Some(pool)) = POOL.get() {
        pool.spawn(|| drop(data));
    }
}

/// Plain data that threads fill in together, and that is [discarded](discard) in the end.
#[derive(Debug, Default)]
pub struct Shared<T: Default + Send + 'static>(Mutex<T>);

impl<T: Default + Send> Shared<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Default + Send> Drop for Shared<T> {
    fn drop(&mut self) {
        discard(std::mem::take(&mut self.0));
    }
}

/// The results are in the order of the items.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync + Send) -> Vec<R> {
    match pool_for(items) {
        Some(pool) => pool.install(|| items.par_iter().with_max_len(1).map(work).collect()),
        None => items.iter().map(work).collect(),
    }
}

pub fn any<T: Sync>(items: &[T], holds: impl Fn(&T) -> bool + Sync + Send) -> bool {
    match pool_for(items) {
        Some(pool) => pool.install(|| items.par_iter().any(holds)),
        None => items.iter().any(holds),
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

//! Users who run the module's programs for the whole time of a change.

use std::sync::atomic::{AtomicBool, Ordering};

use super::scenarios::{NO_MODULE, Scenario};
use crate::site::Site;

pub const LOAD_AND_RUN: &str =
    "if module load toy/1 2>/dev/null; then echo $WORD $(one 2>&1) $(two 2>&1); else echo none; fi";

#[derive(Default)]
pub struct Runs {
    pub count: usize,
    /// What the bad ones printed.
    pub bad: Vec<String>,
}

/// One user loaded the module before the change and also runs a dependent; the other loads it each time.
pub fn during<T>(
    site: &Site,
    scenario: &Scenario,
    loaded: &str,
    change: impl FnOnce() -> T,
) -> (T, Runs) {
    let is_over = AtomicBool::new(false);
    // A program that starts just before the commit finds its library just after it.
    let is_good = |printed: &str, words: usize| {
        let is_known = |word: &str| {
            [scenario.before, scenario.after]
                .iter()
                .any(|all| all.split(' ').any(|known| known == word))
        };
        printed.split_whitespace().all(is_known)
            && (printed.split_whitespace().count() == words || printed == NO_MODULE)
    };
    let read = |run: &dyn Fn() -> String, words| {
        let mut runs = Runs::default();
        while runs.count == 0 || !is_over.load(Ordering::Relaxed) {
            let printed = run().trim().to_owned();
            // An uninstall takes the files from a user who has loaded the module, and only after that.
            let is_gone = || scenario.after == NO_MODULE && !site.has_module("toy/1");
            runs.count += 1;
            runs.bad
                .extend((!is_good(&printed, words) && !is_gone()).then_some(printed));
        }
        runs
    };
    let script = format!(
        "{loaded}\necho $(one 2>&1) $(two 2>&1) $(env -i prefix/software/app/1/bin/app 2>&1)"
    );
    std::thread::scope(|scope| {
        let fresh = scope.spawn(|| read(&|| site.lmod(LOAD_AND_RUN).stdout, 4));
        let early = (scenario.before != NO_MODULE && scenario.after != NO_MODULE)
            .then(|| scope.spawn(|| read(&|| site.shell(&script).stdout, 4)));
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(change));
        is_over.store(true, Ordering::Relaxed);
        let mut all = fresh.join().unwrap();
        if let Some(Runs { count, bad }) = early.map(|reader| reader.join().unwrap()) {
            all.count += count;
            all.bad.extend(bad);
        }
        (result.unwrap(), all)
    })
}

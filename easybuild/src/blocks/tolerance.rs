//! Test suites in which an easyconfig allows some failures.

use rbuild_easyblocks::Run;

/// A suite that stops early, or whose failures cannot be told from its output, never passes.
const JUDGE: &str = r#"export -n SUITE FINISHED FAILURE CRASH EXCUSED MOST; log=$(mktemp); set -o pipefail
bash -c "$SUITE" 2>&1 | tee "$log" && exit
grep -Eq "$FINISHED" "$log" && grep -Eq "$FAILURE" "$log" || { echo "error: the tests did not run to their end"; exit 1; }
! grep -E "$CRASH" "$log" || { echo "error: a suite crashed, so its failures cannot be counted"; exit 1; }
failed=$(grep -E "$FAILURE" "$log" | grep -vF -f <(printf %s "$EXCUSED") | sort -u)
count=$(grep -c . <<< "$failed")
echo "$failed"; echo "$count tests failed, and the easyconfig allows $MOST"
[ "$count" -le "$MOST" ]"#;

/// The patterns are extended regular expressions for lines of the suite's output.
pub(super) struct Tolerance<'a> {
    pub finished: &'a str,
    pub failure: &'a str,
    pub crash: Option<&'a str>,
    /// Texts that excuse the failures whose lines hold them.
    pub excused: Vec<&'a str>,
    pub most: u32,
}

impl Tolerance<'_> {
    pub fn run(&self, suite: &str) -> Run {
        Run::script(JUDGE)
            .env("SUITE", suite)
            .env("FINISHED", self.finished)
            .env("FAILURE", self.failure)
            .env("CRASH", self.crash.unwrap_or("a^"))
            .env("EXCUSED", self.excused.join("\n"))
            .env("MOST", self.most.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(output: &str, most: u32) -> bool {
        let finished = "^Done";
        let failure = "^FAIL";
        let crash = Some("signal");
        let tolerance = Tolerance {
            finished,
            failure,
            crash,
            excused: vec!["known"],
            most,
        };
        let run = tolerance.run(&format!("printf '{output}'; false"));
        let ended = std::process::Command::new(run.program)
            .args(run.args)
            .envs(run.env)
            .output();
        ended.unwrap().status.success()
    }

    #[test]
    fn only_counted_failures_within_the_limit_pass() {
        assert!(passes("FAIL known\\nFAIL a\\nFAIL a\\nDone\\n", 1));
        assert!(passes("FAIL known\\nDone\\n", 0));
        assert!(!passes("FAIL a\\nFAIL b\\nDone\\n", 1));
        assert!(!passes("FAIL a\\n", 5));
        assert!(!passes("Done\\n", 5));
        assert!(!passes("FAIL a\\nb got a signal\\nDone\\n", 5));
    }
}

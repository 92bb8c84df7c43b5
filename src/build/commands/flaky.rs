//! Telling a test run in which only known-flaky tests failed from one that really failed.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

/// How Automake, CTest and Meson name a test that failed.
static FAILED_TEST: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"^(?:FAIL|ERROR|XPASS): +([^ ]+)(?: |$)",
        r"^[ \t]+[0-9]+ - (.+?) \((?:Failed|Timeout|SEGFAULT|ILLEGAL|Exception|Not Run|.*aborted|OTHER_FAULT|NUMERICAL)",
        r"^ *[0-9]+/[0-9]+ +(?:.* / )?(?:[^ :]+:)?(.+?) +(?:FAIL|TIMEOUT|ERROR|UNEXPECTEDPASS) ",
    ];
    patterns
        .iter()
        .filter_map(|pattern| Regex::new(pattern).ok())
        .collect()
});

/// The failed tests, if there are some, all are `known`, and nothing else went wrong.
pub fn only_flaky_failures(
    output: impl Iterator<Item = String>,
    known: &[String],
) -> Option<Vec<String>> {
    let mut failed = BTreeSet::new();
    for line in output {
        if let Some(test) = FAILED_TEST
            .iter()
            .find_map(|pattern| pattern.captures(&line)?.get(1))
        {
            let name = test.as_str().rsplit('/').next().unwrap_or_default();
            failed.insert(
                known
                    .iter()
                    .find(|known| *known == test.as_str() || *known == name)?
                    .clone(),
            );
        } else if is_other_failure(&line) {
            return None;
        }
    }
    (!failed.is_empty()).then(|| failed.into_iter().collect())
}

/// A make rule that failed and is not one that just runs tests: a test that did not compile, say.
fn is_other_failure(line: &str) -> bool {
    let Some((_, complaint)) = line
        .split_once(": *** ")
        .filter(|(who, _)| who.contains("make"))
    else {
        return false;
    };
    let target = complaint
        .split(']')
        .next()
        .unwrap_or_default()
        .rsplit([' ', '['])
        .next()
        .unwrap_or_default();
    let runs_tests = [
        "check",
        "check-am",
        "check-recursive",
        "check-TESTS",
        "test",
        "test-suite.log",
    ];
    !runs_tests.contains(&target)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(output: &str) -> Option<Vec<String>> {
        only_flaky_failures(output.lines().map(String::from), &["nfs".into()])
    }

    #[test]
    fn each_test_runner_is_understood() {
        for output in [
            "PASS: bits\nFAIL: util/nfs\n# FAIL:  1\nmake[3]: *** [Makefile:9: test-suite.log] Error 1",
            "The following tests FAILED:\n\t  2 - nfs (Failed)\nmake: *** [Makefile:71: test] Error 8",
            "1/2 bits   OK   0.01s\n2/2 nfs    FAIL   0.01s   exit status 1",
        ] {
            assert_eq!(judge(output), Some(vec!["nfs".into()]), "{output}");
        }
    }

    #[test]
    fn anything_else_is_a_real_failure() {
        for output in [
            "FAIL: nfs\nFAIL: bits",
            "FAIL: nfs_extra",
            "FAIL: nfs\nmake[2]: *** [Makefile:40: bits.o] Error 1",
            "FAIL: nfs\nmake: *** No rule to make target 'bits.c', needed by 'bits.o'.",
            "Segmentation fault",
        ] {
            assert_eq!(judge(output), None, "{output}");
        }
    }
}

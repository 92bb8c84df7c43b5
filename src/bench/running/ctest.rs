//! The tests of a CMake build as a benchmark.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_easyblocks::Run;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::Better;
use walkdir::WalkDir;

use crate::bench::Series;

const TIMES: &str = "ctest.xml";

fn cmake_cache(build: &Path) -> Result<PathBuf> {
    let entries = WalkDir::new(build).max_depth(4).into_iter().flatten();
    let found = entries.filter(|entry| entry.file_name() == "CMakeCache.txt");
    let cache = found.min_by_key(walkdir::DirEntry::depth).ok_or_else(|| {
        Error::failure(format!("{} holds no CMake build", build.display()))
            .help("add --rebuild, and give it a CMake easyblock")
    })?;
    Ok(cache.into_path())
}

/// By the CTest that belongs to the CMake which configured `build`. It writes its times in `folder`.
pub fn command(build: &Path, label: &str, folder: &Path) -> Result<Run> {
    let cache = cmake_cache(build)?;
    let text = fs::read_to_string(&cache).on("read", &cache)?;
    let program = text
        .lines()
        .find_map(|line| line.strip_prefix("CMAKE_CTEST_COMMAND:INTERNAL="));
    let configured = files::parent(&cache).to_string_lossy();
    let label = format!("^{}$", regex::escape(label));
    let ctest = Run::new("env").args(["-C", &configured, program.unwrap_or("ctest")]);
    let ctest = ctest.args(["--verbose", "--no-tests=error", "--label-regex", &label]);
    Ok(ctest.args(["--output-junit", &folder.join(TIMES).to_string_lossy()]))
}

/// The time of each test that ran. CTest before 3.21 writes none.
pub fn times(folder: &Path) -> Vec<Series> {
    let text = fs::read_to_string(folder.join(TIMES)).unwrap_or_default();
    let Ok(document) = roxmltree::Document::parse(&text) else {
        return Vec::new();
    };
    let tests = document
        .descendants()
        .filter(|node| node.attribute("status") == Some("run"));
    let time = |test: roxmltree::Node| {
        let name = format!("time of {}", test.attribute("name")?);
        Some(Series::single(
            &name,
            "s",
            Better::Lower,
            test.attribute("time")?.parse().ok()?,
        ))
    };
    tests.filter_map(time).collect()
}

/// The tests' own lines, which CTest starts with `NUMBER: `.
pub fn without_test_numbers(output: &str) -> String {
    let of_command = output.lines().filter_map(|line| {
        line.split_once(": ")
            .filter(|(number, _)| number.parse::<u32>().is_ok())
    });
    of_command.map(|(_, line)| format!("{line}\n")).collect()
}

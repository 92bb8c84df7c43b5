//! Unpacking, held against the real `tar` and `unzip`.
//!
//! `ARCHIVES=FOLDER cargo test --lib real_archives -- --ignored --nocapture` compares the archives in a folder.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use rbuild_model::files;
use walkdir::WalkDir;

const PACKERS: [(&str, &str); 11] = [
    ("a.tar", "tar --format=gnu -cf a.tar top"),
    ("a.tgz", "tar --format=pax -czf a.tgz top"),
    ("a.tar.xz", "tar --format=oldgnu --sparse -cJf a.tar.xz top"),
    ("a.tar.bz2", "tar --format=pax --sparse -cjf a.tar.bz2 top"),
    (
        "a.tar.zst",
        "tar --format=pax --sparse-version=0.0 --zstd -cf a.tar.zst top",
    ),
    (
        "a.tar.lzma",
        "tar --format=pax --sparse-version=0.1 -c top | xz -F lzma > a.tar.lzma",
    ),
    ("a.tar", "tar --label=volume -cf a.tar top"),
    ("a.tar", "tar --listed-incremental=list -cf a.tar top"),
    ("a.zip", "TZ=UTC-9 zip -qry a.zip top"),
    ("a.zip", "zip -qryX a.zip top"),
    ("a.zip", "zip -qry -Z bzip2 a.zip top"),
];

fn shell(folder: &Path, script: &str, file: &Path) {
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .arg(file)
        .current_dir(folder)
        .env("LC_ALL", "C.UTF-8");
    assert!(command.status().unwrap().success(), "{script} on {file:?}");
}

/// Each entry with what a build can notice of it.
fn survey(top: &Path, started: i64) -> BTreeMap<String, String> {
    let describe = |entry: walkdir::DirEntry| {
        let found = entry.path().symlink_metadata().unwrap();
        // A folder that is no member gets the time of the day, and tar makes 0 into 1.
        let time = (found.mtime() < started).then_some(found.mtime().max(1));
        let facts = match fs::read_link(entry.path()) {
            Ok(target) => format!("link to {target:?}"),
            Err(_) if found.is_dir() => format!("folder of {time:?}"),
            Err(_) => format!(
                "{} of {time:?}, with {} names and the mode {:o}",
                files::sha256_of_file(entry.path()).unwrap(),
                found.nlink(),
                found.mode() & 0o100,
            ),
        };
        (
            entry
                .path()
                .strip_prefix(top)
                .unwrap()
                .display()
                .to_string(),
            facts,
        )
    };
    WalkDir::new(top)
        .min_depth(1)
        .into_iter()
        .flatten()
        .map(describe)
        .collect()
}

fn differences(archive: &Path) -> Vec<String> {
    let scratch = tempfile::tempdir().unwrap();
    let started = scratch.path().metadata().unwrap().mtime();
    let [ours, theirs] = ["ours", "theirs"].map(|name| scratch.path().join(name));
    fs::create_dir(&theirs).unwrap();
    let is_zip = archive.extension().is_some_and(|ending| ending == "zip");
    shell(
        &theirs,
        if is_zip {
            r#"unzip -qo "$0""#
        } else {
            r#"tar --no-same-owner --delay-directory-restore -xf "$0""#
        },
        archive,
    );
    super::unpack(
        archive,
        &scratch.path().join("unpacking"),
        &ours,
        None,
        true,
    )
    .unwrap();
    let [ours, theirs] = [ours, theirs].map(|top| survey(&top, started));
    assert!(!theirs.is_empty());
    let names = ours.keys().chain(theirs.keys());
    names
        .filter(|name| ours.get(*name) != theirs.get(*name))
        .map(|name| {
            format!(
                "{name}: {:?}, and not {:?}",
                ours.get(name),
                theirs.get(name)
            )
        })
        .collect()
}

fn grow_tree(top: &Path, seed: u64) {
    let mut state = seed;
    let mut below = |limit: usize| {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    fs::create_dir(top).unwrap();
    let mut folders = vec![top.to_path_buf()];
    let mut plain = Vec::new();
    for number in 0..25 {
        let stem =
            ["a", "with space", "Ångström", ".hidden", &"long".repeat(30)][below(5)].to_owned();
        let path = folders[below(folders.len())].join(format!("{stem}{number}"));
        match below(6) {
            0 => {
                fs::create_dir(&path).unwrap();
                folders.push(path);
            }
            1 => std::os::unix::fs::symlink(format!("../{stem}"), path).unwrap(),
            2 if !plain.is_empty() => fs::hard_link(&plain[below(plain.len())], path).unwrap(),
            kind => {
                let file = fs::File::create(&path).unwrap();
                let hole = if kind == 3 { below(1 << 18) } else { 0 };
                file.write_all_at(stem.repeat(below(40)).as_bytes(), hole as u64)
                    .unwrap();
                files::grant_owner(&path, [0o600, 0o700][below(2)]).unwrap();
                plain.push(path);
            }
        }
    }
    for path in plain.iter().chain(&folders) {
        let since = Duration::from_secs(400_000_000 + below(1 << 30) as u64);
        super::set_time(path, SystemTime::UNIX_EPOCH + since).unwrap();
    }
}

#[test]
fn random_trees_come_out_as_from_tar_and_unzip() {
    for (seed, (file, packer)) in (0..66).zip(PACKERS.iter().cycle()) {
        let scratch = tempfile::tempdir().unwrap();
        grow_tree(&scratch.path().join("top"), seed);
        shell(scratch.path(), packer, Path::new("sh"));
        assert_eq!(
            differences(&scratch.path().join(file)),
            [""; 0],
            "seed {seed}: {packer}"
        );
    }
}

#[test]
#[ignore = "it needs a folder of archives"]
fn real_archives_come_out_as_from_tar_and_unzip() {
    let archives = files::entries(Path::new(&std::env::var("ARCHIVES").unwrap()));
    let differing = archives
        .iter()
        .filter_map(|archive| Some((archive, differences(archive).pop()?)));
    let differing = Vec::from_iter(differing);
    println!("{} archives", archives.len());
    assert!(
        !archives.is_empty() && differing.is_empty(),
        "{differing:#?}"
    );
}

//! What the probe program and rbuild share: workloads, kernels, devices and their messages.
//!
//! This crate is a part of rbuild with no interface of its own. Its items are public only so
//! that rbuild and the probe program can use them, and they change together with those.

#![doc(hidden)]

pub mod device;
pub mod hardware;
pub mod kernels;
pub mod measurement;
pub mod protocol;
pub mod workload;

/// Errors here are sentences for the user; no caller handles one kind apart from another.
pub type Result<T> = std::result::Result<T, String>;

/// The oldest Rust that compiles the probe.
pub const RUST_VERSION: &str = env!("CARGO_PKG_RUST_VERSION");

/// The files of a crate that builds the probe program, by their path from its `src`.
#[cfg(feature = "source")]
pub fn source_files() -> Vec<(&'static str, &'static [u8])> {
    use include_dir::{Dir, DirEntry, include_dir};

    static SOURCE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src");
    let mut files: Vec<(&str, &[u8])> = vec![
        (
            "../Cargo.toml",
            include_bytes!("../standalone/manifest.toml"),
        ),
        (
            "../Cargo.lock",
            include_bytes!("../standalone/manifest.lock"),
        ),
        ("../build.rs", include_bytes!("../build.rs")),
    ];
    let mut entries: Vec<&DirEntry> = SOURCE.entries().iter().collect();
    while let Some(entry) = entries.pop() {
        entries.extend(entry.children());
        files.extend(
            entry
                .path()
                .to_str()
                .zip(entry.as_file().map(|file| file.contents())),
        );
    }
    files
}

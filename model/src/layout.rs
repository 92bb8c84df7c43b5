//! Every name that rbuild gives to something in an install tree.
//!
//! Users' trees hold these spellings, so changing one needs a migration.
//!
//! ```text
//! INSTALLPATH/                      with host groups, each has a folder like this one below it
//!   software/
//!     .glibc/                       links to the host's C library, which come first in run paths
//!     .heartbeats/                  signs of life from each host that runs rbuild
//!     .locks/                       EasyBuild's locks, which rbuild takes too
//!     .stacks/                      what each stack has installed and declared
//!     .views/
//!       NAME/
//!         VERSION                   a link to the state of the package's view that is live
//!         .VERSION.rb-TAG/          one state: the links, and its Records
//!     .publishing/                  the changes that are being published
//!       TAG.json                    the packages of one
//!       TAG/old/  TAG/new/          a link to each package's files, before and after
//!       TAG/live                    a link to one of those two
//!     NAME/
//!       VERSION/                    the install, or a link to the build that is live
//!         .rbuild/                  a Record, or the recipe and its patches
//!       .VERSION.SIBLING            a Sibling
//!   modules/
//!     all/                          what `module use` takes
//!     CLASS/                        links to the modules of one class
//!     .cache/                       Lmod's spider cache
//!   failures/                       notes of failed builds, for reports
//!   probes/                         compiled MPI probes
//!   jobs/  benchmarks/              one of each for all host groups
//! ```

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files;

/// The folder in each install where rbuild keeps what it knows of it.
pub const RECORDS: &str = ".rbuild";

/// In the folder for modules: the `suffix-modules-path` of a tree that does not have the usual one.
pub const MODULE_SUFFIX: &str = ".suffix";

/// A folder that a tree has once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Folder {
    Software,
    Modules,
    Failures,
    Probes,
    Jobs,
    Benchmarks,
    /// Below the folder for software.
    Glibc,
    /// Below the folder for software.
    Heartbeats,
    /// Below the folder for software.
    Publishing,
    /// Below the folder for software.
    Stacks,
    /// Below the folder for software.
    Views,
    /// Below the folder for software.
    EasyBuildLocks,
    /// Below the folder for modules.
    AllModules,
    /// Below the folder for modules.
    SpiderCache,
}

impl Folder {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Software => "software",
            Self::Modules => "modules",
            Self::Failures => "failures",
            Self::Probes => "probes",
            Self::Jobs => "jobs",
            Self::Benchmarks => "benchmarks",
            Self::Glibc => ".glibc",
            Self::Heartbeats => ".heartbeats",
            Self::Publishing => ".publishing",
            Self::Views => ".views",
            Self::Stacks => ".stacks",
            Self::EasyBuildLocks => ".locks",
            Self::AllModules => "all",
            Self::SpiderCache => ".cache",
        }
    }

    pub fn under(self, parent: &Path) -> PathBuf {
        parent.join(self.name())
    }
}

/// Something in the [`RECORDS`] of an install.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Record {
    Receipt,
    /// The hashes of the installed files.
    Manifest,
    BuildLog,
    /// A [`crate::receipt::ExactRequest`].
    ExactRequest,
    /// The texts of the install's modules, while it changes places with another install.
    Swap,
    /// In a view: what it is made of.
    View,
    /// In a view: what loading it does, for a module in Lua.
    ViewInLua,
    ViewInTcl,
}

impl Record {
    /// The manifest comes last, because it tells what else may be deleted.
    pub const ALL: [Self; 8] = [
        Self::View,
        Self::ViewInLua,
        Self::ViewInTcl,
        Self::Swap,
        Self::BuildLog,
        Self::ExactRequest,
        Self::Receipt,
        Self::Manifest,
    ];

    pub fn of(self, install: &Path) -> PathBuf {
        install.join(RECORDS).join(match self {
            Self::Receipt => "receipt.json",
            Self::Manifest => "files.json",
            Self::BuildLog => "build.log",
            Self::ExactRequest => "exact-request.json",
            Self::Swap => "swap",
            Self::View => "view.json",
            Self::ViewInLua => "view.lua",
            Self::ViewInTcl => "view.tcl",
        })
    }
}

/// Something in a package's [`Sibling::Work`], which lasts for one transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WorkEntry {
    Journal,
    /// An empty file from the moment at which a first install was killed. Newer files are not the build's.
    KillTime,
    /// Where rbuild of commit a13cefc kept the old install during a rebuild, and left it if killed.
    OldInstall,
    /// An entry of a binary cache, as it is unpacked.
    CacheEntry,
    /// A new link, before it is renamed into its place.
    DraftLink,
    /// Two folders with which rbuild tries whether the file system can exchange them.
    ExchangeTrial(u8),
}

impl WorkEntry {
    pub fn name(self) -> String {
        match self {
            Self::Journal => "journal.json".into(),
            Self::KillTime => "killed".into(),
            Self::OldInstall => "old".into(),
            Self::CacheEntry => "entry".into(),
            Self::DraftLink => "link".into(),
            Self::ExchangeTrial(number) => format!("trial-{number}"),
        }
    }
}

/// What tells one of several siblings of a kind from the others.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(String);

impl Tag {
    pub const LENGTH: usize = 8;

    pub fn of(seed: &str) -> Self {
        Self(files::sha256(seed)[..Self::LENGTH].into())
    }

    /// The tag that `bytes` start with, if they do.
    pub fn at_start_of(bytes: &[u8]) -> Option<Self> {
        let digits = str::from_utf8(bytes.get(..Self::LENGTH)?).ok()?;
        let is_hexadecimal = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_hexadecimal.then(|| Self(digits.into()))
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Something hidden beside an install. It is on the same file system, so that renames work.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Sibling {
    /// Held by the one run that may change the package.
    Lock,
    /// A lock that is being prepared, and is then renamed into place.
    Claim(Tag),
    /// Has a file for each running build that uses the install.
    Users,
    /// Holds each [`WorkEntry`].
    Work,
    /// The prefix of a rebuild. Once that is published, this is a link to the install.
    Build(Tag),
    /// The build folder that stays for CTest's benchmarks, with the tag of a rebuild's prefix.
    KeptBuildFolder(Option<Tag>),
    /// The record of a finished build that is not yet published.
    Candidate,
    /// The install before the last rebuild.
    Previous,
    /// A link that follows one build for as long as that is kept, and then leads to the install.
    Generation(u32),
    /// A folder with a link to each R package of a generation. R resolves a link to a whole library.
    RLibraries(u32),
    /// A file that is there while nobody has asked for the package itself.
    Dependency,
    /// Never made. It is the prefix in the environment of `rbuild env`.
    Unbuilt,
    /// Work files of rbuild's that could not be deleted yet.
    Scrap(Tag),
    /// An install that is to be deleted by its manifest.
    Trash(Tag),
    /// Files that rbuild did not install, and so does not delete.
    Kept(Tag),
}

impl Sibling {
    /// How the name of a [`Self::Build`] goes on after the version, up to its tag.
    pub const BUILD_MARKER: &str = ".rb-";

    pub fn file_name(&self, version: &str) -> String {
        format!(".{version}.{self}")
    }

    /// The sibling at `path`, if that is one of this version's.
    pub fn at(path: &Path, version: &str) -> Option<Self> {
        let (owner, ending) = Self::split(path.file_name()?.to_str()?)?;
        (owner == version).then(|| Self::parse(ending))?
    }

    /// The version that a hidden file name belongs to, and the rest of that name.
    pub fn split(file_name: &str) -> Option<(&str, &str)> {
        file_name.strip_prefix('.')?.rsplit_once('.')
    }

    fn parse(ending: &str) -> Option<Self> {
        let (kind, tag) = match ending.rsplit_once('-') {
            Some(("gen", number)) => return number.parse().ok().map(Self::Generation),
            Some(("rlibs", number)) => return number.parse().ok().map(Self::RLibraries),
            // A site's own `.1.0.rb-backup` is none of rbuild's.
            Some((kind, tag)) => (
                kind,
                Some(Tag::at_start_of(tag.as_bytes()).map(|_| Tag(tag.into()))?),
            ),
            None => (ending, None),
        };
        Some(match (kind, tag) {
            ("lock", None) => Self::Lock,
            ("claim", Some(tag)) => Self::Claim(tag),
            ("users", None) => Self::Users,
            ("work", None) => Self::Work,
            ("rb", Some(tag)) => Self::Build(tag),
            ("build", None) => Self::KeptBuildFolder(None),
            ("build-rb", tag @ Some(_)) => Self::KeptBuildFolder(tag),
            ("candidate", None) => Self::Candidate,
            ("previous", None) => Self::Previous,
            ("dependency", None) => Self::Dependency,
            ("unbuilt", None) => Self::Unbuilt,
            ("scrap", Some(tag)) => Self::Scrap(tag),
            ("trash", Some(tag)) => Self::Trash(tag),
            ("kept", Some(tag)) => Self::Kept(tag),
            _ => return None,
        })
    }
}

impl fmt::Display for Sibling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lock => write!(f, "lock"),
            Self::Claim(Tag(tag)) => write!(f, "claim-{tag}"),
            Self::Users => write!(f, "users"),
            Self::Work => write!(f, "work"),
            Self::Build(Tag(tag)) => write!(f, "rb-{tag}"),
            Self::KeptBuildFolder(None) => write!(f, "build"),
            Self::KeptBuildFolder(Some(Tag(tag))) => write!(f, "build-rb-{tag}"),
            Self::Candidate => write!(f, "candidate"),
            Self::Previous => write!(f, "previous"),
            Self::Generation(number) => write!(f, "gen-{number}"),
            Self::RLibraries(number) => write!(f, "rlibs-{number}"),
            Self::Dependency => write!(f, "dependency"),
            Self::Unbuilt => write!(f, "unbuilt"),
            Self::Scrap(Tag(tag)) => write!(f, "scrap-{tag}"),
            Self::Trash(Tag(tag)) => write!(f, "trash-{tag}"),
            Self::Kept(Tag(tag)) => write!(f, "kept-{tag}"),
        }
    }
}

impl From<Sibling> for String {
    fn from(sibling: Sibling) -> Self {
        sibling.to_string()
    }
}

impl TryFrom<String> for Sibling {
    type Error = String;

    fn try_from(ending: String) -> Result<Self, String> {
        Self::parse(&ending).ok_or_else(|| format!("`{ending}` is no name that rbuild gives"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stored_spelling_is_read_and_written_alike() {
        let endings = "lock claim-0123456789ab users work rb-0a1b2c3d build build-rb-0a1b2c3d \
                       candidate previous gen-1 rlibs-12 dependency scrap-0a1b2c3d trash-0a1b2c3d kept-0a1b2c3d";
        for ending in endings.split_whitespace() {
            let name = format!(".1.2-GCC-14.{ending}");
            let sibling = Sibling::at(Path::new(&name), "1.2-GCC-14").expect(ending);
            assert_eq!(sibling.file_name("1.2-GCC-14"), name);
        }
    }

    #[test]
    fn a_file_of_another_version_or_of_the_site_is_no_sibling() {
        for name in [
            ".1.2.3.lock",
            ".1.2.build-notes",
            ".1.2.rb-old",
            ".1.2.swp",
            "1.2.lock",
        ] {
            assert_eq!(Sibling::at(Path::new(name), "1.2"), None, "{name}");
        }
    }
}

//! Where a package's files come from.

use serde::{Deserialize, Serialize};

use super::{Commit, FileName, InnerPath, Sha256, Url};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Archive(Archive),
    Git(GitCommit),
}

/// A file that is on the source path, or that can be downloaded to it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Archive {
    pub file: InnerPath,
    /// Empty for a file that the user provides.
    pub urls: Vec<Url>,
    /// Only a file that the user provides may lack one.
    pub sha256: Option<Sha256>,
    pub alternatives: Vec<Alternative>,
    pub into: Option<InnerPath>,
}

/// A repack of the same release, used when it is found on the source path.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Alternative {
    pub file: FileName,
    pub sha256: Sha256,
    /// Shell commands that make the unpacked repack look like the release.
    #[serde(default)]
    pub prepare: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GitCommit {
    pub repository: String,
    pub commit: Commit,
    pub into: Option<InnerPath>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Patch {
    pub file: InnerPath,
    pub sha256: Option<Sha256>,
    pub strip: u8,
}

impl Source {
    /// The name of the file on the source path.
    pub fn file_name(&self) -> String {
        match self {
            Self::Archive(archive) => archive.file.to_string(),
            Self::Git(git) => format!("git-{}.tar.gz", git.commit),
        }
    }

    pub fn target_folder(&self) -> Option<&InnerPath> {
        match self {
            Self::Archive(Archive { into, .. }) | Self::Git(GitCommit { into, .. }) => {
                into.as_ref()
            }
        }
    }
}

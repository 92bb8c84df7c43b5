//! Where a package's files come from.

use serde::{Deserialize, Serialize};

use super::{Checksum, Commit, FileName, InnerPath, Sha256, Url};

/// The folder under the build folder that crates are unpacked into. Easyconfigs refer to it.
pub const VENDORED_CRATES: &str = "easybuild_vendor";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(
    clippy::large_enum_variant,
    reason = "nearly every source is an archive"
)]
pub enum Source {
    Archive(Archive),
    Git(GitCommit),
    Folder(Folder),
}

/// A file that is on the source path, or that can be downloaded to it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Archive {
    pub file: InnerPath,
    /// Empty for a file that the user provides.
    pub urls: Vec<Url>,
    pub sha256: Option<Sha256>,
    /// Others, of which one will do. Only an easyconfig's download may have no checksum at all.
    #[serde(default)]
    pub checksums: Vec<Checksum>,
    pub alternatives: Vec<Alternative>,
    pub into: Option<InnerPath>,
    /// The shell command that unpacks it, with `%s` for the file.
    pub extract: Option<String>,
    /// The package in whose folders it lies, if that is another.
    pub filed_under: Option<InnerPath>,
    /// The way from each of the usual places to the folder that holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_in: Option<String>,
    /// How to make the file where it is not found.
    pub checkout: Option<Checkout>,
    /// How a person gets it.
    pub instructions: Option<String>,
}

/// A git checkout, packed as EasyBuild packs it, so that its checksum holds.
#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Checkout {
    pub repository: String,
    /// A commit, or `refs/tags/TAG`.
    pub revision: String,
    /// The archive's top folder.
    pub folder: String,
    /// Take all submodules, and theirs.
    pub recursive: bool,
    /// Path patterns for the submodules to take.
    pub submodules: Vec<String>,
    pub keep_git_dir: bool,
    /// `NAME=VALUE` for git's `-c`.
    pub config: Vec<String>,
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

/// A folder beside the recipe, as it is when the package is built.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Folder {
    pub path: String,
    pub into: Option<InnerPath>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GitCommit {
    pub repository: String,
    pub commit: Commit,
    pub into: Option<InnerPath>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Patch {
    /// Beside the recipe, or on the source path.
    pub file: InnerPath,
    pub sha256: Option<Sha256>,
    /// Others, such as `md5:...`, of which one will do.
    #[serde(default)]
    pub checksums: Vec<Checksum>,
    /// The number of leading folders to drop from the patch's paths. Absent: 1, or with an `eb.`
    /// block the number that fits.
    pub strip: Option<u8>,
    /// The folder of the sources to apply it in, if it is not the top.
    pub folder: Option<String>,
    /// Copy the file to this folder or name, instead of applying it.
    pub copy_to: Option<String>,
    /// Shell text for the end of the `patch` command.
    pub options: Option<String>,
    /// The package in whose folders it lies, if that is another.
    pub filed_under: Option<InnerPath>,
    /// The folder that holds it, if that is absolute or is reached by `..`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_in: Option<String>,
    /// Apply it to the install instead.
    #[serde(default)]
    pub after_install: bool,
}

impl Archive {
    pub fn named(file: InnerPath) -> Self {
        Self {
            file,
            ..Self::default()
        }
    }

    /// Its name on the source path. An easyconfig may name a file by its URL.
    pub fn local_name(&self) -> &str {
        self.file
            .rsplit('/')
            .next()
            .filter(|_| self.file.contains("://"))
            .unwrap_or(&self.file)
    }

    /// The file is right if one of these holds, or if there is none.
    pub fn accepted(&self) -> Vec<Checksum> {
        self.sha256
            .iter()
            .map(Checksum::of_sha256)
            .chain(self.checksums.clone())
            .collect()
    }
}

impl Patch {
    pub fn named(file: InnerPath) -> Self {
        Self {
            file,
            ..Self::default()
        }
    }

    /// The patch as a file to find and check.
    pub fn as_archive(&self) -> Archive {
        let Self {
            file,
            sha256,
            checksums,
            filed_under,
            found_in,
            ..
        } = self.clone();
        Archive {
            sha256,
            checksums,
            filed_under,
            found_in,
            ..Archive::named(file)
        }
    }
}

impl Folder {
    pub fn file_name(&self) -> String {
        format!("folder-{}.tar", &crate::files::sha256(&self.path)[..8])
    }
}

impl Source {
    /// The name of the file on the source path.
    pub fn file_name(&self) -> String {
        match self {
            Self::Archive(archive) => archive.file.to_string(),
            Self::Git(git) => format!("git-{}.tar.gz", git.commit),
            Self::Folder(folder) => folder.file_name(),
        }
    }

    pub fn is_vendored_crate(&self) -> bool {
        self.target_folder()
            .is_some_and(|folder| folder.split('/').next() == Some(VENDORED_CRATES))
    }

    pub fn target_folder(&self) -> Option<&InnerPath> {
        match self {
            Self::Archive(Archive { into, .. })
            | Self::Git(GitCommit { into, .. })
            | Self::Folder(Folder { into, .. }) => into.as_ref(),
        }
    }
}

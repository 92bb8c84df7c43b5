//! The flags of `new`, `develop` and `container`.

use std::path::PathBuf;

use clap::ValueEnum;
use rbuild_model::spec::{Name, Version};

use crate::container::ImageFormat;
use crate::draft::Hints;
use crate::ops::container::ImageRequest;

#[derive(Debug, Clone, clap::Args)]
pub struct NewArgs {
    /// A URL or path, or a name on PyPI with an optional ==VERSION
    pub source: String,
    /// The package's name, if it cannot be told from the source
    #[arg(long)]
    name: Option<Name>,
    /// Its version, in the same way
    #[arg(long)]
    version: Option<Version>,
    /// The tag, branch or commit of a git repository [default: the newest release, or else HEAD]
    #[arg(long)]
    tag: Option<String>,
    /// Replace a recipe that is there
    #[arg(short, long)]
    pub force: bool,
}

impl NewArgs {
    pub fn hints(&self) -> Hints<'_> {
        Hints {
            name: self.name.as_ref(),
            version: self.version.as_ref(),
            tag: self.tag.as_deref(),
        }
    }
}

#[derive(Debug, Clone, clap::Args)]
pub struct DevelopArgs {
    pub recipe: PathBuf,
    /// Build this checkout in place of the recipe's first source, as the module NAME/VERSION-dev
    #[arg(long, value_name = "DIR")]
    pub source: Option<PathBuf>,
    /// Run the package's own tests too
    #[arg(long)]
    pub test: bool,
    /// Start in an empty build folder
    #[arg(long)]
    pub fresh: bool,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum ContainerFormat {
    #[value(alias = "singularity")]
    Apptainer,
    #[value(aliases = ["dockerfile", "podman"])]
    Docker,
}

#[derive(Debug, Clone, clap::Args)]
pub struct ContainerArgs {
    #[arg(value_name = "RECIPE", required = true)]
    pub recipes: Vec<PathBuf>,
    #[arg(long, value_enum, default_value = "apptainer", ignore_case = true)]
    format: ContainerFormat,
    /// The folder for the definition, the recipes and their sources
    #[arg(short, long, value_name = "DIR", default_value = "container")]
    output: PathBuf,
    /// The image to start from; it has to have the stack's externals [default: this host's distribution]
    #[arg(long, value_name = "IMAGE")]
    base: Option<String>,
    /// More packages of the distribution to install, for libraries that recipes take from the host
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    os_packages: Vec<String>,
    /// Replace what an earlier run has written there
    #[arg(short, long)]
    pub force: bool,
}

impl ContainerArgs {
    pub fn request(&self) -> ImageRequest<'_> {
        let format = match self.format {
            ContainerFormat::Apptainer => ImageFormat::Apptainer,
            ContainerFormat::Docker => ImageFormat::Docker,
        };
        ImageRequest {
            format,
            folder: &self.output,
            base: self.base.as_deref(),
            packages: &self.os_packages,
        }
    }
}

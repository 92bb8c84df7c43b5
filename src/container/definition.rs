//! The Dockerfile or the Apptainer definition, which only calls the scripts in `context`.

use rbuild_easyblocks::Run;

use super::PREFIX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ImageFormat {
    Apptainer,
    Docker,
}

pub struct Definition<'a> {
    pub format: ImageFormat,
    pub base: &'a str,
    /// The distribution's packages. Each is a name, or several parted by `|` of which one will do.
    pub packages: &'a [String],
}

/// This rbuild has to run in the image, and the host's compilers are part of the stack.
pub fn base_like_this_host() -> Option<String> {
    let text = std::fs::read_to_string("/etc/os-release").ok()?;
    let value = |key: &str| {
        text.lines()
            .find_map(|line| Some(line.strip_prefix(key)?.trim_matches('"')))
    };
    let name = value("ID=")?;
    let version = value("VERSION_ID=")?;
    match name {
        "debian" | "ubuntu" | "fedora" => Some(format!("docker.io/library/{name}:{version}")),
        "almalinux" => Some(format!(
            "docker.io/library/almalinux:{}",
            version.split('.').next()?
        )),
        "rocky" | "rhel" | "centos" => Some(format!(
            "docker.io/rockylinux/rockylinux:{}",
            version.split('.').next()?
        )),
        _ => None,
    }
}

impl Definition<'_> {
    pub fn file_name(&self) -> &'static str {
        if self.format == ImageFormat::Docker {
            "Dockerfile"
        } else {
            "stack.def"
        }
    }

    /// To be run in the definition's folder.
    pub fn build_command(&self) -> &'static str {
        if self.format == ImageFormat::Docker {
            "docker build -t stack ."
        } else {
            "apptainer build stack.sif stack.def"
        }
    }

    pub fn text(&self) -> String {
        let base = self.base;
        let command = self.build_command();
        let setup = |folder: &str| {
            Run::new("sh")
                .arg(format!("{folder}/setup.sh"))
                .args(self.packages)
        };
        let lines = match self.format {
            ImageFormat::Docker => format!(
                "FROM {base} AS tools\nCOPY context/setup.sh {PREFIX}-tools/\nRUN {}\n\n\
                 FROM tools AS build\nCOPY context {PREFIX}-context\nRUN sh {PREFIX}-context/build.sh\n\n\
                 FROM tools\nCOPY --from=build {PREFIX} {PREFIX}\nENTRYPOINT [\"{PREFIX}/enter\"]\n",
                setup(&format!("{PREFIX}-tools"))
            ),
            ImageFormat::Apptainer => format!(
                "Bootstrap: {}\nFrom: {base}\n\n%files\n    context {PREFIX}-context\n\n\
                 %post\n    {}\n    sh {PREFIX}-context/build.sh\n    rm -rf {PREFIX}-context\n\n\
                 %environment\n    . {PREFIX}/environment.sh\n\n%runscript\n    exec \"${{@:-bash}}\"\n",
                if base.ends_with(".sif") || base.starts_with('/') {
                    "localimage"
                } else {
                    "docker"
                },
                setup(&format!("{PREFIX}-context"))
            ),
        };
        format!("# Written by `rbuild container`. In this folder, run: {command}\n{lines}")
    }
}

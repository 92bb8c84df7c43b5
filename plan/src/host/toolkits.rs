//! ROCm and CUDA, recognized by their headers. Nothing is run, and no GPU is needed.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::receipt::External;
use rbuild_model::spec::Name;

use crate::settings::path_variable;

pub struct Toolkit {
    name: &'static str,
    /// Variables that name its prefix, and the places to try after them.
    pub variables: &'static [&'static str],
    places: &'static [&'static str],
    version: fn(&Path) -> Option<String>,
    /// A file that marks its library folder.
    pub runtime: &'static str,
    libraries: &'static [&'static str],
}

const TOOLKITS: [Toolkit; 2] = [
    Toolkit {
        name: "ROCm",
        variables: &["ROCM_PATH"],
        places: &["/opt/rocm", "/usr"],
        version: rocm_version,
        runtime: "libamdhip64.so",
        libraries: &[
            "libamdhip64.*",
            "libamd_comgr.*",
            "libhsa*",
            "libhip*",
            "librocm*",
            "librccl.*",
        ],
    },
    Toolkit {
        name: "CUDA",
        variables: &["CUDA_HOME", "CUDA_PATH"],
        places: &["/usr/local/cuda", "/usr"],
        version: cuda_version,
        runtime: "libcudart.so",
        libraries: &[
            "libcudart.*",
            "libcublas*",
            "libcufft*",
            "libcurand.*",
            "libcus[op]*",
            "libnvrtc*",
        ],
    },
];

impl Toolkit {
    pub fn named(name: &str) -> Option<&'static Self> {
        TOOLKITS.iter().find(|toolkit| toolkit.name == name)
    }

    pub fn libraries(&self) -> Vec<String> {
        self.libraries
            .iter()
            .map(|&pattern| pattern.into())
            .collect()
    }

    /// A variable that is set is the only place tried: a typo in it must not select another toolkit.
    pub fn detect(&self) -> Option<External> {
        match self
            .variables
            .iter()
            .find_map(|variable| path_variable(variable))
        {
            Some(named) => self.at(&std::path::absolute(named).ok()?),
            None => self
                .places
                .iter()
                .find_map(|place| self.at(Path::new(place))),
        }
    }

    pub fn at(&self, prefix: &Path) -> Option<External> {
        // conda keeps CUDA's headers and libraries only under targets/.
        let target = prefix.join(format!("targets/{}-linux", std::env::consts::ARCH));
        [prefix.components().collect::<PathBuf>(), target]
            .into_iter()
            .find_map(|root| {
                let version = (self.version)(&root)?.parse().ok()?;
                Some(External {
                    libraries: self.libraries(),
                    ..External::at(Name::builtin(self.name), version, root)
                })
            })
    }
}

fn define(header: &Path, symbol: &str) -> Option<u32> {
    fs::read_to_string(header).ok()?.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == "#define" && words.next()? == symbol)
            .then(|| words.next()?.parse().ok())?
    })
}

/// AMD's packages record the release. Distributions give only HIP's, whose first two numbers agree.
fn rocm_version(root: &Path) -> Option<String> {
    let header = root.join("include/hip/hip_version.h");
    let hip = format!(
        "{}.{}",
        define(&header, "HIP_VERSION_MAJOR")?,
        define(&header, "HIP_VERSION_MINOR")?
    );
    let release = fs::read_to_string(root.join(".info/version")).ok();
    Some(
        release
            .and_then(|text| Some(text.trim().split('-').next()?.into()))
            .unwrap_or(hip),
    )
}

fn cuda_version(root: &Path) -> Option<String> {
    let number = define(&root.join("include/cuda.h"), "CUDA_VERSION")?;
    Some(format!("{}.{}", number / 1000, number % 1000 / 10))
}

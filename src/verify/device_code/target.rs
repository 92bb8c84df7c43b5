//! What GPU code was compiled for, and which devices can run it.

use std::fmt;

use rbuild_probe::protocol::Vendor;

/// The processors that each of AMD's generic targets stands for.
const GENERIC: [(&str, &str); 6] = [
    ("gfx9-generic", "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c"),
    ("gfx9-4-generic", "gfx940 gfx941 gfx942 gfx950"),
    ("gfx10-1-generic", "gfx1010 gfx1011 gfx1012 gfx1013"),
    (
        "gfx10-3-generic",
        "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036",
    ),
    (
        "gfx11-generic",
        "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153",
    ),
    ("gfx12-generic", "gfx1200 gfx1201"),
];
/// Portable code, which HIP compiles for any device as it loads.
const SPIR_V: &str = "amdgcnspirv";

/// Code in a file, a request for such code, or a device.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// A processor with its features, such as `gfx90a:xnack+`.
    Amd(String),
    Cubin(Capability),
    Ptx(Capability),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Capability {
    /// 90 for 9.0.
    pub number: u32,
    pub scope: Scope,
}

/// How far code reaches beyond the capability that it names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Usual,
    /// As in `10.0f`: even its PTX stays within the major number.
    Family,
    /// As in `9.0a`: not at all.
    Exact,
}

impl Target {
    /// From `gfx90a` or `9.0a`.
    pub fn parse(text: &str) -> Option<Self> {
        if text.starts_with("gfx") {
            return Some(Self::Amd(text.into()));
        }
        let scope = match text.chars().last()? {
            'a' => Scope::Exact,
            'f' => Scope::Family,
            _ => Scope::Usual,
        };
        let number = text
            .trim_end_matches(['a', 'f'])
            .replace('.', "")
            .parse()
            .ok()?;
        Some(Self::Cubin(Capability { number, scope }))
    }

    pub fn vendor(&self) -> Vendor {
        if matches!(self, Self::Amd(_)) {
            Vendor::Rocm
        } else {
            Vendor::Cuda
        }
    }

    /// Whether this code runs on `device`, if need be after the driver has compiled it.
    pub fn runs_on(&self, device: &Self) -> bool {
        match (self, device) {
            (Self::Amd(code), Self::Amd(device)) => amd_runs_on(code, device),
            (Self::Cubin(code) | Self::Ptx(code), Self::Cubin(device)) => match code.scope {
                Scope::Exact => code.number == device.number,
                Scope::Usual if matches!(self, Self::Ptx(_)) => code.number <= device.number,
                _ => code.number <= device.number && code.number / 10 == device.number / 10,
            },
            _ => false,
        }
    }
}

/// A feature that either side leaves open, such as `xnack`, suits both of its settings.
fn amd_runs_on(code: &str, device: &str) -> bool {
    let mut code = code.split(':');
    let mut device = device.split(':');
    let compiled = code.next().unwrap_or_default();
    let present = device.next().unwrap_or_default();
    let is_member = |(generic, members): &(&str, &str)| {
        *generic == compiled && members.split(' ').any(|member| member == present)
    };
    let contradicts = |feature: &str| {
        let name = feature.trim_end_matches(['+', '-']);
        device
            .clone()
            .any(|other| other != feature && other.starts_with(name))
    };
    (compiled == present || compiled == SPIR_V || GENERIC.iter().any(is_member))
        && !code.any(contradicts)
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, Capability { number, scope }) = match self {
            Self::Amd(name) => return f.write_str(name),
            Self::Cubin(capability) => ("sm", capability),
            Self::Ptx(capability) => ("PTX compute", capability),
        };
        let suffix = match scope {
            Scope::Usual => "",
            Scope::Family => "f",
            Scope::Exact => "a",
        };
        write!(f, "{kind}_{number}{suffix}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_runs_where_the_vendors_say() {
        let code = |text: &str| match (text.strip_prefix("ptx ").and_then(Target::parse), text) {
            (Some(Target::Cubin(capability)), _) => Target::Ptx(capability),
            (_, SPIR_V) => Target::Amd(text.into()),
            _ => Target::parse(text).unwrap(),
        };
        for (text, runs_on, fails_on) in [
            ("8.0", "8.0 8.6 8.9", "7.5 9.0 gfx90a"),
            ("8.6", "8.9", "8.0"),
            ("ptx 8.0", "8.0 9.0 12.0", "7.5"),
            ("ptx 9.0a", "9.0", "10.0"),
            ("ptx 10.0f", "10.0 10.3", "12.0"),
            ("10.0a", "10.0", "10.3"),
            ("gfx90a", "gfx90a gfx90a:xnack+", "gfx908 gfx942 9.0"),
            (
                "gfx90a:xnack-",
                "gfx90a gfx90a:sramecc+:xnack-",
                "gfx90a:xnack+",
            ),
            ("gfx9-4-generic", "gfx942 gfx950", "gfx90a"),
            (SPIR_V, "gfx90a gfx1100", "9.0"),
        ] {
            assert!(
                runs_on
                    .split(' ')
                    .all(|device| code(text).runs_on(&code(device))),
                "{text}"
            );
            assert!(
                !fails_on
                    .split(' ')
                    .any(|device| code(text).runs_on(&code(device))),
                "{text}"
            );
        }
    }
}

//! The parameters whose defaults depend on the easyblock, and that rbuild itself acts on.

use rbuild_model::spec::specific_block;

use super::constants;
use super::parameters::{Parameters, lists};
use crate::python::Data;

const FOR_PYTHON_PACKAGES: &str = "CargoPythonBundle CargoPythonPackage EB_cryptography EB_numexpr \
    EB_numpy EB_pybind11 EB_scipy PythonBundle PythonPackage CMakePythonPackage \
    ConfigureMakePythonPackage EB_netcdf4_minus_python EB_PyTorch EB_sympy EB_torchvision";

pub fn dict<const N: usize>(entries: [(&str, Data); N]) -> Data {
    Data::Dict(
        entries
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect(),
    )
}

/// How a package's extensions are installed where the easyconfig does not say.
pub struct ForExtensions {
    pub easyblock: Option<String>,
    /// The package's parameters that they do not take over, beyond the usual ones.
    pub not_inherited: &'static str,
    pub parameters: Data,
}

impl Parameters<'_> {
    /// As EasyBuild names it.
    pub fn block_name(&self) -> String {
        let text = |name| self.get(name).and_then(Data::text);
        text("easyblock").map_or_else(
            || specific_block(text("name").unwrap_or_default()),
            Into::into,
        )
    }

    pub fn is_python(&self) -> bool {
        let block = self.block_name();
        lists(FOR_PYTHON_PACKAGES, &block) || block == "EB_Python"
    }

    pub fn with_defaults_of_block(mut self) -> Self {
        let block = self.block_name();
        if lists(FOR_PYTHON_PACKAGES, &block) {
            self.set_default("source_urls", constants::PYPI.into());
        }
        if self.is_python() {
            self.set_default("fix_python_shebang_for", "bin/*".into());
        }
        match &*block {
            "PythonBundle" => self.set_default("default_easyblock", "PythonPackage".into()),
            "CargoPythonBundle" => {
                self.set_default("default_easyblock", "CargoPythonPackage".into())
            }
            "EB_OpenFOAM" | "EB_WRF" => self.set_default("buildininstalldir", Data::Bool(true)),
            _ => {}
        }
        self
    }

    /// R's own packages, which an easyconfig lists by name alone so that they are checked.
    pub fn bare_extensions(&self) -> impl Iterator<Item = &str> {
        let is_for_r = || self.for_extensions().easyblock.as_deref() == Some("RPackage");
        let listed = self
            .get("exts_list")
            .and_then(Data::items)
            .filter(|_| is_for_r());
        listed.into_iter().flatten().filter_map(Data::text)
    }

    pub fn for_extensions(&self) -> ForExtensions {
        let urls = || {
            dict([(
                "source_urls",
                self.get("source_urls").cloned().unwrap_or(Data::None),
            )])
        };
        // Outside the bundles, an extension's tests run only where they are asked for.
        let tests = (
            "runtest",
            self.get("runtest").cloned().unwrap_or(Data::Bool(false)),
        );
        let loads = Data::Tuple(vec!["perl -e 'require %(ext_name)s'".into(), "".into()]);
        let (easyblock, not_inherited, parameters) = match &*self.block_name() {
            "PythonBundle" => (Some("PythonPackage"), "exts_filter", urls()),
            "CargoPythonBundle" => (Some("CargoPythonPackage"), "exts_filter", urls()),
            "PerlBundle" => (Some("PerlModule"), "", dict([("exts_filter", loads)])),
            // GitHub names a tag's archive by the version alone.
            "JuliaBundle" => {
                let source = dict([
                    ("download_filename", "v%(version)s.tar.gz".into()),
                    ("filename", "%(name)s-%(version)s.tar.gz".into()),
                ]);
                (
                    Some("JuliaPackage"),
                    "exts_filter",
                    dict([("sources", Data::List(vec![source]))]),
                )
            }
            "EB_Perl" => (Some("PerlModule"), "exts_filter", dict([tests])),
            "EB_R" => (Some("RPackage"), "exts_filter", dict([tests])),
            "EB_Python" => (
                Some("PythonPackage"),
                "buildopts exts_filter installopts",
                dict([tests, ("pip_ignore_installed", Data::Bool(false))]),
            ),
            _ => (
                self.get("exts_defaultclass").and_then(Data::text),
                "",
                dict([tests]),
            ),
        };
        ForExtensions {
            easyblock: easyblock.map(Into::into),
            not_inherited,
            parameters,
        }
    }
}

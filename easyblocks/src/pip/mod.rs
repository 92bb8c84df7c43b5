//! One Python environment over the native stack. `layer.py` drives pip.
//!
//! Its resolver downloads the files while there is a network, and the build then installs from those.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::{Action, Actions, Check, Context, Easyblock, Evidence, Nature, Resolver, Run};

const SCRIPT: &str = include_str!("layer.py");

/// Bindings whose wheels would bring a copy of the library, each with that library's package.
const BINDINGS: [(&str, &str); 6] = [
    ("mpi4py", "MPI"),
    ("h5py", "HDF5"),
    ("netCDF4", "netCDF"),
    ("pyFFTW", "FFTW"),
    ("petsc4py", "PETSc"),
    ("slepc4py", "SLEPc"),
];

/// A virtual environment with packages from pip.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Pip {
    /// As pip takes them, such as `numpy>=2`.
    requirements: Vec<String>,
    /// A requirements file among the sources.
    requirements_file: Option<String>,
    /// The folder of the sources that is a Python project to install, such as `.`, or `.[gpu]` with an extra.
    project: Option<String>,
    /// Packages to build against the stack, though they have wheels.
    from_source: Vec<String>,
    /// The index to use in place of the one in pip's own settings.
    index_url: Option<String>,
    extra_index_urls: Vec<String>,
    /// Modules that have to import.
    imports: Vec<String>,
}

/// A lower layer's `python3` may be first on `PATH`; it makes the same environment as its base.
fn python(cx: &Context) -> Run {
    Run::new(cx.dependency("Python").map_or("python3".into(), |python| {
        format!("{}/bin/python3", python.root)
    }))
    .arg("-I")
}

impl Pip {
    fn order(&self, cx: &Context) -> String {
        let bound = BINDINGS
            .iter()
            .filter(|(_, library)| cx.dependency(library).is_some());
        let from_source: Vec<&str> = bound
            .map(|(name, _)| *name)
            .chain(self.from_source.iter().map(String::as_str))
            .collect();
        let indexes = (self
            .index_url
            .iter()
            .map(|url| format!("--index-url={url}")))
        .chain(
            self.extra_index_urls
                .iter()
                .map(|url| format!("--extra-index-url={url}")),
        );
        // The host's own Python packages stay out, also where an external has their prefix.
        let roots = cx
            .dependencies
            .iter()
            .rev()
            .map(|dependency| &*dependency.root);
        let roots: Vec<&str> = roots
            .filter(|root| !["/usr", "/usr/local"].contains(root))
            .collect();
        let order = json!({
            "requirements": self.requirements,
            "requirements_file": self.requirements_file,
            "project": self.project,
            "from_source": from_source,
            "index_flags": indexes.collect::<Vec<_>>(),
            "roots": roots,
            "resolved": cx.resolved_dir,
            "wheels": format!("{}/wheels", cx.build_dir),
            "prefix": cx.prefix,
        });
        order.to_string()
    }

    fn step(&self, cx: &Context, name: &str) -> Actions {
        if self.requirements.is_empty()
            && self.requirements_file.is_none()
            && self.project.is_none()
        {
            return Err("[options] needs `requirements`, `requirements-file` or `project`".into());
        }
        if cx.sources.is_empty() && (self.requirements_file.is_some() || self.project.is_some()) {
            return Err("`requirements-file` and `project` name parts of the sources, and there are none; add `sources = [{ folder = \".\" }]`".into());
        }
        let path = format!("{}/layer.py", cx.build_dir);
        let run = python(cx)
            .args([&path, name])
            .arg(self.order(cx))
            .env("PIP_CONFIG_FILE", "/dev/null");
        Ok(vec![
            Action::Write {
                path,
                text: SCRIPT.into(),
            },
            run.jobs(crate::Jobs::OnDemand).into(),
        ])
    }
}

impl Easyblock for Pip {
    fn resolver(&self, cx: &Context) -> Option<Resolver> {
        let script = python(cx).args(["-c", SCRIPT]);
        Some(Resolver::new(
            script.clone().arg("platform"),
            script.arg("resolve").arg(self.order(cx)),
            &["PIP_"],
        ))
    }

    fn build(&self, cx: &Context) -> Actions {
        self.step(cx, "build")
    }

    fn install(&self, cx: &Context) -> Actions {
        self.step(cx, "install")
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let import = |module: &String| {
            let script = "import importlib, sys; importlib.import_module(sys.argv[1])";
            let run = Run::new("python3").args(["-c", script, module]);
            Check::prints(&format!("command.import.{module}"), &run.to_string(), "")
        };
        let always = [
            Check::file("requirements.lock"),
            Check::new("link.mpi", Evidence::BringsNoMpi),
            Check::prints("command.pip.check", "python3 -m pip check", ""),
        ];
        always
            .into_iter()
            .chain(self.imports.iter().map(import))
            .collect()
    }

    /// What the manylinux policy lets a wheel take from the host.
    fn system_libraries(&self) -> Vec<String> {
        let names = "z expat X11 Xext Xrender ICE SM GL glib-2.0 gobject-2.0 gthread-2.0";
        names
            .split(' ')
            .map(|name| format!("lib{name}.so*"))
            .collect()
    }

    fn nature(&self) -> Nature {
        Nature::Prebuilt
    }
}

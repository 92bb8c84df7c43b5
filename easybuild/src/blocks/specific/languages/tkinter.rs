//! Python's binding to Tk. It builds a whole Python aside, and keeps just that.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use super::interpreters::Python;
use crate::blocks::python::SITE_PACKAGES;
use crate::blocks::{copies, each, then};

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
#[serde(from = "Python")]
#[schemars(inline)]
pub(crate) struct Tkinter(Python);

impl From<Python> for Tkinter {
    fn from(python: Python) -> Self {
        Self(python.unoptimized())
    }
}

fn aside(cx: &Context) -> Context {
    let mut adjusted = cx.clone();
    adjusted.prefix = format!("{}/python", cx.build_dir);
    adjusted
}

/// Its folder in the standard library, and the name to import.
fn names(cx: &Context) -> (&'static str, &'static str) {
    if cx.release().0 == 2 {
        ("lib-tk", "Tkinter")
    } else {
        ("tkinter", "tkinter")
    }
}

impl Easyblock for Tkinter {
    fn configure(&self, cx: &Context) -> Actions {
        self.0.configure(&aside(cx))
    }

    fn build(&self, cx: &Context) -> Actions {
        self.0.build(&aside(cx))
    }

    fn install(&self, cx: &Context) -> Actions {
        let whole = aside(cx);
        let (major, minor) = cx.release();
        let library = format!("lib/python{major}.{minor}");
        let wanted = each(
            &format!("{}/{library}/", whole.prefix),
            &format!("{} lib-dynload/_tkinter*.so", names(cx).0),
            "",
        );
        then(
            self.0.install(&whole),
            copies(cx, &wanted, &format!("{library}/site-packages")),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let imports = Check::command(&format!("python -c 'import {}'", names(cx).1));
        vec![
            Check::matching(&format!("{SITE_PACKAGES}/_tkinter*.so")),
            imports,
        ]
    }
}

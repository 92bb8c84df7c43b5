//! Julia packages, alone or as the extensions of a bundle.
//!
//! The install is a depot with one environment, in which each package is developed from its copy there.

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, ModuleEdit, word};

use super::parameters::Parameters;
use super::{block, command, imports, variables, when};

const LOADS: &str = "julia -e 'using %(ext_name)s'";
/// Each takes the environment and the package's folder as its arguments.
const FROM_COPY: &str =
    "Pkg.develop(path=ARGS[2], preserve=PRESERVE_ALL); Pkg.build(basename(ARGS[2]))";
const FROM_GIT: &str = "Pkg.add(url=ARGS[2], preserve=PRESERVE_ALL)";

block!(JuliaPackage {
    download_pkg_deps: bool = false
});
block!(JuliaBundle {
    download_pkg_deps: bool = false
});

impl Easyblock for JuliaPackage {
    fn environment(&self, _: &Context) -> Vec<(String, String)> {
        environment(self.download_pkg_deps)
    }

    fn install(&self, cx: &Context) -> Actions {
        let mut actions = if cx.is_extension {
            Vec::new()
        } else {
            take_in_dependencies(&self.given, cx)
        };
        let source = word(&cx.source_dir);
        let copy = word(&format!("{}/packages/{}", cx.prefix, cx.name));
        let script = format!(
            "if [ -d {source}/.git ]; then {}; else mkdir -p {copy} && cp -a {source}/. {copy} && {}; fi",
            pkg(&self.given, cx, FROM_GIT, &source),
            pkg(&self.given, cx, FROM_COPY, &copy),
        );
        actions.push(command(&[&into_install(cx), &script]).into());
        Ok(actions)
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let mut checks = imports::checks(&self.given, cx, cx.name.clone(), LOADS);
        checks.extend((!cx.is_extension).then(|| Check::folder(&format!("packages/{}", cx.name))));
        checks
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        if cx.is_extension {
            Vec::new()
        } else {
            search_paths()
        }
    }
}

impl Easyblock for JuliaBundle {
    fn environment(&self, _: &Context) -> Vec<(String, String)> {
        environment(self.download_pkg_deps)
    }

    fn install(&self, cx: &Context) -> Actions {
        Ok(take_in_dependencies(&self.given, cx))
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        vec![Check::folder(&format!("packages/{}", cx.name))]
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        search_paths()
    }
}

fn environment(may_download: bool) -> Vec<(String, String)> {
    variables([
        (
            "JULIA_PKG_OFFLINE",
            if may_download { "false" } else { "true" },
        ),
        ("JULIA_PKG_PRECOMPILE_AUTO", "true"),
    ])
}

/// They go last, so that what users install goes to their own depot.
fn search_paths() -> Vec<ModuleEdit> {
    [
        ("JULIA_DEPOT_PATH", ""),
        ("JULIA_LOAD_PATH", "environments/v*/Project.toml"),
    ]
    .map(|(variable, pattern)| ModuleEdit::Append {
        variable: variable.into(),
        pattern: pattern.into(),
    })
    .into()
}

/// Shell text that makes the install the first depot, which is where Pkg writes, and names its environment.
fn into_install(cx: &Context) -> String {
    let prefix = word(&cx.prefix);
    format!(
        r#"release=${{EBVERSIONJULIA:?Julia is no dependency}}; project={prefix}/environments/v$(echo "$release" | cut -d. -f1,2); export JULIA_DEPOT_PATH={prefix}:$JULIA_DEPOT_PATH JULIA_LOAD_PATH=$project/Project.toml:$JULIA_LOAD_PATH; mkdir -p "$project";"#
    )
}

/// Shell text that runs `calls` on the package in `folder`, which is shell text too.
fn pkg(given: &Parameters, cx: &Context, calls: &str, folder: &str) -> String {
    let program = word(&format!("using Pkg; Pkg.activate(ARGS[1]); {calls}"));
    let options = given.installopts.now(cx);
    format!(
        r#"{{ {} julia -e {program} "$project" {folder}{}{options}; }}"#,
        given.preinstallopts.now(cx),
        when(!options.is_empty(), " "),
    )
}

/// Pkg would otherwise want to install the dependencies' packages again.
fn take_in_dependencies(given: &Parameters, cx: &Context) -> Vec<Action> {
    let direct = cx
        .dependencies
        .iter()
        .filter(|dependency| dependency.direct && !dependency.is_toolchain);
    let patterns = Vec::from_iter(direct.map(|dependency| word(&dependency.root) + "/packages/*"));
    let script = format!(
        r#"for package in {}; do [ ! -e "$package/Project.toml" ] || {} || exit; done"#,
        patterns.join(" "),
        pkg(given, cx, FROM_COPY, r#""$package""#),
    );
    vec![command(&[&into_install(cx), &script]).into()]
}

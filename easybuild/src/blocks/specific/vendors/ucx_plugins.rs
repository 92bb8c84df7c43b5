//! UCX's transports for GPUs, as plug-ins for a UCX that was built without them.

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Jobs, ModuleEdit, Run};

use crate::blocks::flags::Flags;
use crate::blocks::{block, command, each, files, make, script, searched};

block!(UcxPlugins);

/// The GPU runtimes among its dependencies, as UCX names them.
fn runtimes(cx: &Context) -> Vec<&'static str> {
    let all = [
        ("cuda", cx.loads("CUDA") || cx.loads("CUDACORE")),
        ("rocm", cx.loads("ROCMMINLLVM")),
    ];
    all.into_iter()
        .filter_map(|(name, is_there)| is_there.then_some(name))
        .collect()
}

/// Each of UCX's frameworks that gains plug-ins, with their names.
fn plugins(cx: &Context) -> Vec<(&'static str, Vec<&'static str>)> {
    let mut all =
        Vec::from(["ucm", "uct", "ucx_perftest"].map(|framework| (framework, runtimes(cx))));
    all.extend(cx.loads("GDRCOPY").then(|| ("uct_cuda", vec!["gdrcopy"])));
    all
}

fn make_each(cx: &Context, target: &str) -> impl Iterator<Item = Run> {
    let folders = runtimes(cx)
        .into_iter()
        .flat_map(|runtime| ["uct", "ucm", "tools/perf"].map(|top| format!("src/{top}/{runtime}")));
    folders.map(move |folder| command(&["make -C", &folder, target]))
}

impl Easyblock for UcxPlugins {
    fn configure(&self, cx: &Context) -> Actions {
        let flags = Flags::new(&self.given, cx)
            .and(format!(
                "--enable-optimizations --without-java --disable-doxygen-doc --libdir={}",
                cx.prefix
            ))
            .and(each(
                "--disable-",
                "logging debug assertions params-check",
                "",
            ))
            .with_root(
                if cx.loads("CUDACORE") {
                    "CUDACORE"
                } else {
                    "CUDA"
                },
                "--with-cuda={}",
            )
            .with_root("GDRCOPY", "--with-gdrcopy={}")
            .with_root("ROCMMINLLVM", "--with-rocm={}");
        make::configure_by(&self.given, cx, "autoreconf -i && ./configure", &flags)
    }

    fn build(&self, cx: &Context) -> Actions {
        Ok(make_each(cx, "$RBUILD_JOBS V=1")
            .map(|run| run.jobs(Jobs::MakeVariable).into())
            .collect())
    }

    /// EasyBuild's UCX is patched to read its lists of plug-ins from variables. Each has to name
    /// those of that UCX too.
    fn install(&self, cx: &Context) -> Actions {
        let list = |(framework, names): (&str, Vec<&str>)| {
            script(format!(
                r#"known=$(ucx_info -b | awk -F '"' '/ {framework}_MODULES / {{ print $2; found = 1 }} END {{ exit !found }}')
echo "$known:{}" > {}/ucx/{framework}.modules"#,
                names.join(":"),
                cx.prefix
            ))
        };
        Ok(make_each(cx, "install")
            .map(Action::Run)
            .chain(plugins(cx).into_iter().map(list))
            .collect())
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let of = |(framework, names): (&str, Vec<&str>)| {
            files(&each(
                &format!("ucx/lib{framework}_"),
                &names.join(" "),
                ".so",
            ))
        };
        plugins(cx)
            .into_iter()
            .flat_map(of)
            .chain([Check::command("ucx_info -d")])
            .collect()
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let list = |(framework, _)| {
            ModuleEdit::read(
                &format!("EB_UCX_{framework}_MODULES"),
                &format!("ucx/{framework}.modules"),
            )
        };
        plugins(cx)
            .into_iter()
            .map(list)
            .chain(searched("UCX_MODULE_DIR", "ucx"))
            .collect()
    }
}

//! Blocks whose product is a module.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Nature, Run};

use super::parameters::Parameters;
use super::{block, no_checks, nothing, only, steps};

block!(
    /// rbuild itself builds the components.
    Bundle
);
block!(ModuleRc);
block!(SystemCompiler);
block!(SystemMpi);

impl Easyblock for Bundle {
    steps!(install = nothing, sanity = no_checks);
}

impl Easyblock for ModuleRc {
    steps!(install = check_alias, sanity = no_checks);

    fn nature(&self) -> Nature {
        Nature::Alias
    }
}

impl Easyblock for SystemCompiler {
    steps!(install = find_compiler);

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        vec![tells_version(cx, "gcc")]
    }

    fn nature(&self) -> Nature {
        Nature::Wrapper
    }
}

impl Easyblock for SystemMpi {
    steps!(install = find_mpi);

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        vec![tells_version(cx, "ompi_info")]
    }

    fn nature(&self) -> Nature {
        Nature::Wrapper
    }
}

fn tells_version(cx: &Context, program: &str) -> Check {
    let shell = format!(
        r#""$EBROOT{}/bin/{program}" --version"#,
        cx.name.to_uppercase()
    );
    Check::prints(&format!("command.{program}"), &shell, "")
}

fn check_alias(given: &Parameters, cx: &Context) -> Actions {
    let is_checked = given.check_version != Some(false) && cx.version != "default";
    match cx
        .dependency(&cx.name)
        .filter(|target| is_checked && target.direct)
    {
        Some(target) if !target.version.starts_with(&cx.version) => Err(format!(
            "{} is no short form of the version {}",
            cx.version, target.version
        )),
        _ => Ok(Vec::new()),
    }
}

/// `finding` is shell text that sets `prefix` and `version`.
fn record(cx: &Context, finding: &str) -> Actions {
    let script = format!(
        r#"{finding}
if [ "$WANTED" != system ] && [ "$WANTED" != "$version" ]; then
  echo "error: the host has version $version, not $WANTED"; exit 1
fi
echo "$prefix" > "$INSTALL/{}"
echo "$version" > "$INSTALL/{}""#,
        Nature::HOST_PREFIX,
        Nature::HOST_VERSION
    );
    only(
        Run::shell(script)
            .env("WANTED", &cx.version)
            .env("INSTALL", &cx.prefix),
    )
}

fn find_compiler(_: &Parameters, cx: &Context) -> Actions {
    if !["GCC", "GCCcore"].contains(&&*cx.name) {
        return Err(format!(
            "SystemCompiler for {}; rbuild has it for GCC and GCCcore",
            cx.name
        ));
    }
    record(
        cx,
        r#"version=$(gcc -dumpfullversion -dumpversion)
prefix=$(dirname "$(dirname "$(realpath "$(command -v gcc)")")")"#,
    )
}

fn find_mpi(_: &Parameters, cx: &Context) -> Actions {
    if !["OpenMPI", "SpectrumMPI"].contains(&&*cx.name) {
        return Err(format!(
            "SystemMPI for {}; rbuild has it for OpenMPI and SpectrumMPI",
            cx.name
        ));
    }
    record(
        cx,
        r#"info=$(ompi_info --parsable)
version=$(sed -n 's/^ompi:version:full://p' <<< "$info")
prefix=$(sed -n 's/^path:prefix://p' <<< "$info")"#,
    )
}

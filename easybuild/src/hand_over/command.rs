//! The command line of `eb`. It reads its own configuration as ever, and rbuild's settings go over that.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rbuild_easyblocks::{Jobs, Run};
use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_plan::recipe::{ToolCall, ToolTask};
use rbuild_plan::settings::Settings;
use serde_json::{Value, json};

use crate::options;

/// These have the same name and meaning in both tools.
const SHARED: &str = "accept-eula-for add-system-to-minimal-toolchains amdgcn-capabilities \
    cuda-compute-capabilities cuda-sanity-check-accept-missing-ptx cuda-sanity-check-accept-ptx-as-devcode \
    cuda-sanity-check-error-on-failed-checks cuda-sanity-check-strict download-timeout enforce-checksums \
    external-modules-metadata filter-deps filter-env-vars ignore-osdeps minimal-toolchains modules-footer \
    modules-header umask";
/// What rbuild does itself, or not at all.
const LEFT_TO_RBUILD: &str = "job set-default-module update-modules-tool-cache read-only-installdir \
    pre-create-installdir backup-modules show-progress-bar";
const WITH_JOBS: &str =
    r#"exec "$0" "$@" --parallel="${RBUILD_JOBS#-j}" --max-parallel="${RBUILD_JOBS#-j}""#;

pub(super) fn program() -> Option<&'static Path> {
    static FOUND: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| Environment::of_caller().which("eb"));
    FOUND.as_deref()
}

pub(super) fn needed_program() -> Result<&'static Path> {
    program().ok_or_else(|| {
        Error::failure("there is no `eb` on PATH").help("load your EasyBuild module")
    })
}

fn joined(parts: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    Vec::from_iter(parts.into_iter().map(|part| part.to_string())).join(separator)
}

fn flag(name: &str, value: &Value) -> Option<String> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    match value {
        Value::Null => None,
        Value::Bool(is_on) => Some(format!("--{}{name}", if *is_on { "" } else { "disable-" })),
        Value::Array(items) if items.is_empty() => None,
        Value::Array(items) => Some(format!("--{name}={}", joined(items.iter().map(text), ","))),
        one => Some(format!("--{name}={}", text(one))),
    }
}

/// The flags that every run of `eb` gets.
pub(super) fn usual_flags(settings: &Settings) -> Vec<String> {
    let layer = json!(settings.layer);
    let hidden = json!(Vec::from_iter(settings.hidden_names()));
    let of_rbuild = [
        ("installpath", json!(settings.installpath)),
        ("installpath-software", json!(settings.software)),
        ("installpath-modules", json!(settings.modules)),
        (
            "sourcepath",
            json!(joined(
                settings.sourcepath.iter().map(|folder| folder.display()),
                ":"
            )),
        ),
        ("module-naming-scheme", json!(settings.scheme_name())),
        (
            "module-syntax",
            json!(format!("{:?}", settings.module_syntax)),
        ),
        ("hide-deps", hidden.clone()),
        ("hide-toolchains", hidden),
        ("group", json!(settings.licence_group)),
        ("color", json!("never")),
    ];
    let shared = SHARED.split(' ').map(|name| (name, layer[name].clone()));
    let off = LEFT_TO_RBUILD.split(' ').map(|name| (name, false.into()));
    let all = shared
        .chain(of_rbuild)
        .chain(off)
        .filter_map(|(name, value)| flag(name, &value));
    options::for_easybuild(settings)
        .map(|option| format!("--{option}"))
        .chain(all)
        .collect()
}

const JOINS_REAL_PACKAGE: &str =
    "import pkgutil\n__path__ = pkgutil.extend_path(__path__, __name__)\n";
/// `eb` refuses this flag unless the bridge is loaded, and so never installs behind rbuild's back.
pub(super) const NEEDS_BRIDGE: &str = "--needs-rbuild-bridge";

/// Puts the bridge into `folder`, and returns the `PYTHONPATH` under which `eb` runs it.
pub(super) fn bridge(folder: &Path, settings: &Settings) -> Result<String> {
    let top = folder.join("bridge");
    files::write_unsynced(&top.join("easybuild/main.py"), include_str!("bridge.py"))?;
    files::write_unsynced(&top.join("easybuild/__init__.py"), JOINS_REAL_PACKAGE)?;
    let of_group = settings
        .env
        .iter()
        .find(|(name, _)| &***name == "PYTHONPATH");
    let usual = of_group
        .map(|(_, value)| value.clone())
        .or(std::env::var("PYTHONPATH").ok());
    let usual = usual.filter(|path| !path.is_empty());
    Ok(joined(
        [top.display().to_string()].into_iter().chain(usual),
        ":",
    ))
}

pub(super) fn for_call(call: &ToolCall, settings: &Settings) -> Result<Run> {
    let ToolCall {
        task, spec, folder, ..
    } = *call;
    let mut switches = vec![("rebuild", true), ("hidden", call.is_hidden)];
    switches.extend(match task {
        ToolTask::Fetch => vec![("fetch", true)],
        ToolTask::Module { also_checks } => {
            vec![("module-only", true), ("skip-sanity-check", !also_checks)]
        }
        ToolTask::Check => vec![("sanity-check-only", true)],
        ToolTask::Build {
            skips_tests,
            ignores_test_failure,
            extends_install,
        } => vec![
            ("skip-test-step", skips_tests),
            ("ignore-test-failure", ignores_test_failure && !skips_tests),
            ("skip", extends_install),
        ],
    });
    let places = [
        ("buildpath", "build"),
        ("locks-dir", "locks"),
        ("tmp-logdir", "logs"),
        ("repositorypath", "repository"),
    ];
    let of_hand_over = spec.hand_over.iter().map(|record| &record.search_path);
    let of_consultation = spec.consultation.iter().map(|record| &record.search_path);
    let search_path = of_hand_over.chain(of_consultation).flatten();
    let more = [
        NEEDS_BRIDGE.into(),
        "--repository=FileRepository".into(),
        // The report, which all users can read, would list every variable of the caller's shell.
        "--test-report-env-filter=.".into(),
        // The empty entry at the end stands for EasyBuild's folder.
        format!(
            "--robot-paths={}:",
            joined(search_path.map(|folder| folder.display()), ":")
        ),
    ];
    let told = json!({
        "folder": folder,
        "prefix": call.prefix,
        "report": call.report_file(),
        "installs": matches!(task, ToolTask::Build { .. }),
        "hidden": call.hidden_dependencies,
        "staged": call.staged_modules,
        "offline": settings.offline,
    });
    let eb = needed_program()?.to_string_lossy();
    let run = match task {
        ToolTask::Build { .. } => Run::new("sh")
            .args(["-c", WITH_JOBS, &eb])
            .jobs(Jobs::Variable),
        _ => Run::new(eb),
    };
    Ok(run
        .arg(call.recipe_file.to_string_lossy())
        .args(usual_flags(settings))
        .args(
            call.optarch
                .text()
                .map(|flags| format!("--optarch={flags}")),
        )
        .args(
            switches
                .iter()
                .filter(|(_, is_on)| *is_on)
                .map(|(name, _)| format!("--{name}")),
        )
        .args(places.map(|(name, inner)| format!("--{name}={}", folder.join(inner).display())))
        .args(more)
        .env("PYTHONPATH", bridge(folder, settings)?)
        .env("RBUILD_CALL", told.to_string()))
}

//! A folder from which Docker, Podman or Apptainer builds a stack in an image.
//!
//! It holds this rbuild, each recipe with its sources, and a lock file. The build in the image is
//! an ordinary one, with all its checks. `definition` writes the file that the image builder reads.

mod definition;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use indexmap::IndexSet;
use rbuild_easyblocks::Run;
use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::{Source, Spec};
use rbuild_plan::plan::Plan;
use rbuild_plan::recipe::Recipe;
use rbuild_plan::settings::Settings;

use crate::jobs::freezing;
use crate::secrets;
use crate::verify::mpi;

pub use definition::{Definition, ImageFormat, base_like_this_host};

/// The install tree in the image.
const PREFIX: &str = "/opt/rbuild";

/// The settings that decide what is built. The others are about this host or hold its secrets.
const CARRIED: &str = "toolchain optarch filter-deps accept-eula-for module-syntax module-naming-scheme hide-deps \
    hide-toolchains filter-env-vars amdgcn-capabilities cuda-compute-capabilities fabric system-libraries \
    minimal-toolchains add-system-to-minimal-toolchains enforce-checksums ignore-osdeps skip-checks externals overrides \
    cuda-sanity-check-error-on-failed-checks cuda-sanity-check-strict cuda-sanity-check-accept-ptx-as-devcode \
    cuda-sanity-check-accept-missing-ptx";

fn write_script(path: &Path, text: &str) -> Result<()> {
    files::write_atomically(path, text)?;
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).on("change", path)
}

fn write_settings(settings: &Settings, context: &Path) -> Result<()> {
    let path = context.join("config.toml");
    let layer = &settings.layer;
    let mut table = toml::Table::try_from(layer).on("write", &path)?;
    table.retain(|key, _| CARRIED.split_whitespace().any(|carried| carried == key));
    let mut count = 0;
    let mut carry = |file: &Path| {
        count += 1;
        let inner = format!(
            "site/{count}-{}",
            file.file_name().unwrap_or_default().display()
        );
        files::create_folder(&context.join("site"))?;
        files::copy_content(file, &context.join(&inner), true).map(|()| toml::Value::from(inner))
    };
    table.insert(
        "hooks".into(),
        settings
            .hooks
            .iter()
            .map(|hook| carry(hook))
            .collect::<Result<Vec<_>>>()?
            .into(),
    );
    for (key, file) in [
        ("modules-header", &layer.modules_header),
        ("modules-footer", &layer.modules_footer),
    ] {
        table.extend(
            file.as_deref()
                .map(&mut carry)
                .transpose()?
                .map(|copy| (key.into(), copy)),
        );
    }
    files::write_atomically(&path, toml::to_string(&table).on("write", &path)?)
}

/// The image has the sources, and so does without the passwords in their URLs. Any other secret is
/// a part of the build.
fn text_for_image(spec: &Spec, recipe: &Recipe) -> String {
    let hidden = secrets::hide_in(spec);
    let without_sources = |spec: &Spec| {
        serde_json::json!(Spec {
            sources: Vec::new(),
            ..spec.clone()
        })
    };
    // Without a checksum, the address of a repository is a part of the package's inputs.
    let is_checkout =
        |source: &Source| matches!(source, Source::Archive(archive) if archive.checkout.is_some());
    let names = |spec: &Spec| Vec::from_iter(spec.sources.iter().map(Source::file_name));
    let can_hide = without_sources(&hidden) == without_sources(spec)
        && names(&hidden) == names(spec)
        && !spec.sources.iter().any(is_checkout);
    let text = &recipe.document.whole_text();
    if can_hide {
        secrets::hide(text).into()
    } else {
        text.to_string()
    }
}

/// Whether the context is only for the administrators: it has licensed sources, or a recipe or a setting has a secret.
pub fn is_confidential(plan: &Plan, context: &Path) -> Result<bool> {
    let has_secret = |text: &str| secrets::hide(text) != text;
    let settings = context.join("config.toml");
    let mut recipes = plan.items.iter().filter_map(|item| item.package.recipe());
    Ok(
        has_secret(&std::fs::read_to_string(&settings).on("read", &settings)?)
            || recipes.any(|(spec, recipe)| {
                plan.settings.licence_group_of(spec).is_some()
                    || has_secret(&text_for_image(spec, recipe))
            }),
    )
}

/// Each in a folder of its own, because the patches of two may share a name. Returns the requested ones.
fn write_recipes(plan: &Plan, context: &Path) -> Result<Vec<String>> {
    let mut origins = IndexSet::new();
    let mut requested = Vec::new();
    for (id, item) in plan.items.iter_enumerated() {
        let Some((spec, recipe)) = item.package.recipe() else {
            continue;
        };
        let folder = format!(
            "recipes/{}-{}",
            origins.insert_full(&recipe.origin).0 + 1,
            spec.name
        );
        let file = format!("{folder}/{}", recipe.origin.file_name());
        files::write_atomically(&context.join(&file), text_for_image(spec, recipe))?;
        freezing::copy_sources(plan, id, &context.join(folder), &|_| false)
            .map_err(|error| error.about(item.package.label()))?;
        requested.extend(item.requested.then_some(file));
    }
    Ok(requested)
}

/// For a POSIX shell, because Apptainer reads it with one of its own.
fn environment(plan: &Plan) -> String {
    let roots = plan.ids().filter(|&at| plan.items[at].requested);
    let lines = IndexSet::<_>::from_iter(roots.flat_map(|at| plan.module_commands(at)));
    let commands = Vec::from_iter(lines)
        .join("\n")
        .replace(&*plan.settings.installpath.to_string_lossy(), PREFIX);
    format!(
        "# Loads the stack's modules, and forgets those of the host.\n\
         unset MODULEPATH LOADEDMODULES _LMFILES_ _ModuleTable_Sz_ _ModuleTable001_\n\
         module() {{ eval \"$(/usr/share/lmod/lmod/libexec/lmod sh \"$@\")\"; }}\n{commands}\n"
    )
}

/// All but the lock file. `plan` is for an empty tree, and `flags` go to the rbuild in the image.
pub fn write_context(plan: &Plan, flags: &[String], site: &Settings, context: &Path) -> Result<()> {
    let stack = toml::Table::from_iter([("recipes".into(), write_recipes(plan, context)?.into())]);
    files::write_atomically(&context.join("stack.toml"), stack.to_string())?;
    write_settings(plan.settings, context)?;
    freezing::copy_program(context)?;
    for probes in site
        .probe_cache
        .iter()
        .chain([&mpi::probes_of_tree(site)])
        .filter(|folder| folder.is_dir())
    {
        files::copy_content(probes, &context.join("probes"), true)?;
    }
    let build = Run::new("./rbuild").args([
        "--stack",
        "stack.toml",
        "--locked",
        "--robot-paths",
        "recipes",
        "--profile",
        "config.toml",
    ]);
    let build = build.args(["--installpath", PREFIX]).args(flags);
    let script = format!(
        "#!/bin/sh\n# Builds the stack in {PREFIX}.\nset -eu\ncd \"$(dirname \"$0\")\"\nscratch=$(mktemp -d)\n\
         {build} --prefix \"$scratch\"\ncp environment.sh enter {PREFIX}\nrm -rf \"$scratch\"\n"
    );
    write_script(&context.join("build.sh"), &script)?;
    write_script(&context.join("setup.sh"), include_str!("setup.sh"))?;
    write_script(
        &context.join("enter"),
        &format!("#!/bin/sh\n. {PREFIX}/environment.sh\nexec \"${{@:-bash}}\"\n"),
    )?;
    files::write_atomically(&context.join("environment.sh"), environment(plan))
}

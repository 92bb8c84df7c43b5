//! From a typed file to a spec: the defaults, which differ under EasyBuild's conventions.

use indexmap::IndexMap;

use super::{DependencyTable, RecipeFile, TextOr, ToolchainTable, Wanted};
use crate::spec::{Dialect, Name, Patch, Provider, Requirement, Spec, Toolchain, with_plain_keys};

pub fn into_spec(
    file: RecipeFile,
    dialect: Dialect,
    variants: Vec<Name>,
    default_toolchain: Option<&Toolchain>,
) -> Spec {
    let as_easybuild = dialect == Dialect::EasyBuild;
    let toolchain = match file.toolchain {
        Some(TextOr(ToolchainTable(named))) => named,
        // The default toolchain cannot be built with itself.
        None => default_toolchain
            .filter(|default| default.name != file.name)
            .cloned(),
    };
    let patch = |TextOr(patch): TextOr<Patch>| Patch {
        strip: patch.strip.or((!as_easybuild).then_some(1)),
        ..patch
    };
    // Only EasyBuild's blocks can build a component or an extension.
    let parts = |all: Vec<RecipeFile>| {
        all.into_iter()
            .map(|part| into_spec(part, Dialect::EasyBuild, Vec::new(), None))
            .collect()
    };
    with_list_of_extensions(with_plain_keys!(file => Spec {
        name: file.name,
        version: file.version,
        versionprefix: file.versionprefix.unwrap_or_default(),
        versionsuffix: file.versionsuffix.unwrap_or_default(),
        toolchain,
        easyblock: file.easyblock,
        dialect,
        description: file.description.unwrap_or_default(),
        homepage: file.homepage,
        moduleclass: file.moduleclass.unwrap_or(Name::builtin("base")),
        provides: file.provides.iter().map(|provided| provided.name.clone()).collect(),
        provided_versions: (file.provides.into_iter())
            .filter_map(|provided| Some((provided.name, provided.version?)))
            .collect(),
        features: file.features.into_iter().chain(variants.clone()).collect(),
        variants,
        carried: Default::default(),
        sources: file.sources.into_iter().map(|entry| entry.0).collect(),
        patches: file.patches.into_iter().map(patch).collect(),
        dependencies: requirements(file.dependencies, as_easybuild),
        build_dependencies: requirements(file.build_dependencies, as_easybuild),
        options: file.options.into(),
        components: parts(file.components),
        extensions: parts(file.extensions),
        known_as: file.known_as,
        unsupported: file.unsupported,
        overrides: Vec::new(),
        keeps_build: false,
        hand_over: None,
        consultation: None,
        refusal: None,
    }))
}

/// Has the module name its extensions as EasyBuild's do, unless the recipe has done that itself.
fn with_list_of_extensions(mut spec: Spec) -> Spec {
    if spec.extensions.is_empty() {
        return spec;
    }
    let variable = format!("EBEXTSLIST{}", spec.name.in_variable()).parse();
    let Some(variable) = variable
        .ok()
        .filter(|name| !spec.module.env.contains_key(name))
    else {
        return spec;
    };
    let is_python = spec.block().contains("Python");
    let entry = |part: &Spec| match is_python {
        true => format!(
            "{}-{}",
            part.true_name().to_lowercase().replace('_', "-"),
            part.version
        ),
        false => format!("{}-{}", part.true_name(), part.version),
    };
    let listed = Vec::from_iter(spec.extensions.iter().map(entry));
    spec.module.env.insert(variable, listed.join(","));
    spec.module
        .whatis
        .push(format!("Extensions: {}", listed.join(", ")));
    spec
}

/// EasyBuild loads modules in the order written. In a native recipe the order means nothing.
fn requirements(mut table: IndexMap<Name, TextOr<Wanted>>, as_easybuild: bool) -> Vec<Requirement> {
    if !as_easybuild {
        table.sort_keys();
    }
    let requirement = |name: Name, asked: DependencyTable| {
        let DependencyTable {
            version,
            features,
            versionsuffix,
            toolchain,
            module,
            hidden,
        } = asked;
        let names_module = as_easybuild && version.exact().is_some() && features.is_empty();
        let provider = match (module, toolchain) {
            (Some(module), _) => Provider::Module(module),
            (None, Some(TextOr(ToolchainTable(named)))) => Provider::Toolchain(named),
            (None, None) if names_module => Provider::Nearest,
            (None, None) => Provider::Compatible,
        };
        let versionsuffix = versionsuffix.or(names_module.then(Default::default));
        Requirement {
            features,
            versionsuffix,
            provider,
            hidden,
            ..Requirement::new(name, version)
        }
    };
    let each = table.into_iter().flat_map(|(name, TextOr(Wanted(all)))| {
        all.into_iter().map(move |one| (name.clone(), one))
    });
    each.map(|(name, asked)| requirement(name, asked)).collect()
}

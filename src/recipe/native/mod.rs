//! The TOML format: text, then a rendered tree, then a typed file, then specs.

mod file;
mod schema;
mod template;

use std::collections::BTreeMap;
use std::sync::Arc;

use rbuild_easyblocks::Registry;
use serde_json::{Map, Value, json};

pub use schema::schema;

use super::{Header, Origin, Recipe};
use crate::document::{Document, key_path};
use crate::error::{Error, Result};
use crate::spec::{Name, Requirement, Spec, Toolchain};
use file::{DependencyTable, RecipeFile, TextOr};
use template::Renderer;

const MAX_VARIANTS: usize = 64;
const DEPENDENCY_TABLES: [&str; 2] = ["dependencies", "build-dependencies"];

/// `None` for a file that is not TOML, or is not a recipe.
pub fn header(document: &Document) -> Option<Header> {
    let tree = document.parse().ok()?;
    tree.get("easyblock").or(tree.get("sources"))?;
    let mut names: Vec<Name> = vec![tree["name"].as_str()?.parse().ok()?];
    let variants = tree["variants"].as_object().into_iter().flat_map(Map::values);
    let provided =
        [&tree].into_iter().chain(variants).filter_map(|layer| layer["provides"].as_array());
    names.extend(provided.flatten().filter_map(|name| name.as_str()?.parse().ok()));
    Some(Header { names, version: tree["version"].as_str().and_then(|text| text.parse().ok()) })
}

pub fn load(
    origin: Origin,
    document: Document,
    default_toolchain: Option<&Toolchain>,
    easyblocks: &Registry,
) -> Result<Recipe> {
    let loader =
        Loader { tree: document.parse()?, document: &document, default_toolchain, easyblocks };
    let names: Vec<&String> =
        loader.tree["variants"].as_object().into_iter().flat_map(Map::keys).collect();
    if names.len() > MAX_VARIANTS {
        let error = Error::request(format!("a recipe can have up to {MAX_VARIANTS} variants"));
        return Err(document.at_key(&key_path(&["variants"]), error));
    }
    let plain = Arc::new(loader.spec(None)?);
    let mut variants: Vec<Arc<Spec>> = Vec::new();
    for name in names {
        let spec = loader.spec(Some(name))?;
        if variants.iter().chain([&plain]).any(|other| other.versionsuffix == spec.versionsuffix) {
            let error =
                Error::request(format!("two builds would share the module {}", spec.module_name()));
            let error = error.help("give each variant a `versionsuffix` of its own");
            return Err(document.at(&key_path(&["variants", name, "versionsuffix"]), error));
        }
        variants.push(Arc::new(spec));
    }
    Ok(Recipe { origin, document, plain, variants })
}

struct Loader<'a> {
    document: &'a Document,
    tree: Value,
    default_toolchain: Option<&'a Toolchain>,
    easyblocks: &'a Registry,
}

impl Loader<'_> {
    fn spec(&self, variant: Option<&str>) -> Result<Spec> {
        let mut tree = self.render(variant)?;
        // Typed before the merge, so that an error points into the part that has the fault.
        let mut file: RecipeFile = self.document.typed(&tree)?;
        self.check_options(&file.easyblock, &file.options, &["options"])?;
        let Some((name, layer)) = file.variants.pop_first() else {
            return Ok(self.concrete(file, None));
        };
        self.check_options(&file.easyblock, &layer.options, &["variants", &name, "options"])?;

        let mut overlay = tree["variants"][&*name].take();
        tree["variants"] = json!({});
        [&mut tree, &mut overlay].into_iter().for_each(spell_out_dependencies);
        lay_over(&mut tree, overlay);
        Ok(self.concrete(self.document.typed(&tree)?, Some(name)))
    }

    /// The tree with its templates rendered, and no variant but this one.
    fn render(&self, variant: Option<&str>) -> Result<Value> {
        let mut tree = self.tree.clone();
        if let Some(Value::Object(variants)) = tree.get_mut("variants") {
            variants.retain(|name, _| Some(name.as_str()) == variant);
        }
        let text = |key: &str| self.tree[key].as_str().unwrap_or_default();
        let mut renderer = Renderer::new(
            self.document,
            text("name"),
            text("version"),
            variant.unwrap_or_default(),
        );

        let mut suffix = self.tree["versionsuffix"].clone();
        renderer.render(&mut suffix, &mut key_path(&["versionsuffix"]))?;
        let mut suffix = suffix.as_str().unwrap_or_default().to_owned();
        if let Some(name) = variant
            && let Value::Object(layer) = &mut tree["variants"][name]
        {
            renderer.fixed.insert("versionsuffix", suffix.clone());
            let own = layer.entry("versionsuffix").or_insert(format!("{suffix}-{name}").into());
            renderer.render(own, &mut key_path(&["variants", name, "versionsuffix"]))?;
            suffix = own.as_str().unwrap_or_default().into();
        }
        renderer.fixed.insert("versionsuffix", suffix);

        for layer in [&self.tree, &self.tree["variants"][variant.unwrap_or_default()]] {
            let tables = DEPENDENCY_TABLES.iter().filter_map(|key| layer[key].as_object());
            renderer.dependencies.extend(tables.flat_map(Map::keys).cloned());
        }
        renderer.render(&mut tree, &mut Vec::new())?;
        Ok(tree)
    }

    fn check_options(
        &self,
        easyblock: &str,
        options: &Map<String, Value>,
        path: &[&str],
    ) -> Result<()> {
        match self.easyblocks.create(easyblock, &options.clone().into()) {
            Some(Ok(_)) => Ok(()),
            Some(Err(cause)) => Err(self.document.type_error(key_path(path), &cause)),
            None => {
                let known: Vec<&str> = self.easyblocks.names().collect();
                let error = Error::request(format!("there is no easyblock `{easyblock}`"))
                    .help(format!("the easyblocks are: {}", known.join(", ")));
                Err(self.document.at(&key_path(&["easyblock"]), error.suggest(easyblock, known)))
            }
        }
    }

    fn concrete(&self, file: RecipeFile, variant: Option<Name>) -> Spec {
        let toolchain = match file.toolchain {
            Some(TextOr(named)) => named.0,
            // The default toolchain cannot be built with itself.
            None => self.default_toolchain.filter(|default| default.name != file.name).cloned(),
        };
        Spec {
            name: file.name,
            version: file.version,
            versionsuffix: file.versionsuffix.unwrap_or_default(),
            toolchain,
            easyblock: file.easyblock,
            description: file.description.unwrap_or_default(),
            homepage: file.homepage,
            moduleclass: file.moduleclass.unwrap_or(Name::builtin("base")),
            provides: file.provides,
            features: file.features.into_iter().chain(variant.clone()).collect(),
            variant,
            sources: file.sources.into_iter().map(|entry| entry.0).collect(),
            patches: file.patches.into_iter().map(|entry| entry.0.into()).collect(),
            dependencies: requirements(file.dependencies),
            build_dependencies: requirements(file.build_dependencies),
            amdgcn_capabilities: file.amdgcn_capabilities,
            cuda_compute_capabilities: file.cuda_compute_capabilities,
            options: file.options.into(),
            build: file.build,
            sanity: file.sanity,
            module: file.module,
        }
    }
}

fn requirements(table: BTreeMap<Name, TextOr<DependencyTable>>) -> Vec<Requirement> {
    let requirement = |(name, TextOr(DependencyTable { version, features, versionsuffix }))| {
        Requirement { name, version, features, versionsuffix }
    };
    table.into_iter().map(requirement).collect()
}

/// Turns `UCX = "1.13.1"` into a table, so that a variant can add features and keep the version.
fn spell_out_dependencies(layer: &mut Value) {
    for key in DEPENDENCY_TABLES {
        let Some(Value::Object(table)) = layer.get_mut(key) else { continue };
        for entry in table.values_mut().filter(|entry| entry.is_string()) {
            *entry = json!({ "version": entry.take() });
        }
    }
}

fn lay_over(base: &mut Value, overlay: Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            for (key, value) in overlay {
                lay_over(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(more)) => base.extend(more),
        (base, overlay) => *base = overlay,
    }
}

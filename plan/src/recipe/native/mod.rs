//! The TOML format: text, then a rendered tree, then a typed file, then specs.
//!
//! Another format's tree comes here too when one of the site's overrides has to be applied to it.

mod conditions;
mod editing;
mod extending;
mod header;
mod programs;
mod schema;
mod template;

pub use editing::{as_differences, conditional_patches};
pub use schema::schema;
pub use template::built_in_variables;

use std::sync::{Arc, Mutex, PoisonError};

use rbuild_model::document::{Document, key_path};
use rbuild_model::error::{Error, Result};
use rbuild_model::recipe_file::{RecipeFile, into_spec};
use rbuild_model::spec::Dialect;
use rbuild_model::spec::{InnerPath, Name, Source, Spec};
use serde_json::{Map, Value, json};

use super::overrides::{Merge, spell_out_dependencies};
use super::{Abilities, FileSum, Format, Header, Origin, Recipe, Site, Tweak, overrides};
use conditions::Conditional;
use extending::Whole;
use template::Renderer;

const MAX_VARIANTS: usize = 64;

pub struct Toml;

impl Format for Toml {
    fn extension(&self) -> &'static str {
        "toml"
    }

    fn header(
        &self,
        origin: &Origin,
        document: &Document,
        abilities: &Abilities,
    ) -> Option<Header> {
        header::header(origin, document, abilities)
    }

    fn load(
        &self,
        origin: Origin,
        document: Document,
        site: &Site,
        tweak: &Tweak,
    ) -> Result<Recipe> {
        let Whole {
            document,
            bases,
            mut tree,
        } = extending::read(&origin, document, site.abilities)?;
        if tree.get("recipes").is_some() && tree.get("name").is_none() {
            return Err(
                Error::request(format!("{origin} is a stack, and no recipe"))
                    .help(format!("pass it as `--stack {origin}`")),
            );
        }
        if !tweak.amendments.is_empty() {
            return Err(Error::request(format!(
                "--try-amend is for easyconfigs, and {origin} is none"
            ))
            .help("change a TOML recipe with [[overrides]] in the settings"));
        }
        if let Some(version) = &tweak.version {
            tree["version"] = version.to_string().into();
            extending::forget_checksums(&mut tree);
        }
        if let Some(toolchain) = &tweak.toolchain {
            tree["toolchain"] = toolchain
                .as_ref()
                .map_or("system".into(), ToString::to_string)
                .into();
        }
        Ok(Recipe {
            bases,
            ..load_tree(origin, document, tree, site, tweak)?
        })
    }

    fn with_checksums(&self, recipe: &Recipe, sums: &[FileSum]) -> Result<String> {
        editing::with_checksums(recipe, sums)
    }

    fn tweaked(&self, recipe: &Recipe) -> Result<String> {
        editing::tweaked(recipe)
    }

    fn with_patch(&self, recipe: &Recipe, file: &str) -> Result<String> {
        editing::with_patch(recipe, file)
    }
}

/// A recipe as it was read, from which each combination of its variants is made once.
#[derive(Debug)]
pub struct Combinations {
    read: Unrendered,
    made: Mutex<Vec<Arc<Spec>>>,
}

#[derive(Debug)]
struct Unrendered {
    tree: Value,
    on_variants: Vec<Conditional>,
    /// The hashes of the overrides that have changed the tree.
    overrides: Vec<String>,
    needs_checksums: bool,
}

impl Combinations {
    pub(super) fn spec(
        &self,
        document: &Document,
        site: &Site,
        variants: Vec<Name>,
    ) -> Result<Arc<Spec>> {
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = made.iter().find(|spec| spec.variants == variants) {
            return Ok(known.clone());
        }
        let names: Vec<&str> = variants.iter().map(|name| &**name).collect();
        let spec = Arc::new(
            Loader {
                document,
                read: &self.read,
                site,
            }
            .spec(&names)?,
        );
        made.push(spec.clone());
        Ok(spec)
    }
}

/// From a tree whose templates are not yet rendered.
pub fn load_tree(
    origin: Origin,
    document: Document,
    mut tree: Value,
    site: &Site,
    tweak: &Tweak,
) -> Result<Recipe> {
    let on_variants = conditions::settle(&document, &mut tree, site)?;
    let (applied, warnings) = overrides::apply(site, &mut tree);
    let overrides = applied.iter().map(|applied| applied.hash()).collect();
    let read = Unrendered {
        tree,
        on_variants,
        overrides,
        needs_checksums: tweak.version.is_none(),
    };
    let after = applied
        .iter()
        .map(|rule| format!("after the override for {}", rule.subject()));
    let loader = Loader {
        document: &document,
        read: &read,
        site,
    };
    let (plain, variants) = specs(&loader).map_err(|error| error.details(after))?;
    let combinations = (variants.len() > 1).then(|| Combinations {
        read,
        made: Mutex::default(),
    });
    Ok(Recipe {
        origin,
        document,
        bases: Vec::new(),
        plain,
        variants,
        tweak: tweak.clone(),
        warnings,
        combinations,
        gaps_of_plain_parts: Default::default(),
    })
}

fn specs(loader: &Loader) -> Result<(Arc<Spec>, Vec<Arc<Spec>>)> {
    let document = loader.document;
    let names: Vec<&String> = loader.read.tree["variants"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys)
        .collect();
    if names.len() > MAX_VARIANTS {
        let error = Error::request(format!("a recipe can have up to {MAX_VARIANTS} variants"));
        return Err(document.at_key(&["variants"], error));
    }
    let plain = Arc::new(loader.spec(&[])?);
    let mut variants: Vec<Arc<Spec>> = Vec::new();
    for name in names {
        let spec = loader.spec(&[name])?;
        if variants
            .iter()
            .chain([&plain])
            .any(|other| other.versionsuffix == spec.versionsuffix)
        {
            let error = Error::request(format!(
                "two builds would share the module {}",
                spec.module_name()
            ));
            let error = error.help("give each variant a `versionsuffix` of its own");
            return Err(document.at(&["variants", name, "versionsuffix"], error));
        }
        variants.push(Arc::new(spec));
    }
    Ok((plain, variants))
}

struct Loader<'a> {
    document: &'a Document,
    read: &'a Unrendered,
    site: &'a Site<'a>,
}

impl Loader<'_> {
    fn spec(&self, variants: &[&str]) -> Result<Spec> {
        let mut tree = self.render(variants)?;
        // Typed before the merge, so that an error points into the part that has the fault.
        let mut file: RecipeFile = self.document.typed(&tree)?;
        check_options(
            self.document,
            self.site,
            &file.easyblock,
            &file.options,
            &["options"],
        )?;
        if variants.is_empty() {
            return self.concrete(file, Vec::new());
        }
        let mut overlays = tree["variants"].take();
        let mut names = Vec::new();
        tree["variants"] = json!({});
        spell_out_dependencies(&mut tree);
        let base = tree.clone();
        for wanted in variants {
            let Some((name, layer)) = file
                .variants
                .extract_if(.., |name, _| **name == **wanted)
                .next()
            else {
                continue;
            };
            check_options(
                self.document,
                self.site,
                &file.easyblock,
                &layer.options,
                &["variants", &name, "options"],
            )?;
            for (at, path) in layer.remove.iter().enumerate() {
                if !overrides::remove(&mut base.clone(), path) {
                    let error = Error::request(format!("the recipe has no `{path}` to remove"));
                    let keys = ["variants", &name, "remove", &at.to_string()];
                    return Err(self.document.at(&keys, error));
                }
                overrides::remove(&mut tree, path);
            }
            let mut overlay = overlays[&*name].take();
            overrides::remove(&mut overlay, "remove");
            spell_out_dependencies(&mut overlay);
            overrides::merge(&mut tree, overlay, Merge::AppendLists);
            names.push(name);
        }
        self.concrete(self.document.typed(&tree)?, names)
    }

    /// The tree with its templates rendered, and no variants but these. The last has the whole suffix.
    fn render(&self, variants: &[&str]) -> Result<Value> {
        let mut tree = self.read.tree.clone();
        if let Some(Value::Object(all)) = tree.get_mut("variants") {
            all.retain(|name, _| variants.contains(&name.as_str()));
        }
        let holding = self
            .read
            .on_variants
            .iter()
            .filter(|part| part.holds_for(variants));
        holding.for_each(|part| part.apply(&mut tree, variants));
        let mut renderer = Renderer::new(self.document, &tree, &variants.join(","), self.site);
        renderer.add_dependencies_of(
            variants
                .iter()
                .map(|name| &tree["variants"][name])
                .chain([&tree]),
        );

        let mut plain = self.read.tree["versionsuffix"].clone();
        renderer.render(&mut plain, &mut key_path(&["versionsuffix"]))?;
        let plain = plain.as_str().unwrap_or_default();
        renderer.fixed.insert("versionsuffix".into(), plain.into());
        let mut suffix: Option<String> = None;
        for name in variants {
            let Value::Object(layer) = &mut tree["variants"][name] else {
                continue;
            };
            let stated = layer
                .entry("versionsuffix")
                .or_insert(format!("{plain}-{name}").into());
            renderer.render(stated, &mut key_path(&["variants", name, "versionsuffix"]))?;
            if let Value::String(stated_text) = stated {
                if let Some(earlier) = suffix {
                    *stated_text = earlier + stated_text.strip_prefix(plain).unwrap_or(stated_text);
                }
                suffix = Some(stated_text.clone());
            }
        }
        renderer
            .fixed
            .insert("versionsuffix".into(), suffix.unwrap_or(plain.into()));

        renderer.render(&mut tree, &mut Vec::new())?;
        Ok(tree)
    }

    fn concrete(&self, file: RecipeFile, variants: Vec<Name>) -> Result<Spec> {
        let dialect = Dialect::declared_by(&file.easyblock);
        let spec = into_spec(
            file,
            dialect,
            variants,
            self.site.settings.toolchain.as_ref(),
        );
        let refuse =
            |keys: &[&str], problem: String| Err(self.document.at(keys, Error::request(problem)));
        if let Some((name, (keys, problem))) = spec
            .benchmarks
            .iter()
            .find_map(|(name, benchmark)| Some((name, benchmark.fault()?)))
        {
            return refuse(&[&["benchmarks", name], &keys[..]].concat(), problem);
        }
        for (at, program) in spec.sanity.programs.iter().enumerate() {
            let problem = match program.language() {
                Ok(_) if dialect == Dialect::Native => continue,
                Ok(_) => "an `eb.` block gives its checks no compilers; write a command".into(),
                Err(problem) => problem,
            };
            return refuse(
                &["sanity", "programs", &at.to_string()],
                format!("{}: {problem}", program.file),
            );
        }
        if dialect == Dialect::Native {
            if let Some(key) = easybuild_key(&spec) {
                return refuse(
                    key,
                    format!(
                        "`{}` needs an easyblock whose name starts with `eb.`",
                        key.join(".")
                    ),
                );
            }
            if let Some(Err(problem)) = spec.build.start_dir.as_deref().map(str::parse::<InnerPath>)
            {
                return refuse(&["build", "start-dir"], problem);
            }
            let is_unchecked = |source: &Source| matches!(source, Source::Archive(file) if !file.urls.is_empty() && file.accepted().is_empty());
            let needs_checksums = self.site.needs_checksums && self.read.needs_checksums;
            if needs_checksums && let Some(at) = spec.sources.iter().position(is_unchecked) {
                let problem = "a download needs its `sha256`; take it from the project's release notes, or from --inject-checksums";
                return refuse(&["sources", &at.to_string()], problem.into());
            }
        }
        for (key, parts) in [
            ("components", &spec.components),
            ("extensions", &spec.extensions),
        ] {
            let is_unfit = |part: &Spec| {
                Dialect::declared_by(&part.easyblock) == Dialect::Native || part.parts().count() > 1
            };
            if let Some(at) = parts.iter().position(is_unfit) {
                let problem = format!(
                    "each of the {key} needs an `eb.` block, and has no components or extensions"
                );
                return refuse(&[key, &at.to_string()], problem);
            }
        }
        Ok(Spec {
            overrides: self.read.overrides.clone(),
            ..spec
        })
    }
}

/// The first key that has a meaning only under EasyBuild's conventions.
fn easybuild_key(spec: &Spec) -> Option<&'static [&'static str]> {
    let extracts =
        |source: &Source| matches!(source, Source::Archive(file) if file.extract.is_some());
    let keys: [(&[&str], bool); 6] = [
        (&["extensions"], !spec.extensions.is_empty()),
        (&["components"], !spec.components.is_empty()),
        (
            &["build", "toolchain-options"],
            !spec.build.toolchain_options.is_empty(),
        ),
        (
            &["build", "unpack-options"],
            spec.build.unpack_options.is_some(),
        ),
        (&["build", "in-prefix"], spec.build.in_prefix.is_some()),
        (&["sources", "extract"], spec.sources.iter().any(extracts)),
    ];
    keys.into_iter()
        .find_map(|(key, is_set)| is_set.then_some(key))
}

fn check_options(
    document: &Document,
    site: &Site,
    easyblock: &str,
    options: &Map<String, Value>,
    path: &[&str],
) -> Result<()> {
    // What an EasyBuild block lacks stops a build, and no plan.
    if Dialect::declared_by(easyblock) == Dialect::EasyBuild {
        return Ok(());
    }
    let easyblocks = &site.abilities.easyblocks;
    match easyblocks.create(easyblock, &options.clone().into()) {
        Some(Ok(_)) => Ok(()),
        Some(Err(cause)) => Err(document.type_error(key_path(path), &cause)),
        None => {
            let known: Vec<&str> = easyblocks
                .names()
                .filter(|name| Dialect::declared_by(name) == Dialect::Native)
                .collect();
            let error = Error::request(format!("there is no easyblock `{easyblock}`"))
                .help(format!("the easyblocks are: {}", known.join(", ")));
            Err(document.at(&["easyblock"], error.suggest(easyblock, known)))
        }
    }
}

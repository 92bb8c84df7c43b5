//! `[[when]]`: parts of a recipe that hold only for some versions, variants, compilers or architectures.

use rbuild_model::document::{Document, key_path};
use rbuild_model::error::{Error, Result};
use rbuild_model::recipe_file::{TextOr, ToolchainTable, When};
use rbuild_model::spec::{Name, Version};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::template::Renderer;
use crate::recipe::Site;
use crate::recipe::overrides::{self, Merge, spell_out_dependencies};
use crate::toolchain::FAMILIES;

const MAX_CONDITIONS: usize = 256;
const ARCHITECTURES: [&str; 4] = ["x86_64", "aarch64", "powerpc64", "riscv64"];
/// The keys of a `[[when]]` that are not laid over the recipe.
const OWN_KEYS: [&str; 6] = [
    "version", "variants", "without", "compiler", "arch", "remove",
];

/// A part of a recipe whose conditions hold, but for those on variants.
#[derive(Debug)]
pub struct Conditional {
    with: Vec<Name>,
    without: Vec<Name>,
    remove: Vec<String>,
    layer: Value,
}

/// What conditions are held against.
#[derive(Deserialize)]
struct Facts {
    version: Version,
    toolchain: Option<TextOr<ToolchainTable>>,
}

impl Conditional {
    pub fn holds_for(&self, variants: &[&str]) -> bool {
        let is_chosen = |name: &Name| variants.contains(&&**name);
        self.with.iter().all(is_chosen) && !self.without.iter().any(is_chosen)
    }

    /// It goes over the last of the variants, and so over them all.
    pub fn apply(&self, tree: &mut Value, variants: &[&str]) {
        for path in &self.remove {
            overrides::remove(tree, path);
            for name in variants {
                overrides::remove(&mut tree["variants"][name], path);
            }
        }
        let below = match variants.last() {
            Some(name) => &mut tree["variants"][name],
            None => tree,
        };
        spell_out_dependencies(below);
        overrides::merge(below, self.layer.clone(), Merge::AppendLists);
    }
}

/// Every `[[when]]` is checked, so that a fault shows on its author's host too.
fn checked(document: &Document, tree: &Value, at: usize, site: &Site) -> Result<When> {
    let position = at.to_string();
    let mut entry = tree["when"][at].clone();
    let mut renderer = Renderer::new(document, tree, "", site);
    renderer.fixed.insert("versionsuffix".into(), String::new());
    let variants = tree["variants"]
        .as_object()
        .into_iter()
        .flat_map(Map::values);
    let conditional = tree["when"].as_array().into_iter().flatten();
    renderer.add_dependencies_of(variants.chain(conditional).chain([tree]));
    renderer.render(&mut entry, &mut key_path(&["when", &position]))?;
    let when: When = serde_path_to_error::deserialize(&entry)
        .map_err(|cause| document.type_error(key_path(&["when", &position]), &cause))?;
    let easyblock = tree["easyblock"].as_str().unwrap_or_default();
    super::check_options(
        document,
        site,
        easyblock,
        &when.options,
        &["when", &position, "options"],
    )?;

    let refuse = |key: &str, problem: String, help: String| {
        Err(document.at(
            &["when", &position, key],
            Error::request(problem).help(help),
        ))
    };
    for (key, names) in [("variants", &when.variants), ("without", &when.without)] {
        if let Some(unknown) = names
            .iter()
            .find(|name| tree["variants"].get(&***name).is_none())
        {
            return refuse(
                key,
                format!("the recipe has no variant `{unknown}`"),
                format!("declare it as [variants.{unknown}]"),
            );
        }
    }
    match (&when.compiler, &when.arch) {
        (Some(word), _) if !FAMILIES.iter().any(|family| family.answers_to(word)) => {
            let labels = Vec::from_iter(FAMILIES.iter().map(|family| family.label));
            refuse(
                "compiler",
                format!("there is no compiler family `{word}`"),
                format!("the families are: {}", labels.join(", ")),
            )
        }
        (_, Some(word))
            if !ARCHITECTURES
                .iter()
                .any(|known| known.eq_ignore_ascii_case(word)) =>
        {
            refuse(
                "arch",
                format!("there is no architecture `{word}`"),
                format!("the architectures are: {}", ARCHITECTURES.join(", ")),
            )
        }
        _ if when.versionsuffix.is_some() => refuse(
            "versionsuffix",
            "a condition cannot change the module's name".into(),
            "make this a variant".into(),
        ),
        _ => Ok(when),
    }
}

/// Takes the conditions out of the tree, and applies those that hold. It returns the ones that depend on variants.
pub fn settle(document: &Document, tree: &mut Value, site: &Site) -> Result<Vec<Conditional>> {
    let Some(entries) = tree["when"].as_array() else {
        return Ok(Vec::new());
    };
    if entries.len() > MAX_CONDITIONS {
        let error = Error::request(format!(
            "a recipe can have up to {MAX_CONDITIONS} conditions"
        ));
        return Err(document.at_key(&["when"], error));
    }
    let facts: Facts = document.typed(tree)?;
    let toolchain = match &facts.toolchain {
        Some(TextOr(ToolchainTable(named))) => named,
        None => &site.settings.toolchain,
    };
    let mut holding = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        let when = checked(document, tree, at, site)?;
        let holds = when
            .version
            .is_none_or(|range| range.contains(&facts.version))
            && when
                .arch
                .is_none_or(|arch| arch.eq_ignore_ascii_case(std::env::consts::ARCH))
            && match &when.compiler {
                Some(word) => (site.family_of(toolchain.as_ref()))
                    .map_err(|error| document.at(&["when", &at.to_string(), "compiler"], error))?
                    .answers_to(word),
                None => true,
            };
        if holds {
            let mut layer = entry.clone();
            OWN_KEYS
                .iter()
                .for_each(|key| _ = overrides::remove(&mut layer, key));
            spell_out_dependencies(&mut layer);
            holding.push(Conditional {
                with: when.variants,
                without: when.without,
                remove: when.remove,
                layer,
            });
        }
    }
    overrides::remove(tree, "when");
    let is_settled = |one: &mut Conditional| one.with.is_empty() && one.without.is_empty();
    holding
        .extract_if(.., is_settled)
        .for_each(|settled| settled.apply(tree, &[]));
    Ok(holding)
}

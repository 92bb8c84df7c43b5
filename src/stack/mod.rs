//! Stack files: recipes, and a matrix of toolchains, variants and host groups to build them for.
//!
//! This comes before planning. [`Stack::read`] expands the matrix into cells, and each [`Cell`] then
//! gets settings and a plan of its own. [`lock`] records what those plans chose, and holds later
//! ones to it.

pub mod lock;
pub mod modules;

use std::fmt;
use std::path::{Path, PathBuf};

use rbuild_model::document::{Document, key_path};
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::spec::{Name, Toolchain};
use rbuild_plan::host;
use rbuild_plan::settings::{Glob, Settings};
use rbuild_plan::tree::StackIdentity;
use serde::{Deserialize, Serialize};

/// Stands for no variant.
const PLAIN: &str = "plain";
const MAX_CELLS: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StackFile {
    name: Option<String>,
    recipes: Vec<PathBuf>,
    #[serde(default)]
    matrix: Matrix,
    #[serde(default)]
    exclude: Vec<Exclusion>,
    #[serde(default)]
    defaults: Vec<Glob>,
    #[serde(default)]
    hidden: Vec<Glob>,
    #[serde(default)]
    deprecated: Vec<modules::Deprecation>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Matrix {
    toolchain: Vec<String>,
    variant: Vec<Name>,
    host_group: Vec<Glob>,
}

/// Leaves out what fits all of its keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Exclusion {
    recipe: Option<Glob>,
    toolchain: Option<Glob>,
    variant: Option<Glob>,
    host_group: Option<Glob>,
}

/// One combination of the matrix. What is absent is left to the settings and the recipes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Cell {
    pub host_group: Option<Name>,
    /// As the stack file has it.
    pub toolchain: Option<String>,
    pub variant: Option<Name>,
}

pub struct Stack {
    /// Each with its recipes.
    pub cells: Vec<(Cell, Vec<PathBuf>)>,
    pub identity: StackIdentity,
    pub declarations: modules::Declarations,
    pub warnings: Vec<String>,
}

/// The groups of the profile that any of the patterns selects; all of them if there is no pattern.
pub fn select_groups(patterns: &[Glob], settings: &Settings) -> Result<Vec<Name>> {
    let all = &settings.host_groups;
    if let Some(idle) = patterns
        .iter()
        .find(|pattern| !all.keys().any(|name| pattern.selects(name)))
    {
        let names: Vec<&str> = all.keys().map(|name| &**name).collect();
        let help = match &names[..] {
            [] => {
                "name the site's profile with --profile; `rbuild config --draft-profile` starts one"
                    .into()
            }
            names => format!("the groups are: {}", names.join(", ")),
        };
        return Err(Error::request(format!("no host group matches `{idle}`")).help(help));
    }
    let is_selected =
        |name: &&Name| patterns.is_empty() || patterns.iter().any(|glob| glob.selects(name));
    Ok(all.keys().filter(is_selected).cloned().collect())
}

/// A compiler's name alone stands for the version that the site declares or the host has.
pub fn toolchain_named(text: &str, settings: &Settings) -> Result<String> {
    if Toolchain::parse(text).is_ok() {
        return Ok(text.into());
    }
    let name: Name = text.parse().map_err(Error::request)?;
    let mut found = host::declared(settings, &name)?;
    found.extend(host::detect(settings, &name));
    match &found[..] {
        [only] => Ok(format!("{name}/{}", only.version)),
        [] => Err(Error::request(format!(
            "the toolchain `{name}` is neither declared nor on this host"
        ))
        .help("write NAME/VERSION; the host's own compilers are GCC and LLVM")),
        _ => Err(
            Error::request(format!("the site has several versions of `{name}`"))
                .help("write NAME/VERSION"),
        ),
    }
}

fn each_or_none<T: Clone + Eq + std::hash::Hash>(values: &[T]) -> indexmap::IndexSet<Option<T>> {
    if values.is_empty() {
        [None].into()
    } else {
        values.iter().cloned().map(Some).collect()
    }
}

impl Exclusion {
    fn covers(&self, cell: &Cell, recipe: &Path) -> bool {
        let fits = |pattern: &Option<Glob>, names: &[&str]| {
            pattern
                .as_ref()
                .is_none_or(|pattern| names.iter().any(|name| pattern.selects(name)))
        };
        let toolchain = cell.toolchain.as_deref().unwrap_or_default();
        fits(
            &self.recipe,
            &[&recipe.file_name().unwrap_or_default().to_string_lossy()],
        ) && fits(
            &self.toolchain,
            &[toolchain, toolchain.split('/').next().unwrap_or_default()],
        ) && fits(&self.variant, &[cell.variant.as_deref().unwrap_or(PLAIN)])
            && fits(
                &self.host_group,
                &[cell.host_group.as_deref().unwrap_or_default()],
            )
    }
}

impl Stack {
    pub fn read(path: &Path, settings: &Settings) -> Result<Self> {
        let document = Document::read(path)?;
        let StackFile {
            name,
            recipes,
            matrix,
            exclude,
            defaults,
            hidden,
            deprecated,
        } = document.typed(&document.parse()?)?;
        let identity = StackIdentity {
            file: path.canonicalize().unwrap_or(path.into()),
            name,
        };
        let groups = select_groups(&matrix.host_group, settings)
            .map_err(|error| document.at(&key_path(&["matrix", "host-group"]), error))?;
        let groups = each_or_none(&groups);
        let toolchains = each_or_none(&matrix.toolchain);
        let variants = each_or_none(&matrix.variant);
        if groups
            .len()
            .saturating_mul(toolchains.len())
            .saturating_mul(variants.len())
            > MAX_CELLS
        {
            let error = Error::request(format!("the limit for a matrix is {MAX_CELLS} cells"));
            return Err(document.at_key(&key_path(&["matrix"]), error));
        }
        let beside = |recipe: &PathBuf| {
            let file = files::parent(path).join(recipe);
            if file.is_file() { file } else { recipe.clone() }
        };
        let recipes: Vec<PathBuf> = recipes.iter().map(beside).collect();

        let mut cells = Vec::new();
        let mut is_used = vec![false; exclude.len()];
        for host_group in &groups {
            for (toolchain, variant) in toolchains
                .iter()
                .flat_map(|toolchain| variants.iter().map(move |variant| (toolchain, variant)))
            {
                let variant = variant
                    .clone()
                    .filter(|name| !name.eq_ignore_ascii_case(PLAIN));
                let cell = Cell {
                    host_group: host_group.clone(),
                    toolchain: toolchain.clone(),
                    variant,
                };
                let mut kept = recipes.clone();
                for (rule, is_used) in exclude.iter().zip(&mut is_used) {
                    *is_used |= recipes.iter().any(|recipe| rule.covers(&cell, recipe));
                    kept.retain(|recipe| !rule.covers(&cell, recipe));
                }
                cells.extend((!kept.is_empty()).then_some((cell, kept)));
            }
        }
        if cells.is_empty() {
            let error = Error::request("this stack has nothing to build")
                .help("list a recipe, and do not exclude every cell");
            return Err(document.at(&key_path(&["recipes"]), error));
        }
        let idle = (1..).zip(is_used).filter(|(_, is_used)| !is_used);
        let warn =
            |(number, _)| format!("exclusion {number} of {} matches nothing", path.display());
        Ok(Self {
            cells,
            identity,
            declarations: modules::Declarations {
                defaults,
                hidden,
                deprecated,
            },
            warnings: idle.map(warn).collect(),
        })
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.host_group.as_deref(),
            self.toolchain.as_deref(),
            self.variant.as_deref(),
        ];
        let parts: Vec<&str> = parts.into_iter().flatten().collect();
        f.pad(&if parts.is_empty() {
            PLAIN.into()
        } else {
            parts.join(", ")
        })
    }
}

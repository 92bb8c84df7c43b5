//! `%(name)s` in an easyconfig's strings, turned into its value or into a Tera template.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rbuild_model::spec::{late, version_templates};
use rbuild_plan::recipe::native::built_in_variables;

use super::parameters::Parameters;
use super::template_values::{self, Values};

/// A template's value may hold templates, as a dependency's version does.
const MAX_DEPTH: usize = 4;
/// For all the templates of one package together.
const MAX_EXPANSION: usize = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Values,
    Tera,
}

/// The names and versions of dependencies, as written.
pub struct Versions<'a> {
    pub all: Vec<(&'a str, &'a str)>,
    /// The templates whose values differ between the dependency sets.
    pub varying: Vec<&'static str>,
}

/// What the templates of a package and those of its parts share.
pub struct Scope<'a> {
    versions: Versions<'a>,
    output: Output,
    expanded: AtomicUsize,
}

impl<'a> Scope<'a> {
    pub fn new(mut versions: Versions<'a>, output: Output) -> Self {
        let has_templates = |name, version| version_templates::of(name, version).next().is_some();
        versions
            .all
            .retain(|&(name, version)| has_templates(name, version));
        Self {
            versions,
            output,
            expanded: AtomicUsize::new(0),
        }
    }

    pub fn is_past_limit(&self) -> bool {
        self.expanded.load(Relaxed) > MAX_EXPANSION
    }
}

pub struct Templates<'a> {
    pub scope: &'a Scope<'a>,
    /// As written.
    values: Values<'a>,
    /// What a TOML recipe would know without `[variables]`.
    pub built_in: BTreeMap<String, String>,
    /// The `[variables]` that the Tera templates made so far need.
    pub variables: RefCell<BTreeMap<String, String>>,
    /// Templates that only some easyblock could fill, met where that matters.
    pub unknown: RefCell<BTreeSet<String>>,
}

/// The text up to the next template, that template's name, and the text after it.
///
/// Before `(name)s`, each `%%` is a percent sign and a last `%` starts a template. Any other
/// percent sign stands for itself.
fn next_piece(text: &str) -> (&str, Option<&str>, &str) {
    let Some(start) = text.bytes().position(|byte| byte == b'%') else {
        return (text, None, "");
    };
    let after = text[start..].trim_start_matches('%');
    let signs = text.len() - start - after.len();
    let name = after.strip_prefix('(').and_then(|inner| {
        let ends_name = |byte: u8| !byte.is_ascii_alphanumeric() && byte != b'_';
        let end = inner.bytes().position(ends_name)?;
        (end > 0 && inner[end..].starts_with(")s")).then(|| &inner[..end])
    });
    match name {
        None => (&text[..start + signs], None, after),
        Some(_) if signs.is_multiple_of(2) => (&text[..start + signs / 2], None, after),
        Some(name) => (
            &text[..start + signs / 2],
            Some(name),
            &after[name.len() + 3..],
        ),
    }
}

/// Text that Tera passes through, also where a template follows.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        match (c, text[at + c.len_utf8()..].chars().next()) {
            ('{', None | Some('{' | '%')) => escaped += "{{ '{' }}",
            _ => escaped.push(c),
        }
    }
    escaped
}

impl<'a> Templates<'a> {
    pub fn new(given: &'a Parameters, scope: &'a Scope<'a>) -> Self {
        let values = template_values::of(given, &scope.versions.all);
        let built_in = match scope.output {
            Output::Tera => built_in_variables(
                values.get("name").unwrap_or_default(),
                values.get("version").unwrap_or_default(),
            ),
            Output::Values => BTreeMap::new(),
        };
        let (variables, unknown) = Default::default();
        Self {
            scope,
            values,
            built_in,
            variables,
            unknown,
        }
    }

    /// The name under which the template has a value here, given any of its spellings.
    fn usual_name<'b>(&self, name: &'b str) -> &'b str {
        let plain = |name: &str| {
            name.replace("version", "ver")
                .replace("major", "maj")
                .replace("minor", "min")
                .replace('_', "")
        };
        match name {
            "start_dir" => late::SOURCE_DIR,
            "build_dir" => late::BUILD_DIR,
            "install_dir" => late::INSTALL_DIR,
            "cuda_cc_comma_sep" => "cuda_compute_capabilities",
            _ if !name.contains('_') || self.values.get(name).is_some() => name,
            _ => {
                let meant = plain(name);
                let mut known = self.values.names();
                known.find(|known| plain(known) == meant).unwrap_or(name)
            }
        }
    }

    /// The error is the first template that has no value.
    fn expand(
        &self,
        text: &str,
        output: Output,
        allows_late: bool,
        depth: usize,
    ) -> Result<String, String> {
        /// So that most values fit without a second allocation.
        const ROOM_FOR_VALUES: usize = 16;
        if output == Output::Values && !text.contains('%') {
            return Ok(text.into());
        }
        let mut done = String::with_capacity(text.len() + ROOM_FOR_VALUES);
        let mut literal = String::new();
        let mut rest = text;
        while !rest.is_empty() {
            let (before, name, after) = next_piece(rest);
            rest = after;
            match output {
                Output::Values => done += before,
                Output::Tera => literal += before,
            }
            let Some(name) = name.map(|name| self.usual_name(name)) else {
                continue;
            };
            let of_set = (allows_late && self.scope.versions.varying.contains(&name))
                .then(|| version_templates::of_set(name));
            let name = of_set.as_deref().unwrap_or(name);
            let value: Cow<str> = match self.values.get(name) {
                None if of_set.is_some() => late::marker(name).into(),
                Some(_) if self.scope.is_past_limit() => return Err(name.into()),
                Some(written) if depth < MAX_DEPTH && !written.contains('%') => written.into(),
                Some(written) if depth < MAX_DEPTH => self
                    .expand(written, Output::Values, false, depth + 1)?
                    .into(),
                None if allows_late && late::names().any(|late| late == name) => {
                    late::marker(name).into()
                }
                _ => return Err(name.into()),
            };
            self.scope.expanded.fetch_add(16 + value.len(), Relaxed);
            if output == Output::Values {
                done += &value;
                continue;
            }
            done += &format!("{}{{{{ {name} }}}}", escape(&std::mem::take(&mut literal)));
            let built_in = self.built_in.get(name).map(String::as_str);
            if self.values.get(name).is_some() && built_in != Some(&value) {
                self.variables
                    .borrow_mut()
                    .insert(name.into(), value.into());
            }
        }
        Ok(done + &escape(&literal))
    }

    /// Text that is no template, ready for the tree.
    pub fn literal(&self, text: &str) -> String {
        if self.scope.output == Output::Tera {
            escape(text)
        } else {
            text.into()
        }
    }

    /// As in EasyBuild, text with a template that has no value stays wholly as written.
    fn or_as_written(&self, text: &str, allows_late: bool) -> String {
        self.expand(text, self.scope.output, allows_late, 0)
            .unwrap_or_else(|name| {
                self.unknown.borrow_mut().insert(name);
                self.literal(text)
            })
    }

    /// For a key that is used during the build, and so may name its folders.
    pub fn late(&self, text: &str) -> String {
        self.or_as_written(text, true)
    }

    /// For a key that is used before.
    pub fn early(&self, text: &str) -> String {
        self.or_as_written(text, false)
    }

    /// The same, for text whose [`Self::plain`] value is at hand.
    pub fn early_from(&self, text: &str, plain: String) -> String {
        let is_the_same = self.scope.output == Output::Values && plain != text;
        if is_the_same { plain } else { self.early(text) }
    }

    /// For text that is only shown.
    pub fn prose(&self, text: &str) -> String {
        self.expand(text, self.scope.output, false, 0)
            .unwrap_or_else(|_| self.literal(text))
    }

    /// The value whatever the output is, for decisions and for keys of tables.
    pub fn plain(&self, text: &str) -> String {
        self.expand(text, Output::Values, false, 0)
            .unwrap_or_else(|_| text.into())
    }

    /// Whether the text needs nothing that is unknown before a build.
    pub fn is_early(&self, text: &str) -> bool {
        self.expand(text, Output::Values, true, 0)
            .is_ok_and(|value| !value.contains('\0'))
    }
}

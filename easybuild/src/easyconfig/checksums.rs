//! Writes checksums into an easyconfig.

use std::ops::Range;

use rbuild_model::error::{Error, Result};
use rbuild_plan::recipe::{FileSum, Recipe, Tweak};

use ruff_python_ast::{Expr, ExprTuple, Stmt};
use ruff_text_size::Ranged;

use super::parameters::Parameters;
use crate::python::{self, Data};

type Change = (Range<usize>, String);

/// A Python list whose closing bracket is indented so far.
fn list(sums: &[&FileSum], indent: &str) -> String {
    let entry = |FileSum { file, sha256, .. }: &&FileSum| {
        format!(
            "{indent}    {{{}: '{sha256}'}},\n",
            Data::from(&**file).repr()
        )
    };
    match sums {
        [only] => format!("['{}']", only.sha256),
        _ => format!("[\n{}{indent}]", sums.iter().map(entry).collect::<String>()),
    }
}

pub fn with_list(recipe: &Recipe, sums: &[FileSum]) -> Result<String> {
    let of_part = |part: usize| Vec::from_iter(sums.iter().filter(|sum| sum.place.part == part));
    let spec = &recipe.plain;
    let mut changes = Vec::new();
    if !of_part(0).is_empty() {
        changes.push(for_package(recipe, &of_part(0))?);
    }
    let module = python::parse(&recipe.document)?;
    let mut part = 0;
    for (name, count) in [
        ("components", spec.components.len()),
        ("exts_list", spec.extensions.len()),
    ] {
        let entries = entries_of(module.suite(), name);
        if count > 0 && entries.len() != count {
            let error = Error::request(format!(
                "{}: `{name}` is not written out entry by entry",
                recipe.origin
            ));
            return Err(error.help("write each entry as a name, a version and a dict"));
        }
        for entry in entries.into_iter().take(count) {
            part += 1;
            if !of_part(part).is_empty() {
                changes.push(for_entry(recipe, entry, &of_part(part))?);
            }
        }
    }
    changes.sort_by_key(|(place, _)| std::cmp::Reverse(place.start));
    let mut text = recipe.document.text.clone();
    changes
        .into_iter()
        .for_each(|(place, new)| text.replace_range(place, &new));
    Ok(text)
}

fn for_package(recipe: &Recipe, sums: &[&FileSum]) -> Result<Change> {
    let place = place_of_checksums(recipe)?;
    if recipe.document.text[place.clone()]
        .split('=')
        .next()
        .is_some_and(|target| target.ends_with('+'))
    {
        let error =
            Error::request("the checksums are set in several statements").help("remove them first");
        return Err(recipe.document.located(error, place));
    }
    let before = if place.is_empty() { "\n" } else { "" };
    Ok((place, format!("{before}checksums = {}", list(sums, ""))))
}

/// The tuples that `NAME = [...]` and `NAME += [...]` list.
fn entries_of<'a>(statements: &'a [Stmt], name: &str) -> Vec<&'a ExprTuple> {
    let lists = statements.iter().filter_map(|statement| match statement {
        Stmt::Assign(assignment) => Some((assignment.targets.first()?, &*assignment.value)),
        Stmt::AugAssign(assignment) => Some((&*assignment.target, &*assignment.value)),
        _ => None,
    });
    let lists = lists.filter(|(target, _)| {
        target
            .as_name_expr()
            .is_some_and(|variable| variable.id == name)
    });
    let entries = lists
        .filter_map(|(_, value)| value.as_list_expr())
        .flat_map(|list| &list.elts);
    entries.filter_map(Expr::as_tuple_expr).collect()
}

fn for_entry(recipe: &Recipe, entry: &ExprTuple, sums: &[&FileSum]) -> Result<Change> {
    let after = |node: &Expr| usize::from(node.end())..usize::from(node.end());
    let item = format!("\n        'checksums': {}", list(sums, "        "));
    let options = match &entry.elts[..] {
        [_, version] => return Ok((after(version), format!(", {{{item},\n    }}"))),
        [_, _, Expr::Dict(options)] => options,
        _ => {
            let error = Error::request("a checksum cannot go into these options")
                .help("write them as a dict");
            return Err(recipe.document.located(error, entry.range().into()));
        }
    };
    let is_it = |key: &Expr| {
        key.as_string_literal_expr()
            .is_some_and(|literal| literal.value.to_str() == "checksums")
    };
    Ok(
        match (
            options
                .items
                .iter()
                .find(|item| item.key.as_ref().is_some_and(is_it)),
            options.items.last(),
        ) {
            (Some(old), _) => (old.value.range().into(), list(sums, "        ")),
            (_, Some(last)) => (after(&last.value), format!(",{item}")),
            _ => (options.range().into(), format!("{{{item},\n    }}")),
        },
    )
}

/// The statement that sets `checksums`, or else the empty place where one belongs.
fn place_of_checksums(recipe: &Recipe) -> Result<Range<usize>> {
    let parameters = Parameters::read(&recipe.origin, &recipe.document, &Tweak::default())?;
    let text = &recipe.document.text;
    let ends = ["sources", "crates", "patches", "postinstallpatches"]
        .map(|name| Some(parameters.span(name)?.end));
    let last = ends.into_iter().flatten().max().unwrap_or(text.len());
    let line_end = text[last..].find('\n').map_or(text.len(), |at| last + at);
    Ok(parameters.span("checksums").unwrap_or(line_end..line_end))
}

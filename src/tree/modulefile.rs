//! What a module does, and its text.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::json;
use tera::{Context, Kwargs, State, Tera};

use super::library_folders;
use crate::environment::Edit;
use crate::error::{Error, Result};
use crate::files;
use crate::spec::Spec;
use crate::spec::late::Bindings;

const TEMPLATE: &str = include_str!("../../modulefiles/module.lua.tera");

const SEARCH_PATHS: &[(&str, &str)] = &[
    ("PATH", "sbin"),
    ("PATH", "bin"),
    ("CPATH", "include"),
    ("MANPATH", "man"),
    ("MANPATH", "share/man"),
    ("ACLOCAL_PATH", "share/aclocal"),
    ("PKG_CONFIG_PATH", "share/pkgconfig"),
];

/// By the template's first words.
pub(super) fn is_rbuilds(text: &[u8]) -> bool {
    text.starts_with(b"-- Written by rbuild")
}

/// The usual search paths that exist in an install at `prefix`, whose files are now in `files_at`.
pub fn search_paths(prefix: &Path, files_at: &Path) -> Vec<Edit> {
    let mut folders: Vec<(&str, String)> =
        SEARCH_PATHS.iter().map(|&(name, dir)| (name, dir.into())).collect();
    for lib in library_folders(files_at) {
        folders.extend(["LD_LIBRARY_PATH", "LIBRARY_PATH"].map(|name| (name, lib.into())));
        folders.push(("PKG_CONFIG_PATH", format!("{lib}/pkgconfig")));
    }
    folders.retain(|(_, folder)| files::has_entries(&files_at.join(folder)));
    let cmake = (!folders.is_empty() || files_at.join("share").is_dir())
        .then(|| Edit::prepend("CMAKE_PREFIX_PATH", prefix));
    folders
        .iter()
        .map(|(name, folder)| Edit::prepend(name, &prefix.join(folder)))
        .chain(cmake)
        .collect()
}

/// All that a package's module does, besides loading its dependencies.
pub fn module_edits(spec: &Spec, bindings: &Bindings, prefix: &Path, files_at: &Path) -> Vec<Edit> {
    let mut edits = search_paths(prefix, files_at);
    for (name, folders) in &spec.module.paths {
        let present = folders.iter().rev().filter(|folder| files_at.join(folder).exists());
        let paths =
            present.map(|folder| prefix.join(folder).components().collect::<std::path::PathBuf>());
        edits.extend(paths.map(|path| Edit::prepend(name, &path)));
    }
    for name in spec.names() {
        edits.push(Edit::set(format!("EBROOT{}", name.in_variable()), prefix.to_string_lossy()));
        edits.push(Edit::set(format!("EBVERSION{}", name.in_variable()), &*spec.version));
    }
    edits.extend(
        spec.module.env.iter().map(|(name, value)| Edit::set(&**name, bindings.text(value))),
    );
    edits
}

pub fn render_module(spec: &Spec, dependencies: &[String], edits: &[Edit]) -> Result<String> {
    static TERA: LazyLock<Tera> = LazyLock::new(|| {
        let mut tera = Tera::default();
        tera.register_filter("lua", |text: &str, _: Kwargs, _: &State| lua_string(text));
        tera.register_filter("printf", |text: &str, _: Kwargs, _: &State| printf_format(text));
        tera
    });
    let names = spec.names().map(|name| json!({ "name": name, "variable": name.in_variable() }));
    let values = json!({
        "module": spec.module_name().to_string(),
        "name": spec.name,
        "version": spec.version,
        "description": spec.description,
        "homepage": spec.homepage,
        "names": names.collect::<Vec<_>>(),
        "dependencies": dependencies,
        "edits": edits,
    });
    Context::from_serialize(&values)
        .and_then(|context| TERA.render_str(TEMPLATE, &context, false))
        .map_err(|cause| Error::failure(format!("cannot render the module: {cause}")))
}

/// A Lua 5.1 literal that stays on one line.
fn lua_string(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        c if c.is_ascii_control() => format!("\\{:03}", c as u32),
        c => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// A format that makes `printf` print `text`, with nothing in it that a shell would act on.
fn printf_format(text: &str) -> String {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphabetic() => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    text.bytes().map(escape).collect()
}

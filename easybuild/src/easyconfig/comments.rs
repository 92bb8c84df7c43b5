//! An easyconfig's comments, carried to the keys that their parameters have become.

use ruff_python_ast::token::TokenKind;
use ruff_python_parser::parse_module;
use ruff_text_size::Ranged;
use toml_edit::{Decor, DocumentMut, Item, Table};

/// For the parameters whose names start so, the key of the recipe. Any other keeps its name.
const KEYS: [(&str, &str); 12] = [
    ("builddependencies", "build-dependencies"),
    ("osdependencies", "os-dependencies"),
    ("source", "sources"),
    ("checksums", "sources"),
    ("exts_", "extensions"),
    ("sanity_", "sanity"),
    ("toolchainopts", "toolchain-options"),
    ("postinstallcmds", "post-install"),
    ("start_dir", "start-dir"),
    ("maxparallel", "max-parallel"),
    ("moduleclass", "moduleclass"),
    ("mod", "module"),
];

struct Comment<'a> {
    text: String,
    /// The first word of the statement that it is in or above.
    parameter: &'a str,
    /// Within a list: the first string of its line, or of the next line with code.
    entry: Option<&'a str>,
}

fn comments(source: &str) -> Vec<Comment<'_>> {
    let Ok(parsed) = parse_module(source) else {
        return Vec::new();
    };
    let statements = &parsed.syntax().body;
    let found = parsed
        .tokens()
        .iter()
        .filter(|token| token.kind() == TokenKind::Comment);
    let place = |token: &ruff_python_ast::token::Token| {
        let line_start = source[..token.start().into()]
            .rfind('\n')
            .map_or(0, |at| at + 1);
        let statement =
            statements.get(statements.partition_point(|one| usize::from(one.end()) < line_start));
        let code = statement.map_or("", |one| &source[one.range()]);
        let is_within = statement.is_some_and(|one| one.start() < token.start());
        let mut lines = source[line_start..].lines().map(str::trim);
        let line = lines
            .find(|line| !line.is_empty() && !line.starts_with('#'))
            .filter(|_| is_within);
        Comment {
            text: source[token.range()]
                .trim_end()
                .replace(char::is_control, " "),
            parameter: code
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .next()
                .unwrap_or_default(),
            entry: line.and_then(|line| line.split(['\'', '"']).nth(1)),
        }
    };
    found.map(place).collect()
}

fn add_line(decor: &mut Decor, usual: &str, line: &str) {
    let earlier = decor
        .prefix()
        .and_then(|prefix| prefix.as_str())
        .unwrap_or(usual);
    decor.set_prefix(format!("{earlier}{line}\n"));
}

/// Puts the comment above `key`, or above its entry there. Returns whether the table has that key.
fn attach(table: &mut Table, key: &str, entry: Option<&str>, line: &str) -> bool {
    let Some((mut key, item)) = table.get_key_value_mut(key) else {
        return false;
    };
    match item {
        Item::Table(inner) => {
            if !entry.is_some_and(|entry| attach(inner, entry, None, line)) {
                inner.set_implicit(false);
                add_line(inner.decor_mut(), "\n", line);
            }
        }
        Item::ArrayOfTables(list) => {
            let is_entry = |one: &Table| {
                let names =
                    ["name", "known-as", "file"].map(|key| one.get(key).and_then(Item::as_str));
                entry.is_some() && names.contains(&entry)
            };
            let at = list.iter().position(is_entry).unwrap_or(0);
            list.get_mut(at)
                .into_iter()
                .for_each(|one| add_line(one.decor_mut(), "\n", line));
        }
        _ => add_line(key.leaf_decor_mut(), "", line),
    }
    true
}

/// The first comments, which say who wrote the file and under which licence, stay on top. Those about
/// what has no key, such as a local variable, come last.
pub fn with_comments(source: &str, mut recipe: DocumentMut) -> String {
    let is_code = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let head = Vec::from_iter(source.lines().take_while(|line| !is_code(line)));
    let in_head = head.iter().filter(|line| !line.trim().is_empty()).count();
    let mut tail = String::new();
    for Comment {
        text,
        parameter,
        entry,
    } in comments(source).into_iter().skip(in_head)
    {
        let known = KEYS.iter().find(|(start, _)| parameter.starts_with(start));
        let key = known.map_or(parameter, |(_, key)| key);
        let is_placed = attach(&mut recipe, key, entry, &text)
            || ["options", "build"].iter().any(|section| {
                let table = recipe.get_mut(section).and_then(Item::as_table_mut);
                table.is_some_and(|table| attach(table, key, None, &text))
            });
        if !is_placed {
            let subject = if parameter.is_empty() {
                String::new()
            } else {
                format!(" ({parameter})")
            };
            tail += &format!("\n{text}{subject}");
        }
    }
    let head = Vec::from_iter(
        head.iter()
            .map(|line| line.trim_end().replace(char::is_control, " ")),
    );
    format!("{}\n\n{recipe}{tail}", head.join("\n").trim_end())
        .trim()
        .to_owned()
        + "\n"
}

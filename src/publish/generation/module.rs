//! The lines of a module that lead to interpreted code, whether rbuild or EasyBuild has written them.

use std::collections::BTreeSet;
use std::path::Path;

use rbuild_model::files;
use rbuild_model::layout::Sibling;
use rbuild_model::receipt::{ModuleFile, Syntax};

use super::{OTHER_VARIABLES, R_VARIABLES};

const COMMENT: &str = "This shell may have loaded another generation of the package.";

/// The module's text with the paths of generation `number`. A tree's path has no character that needs escaping.
pub fn for_generation(module: &ModuleFile, prefix: &Path, number: u32) -> String {
    let version = prefix.file_name().unwrap_or_default().to_string_lossy();
    let path_of = |sibling: Sibling| {
        prefix
            .with_file_name(sibling.file_name(&version))
            .display()
            .to_string()
    };
    let generation = path_of(Sibling::Generation(number));
    let libraries = path_of(Sibling::RLibraries(number));
    // A module of another naming scheme is carried over from an earlier install.
    if module.text.contains(COMMENT) {
        return renumbered(&renumbered(&module.text, &generation), &libraries);
    }

    let mut lines = Vec::new();
    let mut variables = BTreeSet::new();
    for line in module.text.lines() {
        let variable = variable_of(line);
        let is_for_r = variable.is_some_and(|name| R_VARIABLES.contains(&name));
        let path = if is_for_r { &libraries } else { &generation };
        let Some(moved) = variable.and_then(|_| with_root(line, module.syntax, prefix, path))
        else {
            lines.push(line.to_owned());
            continue;
        };
        variables.extend(variable);
        // The install's own folder comes after the links, for the packages that a site adds to it.
        match (is_for_r, line.trim_start().starts_with("append")) {
            (false, _) => lines.push(moved),
            (true, false) => lines.extend([line.to_owned(), moved]),
            (true, true) => lines.extend([moved, line.to_owned()]),
        }
    }
    if !variables.is_empty() {
        let hidden = files::parent(prefix).join(format!(".{version}."));
        lines.push(unloading(module.syntax, &variables, prefix, &hidden));
    }
    lines.join("\n") + "\n"
}

/// A module's text up to the code that [`for_generation`] has added for unloading it.
pub fn without_unloading(text: &str) -> &str {
    text.split(COMMENT).next().unwrap_or(text)
}

/// The search path that a line adds to, if that is an interpreter's.
fn variable_of(line: &str) -> Option<&'static str> {
    let mut words = line
        .split(|c: char| c.is_whitespace() || "(\",".contains(c))
        .filter(|word| !word.is_empty());
    let command = words.next()?.replace('-', "_");
    let variable = words
        .next()
        .filter(|_| ["prepend_path", "append_path"].contains(&&*command))?;
    R_VARIABLES
        .into_iter()
        .chain(OTHER_VARIABLES)
        .find(|known| *known == variable)
}

/// `None` if the line leads out of the install. EasyBuild calls the install's path `root`.
fn with_root(line: &str, syntax: Syntax, prefix: &Path, root: &str) -> Option<String> {
    let prefix = prefix.display();
    let mut spellings =
        Vec::from_iter(["/", "\""].map(|end| (format!("{prefix}{end}"), format!("{root}{end}"))));
    spellings.extend(match syntax {
        Syntax::Lua => vec![
            ("(root,".into(), format!("(\"{root}\",")),
            (" root)".into(), format!(" \"{root}\")")),
        ],
        Syntax::Tcl => vec![("$root".into(), root.into())],
    });
    let (old, new) = spellings.into_iter().find(|(old, _)| line.contains(old))?;
    Some(line.replacen(&old, &new, 1))
}

/// Replaces each path that differs from `path` only in the number at its end.
fn renumbered(text: &str, path: &str) -> String {
    let is_digit = |c: char| c.is_ascii_digit();
    let start = path.trim_end_matches(is_digit);
    let mut pieces = text.split(start);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |done, rest| match rest.starts_with(is_digit) {
        true => done + path + rest.trim_start_matches(is_digit),
        false => done + start + rest,
    })
}

/// A module tool unloads by today's text, which would leave the loaded generation on the path.
fn unloading(syntax: Syntax, variables: &BTreeSet<&str>, prefix: &Path, hidden: &Path) -> String {
    let prefix = prefix.display();
    let hidden = hidden.display();
    match syntax {
        Syntax::Lua => {
            let names =
                Vec::from_iter(variables.iter().map(|name| format!("\"{name}\""))).join(", ");
            format!(
                r#"-- {COMMENT}
if mode() == "unload" then
    for _, name in ipairs({{{names}}}) do
        for entry in (os.getenv(name) or ""):gmatch("[^:]+") do
            local function starts_with(start) return (entry .. "/"):sub(1, #start) == start end
            if starts_with("{hidden}gen-") or starts_with("{hidden}rlibs-") or starts_with("{prefix}/") then
                prepend_path(name, entry)
            end
        end
    end
end"#
            )
        }
        Syntax::Tcl => {
            let names = Vec::from_iter(variables.iter().copied()).join(" ");
            format!(
                r#"# {COMMENT}
if {{[module-info mode remove]}} {{
    foreach name {{{names}}} {{
        if {{![info exists ::env($name)]}} continue
        foreach entry [split $::env($name) :] {{
            foreach start {{{hidden}gen- {hidden}rlibs- {prefix}/}} {{
                if {{[string first $start $entry/] == 0}} {{ prepend-path $name $entry }}
            }}
        }}
    }}
}}"#
            )
        }
    }
}

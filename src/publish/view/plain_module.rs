//! What a module of EasyBuild's does, where its text alone tells that.
//!
//! Loading it would show only what it does for one user, and none of its aliases, functions or messages.

use std::sync::LazyLock;

use rbuild_model::environment::Edit;
use regex::Regex;

type Pattern = LazyLock<Result<Regex, regex::Error>>;

/// Texts for people, which may have many lines.
static HELP: Pattern = LazyLock::new(|| {
    Regex::new(
        r"(?ms)^(help|whatis)\(\[==\[.*?\]==\]\)$|^proc ModulesHelp .*?^\}$|^module-whatis \{.*?\}$",
    )
});
/// The lines that a view has its own way for.
static REPLACED: Pattern = LazyLock::new(|| {
    Regex::new(
        r#"(?x)^( | end | \} | (--|\#).* | (conflict|load|depends_on|extensions|whatis)\("[^"]*"\)
        | (conflict|depends-on|module\ load|module\ use|extensions)\s\S+
        | if\ not\ \(\ isloaded\("[^"]*"\)\ \)\ then | if\ \{\ !\[\ is-loaded\ \S+\ \]\ \}\ \{
        | if\ convertToCanonical\(LmodVersion\(\)\)\ .*\ then )$"#,
    )
});
static ROOT: Pattern =
    LazyLock::new(|| Regex::new(r#"^(?:local root = |set root )"?(/[^"\s\\$\[]+)"?$"#));
static IN_LUA: Pattern = LazyLock::new(|| {
    Regex::new(
        r#"(?x)^(?<verb>setenv|prepend_path|append_path)\("(?<name>\w+)",\ 
        (?<value>root | "[^"\\]*" | pathJoin\((root|"[^"\\]*")(,\ "[^"\\]*")*\))
        (,\ "(?<separator>[^"\\])")?\)$"#,
    )
});
static IN_TCL: Pattern = LazyLock::new(|| {
    Regex::new(
        r#"(?x)^(?<verb>setenv|prepend-path|append-path)\s+(-d\ "(?<separator>[^"\\])"\s+)?(?<name>\w+)\s+
        (?<value>"(\$root\b|[^"\\$\[])*" | (\$root\b|[^"\\$\[{;\s])+)$"#,
    )
});

/// `None` if the module has any line that only a module tool can run.
pub fn edits(text: &str) -> Option<Vec<Edit>> {
    let [help, replaced, of_root, in_lua, in_tcl] =
        [&HELP, &REPLACED, &ROOT, &IN_LUA, &IN_TCL].map(|pattern| pattern.as_ref().ok());
    let code = help?.replace_all(text, "");
    let mut root = None;
    let mut edits = Vec::new();
    for line in code.lines().map(str::trim) {
        if replaced?.is_match(line) {
            continue;
        } else if let Some(found) = of_root?.captures(line) {
            root = Some(found[1].to_owned());
            continue;
        }
        let (call, value) = match in_lua?.captures(line) {
            Some(call) => {
                let mut pieces = call["value"].split('"');
                let start = pieces.next()?.contains("root").then_some(root.as_deref());
                let parts = start.into_iter().chain(pieces.step_by(2).map(Some));
                let value = Option::<Vec<_>>::from_iter(parts)?.join("/");
                (call, value)
            }
            None => {
                let call = in_tcl?.captures(line)?;
                let value = call["value"]
                    .trim_matches('"')
                    .replace("$root", root.as_deref()?);
                (call, value)
            }
        };
        let name = call["name"].to_owned();
        let at_end = call["verb"].starts_with("append");
        edits.push(match call.name("separator").map(|found| found.as_str()) {
            _ if name == "MODULEPATH" => continue,
            _ if &call["verb"] == "setenv" => Edit::Set { name, value },
            None if !at_end => Edit::Prepend { name, value },
            separator => Edit::Extend {
                name,
                value,
                separator: separator.unwrap_or(":").into(),
                at_end,
            },
        });
    }
    Some(edits)
}

//! The parameters that become `[module]`.

use rbuild_model::environment::expandable;
use rbuild_model::error::Result;
use rbuild_model::spec::Name;
use serde_json::{Map, Value, json};

use super::constants::HEADER_PATHS;
use super::parts::NameAndVersion;
use super::translate::{Translator, tidy_table};
use crate::python::Data;

/// The parameters that `module help` shows, each under its heading.
const HELP: [(&str, &str); 9] = [
    ("usage", "Usage"),
    ("examples", "Examples"),
    ("citing", "Citing"),
    ("docurls", "Documentation"),
    ("docpaths", "Documentation in the install"),
    ("software_license", "Licence"),
    ("software_license_urls", "Licence text"),
    ("upstream_contacts", "Upstream contact"),
    ("site_contacts", "Site contact"),
];

const PATH_KEYS: [&str; 4] = ["paths", "delimiter", "prepend", "var_type"];

impl Translator<'_> {
    pub fn module(&self, extensions: Vec<NameAndVersion>) -> Result<Value> {
        let given = self.given;
        let templates = &self.templates;
        let late = |name: &str| Ok(given.text(name)?.map(|text| templates.late(text)));
        let mut env = Map::new();
        let mut expanded = Map::new();
        let mut pushed = Vec::new();
        for (name, value) in given.dict("modextravars")? {
            given.check_keys(
                "modextravars",
                value,
                &["value", "pushenv", "resolve_env_vars"],
            )?;
            if value.get("pushenv").is_some_and(Data::is_true) {
                pushed.push(templates.plain(&name.to_string()));
            }
            let text = value.get("value").unwrap_or(value).to_string();
            let is_expanded = value.get("resolve_env_vars").is_none_or(Data::is_true)
                && expandable(&text).len() > 1;
            let table = if is_expanded { &mut expanded } else { &mut env };
            table.insert(
                templates.plain(&name.to_string()),
                templates.late(&text).into(),
            );
        }
        let mut whatis: Vec<String> = given
            .texts("whatis")?
            .iter()
            .map(|line| templates.prose(line))
            .collect();
        // A Python package is listed as pip prints it.
        let is_python = given.is_python();
        let versioned = extensions
            .into_iter()
            .map(|(name, version)| match is_python {
                true => name.to_lowercase().replace('_', "-") + "-" + &version,
                false => name + "-" + &version,
            });
        let listed: Vec<String> = given
            .bare_extensions()
            .map(String::from)
            .chain(versioned)
            .collect();
        if let (Ok(name), false) = (given.required("name")?.parse::<Name>(), listed.is_empty()) {
            env.insert(
                format!("EBEXTSLIST{}", name.in_variable()),
                listed.join(",").into(),
            );
            whatis.push(format!("Extensions: {}", listed.join(", ")));
        }
        let alias = |(name, command): &(Data, Data)| {
            (
                templates.plain(&name.to_string()),
                json!(templates.late(&command.to_string())),
            )
        };
        let mut help = Vec::new();
        for (name, heading) in HELP.into_iter().filter(|(name, _)| given.is_on(name)) {
            let value = given.get(name).unwrap_or(&Data::None);
            let lines = match (value.items(), value.entries()) {
                (Some(items), _) => items.iter().map(Data::to_string).collect(),
                (_, Some(entries)) => entries.iter().map(|(key, _)| key.to_string()).collect(),
                _ => vec![value.to_string()],
            };
            help.push(format!(
                "{heading}:\n{}",
                templates.prose(lines.join("\n").trim())
            ));
        }
        Ok(tidy_table!({
            "hidden": given.is_on("hidden"),
            "root-of": given.text("altroot")?.map(|name| templates.early(name)),
            "version-of": given.text("altversion")?.map(|name| templates.early(name)),
            "help": help.join("\n\n"),
            "whatis": whatis,
            "load-message": late("modloadmsg")?,
            "unload-message": late("modunloadmsg")?,
            "lua-footer": late("modluafooter")?,
            "tcl-footer": late("modtclfooter")?,
            "env": env,
            "pushed": pushed,
            "group-message": given.group()?.1.map(|text| templates.prose(text)),
            "expanded-env": expanded,
            "search-paths": self.search_paths()?,
            "aliases": given.dict("modaliases")?.iter().map(alias).collect::<Map<_, _>>(),
        }))
    }

    pub fn search_paths(&self) -> Result<Map<String, Value>> {
        let mut all = Map::new();
        for (name, value) in self.given.dict("modextrapaths")? {
            self.given.check_keys("modextrapaths", value, &PATH_KEYS)?;
            let paths = self
                .given
                .as_texts("modextrapaths", value.get("paths").unwrap_or(value))?;
            let kind = value.get("var_type").map(Data::to_string);
            if let Some(kind) = kind
                .as_ref()
                .filter(|kind| !["PATH", "PATH_WITH_FILES"].contains(&kind.as_str()))
            {
                self.lacks(format!("the `var_type` {kind} in `modextrapaths`"));
            }
            let name = self.templates.plain(&name.to_string());
            let table = tidy_table!({
                "paths": paths.iter().map(|path| self.templates.late(path)).collect::<Vec<_>>(),
                "append": value.get("prepend").is_some_and(|prepend| !prepend.is_true()),
                "separator": value.get("delimiter").map(Data::to_string).filter(|delimiter| delimiter != ":"),
                "allow-empty": kind.as_deref() == Some("PATH"),
            });
            all.insert(
                if name == HEADER_PATHS {
                    "CPATH".into()
                } else {
                    name
                },
                table,
            );
        }
        Ok(all)
    }
}

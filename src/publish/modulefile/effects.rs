//! What loading one package does, in its own module or in a view.

use rbuild_model::environment::{Edit, Environment, SYSTEM_DEFAULTS, expandable};
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Syntax;
use rbuild_model::spec::ModuleSettings;
use serde_json::{Value, json};

pub struct Effects<'a> {
    pub edits: &'a [Edit],
    pub settings: &'a ModuleSettings,
    /// What its dependencies set.
    pub loaded: &'a Environment,
}

impl Effects<'_> {
    /// For the template `effects`. They may still have late values.
    pub fn values(&self, syntax: Syntax) -> Result<Value> {
        self.check_values(syntax)?;
        let settings = self.settings;
        let edits = self.edits.iter().map(|edit| match edit {
            Edit::Expand { name, value } => {
                let piece = |text: &str| json!({ "text": text, "known": self.loaded.0.get(text).map_or("", String::as_str) });
                json!({ "edit": "expand", "name": name, "pieces": expandable(value).into_iter().map(piece).collect::<Vec<_>>() })
            }
            other => json!(other),
        });
        let aliases = (settings.aliases.iter())
            .map(|(name, command)| json!({ "name": name, "command": command }));
        Ok(json!({
            "edits": edits.collect::<Vec<_>>(),
            "system_defaults": self.system_defaults(),
            "pushed": settings.pushed,
            "aliases": aliases.collect::<Vec<_>>(),
            "load_message": settings.load_message.trim_end(),
            "unload_message": settings.unload_message.trim_end(),
            "lua_footer": settings.lua_footer,
            "tcl_footer": settings.tcl_footer,
        }))
    }

    /// Both module tools would hand a line break to the shell unquoted. Only a plain variable in Lua has
    /// a way round that. Lmod cannot read a tab in Tcl.
    fn check_values(&self, syntax: Syntax) -> Result<()> {
        let unfit: &[char] = if syntax == Syntax::Tcl {
            &['\n', '\r', '\t']
        } else {
            &['\n']
        };
        let variables = self.edits.iter().filter_map(|edit| match edit {
            Edit::Set { .. } if syntax == Syntax::Lua => None,
            Edit::Set { name, value } | Edit::Expand { name, value } => Some((&**name, value)),
            _ => None,
        });
        let aliases = self
            .settings
            .aliases
            .iter()
            .map(|(name, command)| (&**name, command));
        match variables
            .chain(aliases)
            .find(|(_, value)| value.contains(unfit))
        {
            Some((name, _)) => Err(Error::failure(format!(
                "a module in {syntax:?} cannot hold the line break or tab in the value of `{name}`"
            ))
            .help(
                "write it with spaces; a plain variable may have both under --module-syntax lua",
            )),
            None => Ok(()),
        }
    }

    /// Those of [`SYSTEM_DEFAULTS`] that it adds to.
    fn system_defaults(&self) -> Vec<Value> {
        let is_edited = |variable: &str| {
            self.edits.iter().any(|edit| matches!(edit, Edit::Prepend { name, .. } | Edit::Extend { name, .. } if name == variable))
        };
        let edited = SYSTEM_DEFAULTS.iter().filter(|(name, _)| is_edited(name));
        edited
            .map(|(name, value)| json!({ "name": name, "value": value }))
            .collect()
    }
}

//! The text of a module.

use std::path::PathBuf;
use std::sync::LazyLock;

use rbuild_model::environment::{Edit, Environment, SYSTEM_DEFAULTS, expandable};
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{Address, ModuleFile, SIGNATURE, Syntax};
use rbuild_model::spec::Spec;
use rbuild_model::spec::late::Bindings;
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::{Instructions, Provided};
use rbuild_plan::settings::Settings;
use rbuild_plan::solve::Need;
use rbuild_plan::tree::Tree;
use serde_json::json;
use tera::{Context, Kwargs, State, Tera};

const LUA: &str = include_str!("../../modulefiles/module.lua.tera");
const TCL: &str = include_str!("../../modulefiles/module.tcl.tera");

/// The comment on the lines that turn away users outside a group.
pub(super) const GROUP_CHECK: &str = "Only one group can read this install.";

/// The comment on the line with which a deprecated module says so.
const NOTICE: &str = "A stack has deprecated this module.";

/// All that goes into a module but its syntax and its place.
struct Content<'a> {
    spec: &'a Spec,
    bindings: &'a Bindings,
    loads: Vec<String>,
    /// Groups of modules, of each of which the first is loaded unless another is.
    defaults: Vec<Vec<String>>,
    edits: Vec<Edit>,
    /// What its dependencies set.
    loaded: &'a Environment,
    /// The level of a hierarchy that it adds to `MODULEPATH`.
    opens: Option<PathBuf>,
    /// The only group that may load it.
    readers: Option<String>,
    settings: &'a Settings,
}

impl Content<'_> {
    fn render(&self, address: Address, syntax: Syntax) -> Result<ModuleFile> {
        self.check_values(syntax)?;
        let is_alias = self.spec.is_alias();
        let version = address.parts().1;
        let text = match (self.loads.last().filter(|_| is_alias), syntax) {
            (Some(target), Syntax::Lua) => format!(
                "module_version({}, {}) -- {SIGNATURE}",
                lua_string(target),
                lua_string(version)
            ),
            (Some(target), Syntax::Tcl) => format!(
                "module-version {} {} ;# {SIGNATURE}",
                tcl_string(target),
                tcl_string(version)
            ),
            (None, Syntax::Lua) => self.fill(LUA)?,
            (None, Syntax::Tcl) => self.fill(TCL)?,
        };
        Ok(ModuleFile {
            address,
            syntax,
            text,
            is_alias,
        })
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
            .spec
            .module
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
    fn system_defaults(&self) -> Vec<serde_json::Value> {
        let is_edited = |variable: &str| {
            self.edits.iter().any(|edit| matches!(edit, Edit::Prepend { name, .. } | Edit::Extend { name, .. } if name == variable))
        };
        let edited = SYSTEM_DEFAULTS.iter().filter(|(name, _)| is_edited(name));
        edited
            .map(|(name, value)| json!({ "name": name, "value": value }))
            .collect()
    }

    fn fill(&self, template: &str) -> Result<String> {
        static TERA: LazyLock<Tera> = LazyLock::new(|| {
            let mut tera = Tera::default();
            tera.register_filter("lua", |text: &str, _: Kwargs, _: &State| lua_string(text));
            tera.register_filter("tcl", |text: &str, _: Kwargs, _: &State| tcl_string(text));
            tera.register_filter("tcl_name", |text: &str, _: Kwargs, _: &State| {
                let is_plain = text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "/._+-".contains(c));
                if is_plain {
                    text.into()
                } else {
                    tcl_string(text)
                }
            });
            tera.register_filter("printf", |text: &str, _: Kwargs, _: &State| {
                printf_format(text)
            });
            tera
        });
        let spec = self.spec;
        // Others find a package under its own name by `conflict`, and EasyBuild's modules set no more.
        let names = spec.names().map(|name| json!({ "name": name, "variable": name.in_variable(), "is_noted": *name != spec.name || spec.conventions().module.notes_own_name }));
        let edits = self.edits.iter().map(|edit| match edit {
            Edit::Expand { name, value } => {
                let piece = |text: &str| json!({ "text": text, "known": self.loaded.0.get(text).map_or("", String::as_str) });
                json!({ "edit": "expand", "name": name, "pieces": expandable(value).into_iter().map(piece).collect::<Vec<_>>() })
            }
            other => json!(other),
        });
        let homepage = (!spec.homepage.is_empty()).then(|| format!("Homepage: {}", spec.homepage));
        let help = [
            Some(spec.description.clone()),
            Some(spec.module.help.clone()).filter(|help| !help.is_empty()),
            homepage,
        ];
        let facts = [
            ("Name", &*spec.name),
            ("Version", &spec.version),
            ("Description", &spec.description),
            ("URL", &spec.homepage),
        ];
        let facts = facts
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| format!("{key}: {value}"));
        let refusal = |group: &String| match &*spec.module.group_message {
            "" => format!(
                "Only members of the group {group} may use {}. Ask your site's support how to join it.",
                spec.name
            ),
            other => other.into(),
        };
        let values = json!({
            "readers": self.readers.as_ref().map(|group| json!({ "group": group, "refusal": refusal(group), "comment": GROUP_CHECK })),
            "header": self.settings.modules_header.trim_end(),
            "footer": self.settings.modules_footer.trim_end(),
            "pushed": spec.module.pushed,
            "help": help.into_iter().flatten().collect::<Vec<_>>().join("\n\n"),
            "whatis": facts.chain(spec.module.whatis.clone()).collect::<Vec<_>>(),
            "names": names.collect::<Vec<_>>(),
            "extensions": spec.extensions.iter().map(|part| format!("{}/{}", part.true_name(), part.version)).collect::<Vec<_>>().join(","),
            "dependencies": self.loads,
            "defaults": self.defaults,
            "edits": edits.collect::<Vec<_>>(),
            "system_defaults": self.system_defaults(),
            "opens": self.opens,
            "aliases": spec.module.aliases.iter().map(|(name, command)| json!({ "name": name, "command": command })).collect::<Vec<_>>(),
            "load_message": spec.module.load_message.trim_end(),
            "unload_message": spec.module.unload_message.trim_end(),
            "lua_footer": spec.module.lua_footer,
            "tcl_footer": spec.module.tcl_footer,
        });
        Context::from_serialize(&self.bindings.value(&values))
            .and_then(|context| TERA.render_str(template, &context, false))
            .map_err(|cause| Error::failure(format!("cannot render the module: {cause}")))
    }
}

/// The module with this notice of its deprecation in place of any other. An alias can have none.
pub fn with_notice(module: &ModuleFile, notice: Option<&str>) -> ModuleFile {
    let lines = module.text.split_inclusive('\n');
    let mut text = String::from_iter(lines.filter(|line| !line.trim_end().ends_with(NOTICE)));
    if let Some(notice) = notice.filter(|_| !module.is_alias) {
        text.extend((!text.ends_with('\n')).then_some('\n'));
        text += &match module.syntax {
            Syntax::Lua => format!(
                "if mode() == \"load\" then io.stderr:write({}, \"\\n\") end -- {NOTICE}\n",
                lua_string(notice)
            ),
            Syntax::Tcl => format!(
                "if {{[module-info mode load]}} {{ puts stderr {} }} ;# {NOTICE}\n",
                tcl_string(notice)
            ),
        };
    }
    ModuleFile {
        text,
        ..module.clone()
    }
}

/// The line of a `.modulerc` file that keeps a module out of `module avail`, under the name that it has.
pub(super) fn hiding_line(tree: &Tree, module: &ModuleFile) -> String {
    // In a hierarchy, other levels may have modules of the same name.
    let (kind, subject) = match module.address.folder.is_empty() {
        true => ("version", module.address.name.clone()),
        false => ("modulefile", tree.module_path(module).display().to_string()),
    };
    match module.syntax {
        Syntax::Lua => format!("hide_{kind}({}) -- {SIGNATURE}", lua_string(&subject)),
        Syntax::Tcl => format!("hide-{kind} {} ;# {SIGNATURE}", tcl_string(&subject)),
    }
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

/// A Tcl word that stays on one line, also within braces.
fn tcl_string(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | '$' | '[' | ']' | '{' | '}' => format!("\\{c}"),
        '\n' => "\\n".into(),
        // Lmod reads a Tcl module as Latin-1.
        c if c.is_ascii_control() || ('\u{80}'..='\u{ffff}').contains(&c) => {
            format!("\\u{:04x}", c as u32)
        }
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

/// The module at the item's address, and the `earlier` ones. Those of another scheme stay as they are.
pub fn modules_of(
    instructions: &Instructions,
    spec: &Spec,
    of_package: &[Edit],
    earlier: &[ModuleFile],
    provided: &dyn Fn(ItemId) -> Result<Provided>,
) -> Result<Vec<ModuleFile>> {
    let plan = instructions.plan;
    let item = &instructions.plan.items[instructions.id];
    let mut edits = Vec::new();
    // An external without a module has its search paths written into this one.
    for at in item
        .needs(Need::Run)
        .filter(|&at| plan.items[at].address.is_none())
    {
        edits.extend(
            provided(at)?
                .environment
                .into_iter()
                .filter(|edit| matches!(edit, Edit::Prepend { .. })),
        );
    }
    edits.extend_from_slice(of_package);
    let opens = plan
        .settings
        .module_naming_scheme
        .opened_by(spec, plan.composition(instructions.id))
        .map(|level| plan.tree.modules().join(level));
    let content = Content {
        spec,
        bindings: &instructions.bindings,
        loads: plan.loads(instructions.id),
        defaults: plan.default_loads(instructions.id),
        edits,
        loaded: instructions.set_by_dependencies(),
        opens,
        readers: instructions.settings().readers_of(spec),
        settings: instructions.settings(),
    };

    let address = item
        .address
        .clone()
        .ok_or_else(|| Error::failure("an external has no module"))?;
    let current = content.render(address, plan.settings.module_syntax)?;
    let others = earlier
        .iter()
        .filter(|old| (&old.address, old.syntax) != (&current.address, current.syntax));
    let again = |old: &ModuleFile| {
        if old.address.folder == current.address.folder {
            content.render(old.address.clone(), old.syntax)
        } else {
            Ok(old.clone())
        }
    };
    let others = others.map(again).collect::<Result<Vec<_>>>()?;
    let notice = plan.tree.notice_of(&instructions.module)?;
    let all = [current].into_iter().chain(others);
    Ok(all
        .map(|module| with_notice(&module, notice.as_deref()))
        .collect())
}

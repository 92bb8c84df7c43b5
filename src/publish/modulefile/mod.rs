//! The text of a module.

mod effects;
mod templates;

pub(super) use effects::Effects;
pub(super) use templates::Template;

use std::path::PathBuf;

use rbuild_model::environment::Edit;
use rbuild_model::error::{Error, Result};
use rbuild_model::layout::Record;
use rbuild_model::receipt::{Address, ModuleFile, Receipt, SIGNATURE, Syntax};
use rbuild_model::spec::late::Bindings;
use rbuild_model::spec::{ModuleSettings, Spec};
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::{Instructions, Provided};
use rbuild_plan::settings::Settings;
use rbuild_plan::solve::Need;
use rbuild_plan::tree::Tree;
use serde_json::{Value, json};

use templates::{lua_string, tcl_string};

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
    effects: Effects<'a>,
    view: Option<Value>,
    /// The level of a hierarchy that it adds to `MODULEPATH`.
    opens: Option<PathBuf>,
    /// The only group that may load it.
    readers: Option<String>,
    settings: &'a Settings,
}

impl Content<'_> {
    fn render(&self, address: Address, syntax: Syntax) -> Result<ModuleFile> {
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
            (None, _) => self.fill(syntax)?,
        };
        Ok(ModuleFile {
            address,
            syntax,
            text,
            is_alias,
        })
    }

    fn fill(&self, syntax: Syntax) -> Result<String> {
        let spec = self.spec;
        // Others find a package under its own name by `conflict`, and EasyBuild's modules set no more.
        let names = spec.names().map(|name| json!({ "name": name, "variable": name.in_variable(), "is_noted": *name != spec.name || spec.conventions().module.notes_own_name }));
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
            "help": help.into_iter().flatten().collect::<Vec<_>>().join("\n\n"),
            "whatis": facts.chain(spec.module.whatis.clone()).collect::<Vec<_>>(),
            "names": names.collect::<Vec<_>>(),
            "extensions": spec.extensions.iter().map(|part| format!("{}/{}", part.true_name(), part.version)).collect::<Vec<_>>().join(","),
            "dependencies": self.loads,
            "defaults": self.defaults,
            "opens": self.opens,
            "package": spec.module_name().to_string(),
            "effects": self.effects.values(syntax)?,
            "view": self.view,
        });
        Template::Module.fill(syntax, &self.bindings.value(&values))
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

/// How a module gives the package's dependencies.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    /// It loads their modules. The function tells what one that has none offers.
    Loading(&'a dyn Fn(ItemId) -> Result<Provided>),
    /// It reads what its view says, and so stays as it is when they change.
    View,
}

/// The module at the item's address, and the receipt's earlier ones. Those of another scheme stay as they are.
pub fn modules_of(
    instructions: &Instructions,
    receipt: &Receipt,
    form: Form,
) -> Result<Vec<ModuleFile>> {
    let Receipt {
        spec,
        environment: of_package,
        modules: earlier,
        ..
    } = receipt;
    let plan = instructions.plan;
    let item = &instructions.plan.items[instructions.id];
    let mut edits = Vec::new();
    let mut loads = plan.loads(instructions.id);
    let mut defaults = Vec::new();
    let mut settings = &ModuleSettings::default();
    let mut view = None;
    match form {
        Form::Loading(provided) => {
            // An external without a module has its search paths written into this one.
            for at in (item.needs(Need::Run)).filter(|&at| plan.items[at].address.is_none()) {
                let all = provided(at)?.environment.into_iter();
                edits.extend(all.filter(|edit| matches!(edit, Edit::Prepend { .. })));
            }
            edits.extend_from_slice(of_package);
            defaults = plan.default_loads(instructions.id);
            settings = &spec.module;
        }
        Form::View => {
            // For the tools that read a module without running it.
            let tells_place = |edit: &&Edit| matches!(edit, Edit::Set { name, .. } if name.starts_with("EBROOT") || name.starts_with("EBVERSION"));
            edits.extend(of_package.iter().filter(tells_place).cloned());
            let folder = plan.tree.views().prefix(&instructions.module);
            view = Some(json!({
                "dependencies": std::mem::take(&mut loads),
                "lua": Record::ViewInLua.of(&folder),
                "tcl": Record::ViewInTcl.of(&folder),
                "refusal": format!("You cannot read {}. It may hold software that only one group can use.", folder.display()),
            }));
        }
    }
    let opens = plan
        .settings
        .module_naming_scheme
        .opened_by(spec, plan.composition(instructions.id))
        .map(|level| plan.tree.modules().join(level));
    let content = Content {
        spec,
        bindings: &instructions.bindings,
        loads,
        defaults,
        effects: Effects {
            edits: &edits,
            settings,
            loaded: instructions.set_by_dependencies(),
        },
        view,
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

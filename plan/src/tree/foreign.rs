//! Modules that rbuild did not install in this tree: there, or anywhere on `MODULEPATH`.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::files;
use rbuild_model::receipt::{Address, ForeignModule, Syntax, is_rbuilds};

use super::{ModuleText, Tree};
use crate::naming::CORE;

/// Those of a line of a `.modulerc` file, in either syntax.
fn words(line: &str) -> Vec<&str> {
    let code = line
        .split(['#', ';'])
        .next()
        .and_then(|code| code.split(" --").next())
        .unwrap_or_default();
    code.split([' ', '\t', '(', ')', '{', '}', '=', ',', '"', '\''])
        .filter(|word| !word.is_empty())
        .collect()
}

/// Whether a `.modulerc` file beside the module, or at the top of its level, hides it.
pub fn is_hidden_by_site(module: &ModuleText) -> bool {
    let names = [&*module.load_name, &*module.module.name];
    let hides = |line: &str| match &words(&line.replace("module-hide --", "module-hide "))[..] {
        [
            "hide_version" | "hide-version" | "hide" | "module-hide",
            rest @ ..,
        ] => rest.iter().any(|word| names.contains(word)),
        ["hide_modulefile" | "hide-modulefile", file, ..] => module.file == Path::new(file),
        _ => false,
    };
    let folders = [files::parent(&module.file), module.level()];
    let all = folders
        .iter()
        .flat_map(|folder| [".modulerc.lua", ".modulerc"].map(|name| folder.join(name)));
    all.flat_map(fs::read_to_string)
        .any(|text| text.lines().any(hides))
}

/// Whether a line of a `.modulerc` file makes `address` another name for a module.
pub fn defines_alias(line: &str, address: &Address) -> bool {
    match &words(line)[..] {
        ["module_version" | "module-version", _, names @ ..] => names.contains(&address.parts().1),
        ["module_alias" | "module-alias", name, _] => *name == address.name,
        _ => false,
    }
}

impl Tree {
    /// The tree's own folder of modules, then those on `MODULEPATH`, each with whether it is the first.
    pub(super) fn module_tops(&self) -> impl Iterator<Item = (&Path, bool)> {
        let others = self.other_modules.get_or_init(|| {
            let of_this_tree = self.modules().canonicalize().ok();
            let of_groups = Vec::from_iter(self.of_other_groups.iter().flat_map(fs::canonicalize));
            let is_of_group = |real: &Path| of_groups.iter().any(|group| real.starts_with(group));
            let listed = std::env::var_os("MODULEPATH").unwrap_or_default();
            let listed = std::env::split_paths(&listed).filter(|folder| folder.is_absolute());
            // A level of a hierarchy stands for the whole of that.
            let tops = listed.flat_map(|folder| {
                let all = folder
                    .ancestors()
                    .skip(1)
                    .find(|above| above.ends_with("modules/all"));
                let core = folder.ends_with(CORE).then(|| files::parent(&folder));
                [core.or(all).map(Path::to_path_buf), Some(folder.clone())]
            });
            tops.flatten()
                .filter(|top: &PathBuf| {
                    top.canonicalize()
                        .is_ok_and(|real| !is_of_group(&real) && Some(real) != of_this_tree)
                })
                .collect()
        });
        [(&*self.all_modules, true)]
            .into_iter()
            .chain(others.iter().map(|top| (&**top, false)))
    }

    /// Whether `MODULEPATH` leads beyond this tree.
    pub fn sees_other_modules(&self) -> bool {
        self.module_tops().any(|(_, is_in_tree)| !is_in_tree)
    }

    /// The module at this address, visible or hidden, in either syntax.
    pub fn foreign_module(&self, address: &Address) -> Option<ForeignModule> {
        let folder = Path::new(&address.folder).join(address.parts().0);
        let forms = [false, true].map(|hidden| {
            [Syntax::Lua, Syntax::Tcl].map(|syntax| (address.hidden(hidden), syntax))
        });
        self.module_tops()
            .filter(|(top, _)| top.join(&folder).is_dir())
            .find_map(|(top, is_in_tree)| {
                let found = |address: &Address, file, is_alias| ForeignModule {
                    address: address.clone(),
                    top: top.into(),
                    file,
                    is_alias,
                    is_in_tree,
                };
                forms.iter().flatten().find_map(|(address, syntax)| {
                    let file = top.join(address.path(*syntax));
                    let aliases = top.join(address.alias_path(*syntax));
                    // One of this tree's own without a receipt has lost its install.
                    let is_module = |text: &Vec<u8>| {
                        (*syntax == Syntax::Lua || text.starts_with(b"#%Module"))
                            && !(is_in_tree && is_rbuilds(text))
                    };
                    if fs::read(&file).is_ok_and(|text| is_module(&text)) {
                        return Some(found(address, file, false));
                    }
                    let text = fs::read_to_string(&aliases).ok()?;
                    let mut others = text
                        .lines()
                        .filter(|line| !(is_in_tree && is_rbuilds(line.as_bytes())));
                    others
                        .any(|line| defines_alias(line, address))
                        .then(|| found(address, aliases, true))
                })
            })
    }

    /// What stands after `NAME/` in the names of the modules at one level, whoever wrote them.
    pub fn module_versions(&self, folder: &str, name: &str) -> Vec<String> {
        let listed = self
            .module_tops()
            .flat_map(|(top, _)| files::entries(&top.join(folder).join(name)));
        let version = |file: PathBuf| {
            Some(
                file.file_name()?
                    .to_str()?
                    .trim_start_matches('.')
                    .trim_end_matches(".lua")
                    .to_owned(),
            )
        };
        listed
            .filter_map(version)
            .filter(|version| version.starts_with(|c: char| c.is_ascii_digit()))
            .collect()
    }
}

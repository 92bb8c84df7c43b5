//! The packages of a view, as the receipts will name them after a change.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use rbuild_model::environment::{Edit, is_system_prefix};
use rbuild_model::error::{OnPath, Result};
use rbuild_model::layout::Sibling;
use rbuild_model::receipt::{Address, Adopted, External, Link, Receipt, Syntax, Target};
use rbuild_model::spec::{ModuleName, ModuleSettings, Name, RunsWith, Version};
use rbuild_plan::host;
use rbuild_plan::tree::{Install, Linked, Tree};

use super::merging::Holder;
use super::plain_module;
use crate::publish::generation;

/// A package that is about to get other files, or another receipt.
pub struct Changed<'a> {
    pub module: &'a ModuleName,
    /// Where those files are until then.
    pub files: &'a Path,
    /// `None` for another tool's install.
    pub receipt: Option<&'a Receipt>,
}

#[derive(Default)]
pub struct Member {
    pub label: String,
    /// Its own name, then the names that it provides.
    pub names: Vec<Name>,
    pub version: String,
    /// What `module load` takes for it.
    pub modules: Vec<String>,
    pub edits: Vec<Edit>,
    pub settings: ModuleSettings,
    /// Whether the view has to load its module, which then does all for it.
    pub needs_its_module: bool,
    /// `None` for an external, whose folders keep their own places on the search paths.
    pub files: Option<Files>,
}

impl Member {
    pub fn holder(&self) -> Option<Holder<'_>> {
        Some((&self.label, self.files.as_ref()?))
    }

    fn by_its_module(self) -> Self {
        Self {
            edits: Vec::new(),
            settings: ModuleSettings::default(),
            needs_its_module: true,
            files: None,
            ..self
        }
    }

    /// For one whose module another tool has written.
    fn with_effects_of(self, text: &str) -> Self {
        match plain_module::edits(generation::without_unloading(text)) {
            None => self.by_its_module(),
            Some(edits) => Self {
                edits: edits
                    .into_iter()
                    .filter_map(host::at_install_path)
                    .collect(),
                settings: ModuleSettings::default(),
                ..self
            },
        }
    }
}

/// Whether a footer would take the view's module for its own.
fn is_about_own_module(footer: &str) -> bool {
    let calls = "family conflict inherit myModule myFileName hierarchyA module-info ModulesCurrentModulefile return";
    calls.split(' ').any(|call| footer.contains(call))
}

pub struct Files {
    /// What its variables name.
    pub prefix: PathBuf,
    /// Where they can be read now.
    pub at: PathBuf,
    /// What the links lead to. With a generation, that stays with this build.
    pub linked: PathBuf,
}

pub struct Graph {
    pub owner: ModuleName,
    /// Those of the owner's modules.
    pub syntaxes: Vec<Syntax>,
    /// Each after all that it loads.
    pub members: Vec<Member>,
    /// The packages whose changes reach the view, also those that are missing for now.
    pub packages: BTreeSet<ModuleName>,
    pub generations: Vec<(ModuleName, u32)>,
}

struct Walk<'a> {
    tree: &'a Tree,
    changed: &'a [Changed<'a>],
    graph: Graph,
    externals: BTreeSet<String>,
    /// What a member loads only if no other package has its name.
    defaults: Vec<Link>,
}

impl Graph {
    /// `None` if the package will have no view.
    pub fn of(tree: &Tree, owner: &ModuleName, changed: &[Changed]) -> Result<Option<Self>> {
        let mut walk = Walk {
            tree,
            changed,
            graph: Self {
                owner: owner.clone(),
                syntaxes: Vec::new(),
                members: Vec::new(),
                packages: BTreeSet::new(),
                generations: Vec::new(),
            },
            externals: BTreeSet::new(),
            defaults: Vec::new(),
        };
        let found = walk.receipt(owner)?;
        let Some(receipt) = found.filter(|receipt| receipt.spec.module.view) else {
            return Ok(None);
        };
        let is_used = |syntax: &Syntax| receipt.modules.iter().any(|one| one.syntax == *syntax);
        walk.graph.syntaxes = [Syntax::Lua, Syntax::Tcl]
            .into_iter()
            .filter(is_used)
            .collect();
        walk.add(&Target::Module(owner.clone()))?;
        while let Some(link) = walk.defaults.pop() {
            let has_name = |member: &Member| member.names.contains(&link.requirement.name);
            if !walk.graph.members.iter().any(has_name) {
                let later = std::mem::take(&mut walk.graph.members);
                walk.add(&link.target)?;
                walk.graph.members.extend(later);
            }
        }
        Ok(Some(walk.graph))
    }
}

impl Walk<'_> {
    fn change(&self, module: &ModuleName) -> Option<&Changed<'_>> {
        self.changed.iter().find(|one| one.module == module)
    }

    fn receipt(&self, module: &ModuleName) -> Result<Option<Receipt>> {
        let live = || Receipt::read(&self.tree.prefix(module));
        match self.change(module).map(|change| change.receipt) {
            Some(Some(coming)) => Ok(Some(coming.clone())),
            // The module of another tool's install cannot be loaded before that is back, and gives the same package.
            Some(None) => Ok(live()?.map(|replaced| Receipt {
                generation: None,
                ..replaced
            })),
            None => live(),
        }
    }

    fn add(&mut self, target: &Target) -> Result<()> {
        if let Some(module) = target.module() {
            if !self.graph.packages.insert(module.clone()) {
                return Ok(());
            } else if let Some(receipt) = self.receipt(module)? {
                return self.add_install(module, receipt);
            }
        }
        match target {
            Target::External(external) => self.add_external(external),
            // Another tool may have installed it since. Otherwise it comes in when it is built again.
            Target::Module(module) => match self.tree.foreign_module(&Address::flat(module)) {
                None => Ok(()),
                Some(foreign) => {
                    let adopted = Adopted {
                        module: module.clone(),
                        toolchain: None,
                        module_path: vec![foreign.top.clone()],
                        foreign,
                    };
                    self.add_external(&External::adopted(adopted, Version::unknown()))
                }
            },
        }
    }

    fn add_install(&mut self, module: &ModuleName, receipt: Receipt) -> Result<()> {
        for link in &receipt.dependencies {
            self.add(&link.target)?;
        }
        let build = &receipt.spec.build;
        if build.runs_with == Some(RunsWith::FirstSet) {
            let is_in_first_set = |link: &&Link| {
                let wanted =
                    (build.dependency_sets.first()).and_then(|set| set.get(&link.requirement.name));
                wanted.map(String::as_str) == link.requirement.version.exact().map(|exact| &**exact)
            };
            self.defaults
                .extend(receipt.companions().filter(is_in_first_set).cloned());
        }
        if receipt.spec.is_alias() {
            return Ok(());
        }
        let prefix = self.tree.prefix(module);
        let by_generation = |number| self.tree.beside(module, &Sibling::Generation(number));
        let files = Files {
            at: (self.change(module)).map_or(prefix.clone(), |change| change.files.into()),
            linked: receipt.generation.map_or(prefix.clone(), by_generation),
            prefix,
        };
        (self.graph.generations).extend(receipt.generation.map(|number| (module.clone(), number)));
        let spec = &receipt.spec;
        let member = Member {
            label: module.to_string(),
            names: spec.names().cloned().collect(),
            version: spec.version.to_string(),
            modules: Vec::from_iter(receipt.modules.iter().map(|file| file.address.name.clone())),
            edits: receipt.environment.clone(),
            settings: spec.module.clone(),
            needs_its_module: false,
            files: Some(files),
        };
        let is_by_other_tool = spec.hand_over.is_some()
            || spec
                .consultation
                .as_ref()
                .is_some_and(|asked| asked.writes_module);
        let footers = [&spec.module.lua_footer, &spec.module.tcl_footer];
        self.graph.members.push(match receipt.modules.first() {
            _ if spec.module.view => member,
            Some(file) if is_by_other_tool => member.with_effects_of(&file.text),
            _ if footers.iter().any(|footer| is_about_own_module(footer)) => member.by_its_module(),
            _ => member,
        });
        Ok(())
    }

    fn add_external(&mut self, external: &External) -> Result<()> {
        if let Some(adopted) = &external.adopted {
            let behind = self.tree.behind(adopted);
            if let Some(linked) = behind.get(&adopted.module) {
                return self.add_foreign(linked, &behind);
            }
        }
        let member = Member {
            label: external.label(),
            names: external.names().cloned().collect(),
            version: external.version.to_string(),
            modules: Vec::from_iter(external.module.clone()),
            ..Member::default()
        };
        self.add_once(match &external.prefix {
            // A site's module may do something else for each user, node and day.
            _ if external.module.is_some() => member.by_its_module(),
            Some(prefix) if !is_system_prefix(prefix) => Member {
                edits: Install {
                    prefix,
                    files_at: prefix,
                }
                .usual_paths(),
                ..member
            },
            _ => member,
        });
        Ok(())
    }

    fn add_once(&mut self, external: Member) {
        if self.externals.insert(external.label.clone()) {
            self.graph.members.push(external);
        }
    }

    /// An install of another tool's, or of another tree's. `all` has those that it loads.
    fn add_foreign(&mut self, linked: &Linked, all: &IndexMap<ModuleName, Linked>) -> Result<()> {
        let text = &linked.text;
        for name in &text.loads {
            let mut needed = linked.needs.iter().filter_map(|module| all.get(module));
            match needed.find(|other| other.text.answers_to(name)) {
                // An alias, or a default version.
                None => {
                    let (label, modules) = (name.clone(), vec![name.clone()]);
                    self.add_once(
                        Member {
                            label,
                            modules,
                            ..Member::default()
                        }
                        .by_its_module(),
                    );
                }
                Some(other) if self.receipt(&other.text.module)?.is_some() => {
                    self.add(&Target::Module(other.text.module.clone()))?;
                }
                Some(other) if self.graph.packages.insert(other.text.module.clone()) => {
                    self.add_foreign(other, all)?;
                }
                Some(_) => {}
            }
        }
        // A wrapper's root is the host's, and a toolchain's may be that of its compiler.
        let root = (text.root.clone()).filter(|root| root.ends_with(text.module.to_string()));
        let member = Member {
            label: text.module.to_string(),
            names: vec![text.module.name.clone()],
            version: text.version.clone(),
            modules: vec![text.load_name.clone()],
            files: root.map(|root| Files {
                prefix: root.clone(),
                at: root.clone(),
                linked: root,
            }),
            ..Member::default()
        };
        let code = fs::read(&text.file).on("read", &text.file)?;
        self.graph
            .members
            .push(member.with_effects_of(&String::from_utf8_lossy(&code)));
        Ok(())
    }
}

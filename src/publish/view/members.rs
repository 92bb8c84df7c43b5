//! The packages of a view, as the receipts will name them after a change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rbuild_model::environment::{Edit, is_system_prefix};
use rbuild_model::error::Result;
use rbuild_model::layout::Sibling;
use rbuild_model::receipt::{Address, Adopted, External, Link, Receipt, Syntax, Target};
use rbuild_model::spec::{ModuleName, ModuleSettings, Name, RunsWith, Version};
use rbuild_plan::host;
use rbuild_plan::settings::Settings;
use rbuild_plan::tree::{Install, Tree};

/// A package that is about to get other files, or another receipt.
pub struct Changed<'a> {
    pub module: &'a ModuleName,
    /// Where those files are until then.
    pub files: &'a Path,
    /// `None` for another tool's install.
    pub receipt: Option<&'a Receipt>,
}

pub struct Member {
    pub label: String,
    /// Its own name, then the names that it provides.
    pub names: Vec<Name>,
    pub version: String,
    /// What `module load` takes for it.
    pub modules: Vec<String>,
    pub edits: Vec<Edit>,
    pub settings: ModuleSettings,
    /// `None` for an external, whose folders keep their own places on the search paths.
    pub files: Option<Files>,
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
    settings: &'a Settings,
    changed: &'a [Changed<'a>],
    graph: Graph,
    externals: BTreeSet<String>,
    /// What a member loads only if no other package has its name.
    defaults: Vec<Link>,
}

impl Graph {
    /// `None` if the package will have no view.
    pub fn of(
        tree: &Tree,
        settings: &Settings,
        owner: &ModuleName,
        changed: &[Changed],
    ) -> Result<Option<Self>> {
        let mut walk = Walk {
            tree,
            settings,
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
        self.graph.members.push(Member {
            label: module.to_string(),
            names: receipt.spec.names().cloned().collect(),
            version: receipt.spec.version.to_string(),
            modules: Vec::from_iter(receipt.modules.into_iter().map(|file| file.address.name)),
            edits: receipt.environment,
            settings: receipt.spec.module,
            files: Some(files),
        });
        Ok(())
    }

    /// A module that rbuild has not written counts with what loading it does now.
    fn add_external(&mut self, external: &External) -> Result<()> {
        if !self.externals.insert(external.label()) {
            return Ok(());
        }
        let adopted = external.adopted.as_deref();
        let mut edits = match (&external.module, &external.prefix) {
            (Some(module), _) => {
                let first = adopted.map_or(&[][..], |adopted| &adopted.module_path);
                host::load_site_modules(&external.load_first, module, first, self.settings)?
            }
            (None, Some(prefix)) if !is_system_prefix(prefix) => Install {
                prefix,
                files_at: prefix,
            }
            .usual_paths(),
            _ => Vec::new(),
        };
        edits.retain(|edit| !edit.name().starts_with("__RBUILD_"));
        let mut member = Member {
            label: external.label(),
            names: external.names().cloned().collect(),
            version: external.version.to_string(),
            modules: Vec::from_iter(external.module.clone()),
            edits,
            settings: ModuleSettings::default(),
            files: None,
        };
        let behind = adopted
            .map(|adopted| self.tree.behind(adopted))
            .unwrap_or_default();
        for (module, linked) in behind.into_iter().rev() {
            // A wrapper's root is the host's, and a toolchain's may be that of its compiler.
            let root = (linked.text.root).filter(|root| root.ends_with(module.to_string()));
            let files = root.map(|root| Files {
                prefix: root.clone(),
                at: root.clone(),
                linked: root,
            });
            if adopted.is_some_and(|adopted| adopted.module == module) {
                member.files = files;
            } else if self.receipt(&module)?.is_some() {
                self.add(&Target::Module(module))?;
            } else if self.graph.packages.insert(module.clone()) {
                self.graph.members.push(Member {
                    label: module.to_string(),
                    names: vec![module.name],
                    version: linked.text.version,
                    modules: vec![linked.text.load_name],
                    edits: Vec::new(),
                    settings: ModuleSettings::default(),
                    files,
                });
            }
        }
        self.graph.members.push(member);
        Ok(())
    }
}

//! Every module of the tree and what it loads, whoever has written it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use rbuild_model::receipt::Adopted;
use rbuild_model::spec::ModuleName;
use walkdir::WalkDir;

use super::{ModuleText, Tree};
use crate::parallel;

/// A module, and the packages that it loads or that open its level.
#[derive(Debug, Clone)]
pub struct Linked {
    pub text: ModuleText,
    pub needs: Vec<ModuleName>,
}

/// Whether the module in `own` may mean one in `level`. Another release of its own compiler, or of
/// its own MPI, is out of its sight, and so is all that lies deeper on another branch.
fn is_in_sight(level: &Path, module_folder: &Path) -> bool {
    let parts = |folder: &Path| {
        let words = folder
            .iter()
            .map(|word| word.to_string_lossy().into_owned());
        let words = Vec::from_iter(
            words
                .skip_while(|word| word != "Compiler" && word != "MPI")
                .skip(1),
        );
        Vec::from_iter(words.chunks(2).map(<[_]>::to_vec))
    };
    let theirs = parts(level);
    let ours = parts(module_folder);
    let is_core = |part: &Vec<String>| part[0] == "GCCcore";
    ours.is_empty()
        || theirs
            .iter()
            .zip(&ours)
            .all(|(one, other)| one == other || (is_core(one) && !is_core(other)))
}

impl Tree {
    fn module_files(&self) -> Vec<PathBuf> {
        let entries = WalkDir::new(self.modules()).sort_by_file_name().into_iter();
        let files = entries
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        files.map(walkdir::DirEntry::into_path).collect()
    }

    /// For each package, its modules. There may be one in each scheme and syntax.
    pub fn all_modules(&self) -> BTreeMap<ModuleName, Vec<Linked>> {
        Self::linked(&self.module_files(), |_| true)
    }

    /// The same, without the modules that rbuild has written.
    pub fn modules_of_others(&self) -> BTreeMap<ModuleName, Vec<Linked>> {
        let files = self.module_files();
        // rbuild's own have to be understood only because another tool's may load them.
        if !parallel::any(&files, |file| ModuleText::is_of_others(file)) {
            return BTreeMap::new();
        }
        Self::linked(&files, |text| text.writer != "rbuild")
    }

    fn linked(
        files: &[PathBuf],
        is_wanted: fn(&ModuleText) -> bool,
    ) -> BTreeMap<ModuleName, Vec<Linked>> {
        let texts = parallel::map(files, |file| ModuleText::read(file));
        let texts = Vec::from_iter(texts.into_iter().flatten());
        let mut by_name = BTreeMap::<&str, Vec<_>>::new();
        let mut openers = BTreeMap::<&Path, Vec<_>>::new();
        for text in &texts {
            by_name
                .entry(text.load_name.split('/').next().unwrap_or_default())
                .or_default()
                .push(text);
            text.opens
                .iter()
                .for_each(|level| openers.entry(level).or_default().push(text));
        }
        let link = |&text: &&ModuleText| {
            let meant = |name: &String| {
                let package = name.rsplit('/').nth(1).unwrap_or(name);
                let named = by_name
                    .get(package)
                    .into_iter()
                    .flatten()
                    .copied()
                    .filter(|candidate| candidate.answers_to(name));
                let seen = Vec::from_iter(
                    named.filter(|candidate| is_in_sight(candidate.level(), text.level())),
                );
                let nearest = Vec::from_iter(
                    seen.iter()
                        .copied()
                        .filter(|candidate| candidate.level() == text.level()),
                );
                if nearest.is_empty() { seen } else { nearest }
            };
            let needed = text
                .loads
                .iter()
                .flat_map(meant)
                .chain(openers.get(text.level()).into_iter().flatten().copied());
            let needs = BTreeSet::from_iter(
                needed
                    .map(|provider| provider.module.clone())
                    .filter(|needed_module| *needed_module != text.module),
            );
            Linked {
                text: text.clone(),
                needs: needs.into_iter().collect(),
            }
        };
        let wanted = Vec::from_iter(texts.iter().filter(|text| is_wanted(text)));
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for linked in parallel::map(&wanted, link) {
            all.entry(linked.text.module.clone())
                .or_default()
                .push(linked);
        }
        all
    }

    /// An adopted module, and all that it loads, in whichever tree on `MODULEPATH`.
    pub fn behind(&self, adopted: &Adopted) -> IndexMap<ModuleName, Linked> {
        let tops = self.module_tops().map(|(top, _)| top.to_path_buf());
        let mut folders = indexmap::IndexSet::<PathBuf>::from_iter(
            adopted.module_path.iter().cloned().chain(tops),
        );
        let first = ModuleText::read(&adopted.foreign.file).map(|module_text| ModuleText {
            module: adopted.module.clone(),
            ..module_text
        });
        let mut open = Vec::from_iter(first);
        let mut all = IndexMap::new();
        while let Some(text) = open.pop() {
            if all.contains_key(&text.module) {
                continue;
            }
            let mut loaded = Vec::new();
            for name in &text.loads {
                let places = [text.level()]
                    .into_iter()
                    .chain(folders.iter().map(PathBuf::as_path));
                let files = places
                    .flat_map(|folder| [folder.join(format!("{name}.lua")), folder.join(name)]);
                let found = Vec::from_iter(files)
                    .iter()
                    .find_map(|file| ModuleText::read(file));
                folders.extend(
                    found
                        .iter()
                        .flat_map(|module_text| module_text.opens.clone()),
                );
                loaded.extend(found);
            }
            let needs = loaded
                .iter()
                .map(|module_text| module_text.module.clone())
                .collect();
            all.insert(text.module.clone(), Linked { text, needs });
            open.extend(loaded);
        }
        all
    }
}

//! The request behind each build, and how a rebuild differs from the install that it replaces.

use std::collections::{BTreeSet, HashMap};

use rbuild_model::error::Result;
use rbuild_model::receipt::{Receipt, Request};
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::ModuleName;

use super::{ItemId, PerItem, Plan};
use crate::parallel;
use crate::recipe::Site;
use crate::settings::Settings;
use crate::solve::Recalled;

impl Plan<'_> {
    /// The run's settings, with the flags that the item's install remembers.
    pub fn settings_of(&self, id: ItemId) -> &Settings {
        self.items[id].settings.as_deref().unwrap_or(self.settings)
    }

    /// The group and permissions of the item's files, wherever they lie.
    pub fn sharing_of(&self, id: ItemId) -> Result<Sharing> {
        let settings = self.settings_of(id);
        self.items[id]
            .spec()
            .map_or(Ok(settings.sharing), |spec| settings.sharing_of(spec))
    }

    pub fn site(&self) -> Site<'_> {
        Site::new(self.settings, self.abilities)
    }

    /// Gives each new install among the `wanted` items its request.
    pub(super) fn note_requests(
        &mut self,
        wanted: &PerItem<bool>,
        recalled: &HashMap<ModuleName, Recalled>,
    ) {
        let ids = Vec::from_iter(
            self.ids()
                .filter(|&id| wanted[id] && self.items[id].task.installs()),
        );
        let requests = parallel::map(&ids, |&id| {
            let module = self.items[id].package.module_name();
            self.request(id, module.and_then(|module| recalled.get(&module)))
        });
        for (id, request) in ids.into_iter().zip(requests) {
            self.items[id].request = request;
        }
    }

    /// What an install that is made now records.
    fn request(&self, id: ItemId, earlier: Option<&Recalled>) -> Request {
        let flags = self.settings_of(id).flags.clone();
        match (self.items[id].package.recipe(), earlier) {
            (Some((_, recipe)), Some(earlier)) if recipe.origin.is_kept_copy() => Request {
                flags,
                ..earlier.request.clone()
            },
            (Some((_, recipe)), _) => Request {
                recipe: recipe.origin.real_path(),
                flags,
                amendments: recipe.tweak.amendments.clone(),
                dependencies: recipe.tweak.dependencies.clone(),
            },
            (None, _) => Request::default(),
        }
    }

    /// The names of the inputs in which the item's build differs from the install `old`.
    pub fn changes_since(&self, id: ItemId, old: &Receipt) -> BTreeSet<String> {
        let then = &old.inputs.0;
        let now = &self.items[id].inputs.0;
        let names = then.keys().chain(now.keys());
        let changed = names
            .filter(|name| then.get(*name) != now.get(*name))
            .cloned();
        changed.chain(self.changed_circumstances(id, old)).collect()
    }
}

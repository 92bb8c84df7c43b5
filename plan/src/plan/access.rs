//! Who may use an install.

use rbuild_model::error::Result;
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::Spec;

use super::Plan;
use crate::settings::{group_name, group_number};

impl Plan<'_> {
    /// The recipe's, or else the site's.
    pub fn licence_group<'a>(&'a self, spec: &'a Spec) -> Option<&'a str> {
        spec.build
            .group
            .as_deref()
            .or(self.settings.licence_group.as_deref())
    }

    /// The group and permissions of the package's files.
    pub fn sharing(&self, spec: &Spec) -> Result<Sharing> {
        let group = self.licence_group(spec).map(group_number).transpose()?;
        Ok(group.map_or(self.tree.sharing, |group| self.tree.sharing.only_for(group)))
    }

    /// The group whose members alone can read them, which the module then tells all others.
    pub fn readers(&self, spec: &Spec) -> Option<String> {
        let of_tree = self.settings.group.as_deref();
        let of_tree = of_tree.filter(|_| self.tree.sharing.is_for_group_only());
        self.licence_group(spec).or(of_tree).and_then(group_name)
    }
}

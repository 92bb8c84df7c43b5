//! Who may use an install.

use rbuild_model::error::Result;
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::Spec;

use super::{Settings, group_name, group_number};

impl Settings {
    /// The recipe's, or else the site's.
    pub fn licence_group_of<'a>(&'a self, spec: &'a Spec) -> Option<&'a str> {
        spec.build
            .group
            .as_deref()
            .or(self.licence_group.as_deref())
    }

    /// The group and permissions of the package's files, wherever they lie.
    pub fn sharing_of(&self, spec: &Spec) -> Result<Sharing> {
        let group = self.licence_group_of(spec).map(group_number).transpose()?;
        Ok(group.map_or(self.sharing, |group| self.sharing.only_for(group)))
    }

    /// The group whose members alone can read them, which the module then tells all others.
    pub fn readers_of(&self, spec: &Spec) -> Option<String> {
        let of_tree = self
            .group
            .as_deref()
            .filter(|_| self.sharing.is_for_group_only());
        self.licence_group_of(spec).or(of_tree).and_then(group_name)
    }
}

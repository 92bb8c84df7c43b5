//! Each file of a recipe that can have a checksum.

use rbuild_model::spec::conventions::Files;
use rbuild_model::spec::{Archive, Source};

use super::Locator;
use crate::recipe::{FilePlace, FileSum, Recipe};
use crate::settings::Settings;

pub struct ListedFile<'a> {
    pub locator: Locator<'a>,
    pub archive: Archive,
    pub place: FilePlace,
}

impl ListedFile<'_> {
    pub fn with_sum(&self, sha256: String) -> FileSum {
        FileSum {
            place: self.place.clone(),
            file: self.archive.local_name().into(),
            sha256,
        }
    }

    /// The patches beside a TOML recipe are part of it, and need no checksum.
    pub fn is_own_patch(&self) -> bool {
        self.place.is_patch && self.locator.spec.conventions().files == Files::BesideRecipe
    }
}

/// For each part its sources and then its patches, and after those what only a variant has.
pub fn listed_files<'a>(recipe: &'a Recipe, settings: &'a Settings) -> Vec<ListedFile<'a>> {
    let mut all: Vec<ListedFile> = Vec::new();
    for spec in recipe.specs() {
        let locator = || Locator::new(settings, spec, recipe);
        for (part, part_spec) in spec.parts().enumerate() {
            let sources = part_spec
                .sources
                .iter()
                .zip((0..part_spec.sources.len()).rev())
                .filter_map(|(source, from_end)| match source {
                    Source::Archive(archive) => Some((archive.clone(), false, from_end)),
                    Source::Git(_) | Source::Folder(_) => None,
                });
            let patches = part_spec
                .patches
                .iter()
                .zip((0..part_spec.patches.len()).rev());
            let patches = patches
                .map(|(patch, from_end)| (locator().patch_as_download(patch), true, from_end));
            for (archive, is_patch, from_end) in sources.chain(patches) {
                let variant = spec.variants.first().cloned();
                let is_of_plain = |known: &ListedFile| {
                    known.place.variant.is_none() && known.archive.file == archive.file
                };
                if variant.is_none() || !all.iter().any(is_of_plain) {
                    let place = FilePlace {
                        variant,
                        part,
                        is_patch,
                        from_end,
                    };
                    all.push(ListedFile {
                        locator: locator(),
                        archive,
                        place,
                    });
                }
            }
        }
    }
    all
}

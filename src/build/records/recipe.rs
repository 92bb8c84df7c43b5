//! The recipe that a build has really used, as a file that gives the same build again.

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_plan::plan::Plan;
use rbuild_plan::recipe::{Recipe, Site, Tweak, load_text};
use rbuild_plan::sources::listed_files;

/// The recipe's file name and its text, with the values of the `--try` flags and the sums of their files.
pub fn recipe_as_used(plan: &Plan, recipe: &Recipe) -> Result<(String, String)> {
    if recipe.tweak == Tweak::default() {
        return Ok((
            recipe.origin.file_name(),
            recipe.document.whole_text().into(),
        ));
    }
    let recipe = &recipe.standing_alone();
    let format = plan.abilities.format_of(&recipe.origin);
    let module = recipe.plain.module_name();
    let text = format.tweaked(recipe)?;
    let with_sums = || {
        let settings = rbuild_plan::settings::Settings {
            overrides: Vec::new(),
            ..plan.settings.clone()
        };
        let site = Site {
            needs_checksums: false,
            ..Site::new(&settings, plan.abilities)
        };
        let saved = load_text(recipe.origin.clone(), &text, &site)?;
        let mut sums = Vec::new();
        for file in listed_files(&saved, &settings)
            .iter()
            .filter(|file| !file.is_own_patch())
        {
            match file.locator.unchecked_file(&file.archive) {
                Err(_) if file.place.variant.is_some() => {}
                path => sums.push(file.with_sum(files::sha256_of_file(&path?)?)),
            }
        }
        format.with_checksums(&saved, &sums)
    };
    // With its old sums, a later build from it stops and says so.
    let text = recipe
        .tweak
        .version
        .as_ref()
        .and_then(|_| with_sums().ok())
        .unwrap_or(text.clone());
    Ok((
        format!("{}-{}.{}", module.name, module.version, format.extension()),
        text,
    ))
}

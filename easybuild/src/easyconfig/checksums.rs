//! Writes checksums into an easyconfig.

use std::ops::Range;

use rbuild_model::error::{Error, Result};
use rbuild_plan::recipe::{FileSum, Recipe, Tweak};

use super::parameters::Parameters;

pub fn with_list(recipe: &Recipe, sums: &[FileSum]) -> Result<String> {
    let quoted = |name: &str| format!("'{}'", name.replace('\\', "\\\\").replace('\'', "\\'"));
    let statement = match sums {
        [only] => format!("checksums = ['{}']", only.sha256),
        _ => {
            sums.iter().fold("checksums = [\n".into(), |text: String, FileSum { file, sha256 }| {
                text + &format!("    {{{}: '{sha256}'}},\n", quoted(file))
            }) + "]"
        }
    };
    let (mut text, place) = (recipe.document.text.clone(), place_of_checksums(recipe)?);
    if text[place.clone()].split('=').next().is_some_and(|target| target.ends_with('+')) {
        return Err(recipe.document.located(
            Error::request("the checksums are set in several statements").help("remove them first"),
            place,
        ));
    }
    text.replace_range(
        place.clone(),
        &format!("{}{statement}", if place.is_empty() { "\n" } else { "" }),
    );
    Ok(text)
}

/// The statement that sets `checksums`, or else the empty place where one belongs.
fn place_of_checksums(recipe: &Recipe) -> Result<Range<usize>> {
    let parameters = Parameters::read(&recipe.origin, &recipe.document, &Tweak::default())?;
    let text = &recipe.document.text;
    let ends =
        ["sources", "patches", "postinstallpatches"].map(|name| Some(parameters.span(name)?.end));
    let last = ends.into_iter().flatten().max().unwrap_or(text.len());
    let line_end = text[last..].find('\n').map_or(text.len(), |at| last + at);
    Ok(parameters.span("checksums").unwrap_or(line_end..line_end))
}

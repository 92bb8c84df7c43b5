//! CMake's configure step. make or Ninja does the rest.

use super::{Call, Given};

/// `places` are words that name its folders. Each definition holds unless the recipe has its own.
pub fn configure<'a>(
    given: Given<'a>,
    places: &[&str],
    generator: &str,
    definitions: &[(&str, String)],
) -> Call<'a> {
    let generator = if generator.is_empty() {
        &[][..]
    } else {
        &["-G", generator]
    };
    let call = Call::new(given, &["cmake"]).words(places).words(generator);
    let lacking = definitions
        .iter()
        .filter(|(name, _)| !given.mentions(&format!("-D{name}=")));
    lacking
        .fold(call, |call, (name, value)| {
            call.text(&format!("-D{name}={value}"))
        })
        .with_given()
}

//! Meson, and the Ninja steps that CMake shares.

use super::{Call, Given};
use crate::{Context, Jobs};

/// The caller adds the folders. Meson would by itself choose a multiarch libdir.
pub fn setup<'a>(given: Given<'a>, cx: &Context, flags: &[&str]) -> Call<'a> {
    let has_libdir = given.mentions("-Dlibdir") || given.mentions("--libdir");
    let call = Call::new(given, &["meson", "setup"])
        .words(["--prefix", &cx.prefix])
        .words(flags);
    call.with_given()
        .words((!has_libdir).then_some("-Dlibdir=lib"))
}

pub fn ninja<'a>(given: Given<'a>, first: &[&str]) -> Call<'a> {
    let call = Call::new(given, &["ninja"]).words(first);
    match given {
        Given::Text { program, .. } if !program.is_empty() && program != "ninja" => {
            call.jobs(Jobs::Flag, Jobs::Variable).with_given()
        }
        _ => Call {
            jobs: Jobs::OnDemand,
            ..call
        }
        .with_given(),
    }
}

//! `./configure` and `make`.

use super::{Call, Given};
use crate::{Actions, Context, Easyblock, Jobs, Run};

/// The generic block of a format, on which a block for one package builds. So that block serves
/// each format, whatever the syntax of its options.
pub trait Autotools: Easyblock {
    /// Whether a package has to get the flags that EasyBuild gives it, and no others.
    const FOLLOWS_EASYBUILD: bool;

    /// What the recipe adds to the configure command.
    fn given_to_configure(&self, cx: &Context) -> Given<'_>;

    /// The configure step with a block's `flags`. `generate` makes a missing configure script.
    fn configure_using(&self, cx: &Context, generate: Run, flags: Vec<String>) -> Actions;

    /// The test step of a package whose tests are the `make` target `usual`.
    fn test_using(&self, cx: &Context, _usual: &str) -> Actions {
        self.test(cx)
    }
}

/// `first` goes before the flag for jobs and the recipe's own arguments.
pub fn build<'a>(given: Given<'a>, first: &[&str]) -> Call<'a> {
    let is_make = matches!(
        given,
        Given::Text {
            program: "" | "make",
            ..
        }
    ) && !given.mentions("-j");
    let call = first
        .iter()
        .fold(Call::new(given, &["make"]), |call, text| call.text(text));
    call.jobs(
        Jobs::Jobserver,
        if is_make {
            Jobs::MakeVariable
        } else {
            Jobs::Variable
        },
    )
    .with_given()
}

/// Words get `-k`, so that a flaky test does not hide the tests after it. No words mean no tests.
pub fn test(given: Given, first: &[&str]) -> Option<Run> {
    let call = first
        .iter()
        .fold(Call::new(given, &["make"]), |call, text| call.text(text));
    match given {
        Given::Words([]) => None,
        Given::Words(_) => Some(call.text("-k").with_given().run().jobs(Jobs::Jobserver)),
        Given::Text { .. } => Some(
            call.with_given()
                .run()
                .env("CTEST_OUTPUT_ON_FAILURE", "True"),
        ),
    }
}

/// One job, because many install rules race when libtool relinks.
pub fn install(given: Given<'_>) -> Call<'_> {
    Call::new(given, &["make", "install"]).with_given()
}

//! The installer that Intel's oneAPI products share.

use rbuild_easyblocks::{Action, Actions, Context, word};

use crate::blocks::parameters::Parameters;
use crate::blocks::{command, since};

/// The methods of `Easyblock` in which no product differs from another.
macro_rules! as_oneapi_product {
    () => {
        fn agreement(&self) -> Option<rbuild_easyblocks::Agreement> {
            self.given.agreement("Intel-oneAPI", super::oneapi::TERMS)
        }

        fn unpacks(&self, _: &str) -> bool {
            false
        }

        fn nature(&self) -> rbuild_easyblocks::Nature {
            rbuild_easyblocks::Nature::Prebuilt
        }
    };
}
pub(super) use as_oneapi_product;

pub(super) const TERMS: &str = "https://www.intel.com/content/www/us/en/developer/articles/license/end-user-license-agreement.html";

/// Each source is an installer of its own.
pub(super) fn install(given: &Parameters, cx: &Context) -> Actions {
    since(cx, (2021, 0))?;
    let run = |source: &String| {
        let name = source.rsplit('/').next().unwrap_or(source);
        command(&[
            given.preinstallopts.now(cx),
            &word(&format!("./{name}")),
            &format!(
                "-a --action install --silent --eula accept --install-dir {}",
                cx.prefix
            ),
            given.installopts.now(cx),
        ])
    };
    Ok(cx.sources.iter().map(run).map(Action::Run).collect())
}

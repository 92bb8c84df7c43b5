//! SCons.

use rbuild_easyblocks::{Actions, Context, Easyblock, Jobs};

use super::parameters::Switch;
use super::{bin_and_lib, block, command, only, steps};

block!(SCons {
    prefix_arg: String = "PREFIX=".into()
});

impl SCons {
    fn prefix(&self, cx: &Context) -> String {
        if self.prefix_arg.is_empty() {
            String::new()
        } else {
            format!("{}{}", self.prefix_arg, cx.prefix)
        }
    }
}

impl Easyblock for SCons {
    steps!(sanity = bin_and_lib);

    fn build(&self, cx: &Context) -> Actions {
        let before = self.given.prebuildopts.now(cx);
        let opts = self.given.buildopts.now(cx);
        only(command(&[before, "scons $RBUILD_JOBS", opts, &self.prefix(cx)]).jobs(Jobs::Variable))
    }

    fn test(&self, _: &Context) -> Actions {
        let given = &self.given;
        let run = |target| command(&[&given.pretestopts, "scons", target, &given.testopts]).into();
        Ok(Vec::from_iter(
            given.runtest.as_ref().and_then(Switch::text).map(run),
        ))
    }

    fn install(&self, cx: &Context) -> Actions {
        let before = self.given.preinstallopts.now(cx);
        let opts = self.given.installopts.now(cx);
        only(command(&[
            before,
            "scons",
            &self.prefix(cx),
            "install",
            opts,
        ]))
    }
}

//! R packages, alone or as extensions.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, ModuleEdit, word};

use super::{block, command, imports, only, variables};

block!(RPackage {
    exts_subdir: String = String::new()
});

impl RPackage {
    /// `flags` is shell text for `R CMD INSTALL`.
    pub(super) fn install_with(&self, cx: &Context, flags: &str) -> Actions {
        let library = match cx.is_extension && cx.root_of("R") == Some(&cx.prefix) {
            true => r#""$(R RHOME)/library""#.into(),
            false => word(&format!("{}/{}", cx.prefix, self.exts_subdir)),
        };
        let run = command(&[
            &format!(r#"r_library={library} && mkdir -p "$r_library" &&"#),
            self.given.preinstallopts.now(cx),
            &format!("R CMD INSTALL {}", word(&cx.source_dir)),
            flags,
            r#"--library="$r_library" --no-clean-on-error"#,
            self.given.installopts.now(cx),
        ]);
        only(run.forbidding(Some("ERROR:")))
    }
}

impl Easyblock for RPackage {
    /// Nothing is to go to a personal library.
    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        variables([("R_LIBS_USER", &format!("{}/r_libs", cx.build_dir))])
    }

    fn metadata_files(&self, _: &Context) -> &[&str] {
        &["DESCRIPTION"]
    }

    fn install(&self, cx: &Context) -> Actions {
        self.install_with(cx, "")
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        imports::checks(
            &self.given,
            cx,
            cx.name.clone(),
            "R -q --no-save <<< 'library(%(ext_name)s)'",
        )
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        Vec::from_iter(
            (!cx.is_extension).then(|| ModuleEdit::search("R_LIBS_SITE", &self.exts_subdir)),
        )
    }
}

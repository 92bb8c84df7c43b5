//! The changes that the harness interrupts, each on a site that it can reset.

use crate::site::{Ran, Site};

pub const NO_MODULE: &str = "none";
pub const BARE: &str = "exchange flock namespaces";

#[derive(Debug, Clone, Copy)]
pub struct Scenario {
    pub command: &'static str,
    /// What the host lacks during the command, and what it lacked during the history.
    pub lacks: &'static str,
    pub lacked: &'static str,
    /// The words of the installs that are built first, in order. The last is EasyBuild's if it is `eb`.
    pub history: &'static [&'static str],
    /// The word of the recipe. Its check refuses `bad`.
    pub next: &'static str,
    /// What a user sees: the module's variable, a program, its library, and a script that names the prefix.
    pub before: &'static str,
    pub after: &'static str,
}

const OLD: &str = "old old old old";
const FIRST: Scenario = Scenario {
    command: "toy-1.toml",
    lacks: "",
    lacked: "",
    history: &[],
    next: "new",
    before: NO_MODULE,
    after: "new new new new",
};
pub const REBUILD: Scenario = Scenario {
    command: "toy-1.toml --rebuild",
    history: &["older", "old"],
    before: OLD,
    ..FIRST
};
const OVER_EASYBUILD: Scenario = Scenario {
    command: "toy-1.eb --rebuild",
    history: &["eb"],
    before: "eb eb eb eb",
    ..FIRST
};
const ROLLBACK: Scenario = Scenario {
    command: "rollback toy/1",
    after: "older older older older",
    ..REBUILD
};

impl Scenario {
    pub fn all() -> Vec<Self> {
        let changes = [
            FIRST,
            REBUILD,
            Self {
                next: "bad",
                after: OLD,
                ..REBUILD
            },
            Self {
                command: "toy-1.eb --rebuild",
                history: &["old"],
                ..REBUILD
            },
            ROLLBACK,
            Self {
                command: "uninstall toy/1 --dependents",
                after: NO_MODULE,
                ..REBUILD
            },
        ];
        let others = [
            Self {
                command: "toy-1.toml --module-only",
                history: &["old"],
                after: "new old old old",
                ..REBUILD
            },
            OVER_EASYBUILD,
            Self {
                lacks: BARE,
                ..OVER_EASYBUILD
            },
            Self {
                lacks: BARE,
                ..ROLLBACK
            },
        ];
        [&changes[..], &changes.map(Self::on_bare_host), &others].concat()
    }

    pub fn on_bare_host(self) -> Self {
        Self {
            lacks: BARE,
            lacked: BARE,
            ..self
        }
    }

    /// Whether a real folder has to make way for a link, which takes two calls.
    pub fn moves_a_folder(&self) -> bool {
        self.lacks != self.lacked
    }

    pub fn exit_code(&self) -> i32 {
        i32::from(self.next == "bad")
    }

    fn write_recipes(site: &Site, word: &str) {
        let main = format!(
            "#include <stdio.h>\nchar *word(void);\nint main() {{ printf(\"{word} %s\\n\", word()); }}"
        );
        let library = format!("char *word(void) {{ return \"{word}\"; }}");
        let files = [
            ("one.c", &*main),
            ("word.c", &library),
            ("inner", &format!("#!/bin/sh\necho {word}")),
        ];
        let build =
            "$(CC) -shared -fPIC word.c -o libword.so; $(CC) one.c $(LDFLAGS) -L. -lword -o one";
        let install = "printf '#!/bin/sh\\nexec $(PREFIX)/inner' > two; install -D -t $(PREFIX)/bin one two; \
            install -D -t $(PREFIX)/lib libword.so; install inner $(PREFIX)";
        let rest = format!(
            "module.env.WORD = '{word}'\nmoduleclass = '{word}'\nsanity.commands = ['test $(two) != bad']"
        );
        site.made("toy/1", &files, build, install, &rest);
        site.write(
            "toy-1.eb",
            format!(
                "easyblock = 'ConfigureMake'\nname = 'toy'\nversion = '1'\nhomepage = description = 'none'\n\
                 toolchain = SYSTEM\nsources = ['toy-1.tar.gz']\nmodextravars = {{'WORD': '{word}'}}\n\
                 sanity_check_paths = {{'files': ['bin/one'], 'dirs': []}}\n"
            ),
        );
    }

    /// With the history built, a dependent on it, and a copy of that tree in `start`.
    pub fn site(&self) -> Site {
        let site = Site::new();
        let build = |args| Ran::of(&mut site.rbuild_on(self.lacked, args)).ok();
        for word in self.history {
            Self::write_recipes(&site, word);
            build("toy-1.toml --rebuild");
        }
        if !self.history.is_empty() {
            site.program("app/1", "word", "$(LDFLAGS)", "dependencies.toy = '1'");
            build("app-1.toml");
        }
        if self.history == ["eb"] {
            site.shell("cd prefix; rm -r software/toy/1/.rbuild; sed -i 1d modules/all/toy/1.lua; chmod -R a-w software/toy/1").ok();
        }
        Self::write_recipes(&site, self.next);
        site.shell("mkdir -p prefix; cp -a prefix start").ok();
        site
    }
}

//! Build tools.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Jobs};

use crate::blocks::{
    alias, block, command, files, joined, make, only, steps, then, variables, when,
};

/// CMake has copies of these, which give way to a dependency.
const BUNDLED_IN_CMAKE: [&str; 5] = ["bzip2", "cURL", "expat", "libarchive", "zlib"];
const CMAKE_PROGRAMS: [&str; 4] = ["ccmake", "cmake", "cpack", "ctest"];

block!(CMake {
    use_openssl: bool = true
});
block!(Flex);
block!(Rust {
    channel: String = "stable".into()
});

impl Easyblock for CMake {
    steps!(make::{build, test});

    fn install(&self, cx: &Context) -> Actions {
        let versioned = |name| alias(cx, "bin", &format!("{name}{}", cx.release().0), name);
        then(
            make::install(&self.given, cx),
            CMAKE_PROGRAMS.map(versioned),
        )
    }

    /// What follows `--` in `configopts` is for the CMake that the bootstrap makes.
    fn configure(&self, cx: &Context) -> Actions {
        let stated = format!(" {}", self.given.configopts.now(cx));
        let (for_bootstrap, for_cmake) = stated.split_once(" -- ").unwrap_or((&stated, ""));
        let replaced = BUNDLED_IN_CMAKE.iter().filter(|name| {
            cx.dependency(name).is_some_and(|found| found.direct)
                && !for_bootstrap.contains(&format!("-system-{}", name.to_lowercase()))
        });
        let switches = (self
            .use_openssl
            .then(|| "CMAKE_USE_OPENSSL".into())
            .into_iter())
        .chain(replaced.map(|name| format!("CMAKE_USE_SYSTEM_{}", name.to_uppercase())))
        .filter(|name: &String| !for_cmake.contains(&format!("-D{name}=")))
        .map(|name| format!("-D{name}=ON"));
        let run = command(&[
            self.given.preconfigopts.now(cx),
            &format!("./configure --prefix={}", cx.prefix),
            for_bootstrap.trim(),
            when(
                !for_bootstrap.contains("--parallel"),
                "--parallel=${RBUILD_JOBS#-j}",
            ),
            "--",
            for_cmake,
            &switches.collect::<Vec<_>>().join(" "),
        ]);
        only(run.jobs(Jobs::Variable))
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let present = CMAKE_PROGRAMS.map(|name| Check::file(&format!("bin/{name}")));
        [
            &present[..],
            &["cmake --help", "ccmake --help"].map(Check::command),
        ]
        .concat()
    }
}

impl Easyblock for Flex {
    steps!(make::{configure, build, test});

    fn install(&self, cx: &Context) -> Actions {
        let links = ["lex", "lex++"].map(|name| alias(cx, "bin", name, "flex"));
        then(make::install(&self.given, cx), links)
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files("bin/flex bin/lex bin/lex++ include/FlexLexer.h lib/libfl.a")
    }
}

impl Easyblock for Rust {
    steps!(test = make::test);

    /// rustc links without `LDFLAGS`.
    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let binding = cx
            .variable("LDFLAGS")
            .split(' ')
            .filter(|flag| flag.starts_with("-Wl,"));
        let flags = binding
            .map(|flag| format!("-Clink-arg={flag}"))
            .collect::<Vec<_>>()
            .join(" ");
        variables([
            ("CARGO_HOME", &format!("{}/cargo", cx.build_dir)),
            ("RUSTFLAGS_BOOTSTRAP", &flags),
            ("RUSTFLAGS_NOT_BOOTSTRAP", &flags),
        ])
    }

    fn configure(&self, cx: &Context) -> Actions {
        let flags = joined(&[
            &format!(
                "--enable-extended --sysconfdir={}/etc --disable-docs",
                cx.prefix
            ),
            &format!(
                "--set=llvm.download-ci-llvm=false --set=rust.channel={}",
                self.channel
            ),
            when(!cx.has_build_dependency("Ninja"), "--set=llvm.ninja=false"),
        ]);
        make::configure_with(&self.given, cx, &flags)
    }

    fn build(&self, cx: &Context) -> Actions {
        let before = self.given.prebuildopts.now(cx);
        let opts = self.given.buildopts.now(cx);
        only(command(&[before, "./x.py build $RBUILD_JOBS", opts]).jobs(Jobs::Variable))
    }

    fn install(&self, cx: &Context) -> Actions {
        let before = self.given.preinstallopts.now(cx);
        let opts = self.given.installopts.now(cx);
        only(command(&[before, "./x.py install $RBUILD_JOBS", opts]).jobs(Jobs::Variable))
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let compiles =
            "# rustc builds a program\necho 'fn main() {}' | rustc -o empty - && ./empty";
        let commands = ["cargo --version", compiles].map(Check::command);
        [
            files("bin/cargo bin/rustc bin/rustdoc"),
            vec![Check::folder("lib/rustlib")],
            commands.into(),
        ]
        .concat()
    }
}

//! GCC. With `withnvptx`, two more rounds add the tools and the compiler for NVIDIA's GPUs.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Jobs, ModuleEdit, Run};

use crate::blocks::{alias, block, files, joined, make, then, when};

/// GCC's own headers have to come before any other.
const NO_HEADER_PATHS: &str = "unset CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH OBJC_INCLUDE_PATH;";

/// For each language: its compiler and run-time library, and a program that prints 42.
const LANGUAGES: [(&str, &str, &str, &str); 3] = [
    (
        "c",
        "gcc -xc",
        "libgomp.so",
        r#"int puts(const char *); int main() { puts("42"); }"#,
    ),
    (
        "c++",
        "g++ -xc++",
        "libstdc++.so",
        "#include <iostream>\nint main() { std::cout << 42; }",
    ),
    (
        "fortran",
        "gfortran -xf95 -ffree-form",
        "libgfortran.so",
        "print *, 42; end",
    ),
];

block!(Gcc {
    languages: Vec<String> = Vec::new(),
    multilib: bool = false,
    profiled: bool = false,
    use_gold_linker: Option<bool> = None,
    withisl: bool = false,
    withlibiberty: bool = false,
    withlto: bool = true,
    withnvptx: bool = false,
});

enum Round {
    Host,
    OffloadTools,
    OffloadCompiler,
}

impl Round {
    fn of(cx: &Context) -> Self {
        match cx.round {
            0 => Self::Host,
            1 => Self::OffloadTools,
            _ => Self::OffloadCompiler,
        }
    }
}

/// The folder that the easyconfig's source for a package was unpacked to, as a shell's pattern.
fn unpacked(cx: &Context, package: &str) -> String {
    format!("{}/{package}-*", cx.build_dir)
}

impl Gcc {
    fn has_language(&self, name: &str) -> bool {
        self.languages.is_empty() || self.languages.iter().any(|language| language == name)
    }

    /// GCC builds the libraries that it finds in its own tree, in each stage of the bootstrap. isl
    /// cannot be among them: the first stage asks for C++11, in which isl's tests do not compile.
    fn libraries(&self, cx: &Context) -> (Vec<Action>, String) {
        let has_isl = self.withisl && cx.round == 0;
        let builds_isl = has_isl && cx.root_of("ISL").is_none();
        let ahead = format!("{}/libraries", cx.build_dir);
        let gmp = cx.root_of("GMP").unwrap_or(&ahead);
        let mut links = Vec::new();
        let mut flags = Vec::new();
        for name in ["gmp", "mpfr", "mpc"]
            .into_iter()
            .chain(has_isl.then_some("isl"))
        {
            // GCC has to run on every node, so neither may be tuned for this one.
            let options = match name {
                "gmp" if builds_isl => Some("--disable-assembly".into()),
                "isl" => Some(format!("--without-gcc-arch --with-gmp-prefix={gmp}")),
                _ => None,
            };
            match (cx.root_of(&name.to_uppercase()), options) {
                (Some(root), _) => flags.push(format!("--with-{name}={root}")),
                (None, Some(options)) => {
                    links.push(build_ahead(&unpacked(cx, name), &ahead, &options));
                    flags.push(format!("--with-{name}={ahead}"));
                }
                (None, None) => links.push(link(&unpacked(cx, name), name)),
            }
        }
        flags.extend(
            (!self.languages.is_empty())
                .then(|| format!("--enable-languages={}", self.languages.join(","))),
        );
        (links, flags.join(" "))
    }

    fn host_flags(&self, cx: &Context) -> String {
        let linker = match self.use_gold_linker.unwrap_or(cx.release() < (11, 3)) {
            true => "--enable-gold=default --enable-ld --with-plugin-ld=ld.gold",
            false => "--enable-ld=default",
        };
        joined(&[
            when(
                self.withnvptx,
                "--without-cuda-driver --enable-offload-targets=nvptx-none",
            ),
            when(self.withlibiberty, "--enable-install-libiberty"),
            if self.withlto {
                "--enable-lto"
            } else {
                "--disable-lto"
            },
            "--enable-checking=release",
            if self.multilib {
                "--enable-multilib --with-multilib-list=m32,m64"
            } else {
                "--disable-multilib"
            },
            "--enable-shared=yes --enable-static=yes --enable-threads=posix --enable-plugins",
            linker,
            when(self.bootstraps(cx), "--enable-bootstrap"),
            &format!("--with-local-prefix={}", cx.prefix),
        ])
    }

    fn bootstraps(&self, cx: &Context) -> bool {
        !self
            .given
            .configopts
            .now(cx)
            .contains("--disable-bootstrap")
    }
}

/// Installs a static library for the compiler to link.
fn build_ahead(sources: &str, into: &str, options: &str) -> Action {
    let script = format!(
        "cd {sources} && ./configure --prefix={into} --libdir={into}/lib --with-pic --disable-shared \
         {options} CFLAGS='-O2 -std=gnu99' && make $RBUILD_JOBS && make install"
    );
    Run::script(script).jobs(Jobs::MakeVariable).into()
}

/// Fails where the pattern has no match.
fn link(pattern: &str, name: &str) -> Action {
    Run::script(format!(
        r#"folder=$(realpath -e {pattern}) && ln -sfn "$folder" {name}"#
    ))
    .into()
}

/// The later rounds are built by the compiler of the first.
fn setup(cx: &Context) -> String {
    let prefix = &cx.prefix;
    let with_new_compiler = format!(
        "export PATH={prefix}/bin:$PATH LD_LIBRARY_PATH={prefix}/lib64:{prefix}/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}};"
    );
    joined(&[NO_HEADER_PATHS, when(cx.round > 0, &with_new_compiler)])
}

impl Easyblock for Gcc {
    fn rounds(&self) -> usize {
        if self.withnvptx { 3 } else { 1 }
    }

    fn configure(&self, cx: &Context) -> Actions {
        let (mut actions, shared) = self.libraries(cx);
        let (script, flags) = match Round::of(cx) {
            Round::Host => (
                "../configure".into(),
                format!("{shared} {}", self.host_flags(cx)),
            ),
            Round::OffloadTools => {
                actions.clear();
                (
                    format!("{}/configure", unpacked(cx, "nvptx-tools")),
                    String::new(),
                )
            }
            Round::OffloadCompiler => {
                actions.push(link(&(unpacked(cx, "newlib") + "/newlib"), "newlib"));
                let flags = format!(
                    "{shared} --enable-newlib-io-long-long --with-build-time-tools={}/nvptx-none/bin \
                     --target=nvptx-none --enable-as-accelerator-for=$(../config.guess) --disable-sjlj-exceptions",
                    cx.prefix
                );
                ("../configure".into(), flags)
            }
        };
        actions.push(Action::Enter("obj".into()));
        then(
            Ok(actions),
            after(
                &setup(cx),
                make::configure_by(&self.given, cx, &script, &flags),
            )?,
        )
    }

    fn build(&self, cx: &Context) -> Actions {
        let target = if self.profiled {
            "profiledbootstrap"
        } else {
            "bootstrap"
        };
        // An unoptimized first stage takes several times as long to compile the second.
        let target = joined(&[when(cx.release() >= (7, 0), "STAGE1_CFLAGS=-O1"), target]);
        let target = when(cx.round == 0 && self.bootstraps(cx), &target);
        after(&setup(cx), make::build_with(&self.given, cx, target))
    }

    fn test(&self, cx: &Context) -> Actions {
        after(&setup(cx), make::test(&self.given, cx))
    }

    fn install(&self, cx: &Context) -> Actions {
        let names = [
            ("c", "cc", "gcc"),
            ("c++", "c++", "g++"),
            ("fortran", "f77", "gfortran"),
            ("fortran", "f95", "gfortran"),
        ];
        let names = names
            .iter()
            .filter(|(language, ..)| cx.round == 0 && self.has_language(language));
        then(
            after(&setup(cx), make::install(&self.given, cx)),
            names.map(|(_, name, target)| alias(cx, "bin", name, target)),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let offload = when(
            self.withnvptx,
            "bin/nvptx-none-as bin/nvptx-none-ld lib64/libgomp-plugin-nvptx.so",
        );
        let mut checks = [files("bin/cc bin/gcov lib64/libgcc_s.so"), files(offload)].concat();
        let lto = when(self.withlto, "-flto -fuse-linker-plugin");
        for (language, compiler, library, program) in LANGUAGES
            .iter()
            .filter(|(name, ..)| self.has_language(name))
        {
            let shell = format!(
                "{}/bin/{compiler} {lto} - <<'END'\n{program}\nEND\n./a.out",
                cx.prefix
            );
            checks.push(Check::file(&format!("lib64/{library}")));
            checks.push(Check::prints(&format!("command.{language}"), &shell, "42"));
        }
        checks
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::omit("CPATH")]
    }
}

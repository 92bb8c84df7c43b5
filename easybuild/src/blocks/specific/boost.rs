//! Boost, with its own build tool.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Jobs, ModuleEdit, Run};

use crate::blocks::flags::Flags;
use crate::blocks::toolchain::Compilers;
use crate::blocks::{block, command, edit, only, script, since, then, when};

/// With the tagged layout, the libraries for threads also get the plain names.
const PLAIN_NAMES: &str = r#"shopt -s nullglob; for file in lib*-mt*.*; do ln -sfn "$file" "${file%%-*}.${file#*.}"; done"#;

block!(Boost {
    boost_mpi: bool = false,
    build_toolset: Option<String> = None,
    only_python_bindings: bool = false,
    single_threaded: Option<bool> = None,
    tagged_layout: Option<bool> = None,
    toolset: Option<String> = None,
    use_glibcxx11_abi: Option<bool> = None,
});

impl Boost {
    /// As `bootstrap.sh` names the compilers, and as `b2` does.
    fn toolsets(&self, cx: &Context) -> (&str, &str) {
        let toolset = self.toolset.as_deref().unwrap_or(match Compilers::of(cx) {
            Compilers::Gcc => "gcc",
            Compilers::Intel => "intel-linux",
            Compilers::Llvm | Compilers::Rocm => "clang",
            Compilers::Nvidia => "pgi",
        });
        (
            toolset,
            self.build_toolset
                .as_deref()
                .unwrap_or(toolset.trim_end_matches("-linux")),
        )
    }

    fn is_tagged(&self) -> bool {
        self.tagged_layout != Some(false)
    }

    fn b2(&self, cx: &Context, before: &str, target: &str, stated: &str) -> Run {
        let abi = self
            .use_glibcxx11_abi
            .map(|is_new| format!(" -D_GLIBCXX_USE_CXX11_ABI={}", u8::from(is_new)));
        let has_single = self.single_threaded.unwrap_or(self.is_tagged());
        let flags = Flags::new(&self.given, cx)
            .and(format!(
                "./b2 --prefix={} --user-config=user-config.jam",
                cx.prefix
            ))
            .when(
                !self.given.buildopts.now(cx).contains("toolset="),
                format!("toolset={}", self.toolsets(cx).1),
            )
            .and(format!(
                r#"cxxflags="$CXXFLAGS{}" linkflags="$LDFLAGS""#,
                abi.unwrap_or_default()
            ))
            .with_root("BZIP2", "-sBZIP2_INCLUDE={}/include -sBZIP2_LIBPATH={}/lib")
            .with_root("ZLIB", "-sZLIB_INCLUDE={}/include -sZLIB_LIBPATH={}/lib")
            // Any such flag on the command line replaces the list that the bootstrap has written.
            .and(r"$(sed -n 's/^ *libraries = \(.*\) ;/\1/p' project-config.jam)")
            .when(self.only_python_bindings, "--with-python")
            .when(
                !self.boost_mpi && !self.only_python_bindings,
                "--without-mpi",
            )
            .and(if has_single {
                "threading=single,multi"
            } else {
                "threading=multi"
            })
            .and(if self.is_tagged() {
                "--layout=tagged"
            } else {
                "--layout=system"
            });
        command(&[before, &flags, target, "$RBUILD_JOBS", stated]).jobs(Jobs::Variable)
    }
}

impl Easyblock for Boost {
    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (1, 71))?;
        let (for_bootstrap, for_b2) = self.toolsets(cx);
        let bootstrap = format!(
            "./bootstrap.sh --with-toolset={for_bootstrap} --prefix={}",
            cx.prefix
        );
        let mpi = when(self.boost_mpi, r#"echo "using mpi : $MPICXX ;";"#);
        Ok(vec![
            command(&[
                self.given.preconfigopts.now(cx),
                &bootstrap,
                self.given.configopts.now(cx),
            ])
            .into(),
            edit(
                "project-config.jam",
                &format!("s/using {for_bootstrap} ;//"),
            ),
            script(format!(
                r#"{{ echo "using {for_b2} : : $(command -v "${{CXX:-g++}}") ;"; {mpi} }} >> user-config.jam"#
            )),
        ])
    }

    fn build(&self, cx: &Context) -> Actions {
        only(self.b2(
            cx,
            self.given.prebuildopts.now(cx),
            "",
            self.given.buildopts.now(cx),
        ))
    }

    fn install(&self, cx: &Context) -> Actions {
        let install = self.b2(
            cx,
            self.given.preinstallopts.now(cx),
            "install",
            self.given.installopts.now(cx),
        );
        then(
            only(install),
            self.is_tagged()
                .then(|| script(format!("cd {}/lib; {PLAIN_NAMES}", cx.prefix))),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let (major, minor, _) = cx.version_of("PYTHON");
        let library = match () {
            _ if self.only_python_bindings => format!("python{major}{minor}"),
            _ if self.boost_mpi => "mpi".into(),
            _ => "thread".into(),
        };
        vec![
            Check::folder("include/boost"),
            Check::file(&format!("lib/libboost_{library}.so")),
        ]
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        Vec::from_iter(
            (!self.only_python_bindings).then(|| ModuleEdit::set("BOOST_ROOT", &cx.prefix)),
        )
    }
}

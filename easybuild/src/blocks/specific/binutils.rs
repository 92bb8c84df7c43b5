//! GNU binutils.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Run};

use crate::blocks::{alias, block, files, joined, make, steps, then, when};

const PROGRAMS: &str = "addr2line ar as c++filt elfedit gprof ld ld.bfd nm objcopy objdump ranlib readelf size strings strip";

/// Sets `LIB_PATH`, where the new linker will search, to the compiler's folders of shared
/// libraries. Those of the modules that this build loads stay out.
const SEARCH_FOLDERS: &str = r#"export LIB_PATH=$(LC_ALL=C LIBRARY_PATH= ${CC:-gcc} -print-search-dirs | sed -n 's/^libraries: *=//p' | tr : '\n' | xargs -rd '\n' realpath -eq | awk '!seen[$0]++' | while read -r folder; do compgen -G "$folder/*.so*" > /dev/null && [[ $folder != "${EBROOTGCCCORE:-none}"/* || $EBROOTGCCCORE = /usr ]] && echo "$folder"; done | paste -sd:);"#;

block!(Binutils {
    install_libiberty: bool = true,
    use_debuginfod: bool = false
});

fn has_gold(cx: &Context) -> bool {
    cx.release() < (2, 44) && !cfg!(target_arch = "riscv64")
}

/// So that the linker needs no library of a package that was only there for its build.
fn link_statically(variable: &str, library: &str) -> Action {
    let script = format!("sed -i -E 's|^({variable} *= *).*|\\1{library}|' */Makefile.in");
    Run::script(script).into()
}

impl Easyblock for Binutils {
    steps!(test = make::test);

    /// The libraries of the binutils that builds it must not take the place of its own.
    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let Some(root) = cx.root_of("BINUTILS") else {
            return Vec::new();
        };
        let kept = cx
            .variable("LDFLAGS")
            .split(' ')
            .filter(|flag| !flag.contains(&format!("{root}/")));
        vec![("LDFLAGS".into(), kept.collect::<Vec<_>>().join(" "))]
    }

    fn configure(&self, cx: &Context) -> Actions {
        let with = |since, option, is_wanted| match (cx.release() >= since, is_wanted) {
            (false, _) => String::new(),
            (true, true) => format!("--with-{option}"),
            (true, false) => format!("--without-{option}"),
        };
        let uses = |name| cx.dependency(name).is_some() || cx.has_build_dependency(name);
        let flags = joined(&[
            when(cx.root_of("ZLIB").is_some(), "--with-system-zlib"),
            &with((2, 39), "msgpack", uses("msgpack-c")),
            &with((2, 40), "zstd", uses("zstd")),
            "--with-sysroot=/ --enable-shared --enable-static --enable-plugins --enable-ld=default",
            when(has_gold(cx), "--enable-gold"),
            &with((2, 34), "debuginfod", self.use_debuginfod),
            when(self.install_libiberty, "--enable-install-libiberty"),
        ]);
        let archives = [
            ("zlib", "ZLIB", "libz.a"),
            ("zstd", "ZSTD_LIBS", "libzstd.a"),
        ];
        let edits = archives
            .iter()
            .filter(|(name, ..)| cx.has_build_dependency(name))
            .filter_map(|(name, variable, file)| {
                Some(link_statically(
                    variable,
                    &format!("{}/lib/{file}", cx.root_of(&name.to_uppercase())?),
                ))
            });
        then(
            Ok(edits.collect()),
            make::configure_with(&self.given, cx, &flags)?,
        )
    }

    fn build(&self, cx: &Context) -> Actions {
        let for_libiberty = when(
            self.install_libiberty,
            r#"CFLAGS="${CFLAGS:--g -O2} -fPIC""#,
        );
        after(
            SEARCH_FOLDERS,
            make::build_with(&self.given, cx, for_libiberty),
        )
    }

    fn install(&self, cx: &Context) -> Actions {
        let installed = after(SEARCH_FOLDERS, make::install(&self.given, cx));
        if !self.install_libiberty {
            return installed;
        }
        let headers = ["demangle.h", "libiberty.h"]
            .map(|name| alias(cx, "include", name, &format!("libiberty/{name}")));
        let manual = Action::Copy {
            pattern: "libiberty/libiberty.texi".into(),
            into: format!("{}/info", cx.prefix),
        };
        // Alone in lib64, it would keep that from being a link to lib.
        let one_folder = format!(
            r#"cd {} && if [ "$(ls lib64 2> /dev/null)" = libiberty.a ]; then mv lib64/* lib && rmdir lib64; fi"#,
            cx.prefix
        );
        then(
            installed,
            headers
                .into_iter()
                .chain([manual, Run::script(one_folder).into()]),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let programs = format!("{PROGRAMS} {}", when(has_gold(cx), "ld.gold"));
        let runs = format!(
            "# each program runs\nfor name in {programs}; do {}/bin/$name --version; done",
            cx.prefix
        );
        let mut checks = files(
            "bin/as bin/ld include/bfd.h include/dis-asm.h lib/libbfd.a lib/libbfd.so lib/libopcodes.a lib/libopcodes.so",
        );
        checks.extend(files(when(
            self.install_libiberty,
            "include/demangle.h include/libiberty.h lib/libiberty.a",
        )));
        checks.extend([
            Check::command(&runs),
            Check::command("# ld finds the C library\nld -shared -o empty.so -lc"),
        ]);
        checks
    }
}

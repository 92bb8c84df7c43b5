//! SAMtools, with the headers and the HTSlib that other packages build against.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Run};

use crate::blocks::{block, copies, files, joined, make, since, steps, then, when};

/// `make install` leaves out the older scripts, and a repack has no HTSlib.
const THE_REST: &str = r#"shopt -s nullglob; mkdir -p "$INSTALL"/{bin,include/bam}
for file in misc/*.lua misc/*.pl misc/{ace2sam,md5fa,md5sum-lite,wgsim}; do
  [ ! -e "$file" ] || [ -e "$INSTALL/bin/${file##*/}" ] || install "$file" "$INSTALL/bin"
done
for folder in htslib-*; do install -D -m 644 -t "$INSTALL/lib" "$folder/libhts.a"; cp -R "$folder/htslib" "$INSTALL/include"; done"#;

block!(SamTools);

impl Easyblock for SamTools {
    steps!(test = make::test);

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (1, 10))?;
        make::configure_with(
            &self.given,
            cx,
            r#"CURSES_LIB="$(pkgconf --libs ncursesw)""#,
        )
    }

    fn build(&self, cx: &Context) -> Actions {
        make::build_with(
            &self.given,
            cx,
            &make::from_environment(&self.given, cx, "CC CXX CFLAGS CXXFLAGS"),
        )
    }

    fn install(&self, cx: &Context) -> Actions {
        let has_library = cx.release() < (1, 14);
        let more = [
            vec![Run::shell(THE_REST).env("INSTALL", &cx.prefix).into()],
            copies(
                cx,
                &joined(&[
                    "bam.h bam2bcf.h sample.h",
                    when(has_library, "bam_endian.h sam.h"),
                ]),
                "include/bam",
            ),
            copies(cx, when(has_library, "libbam.a"), "lib"),
        ];
        then(make::install(&self.given, cx), more.concat())
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        [
            files("bin/samtools bin/wgsim include/bam/bam.h"),
            vec![Check::command("samtools --version")],
        ]
        .concat()
    }
}

//! CP2K with GCC, through an arch file for its Makefile.

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, ModuleEdit, Run, word};

use crate::blocks::toolchain::{Compilers, OVERSUBSCRIBE};
use crate::blocks::{block, copies, each, files, joined, make, since, when};

/// The name of the arch file, and of the folders for what it builds.
const ARCH: &str = "Linux-rbuild";

/// Each optional library with its macro, and what to link. `{}` is its prefix.
const LIBRARIES: [(&str, &str, &str); 5] = [
    ("LIBINT", "__LIBINT", "{}/lib/libint2.a -lstdc++"),
    ("LIBXC", "__LIBXC", "-lxcf03 -lxc"),
    ("LIBVORI", "__LIBVORI", "-lvori"),
    ("LIBXSMM", "__LIBXSMM", "-lxsmm -lxsmmf"),
    ("PLUMED", "__PLUMED2", "-lplumed"),
];

/// Its driver ends with status 0 whatever it finds. Up to a tenth of the results may be off.
const JUDGE: &str = r#"awk -v ignored="$IGNORED" '{ line = toupper($0) }
line ~ /NUMBER OF +FAILED/ { failed = $NF } line ~ /NUMBER OF +WRONG/ { wrong = $NF } line ~ /NUMBER OF +TESTS/ { all = $NF }
END { print failed + 0, "failed and", wrong + 0, "wrong of", all + 0; exit !all || (!ignored && (failed || wrong > all / 10)) }' regtest.log"#;

block!(Cp2k {
    extracflags: String = String::new(),
    extradflags: String = String::new(),
    ignore_regtest_fails: bool = false,
    library: bool = false,
    maxtasks: u32 = 4,
    omp_num_threads: Option<u32> = None,
    plumed: Option<bool> = None,
    r#type: String = "popt".into(),
});

impl Cp2k {
    fn arch_file(&self, cx: &Context) -> String {
        let has_threads = self.r#type == "psmp";
        let mut macros = vec![format!(
            "-D__parallel -D__BLACS -D__SCALAPACK -D__FFTW3 -D__GFORTRAN {}",
            self.extradflags
        )];
        let mut libraries = Vec::new();
        let mut headers = cx.variable("CPPFLAGS").to_owned();
        for (name, symbol, linked) in LIBRARIES {
            if let Some(root) = cx
                .root_of(name)
                .filter(|_| name != "PLUMED" || self.plumed != Some(false))
            {
                macros.push(format!("-D{symbol}"));
                libraries.push(linked.replace("{}", root));
            }
        }
        if let Some(root) = cx.root_of("ELPA") {
            macros.push("-D__ELPA".into());
            libraries.push("-lelpa".into());
            headers += &each(
                &format!(" -I{root}/include/elpa-{}/", cx.variable("EBVERSIONELPA")),
                "modules elpa",
                "",
            );
        }
        let of_toolchain = [
            if has_threads { "LIBFFT_MT" } else { "LIBFFT" },
            "LIBSCALAPACK",
            "LIBLAPACK_MT",
            "LIBS",
        ];
        libraries.extend(of_toolchain.map(|name| {
            cx.variable(name)
                .replace("-Wl,--start-group", "")
                .replace("-Wl,--end-group", "")
        }));
        let fortran = joined(&[cx.variable("MPIF90"), when(has_threads, "-fopenmp")]);
        let lines = [
            ("CC", cx.variable("MPICC").into()),
            ("FC", fortran.clone()),
            ("LD", fortran),
            ("AR", "ar -r".into()),
            ("DATA_DIR", format!("{}/data", cx.prefix)),
            ("DFLAGS", macros.join(" ")),
            (
                "CFLAGS",
                joined(&[
                    cx.variable("CFLAGS"),
                    &headers,
                    &self.extracflags,
                    "$(DFLAGS)",
                ]),
            ),
            (
                "FCFLAGS",
                joined(&[
                    cx.variable("FFLAGS"),
                    &headers,
                    &self.extracflags,
                    "-ffree-form -ffree-line-length-none -fmax-stack-var-size=32768 $(DFLAGS)",
                ]),
            ),
            ("LDFLAGS", format!("$(FCFLAGS) {}", cx.variable("LDFLAGS"))),
            (
                "LIBS",
                format!("-Wl,--start-group {} -Wl,--end-group", libraries.join(" ")),
            ),
        ];
        lines
            .map(|(name, value)| format!("{name} = {value}\n"))
            .concat()
    }
}

impl Easyblock for Cp2k {
    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (8, 0))?;
        if Compilers::of(cx) != Compilers::Gcc || cx.loads("CUDA") {
            return Err("CP2K with CUDA, or with other compilers than GCC".into());
        }
        Ok(vec![Action::Write {
            path: format!("arch/{ARCH}.{}", self.r#type),
            text: self.arch_file(cx),
        }])
    }

    fn build(&self, cx: &Context) -> Actions {
        let targets = format!(
            "ARCH={ARCH} VERSION={} all {}",
            word(&self.r#type),
            when(self.library, "libcp2k")
        );
        make::build_with(&self.given, cx, targets.trim_end())
    }

    fn test(&self, cx: &Context) -> Actions {
        let top = &cx.source_dir;
        let kind = &self.r#type;
        let (above, folder) = top.rsplit_once('/').unwrap_or_default();
        let settings = [
            ("FORT_C_NAME", cx.variable("F90")),
            ("dir_base", above),
            ("cp2k_dir", folder),
            ("cp2k_version", kind),
            ("dir_triplet", ARCH),
            ("export ARCH", ARCH),
            ("maxtasks", &self.maxtasks.to_string()),
            ("cp2k_run_prefix", &cx.launch(2)),
        ];
        let text = settings
            .map(|(name, value)| format!("{name}={}\n", word(value)))
            .concat();
        let threads = self
            .omp_num_threads
            .map(|count| format!("OMP_NUM_THREADS={count}"))
            .unwrap_or_default();
        let suite = format!(
            "{OVERSUBSCRIBE} export -n IGNORED; set -o pipefail; cd {above}; CP2K_DATA_DIR={top}/data {threads} {top}/tools/regtesting/do_regtest -nobuild -config regtest.cfg | tee regtest.log\n{JUDGE}"
        );
        let run = Run::shell(suite).env("IGNORED", u8::from(self.ignore_regtest_fails).to_string());
        let actions = [
            Action::Write {
                path: format!("{above}/regtest.cfg"),
                text,
            },
            run.into(),
        ];
        Ok(actions
            .into_iter()
            .filter(|_| !self.given.declines_tests())
            .collect())
    }

    fn install(&self, cx: &Context) -> Actions {
        let built = format!("{ARCH}/{}", self.r#type);
        Ok([
            copies(cx, &format!("exe/{ARCH}/*"), "bin"),
            copies(cx, "data tests", ""),
            copies(cx, when(self.library, &format!("lib/{built}/*")), "lib"),
            copies(
                cx,
                when(
                    self.library,
                    &format!("src/start/libcp2k.h obj/{built}/*.mod"),
                ),
                "include",
            ),
        ]
        .concat())
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let programs = each("bin/", "cp2k cp2k_shell", &format!(".{}", self.r#type));
        files(&joined(&[
            &programs,
            when(self.library, "lib/libcp2k.a include/libcp2k.h"),
        ]))
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::locate("CP2K_DATA_DIR", "data")]
    }
}

//! OpenFOAM, of the foundation (releases such as 12) or of ESI (such as v2406). It is built in its prefix.

use rbuild_easyblocks::{
    Action, Actions, Check, Context, Easyblock, Jobs, ModuleEdit, Run, numbers,
};

use crate::blocks::toolchain::{Compilers, OVERSUBSCRIBE};
use crate::blocks::{block, command, each, files, joined, only, script, variables, when};

/// Its `bashrc` is to keep what the module sets, and wmake is to use the toolchain.
const ADAPT: &str = r#"sed -i -E 's/^(setenv|export) WM_THIRD_PARTY_USE_/# &/
s/^export (WM_PROJECT_VERSION)=.*/export \1='"$VERSION"'/
s/^export (WM_COMPILER|WM_COMPILE_OPTION|WM_MPLIB|WM_THIRD_PARTY_DIR|WM_LABEL_SIZE)=(.*)/: ${\1:=\2}; export \1/' etc/bashrc
sed -i -E 's/^setenv (WM_COMPILER|WM_COMPILE_OPTION|WM_MPLIB|WM_THIRD_PARTY_DIR|WM_LABEL_SIZE) .*/if (! $?\1) &/' etc/cshrc
for rules in wmake/rules/linux*/{c,c++,cOpt,c++Opt,general} $GENERAL_RULES; do
  [ ! -f "$rules" ] || sed -i -E "s|^(cc\s*:?=\s*).*|\1$WMAKE_CC|; s|^(CC\s*:?=\s*).*|\1$WMAKE_CXX|
s|^(cOPT\s*:?=\s*).*|\1$CFLAGS $EXTRA|; s|^(c\+\+OPT\s*:?=\s*).*|\1$CXXFLAGS $EXTRA|; s|^(CPP\s*:?=\s*)/lib/cpp|\1cpp|" "$rules"
done
# With whole paths, the longest link command outgrows what Linux allows.
sed -i -E 's/(\$\(LINKLIBSO\) .*) \$\(OBJECTS\)/\1 $(subst $(WM_PROJECT_DIR),$(shell realpath --relative-to=$(PWD) $(WM_PROJECT_DIR)),$(OBJECTS))/' wmake/makefiles/general
if [ -n "$EBROOTCGAL" ] && [ -n "$EBROOTMPFR" ] && [ -e wmake/scripts/have_cgal ]; then
  printf '%s\n' HAVE_CGAL=true HAVE_MPFR=true CGAL_FLAVOUR=header 'CGAL_INC_DIR=$EBROOTCGAL/include' \
    'CGAL_LIB_DIR=$EBROOTCGAL/lib' 'MPFR_INC_DIR=$EBROOTMPFR/include' 'MPFR_LIB_DIR=$EBROOTMPFR/lib' >> wmake/scripts/have_cgal
fi"#;

/// Meshes a small case, splits it in two, and checks the parts on two ranks.
const RUNS_IN_PARALLEL: &str = r#"set +e; source "$FOAM_BASH"; set -e
cp -R "$(dirname "$(find "$FOAM_TUTORIALS" -path '*/icoFoam/cavity/*' -name system | sort | head -n 1)")" case
chmod -R u+w case; cd case
echo 'FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; } numberOfSubdomains 2; method scotch;' > system/decomposeParDict
blockMesh; decomposePar;"#;

block!(OpenFoam {
    sanity_check_motorbike: bool = true,
    sanity_check_oversubscribe: bool = true
});

/// Its first number, which is in the thousands for ESI's.
fn release(cx: &Context) -> u32 {
    numbers(cx.version.trim_start_matches('v')).0
}

fn top(cx: &Context) -> String {
    format!(
        "{}-{}",
        cx.name,
        Vec::from_iter(cx.version.split('-').take(2)).join("-")
    )
}

fn mpi_folder(cx: &Context) -> &'static str {
    if release(cx) >= 2012 { "eb-mpi" } else { "mpi" }
}

/// The name of the MPI is the one that EasyBuild's patches add.
fn settings(cx: &Context) -> Vec<(String, String)> {
    variables([
        ("FOAM_INST_DIR", &cx.prefix),
        (
            "WM_COMPILER",
            if Compilers::of(cx) == Compilers::Intel {
                "Icc"
            } else {
                "Gcc"
            },
        ),
        (
            "WM_COMPILE_OPTION",
            if cx.has_toolchain_option("debug") {
                "Debug"
            } else {
                "Opt"
            },
        ),
        (
            "WM_LABEL_SIZE",
            if cx.has_toolchain_option("i8") {
                "64"
            } else {
                "32"
            },
        ),
        ("WM_MPLIB", "EASYBUILDMPI"),
    ])
}

fn wrapper(cx: &Context, name: &str) -> String {
    let plain = cx
        .variables
        .get(&format!("{name}_SEQ"))
        .map_or(cx.variable(name), String::as_str);
    let wrapper = cx.variable(&format!("MPI{name}"));
    match cx.loads("OPENMPI") {
        true => format!(r#"OMPI_{name}="{plain}" {wrapper}"#),
        false => format!(r#"{wrapper} -{}="{plain}""#, name.to_lowercase()),
    }
}

impl Easyblock for OpenFoam {
    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let roots = ["SCOTCH", "METIS", "CGAL", "PARAVIEW", "BOOST"].into_iter();
        let roots =
            roots.filter_map(|name| Some((format!("{name}_ROOT"), cx.root_of(name)?.into())));
        settings(cx).into_iter().chain(roots).collect()
    }

    fn configure(&self, cx: &Context) -> Actions {
        if release(cx) < 4 || cx.name.to_lowercase().contains("extend") {
            return Err("foam-extend, or OpenFOAM before 4".into());
        }
        let top = format!("{}/{}", cx.prefix, top(cx));
        let adapt = Run::shell(ADAPT)
            .env("VERSION", &cx.version)
            .env("GENERAL_RULES", when(release(cx) >= 1906, "wmake/rules/General/*/c wmake/rules/General/*/c++ wmake/rules/General/*/general"))
            .env("WMAKE_CC", wrapper(cx, "CC"))
            .env("WMAKE_CXX", wrapper(cx, "CXX"))
            .env("EXTRA", if Compilers::of(cx) == Compilers::Intel { "-no-prec-div" } else { "-fuse-ld=bfd" });
        // Its scripts derive its folder from its version.
        let rename = Run::new("mv")
            .args([&cx.source_top, &top])
            .unless_exists(&top);
        Ok(vec![rename.into(), Action::Enter(top), adapt.into()])
    }

    fn build(&self, cx: &Context) -> Actions {
        let before = self.given.prebuildopts.now(cx);
        let has_plugins = release(cx) >= 2406 && cx.version != "v2412";
        let run = command(&[
            r#"export WM_NCOMPPROCS=${RBUILD_JOBS#-j} CMAKE_INCLUDE_PATH="$CPATH" CMAKE_LIBRARY_PATH="$LD_LIBRARY_PATH";"#,
            "source etc/bashrc &&",
            before,
            "bash ./Allwmake",
            when(release(cx) > 1606, "-log"),
            when(
                has_plugins,
                &format!("&& {before} bash ./Allwmake-plugins -log"),
            ),
        ]);
        only(run.jobs(Jobs::Variable))
    }

    /// Its programs have run paths to the folder above that of the libraries for MPI.
    fn install(&self, cx: &Context) -> Actions {
        Ok(vec![script(format!(
            r#"shopt -s nullglob; for file in platforms/linux*/lib/{}/*.so; do ln -rsf "$file" "${{file%/*}}/.."; done"#,
            mpi_folder(cx)
        ))])
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let built = format!("{}/platforms/linux*", top(cx));
        let programs = each(
            &format!("{built}/bin/"),
            "blockMesh checkMesh refineMesh surfaceAdd",
            "",
        );
        let libraries = each(
            &format!("{built}/lib/{}/lib", mpi_folder(cx)),
            "Pstream ptscotchDecomp",
            ".so",
        );
        let mut checks = files(&each(
            &format!("{}/", top(cx)),
            "etc/bashrc etc/cshrc bin/paraFoam",
            "",
        ));
        checks.extend(
            joined(&[&programs, &libraries])
                .split(' ')
                .map(Check::matching),
        );
        let launch = format!("{} checkMesh -parallel", cx.launch(2));
        let shell = joined(&[
            RUNS_IN_PARALLEL,
            when(self.sanity_check_oversubscribe, OVERSUBSCRIBE),
            &launch,
        ]);
        checks.extend(
            self.sanity_check_motorbike
                .then(|| Check::prints("command.a case on two ranks", &shell, "Mesh OK")),
        );
        checks
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let file = |name| format!("{}/{}/etc/{name}", cx.prefix, top(cx));
        let of_openfoam = variables([
            ("WM_PROJECT_VERSION", &cx.version),
            ("FOAM_BASH", &file("bashrc")),
            ("FOAM_CSH", &file("cshrc")),
        ]);
        settings(cx)
            .iter()
            .chain(&of_openfoam)
            .map(|(name, value)| ModuleEdit::set(name, value))
            .collect()
    }
}

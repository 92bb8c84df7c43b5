//! What `-x` prints for the common easyblocks and what their modules hold, and what the main commands print, held against
//! the files in `snapshots/`. After a change that is meant, `INSTA_UPDATE=always` writes them again.

use crate::site::{Ran, Site};

/// Each native block with its recipe's name and version, and the rest of that recipe.
const NATIVE: [(&str, &str, &str); 12] = [
    ("Bundle", "toy/1.0", ""),
    ("CMakeMake", "toy/1.0", "options.configure = ['-DTOY=ON']"),
    (
        "Commands",
        "toy/1.0",
        "options = { build = ['cc toy.c'], install = ['cp a.out {{ stagedir }}'] }",
    ),
    (
        "ConfigureMake",
        "toy/1.0",
        "options = { configure = ['--with-toy'], test = ['check'] }",
    ),
    ("MakeCp", "toy/1.0", "options.copy.bin = ['toy']"),
    (
        "MesonNinja",
        "toy/1.0",
        "options.configure = ['-Dtoy=true']",
    ),
    ("Pip", "toy/1.0", "options.requirements = ['toy']"),
    ("Tarball", "toy/1.0", ""),
    (
        "libfabric",
        "libfabric/2.1.0",
        "features = ['cxi']\ndependencies.ROCm = '*'",
    ),
    (
        "OpenMPI",
        "OpenMPI/5.0.10",
        "dependencies = { UCX = '*', UCC = '*', ROCm = '*' }",
    ),
    (
        "UCC",
        "mine/1.7.0",
        "dependencies = { UCX = '*', CUDA = '*' }\ncuda-compute-capabilities = ['9.0']",
    ),
    ("UCX", "mine/1.20.1", "dependencies.ROCm = '*'"),
];

const PYTHON: &str = "dependencies = [('Python', '3.12.3')]";
const PERL: &str = "dependencies = [('Perl', '5.38.2')]";
const RUST: &str =
    "dependencies = [('Python', '3.12.3')]\nbuilddependencies = [('Rust', '1.78.0')]";
const BLAS: &str =
    "dependencies = [('Python', '3.12.3'), ('OpenBLAS', '0.3.27'), ('OpenMPI', '5.0.3')]";
const COPIED: &str = "files_to_copy = [(['toy'], 'bin'), 'README']";
const PYTHON_BUNDLE: &str = "dependencies = [('Python', '3.12.3')]\nexts_list = [('toy', '1.0', {'source_tmpl': 'toy.tar.gz'})]";

/// Each of EasyBuild's blocks with its easyconfig's name and version, and the rest of that file.
const OF_EASYBUILD: [(&str, &str, &str); 54] = [
    (
        "JuliaBundle",
        "toy/1.0",
        "dependencies = [('Julia', '1.10.4')]",
    ),
    (
        "JuliaPackage",
        "toy/1.0",
        "dependencies = [('Julia', '1.10.4')]",
    ),
    ("Binary", "toy/1.0", ""),
    ("Bundle", "toy/1.0", PYTHON),
    ("Cargo", "toy/1.0", RUST),
    ("CargoPythonBundle", "toy/1.0", PYTHON_BUNDLE),
    ("CargoPythonPackage", "toy/1.0", RUST),
    (
        "CMakeMake",
        "toy/1.0",
        "configopts = '-DTOY=ON'\nruntest = True",
    ),
    ("CMakeMakeCp", "toy/1.0", COPIED),
    ("CMakeNinja", "toy/1.0", "build_type = 'Debug'"),
    (
        "CmdCp",
        "toy/1.0",
        "cmds_map = [('.*', 'cc %%(source)s')]\nfiles_to_copy = ['a.out']",
    ),
    ("Commands", "toy/1.0", "install = ['cp toy %(installdir)s']"),
    (
        "ConfigureMake",
        "toy/1.0",
        "configopts = ['--one', '--two']\nprebuildopts = 'true &&'\nruntest = 'check'",
    ),
    ("MakeCp", "toy/1.0", COPIED),
    ("MesonNinja", "toy/1.0", "configopts = '-Dtoy=true'"),
    ("ModuleRC", "Python/3", PYTHON),
    ("PackedBinary", "toy/1.0", ""),
    (
        "PerlBundle",
        "toy/1.0",
        "dependencies = [('Perl', '5.38.2')]\nexts_list = [('A::Toy', '1.0', {'source_tmpl': 'toy.tar.gz'})]",
    ),
    ("PerlModule", "toy/1.0", PERL),
    ("PythonBundle", "toy/1.0", PYTHON_BUNDLE),
    ("PythonPackage", "toy/1.0", PYTHON),
    ("SystemCompiler", "GCC/system", ""),
    ("SystemCompilerGCC", "GCCcore/system", ""),
    ("SystemMPI", "OpenMPI/system", ""),
    ("Tarball", "toy/1.0", ""),
    ("Toolchain", "toy/1.0", PYTHON),
    (
        "EB_binutils",
        "binutils/2.42",
        "dependencies = [('zlib', '1.3.1')]",
    ),
    ("EB_BLIS", "BLIS/1.0", ""),
    ("EB_bzip2", "bzip2/1.0.8", "with_shared_libs = True"),
    (
        "EB_CMake",
        "CMake/3.29.3",
        "dependencies = [('zlib', '1.3.1')]",
    ),
    ("EB_cryptography", "cryptography/42.0.8", RUST),
    ("EB_DB", "DB/18.1.40", ""),
    ("EB_Eigen", "Eigen/3.4.0", ""),
    ("EB_FFTW", "FFTW/3.3.10", "auto_detect_cpu_features = False"),
    (
        "EB_FFTW_period_MPI",
        "FFTW.MPI/3.3.10",
        "auto_detect_cpu_features = False\ndependencies = [('FFTW', '3.3.9')]",
    ),
    ("EB_flex", "flex/2.6.4", ""),
    (
        "EB_FlexiBLAS",
        "FlexiBLAS/3.4.4",
        "dependencies = [('OpenBLAS', '0.3.27')]",
    ),
    ("EB_freetype", "freetype/2.13.2", ""),
    (
        "EB_GCC",
        "GCCcore/14.2.0",
        "languages = ['c', 'c++', 'fortran']",
    ),
    (
        "EB_HDF5",
        "HDF5/1.14.5",
        "dependencies = [('zlib', '1.3.1')]",
    ),
    (
        "EB_libxml2",
        "libxml2/2.12.7",
        "dependencies = [('zlib', '1.3.1')]",
    ),
    ("EB_numexpr", "numexpr/2.10.0", PYTHON),
    ("EB_numpy", "numpy/1.26.4", BLAS),
    ("EB_OpenBLAS", "OpenBLAS/0.3.28", ""),
    (
        "EB_OpenMPI",
        "OpenMPI/5.0.7",
        "dependencies = [('UCX', '1.16.0'), ('HIP', '6.4.1')]",
    ),
    ("EB_OpenSSL", "OpenSSL/3.2.2", ""),
    ("EB_OpenSSL_wrapper", "OpenSSL/3", ""),
    ("EB_Perl", "Perl/5.40.0", ""),
    ("EB_pybind11", "pybind11/2.12.0", PYTHON),
    (
        "EB_Python",
        "Python/3.13.1",
        "dependencies = [('zlib', '1.3.1')]",
    ),
    ("EB_Rust", "Rust/1.85.0", ""),
    ("EB_ScaLAPACK", "ScaLAPACK/2.2.0", BLAS),
    ("EB_scipy", "scipy/1.13.1", BLAS),
    (
        "EB_Term_colon__colon_ReadLine_colon__colon_Gnu",
        "ReadLine/1.46",
        PERL,
    ),
];

/// Modules that stand in for the easyconfigs' toolchain and dependencies. They are never run.
const STAND_INS: &str = "GCCcore/13.3.0 Python/3.12.3 Perl/5.38.2 Rust/1.78.0 zlib/1.3.1 OpenBLAS/0.3.27 \
                         OpenMPI/5.0.3 FFTW/3.3.9 UCX/1.16.0 HIP/6.4.1 Julia/1.10.4";
/// These blocks' modules say what their install step finds on the host.
const WRAPPERS: [&str; 5] = [
    "ModuleRC",
    "SystemCompiler",
    "SystemCompilerGCC",
    "SystemMPI",
    "EB_OpenSSL_wrapper",
];

/// Nothing of this host decides what is planned.
const SETTINGS: &str = "optarch = 'GENERIC'\nfabric = 'ethernet'\n";

/// An install with a file in each folder that some module puts on a search path, and no build.
const SKELETON: &str = r#"
[[overrides]]
name = "*"
remove = ["extensions"]
set.build.skip = ["unpack", "patch", "configure", "build", "test", "install", "check"]
set.build.post-install = ["""cd {{ stagedir }}; for folder in bin sbin include lib/pkgconfig lib/cmake \
  lib/python3.12/site-packages lib/perl5/site_perl/5.38.2 share/aclocal share/man; do
  mkdir -p $folder; touch $folder/libtoy.so; done; touch lib/libtoy.so"""]
"#;

#[track_caller]
fn assert_pinned(site: &Site, name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_omit_expression(true);
    settings.set_prepend_module_to_snapshot(false);
    for (pattern, replacement) in [
        (&*regex::escape(site.text("").trim_end_matches('/')), "SITE"),
        (r"(/build/[^/\s]+/[^/\s]+)-[0-9a-f]{8}\b", "$1-HASH"),
        (r"\b[0-9a-f]{64}\b", "SHA256"),
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME"),
        (r"\b[\d.]+ s\b", "N s"),
        (r"[\d.]+ KiB", "N KiB"),
        (r#"(bytes": )\d{3,}"#, "${1}N"),
        (r#"(seconds": )[\d.e-]+"#, "${1}N"),
    ] {
        settings.add_filter(pattern, replacement);
    }
    settings.bind(|| insta::assert_snapshot!(name, text));
}

fn site_with_source() -> Site {
    let site = Site::new();
    site.shell("mkdir toy; touch toy/toy.c; tar czf toy.tar.gz toy")
        .ok();
    site
}

/// Pins `-x` for the recipe, and then the module of its install.
fn pin_block(site: &Site, name: &str, recipe: &str, settings: &str, for_install: &str) {
    site.configure(&format!("{SETTINGS}{settings}"));
    let commands = site.rbuild(&format!("{recipe} -x")).ok().stdout;
    site.configure(&format!("{SETTINGS}{settings}{for_install}"));
    let module = site
        .rbuild(&format!("{recipe} --json"))
        .ok()
        .column("module")
        .pop()
        .unwrap();
    let folder = format!("prefix/modules/all/{}", module.split('/').next().unwrap());
    // An alias has no file of its own.
    let text = site
        .shell(&format!(
            "cat prefix/modules/all/{module}.lua || cat {folder}/.modulerc*"
        ))
        .ok()
        .stdout;
    assert_pinned(
        site,
        name,
        &format!("{commands}\n== the module {module}\n{text}"),
    );
}

#[test]
fn every_easyblock_has_a_toy_or_a_case_in_the_comparison() {
    let native = NATIVE.map(|(block, ..)| block.to_owned());
    let mut pinned = [
        &native[..],
        &OF_EASYBUILD.map(|(block, ..)| format!("eb.{block}")),
    ]
    .concat();
    let cases: toml::Table = include_str!("../../scripts/evidence/skeletons.toml")
        .parse()
        .unwrap();
    pinned.extend(
        cases
            .keys()
            .map(|case| format!("eb.{}", case.split(' ').next().unwrap())),
    );
    pinned.sort();
    pinned.dedup();
    let schema = Site::new().rbuild("schema").ok().json();
    assert_eq!(
        schema["properties"]["easyblock"]["anyOf"][0]["enum"],
        serde_json::json!(pinned)
    );
}

#[test]
fn native_blocks() {
    for (block, module, rest) in NATIVE {
        let site = site_with_source();
        // pip resolves even for a skeleton, so it gets one wheel and no index.
        site.write(
            "home/.config/pip/pip.conf",
            format!(
                "[global]\nno-index = true\nfind-links = {}",
                site.text("ext")
            ),
        );
        site.write(
            "toy-1.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: toy\nVersion: 1\n",
        );
        site.write(
            "toy-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        );
        site.shell("mkdir ext; touch toy-1.dist-info/RECORD; zip -qr ext/toy-1-py3-none-any.whl toy-1.dist-info").ok();
        let externals = [
            ("ROCm", "6.2.4"),
            ("CUDA", "12.6"),
            ("UCX", "1.20.1"),
            ("UCC", "1.7.0"),
        ]
        .map(|(name, version)| {
            format!(
                "externals.{name} = {{ prefix = '{}', version = '{version}' }}\n",
                site.text("ext")
            )
        });
        site.recipe(
            module,
            block,
            &format!("sources = [{{ file = 'toy.tar.gz' }}]\n{rest}"),
        );
        let recipe = format!("./{}.toml", module.replace('/', "-"));
        pin_block(&site, block, &recipe, &externals.concat(), SKELETON);
    }
}

#[test]
fn easybuilds_blocks() {
    for (block, module, rest) in OF_EASYBUILD {
        let site = site_with_source();
        for stand_in in STAND_INS.split(' ') {
            let (name, version) = stand_in.split_once('/').unwrap();
            let text = format!(
                "setenv('EBROOT{0}', '/opt/{stand_in}')\nsetenv('EBVERSION{0}', '{version}')",
                name.to_uppercase()
            );
            let suffix = if name == "GCCcore" || block == "ModuleRC" {
                ""
            } else {
                "-GCCcore-13.3.0"
            };
            site.write(&format!("prefix/modules/all/{stand_in}{suffix}.lua"), text);
        }
        let (name, version) = module.split_once('/').unwrap();
        let is_wrapper = WRAPPERS.contains(&block);
        let toolchain = if is_wrapper || block == "EB_GCC" {
            "SYSTEM"
        } else {
            "{'name': 'GCCcore', 'version': '13.3.0'}"
        };
        let has_sources = !is_wrapper && !block.ends_with("Bundle") && block != "Toolchain";
        let sources = if has_sources {
            "sources = ['toy.tar.gz']"
        } else {
            ""
        };
        site.write("toy.eb", format!(
            "easyblock = '{block}'\nname = '{name}'\nversion = '{version}'\nhomepage = 'https://example.org'\n\
             description = 'A toy'\ntoolchain = {toolchain}\n{sources}\n{rest}\n"
        ));
        pin_block(
            &site,
            &format!("eb.{block}"),
            "./toy.eb",
            "",
            if is_wrapper { "" } else { SKELETON },
        );
    }
}

/// A session with each main command, as text and as JSON.
#[test]
fn the_main_commands() {
    for (name, flag) in [("commands", ""), ("commands-json", "--json")] {
        let site = Site::new();
        site.configure(SETTINGS);
        let file = "mkdir {{ stagedir }}/bin; echo 1 > {{ stagedir }}/bin/toy";
        site.scripted("lib/1", file, "description = 'A library'");
        site.scripted("tool/1", file, "");
        site.scripted("app/2", file, "dependencies.lib = '>=1'\nbuild-dependencies.tool = '*'\nsanity.files = ['bin/toy']\n[variants.fast]");
        site.scripted("broken/1", "echo no such luck; exit 3", "");
        let mut transcript = String::new();
        for args in [
            "-S ^(app|lib)-",
            "show app-2.toml",
            "app-2.toml -D",
            "graph app-2.toml",
            // Of two independent packages, either may start first, so one is installed beforehand.
            "tool-1.toml",
            "app-2.toml --parallel 1",
            "app-2.toml",
            "app-2.toml --variant fast -M",
            "list",
            "why lib app-2.toml",
            "app-2.toml --sanity-check-only --parallel 1",
            "app-2.toml --rebuild",
            "rollback app/2",
            "broken-1.toml",
            "app-3.toml",
            "uninstall lib/1",
            "uninstall app/2",
            "clean --unused",
        ] {
            let mut command = site.rbuild_command(&format!("{args} {flag}"));
            let Ran {
                code,
                stdout,
                stderr,
            } = Ran::of(&mut command);
            let pretty = |line: &str| {
                serde_json::from_str(line)
                    .map_or(line.into(), |value: serde_json::Value| format!("{value:#}"))
            };
            let stdout = serde_json::from_str(&stdout).map_or_else(
                |_| stdout.lines().map(|line| pretty(line) + "\n").collect(),
                |value: serde_json::Value| format!("{value:#}\n"),
            );
            let aside: String = stderr
                .lines()
                .filter(|_| flag.is_empty())
                .map(|line| format!("2> {line}\n"))
                .collect();
            transcript += &format!("$ rbuild {args} {flag}\n{aside}{stdout}exit {code}\n\n");
        }
        assert_pinned(&site, name, &transcript);
    }
}

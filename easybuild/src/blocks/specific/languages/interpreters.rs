//! Perl and Python themselves, and the one Perl module that needs help.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Jobs, numbers};

use crate::blocks::parameters::{Parameters, Switch};
use crate::blocks::{
    alias, block, command, files, joined, make, only, perl, python, steps, then, when,
};

block!(Perl {
    use_perl_threads: bool = true
});
block!(ReadLine);
block!(Python {
    ebpythonprefixes: bool = true,
    install_pip: bool = true,
    optimized: bool = true,
    ulimit_unlimited: bool = false,
    use_lto: Option<bool> = None,
});

impl Easyblock for Perl {
    steps!(make::{build, install}, test = test_perl);

    fn configure(&self, cx: &Context) -> Actions {
        let opts = self.given.configopts.now(cx);
        let prefix = &cx.prefix;
        only(command(&[
            self.given.preconfigopts.now(cx),
            "./Configure -de",
            opts,
            r#"-Dcc="${CC:-gcc}""#,
            when(!opts.contains("-Dccflags"), r#"-Dccflags="$CFLAGS""#),
            &format!("-Dinc_version_list=none -Dinstallstyle=lib/perl5 -Dprefix={prefix}"),
            // Otherwise a folder of the host, such as /usr/local/scripts, may be chosen.
            &format!(
                "-Dinstallscript={prefix}/bin -Dscriptdir={prefix}/bin -Dscriptdirexp={prefix}/bin"
            ),
            when(self.use_perl_threads, "-Dusethreads"),
        ]))
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let runs = Check::prints("command.perl", "perl -MPOSIX -e 'print $^V'", &cx.version);
        [files("bin/perl bin/perldoc"), vec![runs]].concat()
    }
}

fn test_perl(given: &Parameters, _: &Context) -> Actions {
    let tests = match given.runtest.as_ref().and_then(Switch::text) {
        _ if given.declines_tests() => return Ok(Vec::new()),
        Some(target) => format!("make {target}"),
        None => {
            "TEST_JOBS=${RBUILD_JOBS#-j} PERL_TEST_HARNESS_ASAP=1 make $RBUILD_JOBS test_harness"
                .into()
        }
    };
    only(command(&[&tests]).env("LC_ALL", "C").jobs(Jobs::Variable))
}

impl Easyblock for ReadLine {
    steps!(perl::{build, test, install, sanity, module});

    /// It seeks readline and ncurses under these prefixes, and reads no variable.
    fn configure(&self, cx: &Context) -> Actions {
        let roots = ["LIBREADLINE", "NCURSES"]
            .iter()
            .filter_map(|name| cx.root_of(name));
        let roots = roots.collect::<Vec<_>>().join(":");
        perl::configure_with(
            &self.given,
            cx,
            when(!roots.is_empty(), &format!("--prefix={roots}")),
        )
    }
}

fn versioned(cx: &Context, program: &str) -> String {
    format!("{program}{}.{}", cx.release().0, cx.release().1)
}

/// Shell text that leads configure to the Tcl and Tk among the dependencies.
fn tk_settings(cx: &Context) -> (String, String) {
    let (Some(tcl), Some(tk)) = (cx.root_of("TCL"), cx.root_of("TK")) else {
        return Default::default();
    };
    let (major, minor, _) = numbers(cx.variable("EBVERSIONTK"));
    let front = if major >= 9 {
        format!("tcl{major}")
    } else {
        String::new()
    };
    let math = when(
        cx.root_of("LIBTOMMATH").is_some(),
        " -DTCL_WITH_EXTERNAL_TOMMATH",
    );
    let headers = format!("'-I{tcl}/include -I{tk}/include{math}'");
    let libraries =
        format!("'-L{tcl}/lib -L{tk}/lib -ltcl{major}.{minor} -l{front}tk{major}.{minor}'");
    match cx.release() < (3, 11) {
        true => (
            String::new(),
            format!("--with-tcltk-includes={headers} --with-tcltk-libs={libraries}"),
        ),
        false => (
            format!("export TCLTK_CFLAGS={headers} TCLTK_LIBS={libraries};"),
            String::new(),
        ),
    }
}

impl Python {
    /// For a build that is thrown away but for one module.
    pub(super) fn unoptimized(self) -> Self {
        Self {
            optimized: false,
            use_lto: Some(false),
            install_pip: false,
            ebpythonprefixes: false,
            ..self
        }
    }
}

impl Easyblock for Python {
    steps!();

    fn test(&self, cx: &Context) -> Actions {
        after(python::USUAL_STACK, make::test(&self.given, cx))
    }

    fn configure(&self, cx: &Context) -> Actions {
        let is_gcc = cx.variable("CC") == "gcc" && numbers(cx.variable("EBVERSIONGCCCORE")).0 >= 8;
        let (exports, for_tk) = tk_settings(cx);
        let flags = joined(&[
            "--enable-shared",
            when(cx.release() < (3, 7), "--with-threads"),
            when(cx.release() < (3, 0), "--enable-unicode=ucs4"),
            when(
                cx.release() >= (3, 7) && self.use_lto.unwrap_or(is_gcc),
                "--with-lto",
            ),
            when(
                cx.release() >= (3, 6) && self.optimized && is_gcc,
                "--enable-optimizations",
            ),
            if self.install_pip {
                "--with-ensurepip=upgrade"
            } else {
                "--with-ensurepip=no"
            },
            &for_tk,
        ]);
        after(&exports, make::configure_with(&self.given, cx, &flags))
    }

    fn build(&self, cx: &Context) -> Actions {
        // Its profile for the optimizer comes from its own tests.
        let stack = if self.ulimit_unlimited {
            "ulimit -s hard &&"
        } else {
            python::USUAL_STACK
        };
        after(stack, make::build(&self.given, cx))
    }

    fn install(&self, cx: &Context) -> Actions {
        let name = versioned(cx, "python");
        let mut more = vec![
            alias(cx, "bin", "python", &name),
            alias(cx, "bin", "python-config", &format!("{name}-config")),
        ];
        more.extend(
            self.install_pip
                .then(|| alias(cx, "bin", "pip", &versioned(cx, "pip"))),
        );
        more.extend(self.ebpythonprefixes.then(|| Action::Write {
            path: format!("{}/lib/{name}/site-packages/sitecustomize.py", cx.prefix),
            text: include_str!("sitecustomize.py").into(),
        }));
        then(make::install(&self.given, cx), more)
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let name = versioned(cx, "python");
        let mut checks = files(&format!("bin/python bin/python-config bin/{name}"));
        checks.push(Check::matching(&format!("lib/lib{name}*.so")));
        let tk = if cx.release().0 == 2 {
            "Tkinter"
        } else {
            "tkinter"
        };
        let modules = ["_ctypes", "_ssl", "hashlib", "readline"]
            .into_iter()
            .chain(cx.dependency("Tk").map(|_| tk));
        checks
            .extend(modules.map(|module| Check::command(&format!("python -c 'import {module}'"))));
        if self.ebpythonprefixes {
            let packages = format!("lib/{name}/site-packages");
            let shell = format!(
                "mkdir -p {packages} && touch {packages}/found.py && EBPYTHONPREFIXES=$PWD python -c 'import found'"
            );
            checks.push(Check::prints("command.EBPYTHONPREFIXES", &shell, "").essential());
        }
        if self.install_pip {
            let mut adjusted = cx.clone();
            adjusted
                .variables
                .insert("EBROOTPYTHON".into(), cx.prefix.clone());
            checks.extend(python::install_checks(&self.given, &adjusted));
        }
        checks
    }
}

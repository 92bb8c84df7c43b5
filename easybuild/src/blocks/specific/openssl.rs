//! OpenSSL from source or from the host, and the Python package over it.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Run};

use crate::blocks::parameters::Parameters;
use crate::blocks::python::{self, as_python_package};
use crate::blocks::{block, command, files, make, only, steps, then};

const USE_HOST: &str = include_str!("host-openssl.sh");

block!(OpenSsl { ssl_certificates: Option<String> = None });
block!(Wrapper { wrap_system_openssl: bool = true, minimum_openssl_version: Option<String> = None });
block!(Cryptography);

fn checks(_: &Parameters, cx: &Context) -> Vec<Check> {
    let present = files(
        "bin/openssl include/openssl/ssl.h lib/libcrypto.so lib/libssl.so lib/pkgconfig/openssl.pc",
    );
    let version = format!("OpenSSL {}", cx.version);
    let commands = vec![
        Check::prints("command.openssl version", "openssl version", &version),
        // The start of the sum in FIPS 180-2, appendix B.1.
        Check::prints(
            "command.openssl sha256",
            "printf abc | openssl sha256",
            "ba7816bf8f01cfea",
        ),
    ];
    [present, commands].concat()
}

impl Easyblock for OpenSsl {
    steps!(make::{build, test}, sanity = checks);

    fn configure(&self, cx: &Context) -> Actions {
        let script = format!("./config --prefix={} threads shared", cx.prefix);
        only(command(&[
            self.given.preconfigopts.now(cx),
            &script,
            self.given.configopts.now(cx),
        ]))
    }

    /// It trusts the certificates that the host trusts.
    fn install(&self, cx: &Context) -> Actions {
        let link = r#"[ -n "$CERTS" ] || CERTS=$(/usr/bin/openssl version -d | cut -d'"' -f2)/certs
[ -d "$CERTS" ] || CERTS=/etc/ssl/certs
[ -d "$CERTS" ] || exit 0
mkdir -p "$SSL" && rm -rf "$SSL/certs" && ln -s "$CERTS" "$SSL/certs"
[ ! -f "$(dirname "$CERTS")/cert.pem" ] || ln -sf "$(dirname "$CERTS")/cert.pem" "$SSL""#;
        let link = Run::shell(link).env("SSL", format!("{}/ssl", cx.prefix));
        then(
            make::install(&self.given, cx),
            [link
                .env(
                    "CERTS",
                    self.ssl_certificates.as_deref().unwrap_or_default(),
                )
                .into()],
        )
    }
}

impl Wrapper {
    fn with_versions(&self, cx: &Context, run: Run) -> Option<Run> {
        let oldest = self.minimum_openssl_version.as_ref().unwrap_or(&cx.version);
        self.wrap_system_openssl
            .then(|| run.env("WANTED", &cx.version).env("OLDEST", oldest))
    }
}

impl Easyblock for Wrapper {
    steps!(sanity = checks);

    fn host_test(&self, cx: &Context) -> Option<Run> {
        self.with_versions(cx, Run::script(USE_HOST))
    }

    fn install(&self, cx: &Context) -> Actions {
        let link = Run::script(format!(
            r#"use_host=$(cat); if bash -c "$use_host"; then INSTALL={} bash -c "$use_host"; fi"#,
            cx.prefix
        ));
        let link = self.with_versions(cx, link.input(USE_HOST.into()));
        Ok(link.into_iter().map(Into::into).collect())
    }
}

impl Easyblock for Cryptography {
    steps!(python::{configure, build, test, install, module});
    as_python_package!();

    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let threads = (
            "CFLAGS".into(),
            format!("{} -pthread", cx.variable("CFLAGS")),
        );
        [python::environment(&self.given, cx), vec![threads]].concat()
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let binds = format!(
            "{} -c 'from cryptography.hazmat.bindings.openssl import binding'",
            cx.python()
        );
        [
            python::package_checks(&self.given, cx),
            vec![Check::command(&binds).essential()],
        ]
        .concat()
    }
}

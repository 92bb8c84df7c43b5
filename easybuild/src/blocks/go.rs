//! Programs in Go. Their modules come from a `vendor` folder, or else from the network.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Jobs, Run, word};

use super::toolchain::by_cpu;
use super::{block, command, only, variables, when};

/// Where Go downloads from, and through which proxy.
const FOR_DOWNLOADS: [&str; 10] = [
    "GOPROXY",
    "GONOSUMDB",
    "GOSUMDB",
    "GOPRIVATE",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

block!(GoPackage { forced_deps: Vec<(String, String)> = Vec::new() });

impl Easyblock for GoPackage {
    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        variables([
            ("GOPATH", &cx.build_dir),
            ("GOBIN", &format!("{}/bin", cx.prefix)),
            ("GO111MODULE", "on"),
            // Otherwise its cache is read-only, and outlasts the build.
            ("GOFLAGS", "-modcacherw"),
        ])
    }

    /// Sources from before Go's modules get a `go.mod`.
    fn build(&self, _: &Context) -> Actions {
        let Some(name) = self.given.module_names().and_then(<[_]>::first) else {
            return Ok(Vec::new());
        };
        let forced = self.forced_deps.iter();
        let forced = forced
            .map(|(path, version)| format!("go get {}; ", word(&format!("{path}@{version}"))));
        let init = format!(
            "go mod init {}; {}go mod tidy; go test ./...",
            word(name),
            forced.collect::<String>()
        );
        only(
            Run::shell(init)
                .unless_exists("go.mod")
                .with_caller_variables(&FOR_DOWNLOADS),
        )
    }

    fn install(&self, cx: &Context) -> Actions {
        let level = by_cpu(
            &[
                ("__AVX512VL__", "v4"),
                ("__AVX2__", "v3"),
                ("__SSE4_2__", "v2"),
            ],
            "v1",
        );
        let run = command(&[
            when(
                cfg!(target_arch = "x86_64"),
                &format!("export GOAMD64={level};"),
            ),
            "export GOMAXPROCS=${RBUILD_JOBS#-j};",
            self.given.preinstallopts.now(cx),
            "go install -x",
            self.given.installopts.now(cx),
        ]);
        only(
            run.jobs(Jobs::Variable)
                .with_caller_variables(&FOR_DOWNLOADS),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let name = cx.name.to_lowercase();
        vec![
            Check::file(&format!("bin/{name}")),
            Check::command(&format!("{name} --help")),
        ]
    }
}

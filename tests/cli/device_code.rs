//! The audit of GPU code, on what the real hipcc, clang and nvcc give.

use crate::mpi_site::{RBUILD, with_devices};
use crate::site::{Ran, Site};

const HIPCC: &str = "hipcc -x hip -fPIC k.cu";
const NVCC: &str = concat!(
    env!("CARGO_TARGET_TMPDIR"),
    "/nvcc/nvidia/cu13/bin/nvcc -Xcompiler -fPIC -cudart none k.cu"
);
const CLANG: &str = concat!(
    env!("CARGO_TARGET_TMPDIR"),
    "/clang/clang -x hip -nogpulib -nogpuinc -fPIC"
);
const KERNEL: &str = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n__global__ void twice(double *x) { *x *= 2; }";

/// `script` leaves files in `built`.
fn site_with(script: &str) -> Site {
    let site = Site::new();
    site.write("k.cu", KERNEL);
    site.shell(&format!("set -e; mkdir built; {script}")).ok();
    site
}

/// A recipe that installs the named files of `built`.
fn recipe(site: &Site, files: &str, rest: &str) {
    let script = format!(
        "cd {}; install -D -t {{{{ stagedir }}}}/lib {files}",
        site.text("built")
    );
    site.scripted(
        "app/1",
        &script,
        &format!("sanity.system-libraries = ['*']\n{rest}"),
    );
}

fn install(site: &Site, files: &str, targets: &str) -> Ran {
    let key = if targets.contains("gfx") {
        "amdgcn-capabilities"
    } else {
        "cuda-compute-capabilities"
    };
    recipe(
        site,
        files,
        &format!("{key} = {:?}", Vec::from_iter(targets.split_whitespace())),
    );
    site.rbuild("app-1.toml --rebuild --json")
}

#[test]
fn amd_code_has_to_be_there_for_each_target() {
    let site = site_with(&format!(
        "{HIPCC} -c --offload-arch=gfx908 --offload-arch=gfx90a:xnack+ -o two.o; gcc -shared two.o -o built/two.so
         {HIPCC} -c -o fallback.o 2>/dev/null; ar rc built/fallback.a fallback.o
         {HIPCC} -c -fgpu-rdc --offload-arch=gfx908 -o built/relocatable.o
         objcopy --only-keep-debug built/two.so built/two.debug"
    ));
    install(&site, "fallback.a two.so", "gfx908 gfx90a")
        .exits(1)
        .says("lib/fallback.a has no code for gfx908, gfx90a; it holds gfx803")
        .never_says("lib/two.so has");
    assert!(!site.has_module("app/1"));
    install(&site, "relocatable.o", "gfx90a")
        .exits(1)
        .says("it holds gfx908");
    install(&site, "two.so", "gfx90a:xnack-")
        .exits(1)
        .says("it holds gfx908, gfx90a:xnack+");
    let passed = install(&site, "two.so two.debug", "gfx908 gfx90a").ok();
    assert_eq!(
        passed.detail("device.rocm.targets"),
        "1 file with code for gfx908, gfx90a:xnack+"
    );
    assert_eq!(
        install(&site, "fallback.a", "")
            .ok()
            .says("gfx803")
            .mpi_checks("not-run"),
        ["device.rocm.targets"]
    );

    recipe(
        &site,
        "fallback.a two.so",
        "amdgcn-capabilities = ['gfx908']\nsanity.ignore-device-code = ['lib/*.a']",
    );
    site.rbuild("app-1.toml --rebuild").ok();
}

#[test]
fn compressed_bundles_are_read_and_damaged_ones_are_named() {
    let launch = "struct dim3 { unsigned x, y, z; };\nextern \"C\" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);";
    let site = site_with(&format!(
        "for n in 2 3; do
           echo '{launch}' \"__attribute__((global)) void k$n() {{}}\" > k$n.cu
           [ $n = 2 ] && target=gfx942 || target=gfx10-3-generic
           COMPRESSED_BUNDLE_FORMAT_VERSION=$n {CLANG} -c --offload-compress --offload-arch=$target k$n.cu -o k$n.o
           grep -q CCOB k$n.o
         done
         gcc -shared k2.o k3.o -o built/both.so
         LC_ALL=C sed 's/CCOB\\x03/CCOB\\x09/' built/both.so > built/unknown.so
         objcopy -O binary -j .hip_fatbin k3.o bundle; truncate -s 60 bundle
         objcopy --update-section .hip_fatbin=bundle k3.o built/cut.o"
    ));
    install(&site, "both.so", "gfx942 gfx1030").ok();
    install(&site, "both.so", "gfx90a")
        .exits(1)
        .says("it holds gfx10-3-generic, gfx942");
    let damaged = install(&site, "unknown.so cut.o", "gfx942")
        .exits(1)
        .says("lib/cut.o: ");
    assert_eq!(
        damaged
            .says("lib/unknown.so: a compressed")
            .mpi_checks("fail"),
        ["device.readable"]
    );
}

fn site_with_nvidia_code() -> Site {
    site_with(&format!(
        "{NVCC} -shared -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=[sm_90a,compute_90a] -o built/exact.so
         {NVCC} -shared -arch sm_80 -o built/portable.so"
    ))
}

#[test]
fn nvidia_code_may_be_ptx() {
    let site = site_with_nvidia_code();
    install(&site, "exact.so portable.so", "8.0 8.6 9.0").ok();
    install(&site, "exact.so portable.so", "8.0 10.0")
        .exits(1)
        .says("lib/exact.so has no code for sm_100; it holds sm_80, sm_90a, PTX compute_90a")
        .never_says("portable.so has");
    install(&site, "portable.so", "7.5")
        .exits(1)
        .says("no code for sm_75");

    // A script stands in for the driver's program.
    site.shell(
        "mkdir driver; printf '#!/bin/sh\\necho 10.0' > driver/nvidia-smi; chmod +x driver/*",
    )
    .ok();
    site.configure(&format!(
        "system-path = ['{}', '/usr/bin', '/bin']",
        site.text("driver")
    ));
    install(&site, "portable.so", "8.0")
        .ok()
        .says("this host's sm_100 runs all of it");
    assert_eq!(
        install(&site, "exact.so", "8.0")
            .exits(1)
            .mpi_checks("fail"),
        ["device.cuda.host"]
    );
}

#[test]
fn an_easyconfig_warns_or_fails_as_under_easybuild() {
    let site = site_with_nvidia_code();
    let build = |file: &str, targets: &str, rest: &str, args: &str| {
        site.write("app-1.eb", format!(
            "easyblock = 'Bundle'\nname = 'app'\nversion = '1'\nhomepage = ''\ndescription = ''\ntoolchain = SYSTEM\n\
             cuda_compute_capabilities = [{targets}]\n{rest}\n\
             postinstallcmds = ['install -D -t %(installdir)s/lib {}/{file}']\n", site.text("built")
        ));
        let flags = args
            .split_whitespace()
            .map(|flag| format!("--cuda-sanity-check-{flag}"));
        site.rbuild(&format!(
            "app-1.eb --rebuild {}",
            Vec::from_iter(flags).join(" ")
        ))
    };
    let fatal = "error-on-failed-checks";
    build("portable.so", "'9.0'", "", "")
        .ok()
        .says("only a warning")
        .says("no code for sm_90");
    build("portable.so", "'9.0'", "", fatal)
        .exits(1)
        .says("no code for sm_90");
    build(
        "portable.so",
        "'9.0'",
        "cuda_sanity_ignore_files = ['lib/portable.so']",
        fatal,
    )
    .ok();
    build(
        "portable.so",
        "'9.0'",
        "",
        &format!("{fatal} accept-ptx-as-devcode"),
    )
    .exits(1)
    .says("PTX compute_90");
    build(
        "portable.so",
        "'9.0'",
        "",
        &format!("{fatal} accept-ptx-as-devcode accept-missing-ptx"),
    )
    .ok();
    build("exact.so", "'9.0a'", "", fatal).ok();
    build("exact.so", "'9.0a'", "", &format!("{fatal} strict"))
        .exits(1)
        .says("sm_80, which was not asked for");
}

#[test]
fn on_a_gpu_host_the_code_has_to_suit_the_device() {
    let site = site_with(&format!("{HIPCC} -c --offload-arch=gfx90a -o built/k.o"));
    recipe(&site, "k.o", "amdgcn-capabilities = ['gfx90a']");
    // Files stand in for the kernel's description of the device.
    let on_host_with = |version: u32, args: &str| {
        site.write(
            "class/kfd/kfd/topology/nodes/1/properties",
            format!("gfx_target_version {version}\n"),
        );
        with_devices(&site, &format!("{RBUILD} app-1.toml {args}"))
    };
    on_host_with(90402, "")
        .exits(1)
        .says("lib/k.o cannot run on this host's gfx942; it holds gfx90a");
    on_host_with(90402, "--skip-checks device.rocm.host")
        .ok()
        .says("not-run  device.rocm.host");
    on_host_with(90402, "--sanity-check-only").exits(1);
    on_host_with(90010, "--sanity-check-only")
        .ok()
        .says("this host's gfx90a runs all of it");
}

/// UCC's source is a stand-in that, like the real one before ROCm 6, gives hipcc no target.
#[test]
fn uccs_targets_reach_a_hipcc_that_its_makefile_tells_nothing() {
    let site = Site::new();
    let configure = "#!/bin/sh\necho \"PREFIX = ${1#--prefix=}\" > config.mk\n\
                     for name in UCX ROCM HIP; do echo \"#define HAVE_$name 1\"; done > config.h";
    let makefile = "include config.mk\nall:\n\t$(HIPCC) hipcc -x hip -shared -fPIC k.cu -o libucc_ec_rocm.so\n\
                    install:\n\tinstall -D -t $(DESTDIR)$(PREFIX)/lib/ucc libucc_ec_rocm.so\n";
    let files = [
        ("configure", configure),
        ("Makefile", makefile),
        ("k.cu", KERNEL),
    ];
    site.bundle("UCX/1", "");
    let rest = "dependencies = { UCX = '1', ROCm = '*' }\namdgcn-capabilities = ['gfx908', 'gfx90a', 'gfx942']";
    site.package("ucc/1.7.0", "UCC", &files, rest);
    // The stand-in installs nothing else, so other checks fail.
    let ran = site.rbuild("ucc-1.7.0.toml --json").exits(1);
    assert_eq!(
        ran.detail("device.rocm.targets"),
        "1 file with code for gfx908, gfx90a"
    );
    assert!(
        ran.mpi_checks("pass")
            .ends_with(&["device.rocm.targets".into()])
    );

    site.package(
        "ucc/1.7.0",
        "UCC",
        &files,
        &format!("{rest}\noptions.build = ['HIPCC=env -u HCC_AMDGPU_TARGET']"),
    );
    site.rbuild("ucc-1.7.0.toml")
        .exits(1)
        .says("has no code for gfx908, gfx90a; it holds gfx803");
}

#[test]
fn nothing_is_built_for_a_target_that_an_installed_dependency_lacks() {
    let site = site_with(&format!(
        "{HIPCC} -c --offload-arch=gfx90a -o built/amd.o; {NVCC} -c -arch=sm_80 -o built/nvidia.o"
    ));
    site.bundle("ROCm/6", "");
    site.bundle("CUDA/13", "");
    let cases = [
        (
            "amd.o",
            "ROCm",
            "--amdgcn-capabilities",
            ["gfx90a", "gfx90a:xnack+", "gfx942"],
        ),
        (
            "nvidia.o",
            "CUDA",
            "--cuda-compute-capabilities",
            ["8.0", "9.0", "7.5"],
        ),
    ];
    for (file, toolkit, flag, [built, served, lacking]) in cases {
        let toolkit = format!("dependencies.{toolkit} = '>=6'");
        recipe(&site, file, &toolkit);
        // Like UCX, this one has targets and no kernels.
        site.bundle("plain/1", &toolkit);
        site.bundle(
            "top/1",
            &format!("{toolkit}\ndependencies.app = '1'\ndependencies.plain = '1'"),
        );
        site.shell("chmod -R u+w prefix; rm -rf prefix");
        site.rbuild(&format!("app-1.toml plain-1.toml {flag} {built}"))
            .ok();

        let advice = format!("rbuild app-1.toml {flag} {lacking} --rebuild");
        let refused = site
            .rbuild(&format!("top-1.toml {flag} {lacking}"))
            .exits(2);
        let refused = refused
            .says("on app/1, which has code only for")
            .never_says("on plain/1");
        refused
            .says(&format!("help: {advice}"))
            .says(&format!("first: {advice}"));
        assert!(!site.has_module("top/1"));
        site.rbuild(&format!("top-1.toml {flag} {lacking} -D"))
            .ok()
            .says("warning: top/1 would be built for");
        site.rbuild(&format!("top-1.toml {flag} {lacking} --installpath prefix"))
            .exits(2)
            .says(&format!("--installpath prefix {flag} {lacking} --rebuild"));
        site.rbuild(&format!("top-1.toml {flag} {served}")).ok();
        site.rbuild(&format!(
            "top-1.toml {flag} {lacking} --rebuild --skip-checks device.*.targets"
        ))
        .ok();
    }
}

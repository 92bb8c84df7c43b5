//! LAMMPS, with its Python module, its examples and its potentials.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Actions, Check, Context, Easyblock, numbers, word};

use crate::blocks::flags::Flags;
use crate::blocks::toolchain::{Compilers, OVERSUBSCRIBE, is_for_this_cpu, needed_cuda_targets};
use crate::blocks::{
    block, cmake, command, copies, each, files, forward, joined, make, only, python, script, then,
    when,
};

const EXAMPLES: &str = "atm balance colloid crack dipole friction hugoniostat indent melt min msst nemd obstacle pour voronoi";

/// These fail on hosts that are in order.
const UNRELIABLE_TESTS: &str =
    "TestMliapPyUnified|AtomicPairStyle:meam_spline|KSpaceStyle:scafacos.*";
const TESTS_FOR_GPUS: &str = "LibraryOpen|LibraryProperties|LammpsClass|NeighborClass";

/// Kokkos's name for each NVIDIA target, newest first.
const KOKKOS_GPUS: [(&str, &str); 11] = [
    ("120", "BLACKWELL120"),
    ("100", "BLACKWELL100"),
    ("90", "HOPPER90"),
    ("89", "ADA89"),
    ("86", "AMPERE86"),
    ("80", "AMPERE80"),
    ("75", "TURING75"),
    ("72", "VOLTA72"),
    ("70", "VOLTA70"),
    ("61", "PASCAL61"),
    ("60", "PASCAL60"),
];

block!(Lammps {
    general_packages: Vec<String> = Vec::new(),
    kokkos: bool = true,
    kokkos_arch: Option<String> = None,
    sanity_check_test_inputs: Vec<String> = Vec::new(),
    user_packages: Vec<String> = Vec::new(),
});

/// The year and the month in a version such as `29Aug2024_update2`. Any other counts as the newest.
fn date(cx: &Context) -> (u32, usize) {
    let rest = cx
        .version
        .trim_start_matches(|c: char| c.is_ascii_digit())
        .to_lowercase();
    let month = "jan feb mar apr may jun jul aug sep oct nov dec"
        .split(' ')
        .position(|name| rest.starts_with(name));
    month.map_or((u32::MAX, 0), |month| (numbers(&rest[3..]).0, month + 1))
}

impl Lammps {
    fn runs_tests(&self, cx: &Context) -> bool {
        let oldest = if self.kokkos && cx.loads("CUDA") {
            (2025, 7)
        } else {
            (2024, 8)
        };
        !self.given.declines_tests() && date(cx) >= oldest && cx.version != "29Aug2024"
    }

    fn accelerators<'a>(
        &self,
        flags: Flags<'a>,
        cx: &Context,
        fft: Option<&str>,
    ) -> Result<Flags<'a>, String> {
        let targets = needed_cuda_targets(cx)?;
        let gpu = KOKKOS_GPUS.iter().find(|(number, _)| {
            targets
                .iter()
                .any(|target| target.trim_end_matches('a') == *number)
        });
        if gpu.is_none() && !targets.is_empty() {
            return Err(format!("LAMMPS for the GPU targets {}", targets.join(", ")));
        }
        if !self.kokkos {
            return Ok(flags.and(
                gpu.map(|(number, _)| {
                    format!("-DPKG_GPU=ON -DGPU_API=cuda -DGPU_ARCH=sm_{number}")
                })
                .unwrap_or_default(),
            ));
        }
        // Without a CPU of Kokkos's own, the toolchain's flags decide.
        let cpu = self
            .kokkos_arch
            .as_deref()
            .or((is_for_this_cpu(cx) && date(cx) >= (2023, 8)).then_some("NATIVE"));
        let architectures =
            Vec::from_iter(cpu.into_iter().chain(gpu.map(|(_, name)| *name))).join(" ");
        let flags = flags
            .switches("PKG_KOKKOS Kokkos_ENABLE_SERIAL", true)
            .enable("Kokkos_ENABLE_OPENMP", cx.has_toolchain_option("openmp"))
            .enable("Kokkos_ENABLE_CUDA", gpu.is_some())
            .switches(&each("Kokkos_ARCH_", &architectures, ""), true);
        Ok(
            match gpu
                .map(|_| "CUFFT")
                .or(fft)
                .filter(|_| date(cx) >= (2024, 8))
            {
                Some(fft) => flags.define("FFT_KOKKOS", fft),
                None => flags,
            },
        )
    }
}

impl Easyblock for Lammps {
    forward!(build = make::build);

    fn configure(&self, cx: &Context) -> Actions {
        if date(cx) < (2021, 9) {
            return Err("LAMMPS before 29Sep2021".into());
        }
        let can_build =
            |name: &&String| !["VTK", "SCAFACOS"].contains(&name.as_str()) || cx.loads(name);
        let packages = Vec::from_iter(
            self.general_packages
                .iter()
                .chain(&self.user_packages)
                .filter(can_build)
                .cloned(),
        );
        let fft = [("IMKL", "MKL"), ("FFTW", "FFTW3")]
            .into_iter()
            .find_map(|(name, fft)| cx.loads(name).then_some(fft));
        let may_tune_for_intel =
            is_for_this_cpu(cx) && [Compilers::Gcc, Compilers::Intel].contains(&Compilers::of(cx));
        let python_has = |name| {
            format!(r#"$(python -c 'import sysconfig; print(sysconfig.get_config_var("{name}"))')"#)
        };
        let mut flags = Flags::new(&self.given, cx)
            .switches("BUILD_TOOLS PKG_OPT", true)
            .switches("BUILD_DOC DOWNLOAD_EIGEN3", false)
            .enable("BUILD_SHARED_LIBS", self.given.build_shared_libs.is_none())
            .switch("WITH_GZIP", cx.loads("GZIP"))
            .switch("WITH_PNG", cx.loads("LIBPNG"))
            .switch("WITH_JPEG", cx.loads("LIBJPEGMINTURBO"))
            .when(cx.loads("MDI"), "-DDOWNLOAD_MDI_DEFAULT=OFF")
            .with_root(
                "EIGEN",
                "-DEIGEN3_INCLUDE_DIR={}/include/Eigen -DEigen3_DIR={}/share/eigen3/cmake",
            )
            .switches(&each("PKG_", &packages.join(" "), ""), true)
            .enable("BUILD_MPI", cx.has_toolchain_option("usempi"))
            .enable("BUILD_OMP PKG_OPENMP", cx.has_toolchain_option("openmp"))
            .when(
                may_tune_for_intel && !self.given.configopts.now(cx).contains("-DPKG_INTEL="),
                "$(grep -q GenuineIntel /proc/cpuinfo && echo -DPKG_INTEL=ON)",
            )
            .enable("ENABLE_TESTING", self.runs_tests(cx))
            .when(
                cx.loads("PYTHON"),
                format!(
                    "-DPYTHON_LIBRARY={}/{} -DPYTHON_INCLUDE_DIR={}",
                    python_has("LIBDIR"),
                    python_has("LDLIBRARY"),
                    python_has("INCLUDEPY")
                ),
            )
            // A host without the driver can link only against its stubs.
            .with_root(
                "CUDA",
                r#"-DCMAKE_EXE_LINKER_FLAGS="$LDFLAGS -Wl,-rpath-link,{}/lib64/stubs""#,
            );
        if let Some(fft) = fft {
            flags = flags.define("FFT", fft).define("FFT_PACK", "array");
        }
        let flags = self.accelerators(flags, cx, fft)?;
        // nvcc would get the host's libraries.
        after(
            when(cx.loads("CUDA"), "unset LIBS;"),
            cmake::configure_from(&self.given, cx, "cmake", &flags),
        )
    }

    fn test(&self, cx: &Context) -> Actions {
        if !self.runs_tests(cx) {
            return Ok(Vec::new());
        } else if self.given.test_cmd.is_some() {
            return make::test(&self.given, cx);
        }
        let without_gpu = cx.root_of("CUDA").map(|root| {
            format!("nvidia-smi -L || {{ skipped+='|{TESTS_FOR_GPUS}'; export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:{root}/lib64/stubs; }};")
        });
        only(command(&[
            &format!("{OVERSUBSCRIBE} skipped='{UNRELIABLE_TESTS}';"),
            &without_gpu.unwrap_or_default(),
            &self.given.pretestopts,
            r#"ctest --no-tests=error --output-on-failure -LE unstable -E "$skipped""#,
            &self.given.testopts,
        ]))
    }

    fn install(&self, cx: &Context) -> Actions {
        let top = &cx.source_dir;
        let mut more = [
            copies(
                cx,
                &each(&format!("{top}/"), "LICENSE examples potentials", ""),
                "",
            ),
            copies(cx, &format!("{top}/src/version.h"), "src"),
        ]
        .concat();
        let module = format!(
            r#"{} python {top}/python/install.py -p {top}/python/lammps -l "$PWD/liblammps.so" -v {top}/src/version.h -w "$PWD" -i "$packages""#,
            python::using(&self.given, cx, &cx.prefix)
        );
        more.extend((cx.loads("PYTHON") && date(cx) >= (2023, 8)).then(|| script(module)));
        then(make::install(&self.given, cx), more)
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let listed = self.sanity_check_test_inputs.join(" ");
        let launcher = format!("{OVERSUBSCRIBE} {}", cx.launch(2));
        let run = |name: &str| {
            let input = word(&format!("{}/examples/{name}/in.{name}", cx.prefix));
            let shell = joined(&[
                when(cx.has_toolchain_option("usempi"), &launcher),
                "lmp -in",
                &input,
            ]);
            Check::prints(
                &format!("command.example {name}"),
                &shell,
                "Total wall time",
            )
        };
        let mut commands = Vec::from_iter(
            if listed.is_empty() { EXAMPLES } else { &listed }
                .split(' ')
                .map(run),
        );
        commands.extend(
            cx.loads("PYTHON")
                .then(|| Check::command("python -c 'from lammps import lammps'")),
        );
        let commands = commands
            .into_iter()
            .map(|check| check.with_driver(cx.loads("CUDA").then_some("libcuda.so.1")));
        files("bin/lmp include/lammps/library.h lib/liblammps.so")
            .into_iter()
            .chain(commands)
            .collect()
    }
}

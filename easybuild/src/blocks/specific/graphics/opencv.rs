//! OpenCV, on the image libraries among its dependencies.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, ModuleEdit, word};

use crate::blocks::flags::Flags;
use crate::blocks::{
    block, cmake, copies, files, make, python, script, searched, since, steps, then, when,
};

/// Each dependency, CMake's name for it, and its library.
const LIBRARIES: [(&str, &str, &str); 6] = [
    ("JASPER", "JASPER", "jasper"),
    ("LIBJPEGMINTURBO", "JPEG", "jpeg"),
    ("LIBPNG", "PNG", "png"),
    ("LIBTIFF", "TIFF", "tiff"),
    ("LIBWEBP", "WEBP", "webp"),
    ("ZLIB", "ZLIB", "z"),
];

block!(OpenCv {
    cpu_dispatch: String = "NONE".into()
});

/// Intel's primitives come as a further source, which is left packed.
fn has_ipp(cx: &Context) -> bool {
    cfg!(target_arch = "x86_64")
        && cx
            .unpacked
            .iter()
            .any(|name| name.starts_with("ippicv") && name.ends_with(".tgz"))
}

impl Easyblock for OpenCv {
    steps!(build = make::build, test = cmake::test);

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (4, 0))?;
        let packages = format!(
            "-DOPENCV_PYTHON_INSTALL_PATH={}/{}",
            cx.prefix,
            python::site_packages(&self.given, cx)
        );
        let lapack = "-DLAPACK_IMPL=flexiblas -DLAPACK_LIBRARIES='{}/lib/libflexiblas.so;-lm;-ldl' \
            -DLAPACK_INCLUDE_DIR={}/include/flexiblas -DLAPACK_CBLAS_H=cblas.h -DLAPACK_LAPACKE_H=lapacke.h";
        let mut flags = Flags::new(&self.given, cx)
            .when(
                has_ipp(cx),
                format!("-DWITH_IPP=ON -DOPENCV_DOWNLOAD_PATH={}", cx.build_dir),
            )
            .switches(
                "BUILD_PYTHON_SUPPORT BUILD_NEW_PYTHON_SUPPORT",
                cx.loads("PYTHON"),
            )
            .when(cx.loads("PYTHON"), packages)
            .switch("WITH_CUDA", cx.loads("CUDA"))
            .switch("BUILD_PROTOBUF", !cx.loads("PROTOBUF"))
            .with_root("OPENEXR", "-DOPENEXR_ROOT={}")
            .enable("WITH_GTK_2_X", cx.loads("GTK2") && !cx.loads("GTK3"))
            .when(
                !cx.loads("GTK2") && !cx.loads("GTK3") && !cx.loads("GTKPLUS"),
                "-DWITH_GTK=OFF",
            )
            .with_root("FLEXIBLAS", when(cx.release() >= (4, 7), lapack))
            // It then takes the instructions that the toolchain's flags allow.
            .define("CPU_BASELINE", "DETECT")
            .when(
                !self.cpu_dispatch.is_empty(),
                format!("-DCPU_DISPATCH={}", word(&self.cpu_dispatch)),
            );
        for (package, name, library) in LIBRARIES {
            flags = flags.with_root(
                package,
                &format!(
                    "-D{name}_INCLUDE_DIR={{}}/include -D{name}_LIBRARY={{}}/lib/lib{library}.so"
                ),
            );
        }
        // CMake seeks its downloads under their sums.
        let as_download = format!(
            r#"cd {}; mkdir -p ippicv; for file in ippicv*.tgz; do cp "$file" "ippicv/$(md5sum < "$file" | cut -c-32)-$file"; done"#,
            cx.build_dir
        );
        then(
            Ok(Vec::from_iter(has_ipp(cx).then(|| script(as_download)))),
            cmake::configure_with(&self.given, cx, "", &flags)?,
        )
    }

    fn install(&self, cx: &Context) -> Actions {
        let primitives = when(
            has_ipp(cx),
            "3rdparty/ippicv/ippicv_lnx/icv/lib/intel64/libippicv.*",
        );
        then(
            make::install(&self.given, cx),
            copies(cx, primitives, "lib"),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let mut checks = files("bin/opencv_version bin/opencv_annotation lib/libopencv_core.so");
        checks.extend(
            cx.loads("PYTHON")
                .then(|| Check::command("python -c 'import cv2'")),
        );
        checks
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        [
            searched("CPATH", "include/opencv4"),
            searched("CLASSPATH", "share/OpenCV/java"),
        ]
        .concat()
    }
}

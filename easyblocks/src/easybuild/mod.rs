//! The blocks that easyconfigs name, with EasyBuild's parameters and commands.
//!
//! Their parameters are pieces of shell commands, and they install straight into the prefix.
//! [`crate::Context::build_dir`] is the folder that the archives unpack into.

mod cmake;
mod copying;
mod make;
mod meson;
mod modules;
mod parameters;
mod specific;

use crate::{Action, Check, Evidence, Registry, Run, generic};

pub(crate) fn register(registry: Registry) -> Registry {
    registry
        .with::<copying::Binary>("eb.Binary")
        .with::<modules::Bundle>("eb.Bundle")
        .with::<cmake::CMakeMake>("eb.CMakeMake")
        .with::<cmake::CMakeMakeCp>("eb.CMakeMakeCp")
        .with::<cmake::CMakeNinja>("eb.CMakeNinja")
        .with::<make::CmdCp>("eb.CmdCp")
        .with::<generic::Commands>("eb.Commands")
        .with::<make::ConfigureMake>("eb.ConfigureMake")
        .with::<make::MakeCp>("eb.MakeCp")
        .with::<meson::MesonNinja>("eb.MesonNinja")
        .with::<modules::ModuleRc>("eb.ModuleRC")
        .with::<copying::PackedBinary>("eb.PackedBinary")
        .with::<modules::SystemCompiler>("eb.SystemCompiler")
        .with::<modules::SystemCompiler>("eb.SystemCompilerGCC")
        .with::<modules::SystemMpi>("eb.SystemMPI")
        .with::<copying::Tarball>("eb.Tarball")
        .with::<modules::Bundle>("eb.Toolchain")
        .with::<specific::Bzip2>("eb.EB_bzip2")
        .with::<specific::Eigen>("eb.EB_Eigen")
}

/// Defines a block whose options are the shared [`parameters::Parameters`].
macro_rules! block {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
        #[serde(transparent)]
        #[schemars(inline)]
        pub(crate) struct $name(pub(super) super::parameters::Parameters);
    };
}
use block;

/// Defines methods of `Easyblock` as functions of the parameters. Rounds and checks follow suit.
macro_rules! steps {
    ($($step:ident = $function:path),* $(; sanity = $sanity:path)?) => {
        $(fn $step(&self, cx: &crate::Context) -> crate::Actions {
            $function(&self.0, cx)
        })*

        fn rounds(&self) -> usize {
            self.0.rounds()
        }

        $(fn sanity(&self, _: &crate::Context) -> Vec<crate::Check> {
            $sanity()
        })?
    };
}
use steps;

/// One shell command from its pieces.
fn command(pieces: &[&str]) -> Run {
    let given: Vec<&str> = pieces.iter().copied().filter(|piece| !piece.is_empty()).collect();
    Run::script(given.join(" "))
}

/// For an easyconfig that lists no paths of its own.
fn bin_and_lib() -> Vec<Check> {
    vec![Check::folder("bin"), Check::any_of(Evidence::Folder, &["lib".into(), "lib64".into()])]
}

/// The folder for an out-of-tree build. Easyconfigs refer to it by this name.
fn object_folder(cx: &crate::Context) -> String {
    let names = (0..).map(|n| if n == 0 { String::new() } else { format!("_{}", n - 1) });
    let mut names = names.map(|suffix| format!("easybuild_obj{suffix}/"));
    let unused = names.find(|name| !cx.unpacked.contains(name)).unwrap_or_default();
    format!("{}/{}", cx.build_dir, unused.trim_end_matches('/'))
}

fn only(run: Run) -> crate::Actions {
    Ok(vec![Action::Run(run)])
}

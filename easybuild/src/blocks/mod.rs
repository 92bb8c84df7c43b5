//! The blocks that easyconfigs name, with EasyBuild's parameters and commands.
//!
//! Their parameters are pieces of shell commands, and they install straight into the prefix.
//! [`Context::build_dir`] is the folder that the archives unpack into.

mod cargo;
mod cmake;
mod copying;
mod flags;
mod go;
mod imports;
mod julia;
mod make;
mod meson;
mod modules;
mod own_parameters;
mod parameters;
mod perl;
pub mod proofs;
mod python;
mod python_hybrids;
mod r_package;
mod scons;
#[cfg(test)]
mod snapshots;
mod specific;
mod tolerance;
mod toolchain;

use rbuild_easyblocks::{
    Action, Actions, Check, Commands, Context, Evidence, ModuleEdit, Registry, Run,
};

pub(crate) use cargo::GIT_CRATES;
use parameters::Parameters;

pub(crate) fn register(registry: Registry) -> Registry {
    specific::register(registry)
        .with::<copying::Binary>("eb.Binary")
        .with::<modules::Bundle>("eb.Bundle")
        .with::<cargo::Cargo>("eb.Cargo")
        .with::<cargo::CargoPythonBundle>("eb.CargoPythonBundle")
        .with::<cargo::CargoPythonPackage>("eb.CargoPythonPackage")
        .with::<cmake::CMakeMake>("eb.CMakeMake")
        .with::<cmake::CMakeMakeCp>("eb.CMakeMakeCp")
        .with::<cmake::CMakeNinja>("eb.CMakeNinja")
        .with::<python_hybrids::CMakePythonPackage>("eb.CMakePythonPackage")
        .with::<make::CmdCp>("eb.CmdCp")
        .with::<Commands>("eb.Commands")
        .with::<make::ConfigureMake>("eb.ConfigureMake")
        .with::<python_hybrids::ConfigureMakePythonPackage>("eb.ConfigureMakePythonPackage")
        .with::<go::GoPackage>("eb.GoPackage")
        .with::<julia::JuliaBundle>("eb.JuliaBundle")
        .with::<julia::JuliaPackage>("eb.JuliaPackage")
        .with::<make::MakeCp>("eb.MakeCp")
        .with::<meson::MesonNinja>("eb.MesonNinja")
        .with::<modules::ModuleRc>("eb.ModuleRC")
        .with::<copying::PackedBinary>("eb.PackedBinary")
        .with::<perl::PerlBundle>("eb.PerlBundle")
        .with::<perl::PerlModule>("eb.PerlModule")
        .with::<python::PythonBundle>("eb.PythonBundle")
        .with::<python::PythonPackage>("eb.PythonPackage")
        .with::<r_package::RPackage>("eb.RPackage")
        .with::<scons::SCons>("eb.SCons")
        .with::<modules::SystemCompiler>("eb.SystemCompiler")
        .with::<modules::SystemCompiler>("eb.SystemCompilerGCC")
        .with::<modules::SystemMpi>("eb.SystemMPI")
        .with::<copying::Tarball>("eb.Tarball")
        .with::<modules::Bundle>("eb.Toolchain")
}

/// Defines a block whose options are the shared [`parameters::Parameters`], and perhaps its own.
macro_rules! block {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
        #[serde(transparent)]
        #[schemars(inline)]
        pub(crate) struct $name {
            given: crate::blocks::parameters::Parameters,
        }
    };
    ($name:ident { $($(#[$meta:meta])* $field:ident: $type:ty = $default:expr),* $(,)? }) => {
        #[derive(Debug, schemars::JsonSchema)]
        #[schemars(inline)]
        pub(crate) struct $name {
            #[schemars(skip)]
            given: crate::blocks::parameters::Parameters,
            $($(#[$meta])* #[schemars(default)] $field: $type),*
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(options: D) -> Result<Self, D::Error> {
                const NAMES: &[&str] = &[$(crate::blocks::own_parameters::unescaped(stringify!($field))),*];
                let (given, of_block) = crate::blocks::own_parameters::split(options, NAMES)?;
                Ok(Self { given, $($field: of_block.get(stringify!($field))?.unwrap_or($default)),* })
            }
        }
    };
}
use block;

/// Defines methods of `Easyblock` as functions of the parameters and the context. Write
/// `test = function` for one, and `make::{build, test}` for those that a module has by these names.
macro_rules! forward {
    ($from:ident::{$($same:ident),*} $(, $method:ident = $function:path)*) => {
        crate::blocks::forward!($($same = $from::$same),* $(, $method = $function)*);
    };
    ($($method:ident = $function:path),*) => {
        $(crate::blocks::forward!(@$method $function);)*
    };
    (@environment $function:path) => {
        crate::blocks::forward!(@environment $function => Vec<(String, String)>);
    };
    (@sanity $function:path) => {
        crate::blocks::forward!(@sanity $function => Vec<rbuild_easyblocks::Check>);
    };
    (@module $function:path) => {
        crate::blocks::forward!(@module $function => Vec<rbuild_easyblocks::ModuleEdit>);
    };
    (@$step:ident $function:path) => {
        crate::blocks::forward!(@$step $function => rbuild_easyblocks::Actions);
    };
    (@$method:ident $function:path => $result:ty) => {
        fn $method(&self, cx: &rbuild_easyblocks::Context) -> $result {
            $function(&self.given, cx)
        }
    };
}
use forward;

/// Declares the steps of a block that has a round for each entry in a list such as `configopts`.
macro_rules! steps {
    ($($methods:tt)*) => {
        crate::blocks::forward!($($methods)*);

        fn rounds(&self) -> usize {
            self.given.rounds()
        }
    };
}
use steps;

/// Shell text from those of the pieces that are not empty.
fn joined(pieces: &[&str]) -> String {
    pieces
        .iter()
        .copied()
        .filter(|piece| !piece.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// One shell command from its pieces.
fn command(pieces: &[&str]) -> Run {
    Run::script(joined(pieces))
}

/// Some actions, then more.
fn then(first: Actions, more: impl IntoIterator<Item = Action>) -> Actions {
    Ok(first?.into_iter().chain(more).collect())
}

fn only(run: Run) -> Actions {
    Ok(vec![Action::Run(run)])
}

fn nothing(_: &Parameters, _: &Context) -> Actions {
    Ok(Vec::new())
}

fn no_checks(_: &Parameters, _: &Context) -> Vec<Check> {
    Vec::new()
}

/// The piece of a command, or none.
fn when(is_wanted: bool, piece: &str) -> &str {
    if is_wanted { piece } else { "" }
}

/// Links `name` in a folder of the install to `target`, unless it is there.
fn alias(cx: &Context, folder: &str, name: &str, target: &str) -> Action {
    let path = format!("{}/{folder}/{name}", cx.prefix);
    let link = Run::new("ln").args(["-s", target, &path]);
    link.unless_exists(path).into()
}

/// Shell commands, which stop at the first failure.
fn script(text: impl Into<String>) -> Action {
    Run::shell(text).into()
}

/// Changes a file with `sed` and extended regular expressions.
fn edit(file: &str, commands: &str) -> Action {
    Run::new("sed").args(["-i", "-E", commands, file]).into()
}

/// Copies what matches each of the patterns, which spaces part, into a folder of the install.
fn copies(cx: &Context, patterns: &str, folder: &str) -> Vec<Action> {
    let into = format!("{}/{folder}", cx.prefix);
    let copy = |pattern: &str| Action::Copy {
        pattern: pattern.into(),
        into: into.clone(),
    };
    patterns.split_whitespace().map(copy).collect()
}

/// Puts folders of the install on each of the search paths. Spaces part the names in both lists.
fn searched(variables: &str, folders: &str) -> Vec<ModuleEdit> {
    let on = |variable| {
        folders
            .split_whitespace()
            .map(move |folder| ModuleEdit::search(variable, folder))
    };
    variables.split_whitespace().flat_map(on).collect()
}

/// Puts these folders on the search paths, in place of the usual ones.
fn searched_instead(variables: &str, folders: &str) -> Vec<ModuleEdit> {
    variables
        .split_whitespace()
        .map(ModuleEdit::omit)
        .chain(searched(variables, folders))
        .collect()
}

/// Each of the names, which spaces part, between two texts.
fn each(before: &str, names: &str, after: &str) -> String {
    Vec::from_iter(
        names
            .split_whitespace()
            .map(|name| format!("{before}{name}{after}")),
    )
    .join(" ")
}

/// Refuses a release that is built in another way.
fn since(cx: &Context, oldest: (u32, u32)) -> Result<(), String> {
    let (major, minor) = oldest;
    if cx.release() < oldest {
        Err(format!("{} before {major}.{minor}", cx.name))
    } else {
        Ok(())
    }
}

fn variables<const N: usize>(pairs: [(&str, &str); N]) -> Vec<(String, String)> {
    let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    given
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// A check for each of the paths, which spaces part.
fn files(paths: &str) -> Vec<Check> {
    paths.split_whitespace().map(Check::file).collect()
}

/// For an easyconfig that lists no paths of its own.
fn bin_and_lib(_: &Parameters, _: &Context) -> Vec<Check> {
    vec![
        Check::folder("bin"),
        Check::any_of(Evidence::Folder, &["lib".into(), "lib64".into()]),
    ]
}

/// The folder for an out-of-tree build. Easyconfigs refer to it by this name.
fn object_folder(cx: &Context) -> String {
    let names = (0..).map(|n| {
        if n == 0 {
            String::new()
        } else {
            format!("_{}", n - 1)
        }
    });
    let mut names = names.map(|suffix| format!("easybuild_obj{suffix}/"));
    let unused = names
        .find(|name| !cx.unpacked.contains(name))
        .unwrap_or_default();
    format!("{}/{}", cx.build_dir, unused.trim_end_matches('/'))
}

//! Blocks for software that comes ready to run.

use rbuild_easyblocks::{Action, Actions, Context, Easyblock, ModuleEdit, Nature, Transfer};

use super::parameters::{InstallType, Parameters};
use super::{bin_and_lib, block, command, steps};

block!(Tarball);
block!(Binary);
block!(PackedBinary);

impl Easyblock for Tarball {
    steps!(install = install_tarball, sanity = bin_and_lib);

    fn nature(&self) -> Nature {
        Nature::Prebuilt
    }
}

impl Easyblock for Binary {
    steps!(
        install = install_binary,
        sanity = bin_and_lib,
        module = program_folders
    );

    fn unpacks(&self, _: &str) -> bool {
        self.given.extract_sources
    }

    fn nature(&self) -> Nature {
        Nature::Prebuilt
    }
}

impl Easyblock for PackedBinary {
    steps!(
        install = install_each_folder,
        sanity = bin_and_lib,
        module = program_folders
    );

    fn nature(&self) -> Nature {
        Nature::Prebuilt
    }
}

fn program_folders(given: &Parameters, _: &Context) -> Vec<ModuleEdit> {
    let top = [String::new()];
    let folders = given
        .prepend_to_path
        .as_ref()
        .map_or(&top[..], |folders| folders.all());
    folders
        .iter()
        .map(|folder| ModuleEdit::search("PATH", folder))
        .collect()
}

/// Copies `path` to `into/name`. A folder's content joins what is there.
fn copy(given: &Parameters, path: &str, into: String, name: &str) -> Action {
    let mut files = Transfer::new("", vec![path.into()], into);
    files.name = Some(name.into());
    files.follows_links = given.follows_links();
    Action::Transfer(files)
}

pub(super) fn install_tarball(given: &Parameters, cx: &Context) -> Actions {
    let parts = given
        .preinstallopts
        .now(cx)
        .split("&&")
        .chain(given.preinstall_cmd.as_deref());
    let parts: Vec<&str> = parts.filter(|part| !part.trim().is_empty()).collect();
    let before = (!parts.is_empty()).then(|| command(&[&parts.join("&&")]).into());
    let is_inner = given.install_type == Some(InstallType::Subdir);
    let name = if is_inner {
        cx.name.to_lowercase()
    } else {
        String::new()
    };
    Ok(before
        .into_iter()
        .chain([copy(given, &cx.source_dir, cx.prefix.clone(), &name)])
        .collect())
}

fn install_binary(given: &Parameters, cx: &Context) -> Actions {
    install_from(given, cx, &cx.source_dir)
}

fn install_from(given: &Parameters, cx: &Context, folder: &str) -> Actions {
    let commands = match (&given.install_cmd, &given.install_cmds) {
        (None, None) => return Ok(vec![copy(given, folder, cx.prefix.clone(), "")]),
        (Some(_), Some(_)) => return Err("both install_cmd and install_cmds; keep one".into()),
        (Some(one), None) => std::slice::from_ref(one),
        (None, Some(several)) => several,
    };
    let before = given.preinstallopts.now(cx);
    let after = given.installopts.now(cx);
    Ok(commands
        .iter()
        .map(|each| command(&[before, each, after]).into())
        .collect())
}

pub(super) fn install_each_folder(given: &Parameters, cx: &Context) -> Actions {
    let mut actions = vec![Action::Enter(cx.build_dir.clone())];
    for name in &cx.unpacked {
        let path = format!("{}/{}", cx.build_dir, name.trim_end_matches('/'));
        if name.ends_with('/') {
            actions.extend(install_from(given, cx, &path)?);
        } else {
            actions.push(copy(given, &path, cx.prefix.clone(), name));
        }
    }
    Ok(actions)
}

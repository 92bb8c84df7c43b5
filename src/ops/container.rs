//! `rbuild container`: the definition of an image with the stack that a build would give here.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use rbuild_easyblocks::word;
use rbuild_model::environment::is_system_prefix;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_plan::plan::{Goal, Item, Plan};
use rbuild_plan::recipe::Tweak;
use rbuild_plan::tree::Tree;
use serde::Serialize;

use super::{Workspace, editing};
use crate::container::{self, Definition, ImageFormat};
use crate::output::{Answer, print_aside};
use crate::stack::lock;

pub struct ImageRequest<'a> {
    pub format: ImageFormat,
    pub folder: &'a Path,
    pub base: Option<&'a str>,
    pub packages: &'a [String],
}

#[derive(Serialize)]
pub struct Defined {
    definition: PathBuf,
    base: String,
    modules: Vec<String>,
}

impl Answer for Defined {}

/// A workspace with this one's choices, for a tree in which nothing is installed and nothing can be adopted.
fn for_empty_tree(ws: &Workspace, scratch: &Path) -> Result<Workspace> {
    let mut empty = ws.clone();
    let settings = &mut empty.settings;
    settings.installpath = scratch.into();
    settings.software = scratch.join("software");
    settings.modules = scratch.join("modules");
    empty.tree = Tree::new(settings).alone();
    empty.pin_choices_of(&ws.plan(Goal::Install)?);
    Ok(empty)
}

fn base_for(plan: &Plan, given: Option<&str>) -> Result<String> {
    let externals = plan
        .items
        .iter()
        .filter_map(|item| item.package.facts().err());
    let is_set_up = |external: &rbuild_model::receipt::External| {
        *external.name == *"GCC" && external.prefix.as_deref().is_some_and(is_system_prefix)
    };
    let needed = Vec::from_iter(
        externals
            .filter(|external| !is_set_up(external))
            .map(|external| external.label()),
    );
    match given {
        Some(base)
            if base.contains(|c: char| c.is_whitespace() || c.is_control()) || base.is_empty() =>
        {
            Err(Error::request(format!("{base:?} is no image")).about("--base"))
        }
        Some(base) => Ok(base.into()),
        None if !needed.is_empty() => Err(Error::request(format!(
            "the stack takes {} from the host",
            needed.join(", ")
        ))
        .help("name an image that has them with --base")),
        None => container::base_like_this_host().ok_or_else(|| {
            Error::request("no image is known to be like this host").help("name one with --base")
        }),
    }
}

fn check(ws: &Workspace, plan: &Plan) -> Result<()> {
    if ws.asked.tweak != Tweak::default() || ws.cell.host_group.is_some() {
        let error = Error::request("a container takes neither --try-* nor --host-group");
        return Err(
            error.help("`rbuild bump` writes a changed recipe, and --optarch chooses the CPU")
        );
    }
    let needs_tool = |item: &&Item| item.spec().is_some_and(|spec| spec.needs_tool());
    if let Some(item) = plan.items.iter().find(needs_tool) {
        let hand_over = item.spec().and_then(|spec| spec.hand_over.as_ref());
        let how = hand_over.map_or("shaped by the site's code for EasyBuild".into(), |by| {
            format!("built by {}", by.who_and_why())
        });
        let error = Error::request(format!("{} is {how}", item.package.label()));
        return Err(
            error.help("the image has no EasyBuild; `eb --containerize` makes one that does")
        );
    }
    plan.check_buildable()
}

pub fn write(ws: &Workspace, request: &ImageRequest) -> Result<Defined> {
    let scratch = files::scratch()?;
    let empty = for_empty_tree(ws, scratch.path())?;
    let plan = empty.plan(Goal::Install)?;
    check(ws, &plan)?;
    let of_recipes = plan
        .items
        .iter()
        .filter_map(|item| item.spec())
        .flat_map(|spec| &spec.os_dependencies);
    let packages = IndexSet::<_>::from_iter(
        of_recipes
            .map(|names| names.join("|"))
            .chain(request.packages.iter().cloned()),
    );
    if let Some(odd) = packages
        .iter()
        .find(|package| package.starts_with('-') || package.contains(char::is_control))
    {
        return Err(Error::request(format!("{odd:?} is no package's name")));
    }
    let base = base_for(&plan, request.base)?;
    let packages = Vec::from_iter(packages);
    let definition = Definition {
        format: request.format,
        base: &base,
        packages: &packages,
    };
    let path = request.folder.join(definition.file_name());
    let context = request.folder.join("context");
    editing::refuse_to_replace(ws, &path)?;
    if files::has_entries(&context) && !context.join("stack.lock").exists() {
        return Err(
            Error::request(format!("rbuild did not write {}", context.display()))
                .help("choose another --output"),
        );
    }
    editing::refuse_to_replace(ws, &context)?;
    if !ws.asked.dry_run {
        files::create_folder(request.folder)?;
        let draft = files::scratch_in(request.folder, ".rbuild-")?;
        let flags = Vec::from_iter(
            ws.asked
                .variants
                .iter()
                .map(ToString::to_string)
                .reduce(|all, list| format!("{all},{list}"))
                .map(|variant| format!("--variant={variant}")),
        );
        container::write_context(&plan, &flags, &ws.settings, draft.path())?;
        lock::write(
            &draft.path().join("stack.lock"),
            vec![empty.as_locked()?.without_externals(None)],
        )?;
        let sharing = ws.settings.sharing;
        if container::is_confidential(&plan, draft.path())? {
            print_aside(
                "note: the context has licensed sources or a password, so only you and the tree's administrators can read it",
            );
            sharing.for_administrators().apply_under(draft.path())?;
        } else {
            sharing.apply_under(draft.path())?;
        }
        files::remove(&context).and_then(|()| files::rename(&draft.keep(), &context))?;
    }
    editing::save(ws, &path, definition.text())?;
    if plan.mpis_to_build().next().is_some()
        && !files::has_entries(&context.join("probes"))
        && !ws.asked.dry_run
    {
        print_aside(
            "warning: the image will need cargo and libclang to check its MPI; build an MPI here first, and rbuild adds its compiled probe",
        );
    }
    ws.asked.printer.remark(format!(
        "build it with: cd {} && {}",
        word(&request.folder.to_string_lossy()),
        definition.build_command()
    ));
    let modules = plan
        .items
        .iter()
        .filter(|item| item.spec().is_some())
        .map(|item| item.package.label())
        .collect();
    Ok(Defined {
        definition: path,
        base,
        modules,
    })
}

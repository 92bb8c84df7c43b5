//! The parameters and steps of an easyconfig that its block lacks.

use rbuild_easyblocks::{Context, Easyblock, Registry};
use rbuild_model::spec::late::Bindings;
use rbuild_model::spec::{Dialect, EASYBUILD, ModuleCalls, PartId, Spec};
use rbuild_plan::recipe::Gap;
use serde_json::json;

/// The parts have one block and the same options.
pub fn of_parts(spec: &Spec, alike: &[PartId], easyblocks: &Registry) -> Vec<Gap> {
    let first = alike.first().map(|&id| spec.part(id));
    let Some(first) = first.filter(|part| part.dialect != Dialect::Native) else {
        return Vec::new();
    };
    let name = first.block();
    let options = &first.options;
    let block = easyblocks.create(&name, options).and_then(Result::ok);
    let mut gaps = Vec::new();
    for (key, value) in options.as_object().into_iter().flatten() {
        match (&**key, options["exts_defaultclass"].as_str()) {
            ("exts_list", Some(default)) if !easyblocks.has(&format!("{EASYBUILD}.{default}")) => {
                gaps.push(Gap::Easyblock(default.into()));
            }
            // `exts_list` speaks for the other parameters about extensions.
            _ if block.is_some() || (key.starts_with("exts_") && key != "exts_list") => {}
            _ if !easyblocks.may_take(&name, key) => gaps.push(Gap::Parameter(key.clone())),
            _ => {
                let value = Bindings::default().value(value);
                let fault = easyblocks
                    .create(&name, &json!({ key: value }))
                    .and_then(Result::err);
                gaps.extend(
                    fault.map(|fault| {
                        Gap::Other(format!("the value of `{key}`: {}", fault.inner()))
                    }),
                );
            }
        }
    }
    for &id in alike {
        gaps.extend(of_module_calls(spec.part(id)));
        gaps.extend(block.iter().flat_map(|block| of_steps(spec, id, &**block)));
    }
    gaps
}

fn of_module_calls(part: &Spec) -> Option<Gap> {
    let calls_module = |text: &String| ModuleCalls::in_text(text) != ModuleCalls::None;
    let what = if ModuleCalls::of(part) == ModuleCalls::NeedingState {
        "a `module` command that can unload a dependency"
    } else if part.sanity.commands.iter().any(calls_module) {
        "a `module` command in sanity checks"
    } else {
        return None;
    };
    Some(Gap::Other(what.into()))
}

fn of_steps(spec: &Spec, id: PartId, block: &dyn Easyblock) -> Vec<Gap> {
    let part = spec.part(id);
    let mut cx = Context::default();
    cx.name = part.true_name().into();
    cx.version = part.version.to_string();
    let steps = [
        block.configure(&cx),
        block.build(&cx),
        block.test(&cx),
        block.install(&cx),
    ];
    let problems = steps.into_iter().filter_map(Result::err);
    let mut gaps =
        Vec::from_iter(problems.map(|problem| Gap::Other(Bindings::default().text(&problem))));
    if block.rounds() > 1 && (!spec.components.is_empty() || id != PartId::Main) {
        let what =
            "a list of options for each round, together with `components` or in an extension";
        gaps.push(Gap::Other(what.into()));
    }
    gaps
}

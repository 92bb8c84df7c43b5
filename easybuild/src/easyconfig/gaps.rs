//! The parameters and steps of an easyconfig that its block lacks.

use rbuild_easyblocks::{Context, Registry};
use rbuild_model::spec::late::Bindings;
use rbuild_model::spec::{Dialect, EASYBUILD, ModuleCalls, PartId, Spec};
use rbuild_plan::recipe::Gap;
use serde_json::json;

pub fn of_part(spec: &Spec, id: PartId, easyblocks: &Registry) -> Vec<Gap> {
    let part = spec.part(id);
    if part.dialect == Dialect::Native {
        return Vec::new();
    }
    let name = part.block();
    let options = &part.options;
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
    let mut in_checks = part
        .sanity
        .commands
        .iter()
        .map(|text| ModuleCalls::in_text(text));
    if ModuleCalls::of(part) == ModuleCalls::NeedingState {
        gaps.push(Gap::Other(
            "a `module` command that can unload a dependency".into(),
        ));
    } else if in_checks.any(|calls| calls != ModuleCalls::None) {
        gaps.push(Gap::Other("a `module` command in sanity checks".into()));
    }
    let Some(block) = block else { return gaps };
    let mut cx = Context::default();
    cx.name = part.true_name().into();
    cx.version = part.version.to_string();
    let steps = [
        block.configure(&cx),
        block.build(&cx),
        block.test(&cx),
        block.install(&cx),
    ];
    gaps.extend(
        steps
            .into_iter()
            .filter_map(Result::err)
            .map(|problem| Gap::Other(Bindings::default().text(&problem))),
    );
    if block.rounds() > 1 && (!spec.components.is_empty() || id != PartId::Main) {
        let what =
            "a list of options for each round, together with `components` or in an extension";
        gaps.push(Gap::Other(what.into()));
    }
    gaps
}

//! Random input for the parsers that rbuild implements itself, and properties of what it quotes.
//! `PROPTEST_CASES=100000 cargo test --lib fuzz` searches for longer.

use std::process::Command;

use proptest::prelude::*;
use rbuild_easyblocks::{Registry, Run};
use rbuild_model::spec::{Range, Version};
use rbuild_plan::recipe;
use rbuild_plan::settings::{Layer, Settings};
use rbuild_probe::workload::Workload;

use crate::process::Identity;
use crate::secrets;

const RECIPE: &str = include_str!("../easyconfigs/OpenMPI-5.0.10.toml");

const EASYCONFIG: &str =
    include_str!("../tests/fixtures/easyconfigs/everything-1.2.3-GCCcore-12.2.0.eb");

/// An easyconfig that loads also has to convert.
fn load(file: &str, text: &str) -> rbuild_model::error::Result<()> {
    let settings = Settings::from_layer(Layer {
        prefix: Some("/apps".into()),
        ..Layer::default()
    })?;
    let site = recipe::Site::new(&settings, crate::abilities(Registry::builtin()));
    let loaded = recipe::load_text(recipe::Origin::File(file.into()), text, &site)?;
    if file.ends_with(".eb") {
        rbuild_easybuild::convert(&loaded, &site).map(drop)
    } else {
        Ok(())
    }
}

#[test]
fn braces_in_a_components_name_convert() {
    assert!(EASYCONFIG.contains("Second::Part"));
    load(
        "r.eb",
        &EASYCONFIG.replace("Second::Part", "S{{econd::Part"),
    )
    .unwrap();
}

fn version() -> impl Strategy<Value = Version> {
    "[0-2]([.-]?([0-2]{1,2}|a|b|rc|RC|dev|x)){0,4}".prop_map(|text| text.parse().unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn versions_are_in_a_total_order_that_ranges_agree_with(a in version(), b in version(), c in version()) {
        prop_assert_eq!(a.cmp(&b), b.cmp(&a).reverse());
        prop_assert!(!(a <= b && b <= c) || a <= c);
        let holds = |operator: &str| format!("{operator}{b}").parse::<Range>().unwrap().contains(&a);
        prop_assert_eq!([holds("<"), holds("=="), holds(">")].iter().filter(|&&held| held).count(), 1);
        prop_assert!((!holds("<") || a < b) && (!holds(">") || a > b));
    }

    #[test]
    fn a_range_that_parses_prints_as_itself(text in "[0-9a.<>=!*, é]{0,12}") {
        if let Ok(range) = text.parse::<Range>() {
            prop_assert_eq!(range.to_string().parse(), Ok(range));
        }
    }

    #[test]
    fn a_damaged_recipe_loads_or_gives_a_printable_error_with_its_place(
        edits in prop::collection::vec((0..RECIPE.len(), 0..12_usize, r#"[]\[{}%="'.,a1\né|]{0,4}|\{\{ [a-z.|( ]{0,9} \}\}"#), 1..4),
    ) {
        let mut text: Vec<char> = RECIPE.chars().collect();
        for (at, length, new) in edits {
            text.splice(at.min(text.len())..(at + length).min(text.len()), new.chars());
        }
        if let Err(error) = load("r.toml", &String::from_iter(text)) {
            prop_assert!(error.location.is_some() && error.to_string().contains("r.toml"), "{error}");
        }
    }

    #[test]
    fn a_damaged_easyconfig_loads_and_converts_or_gives_an_error_with_its_place(
        edits in prop::collection::vec((0..EASYCONFIG.len(), 0..6_usize, r#"[]\[{}()%='.,a1é/$]{0,3}|%\([a-z_]{0,8}\)s|None|\\0|\{\{"#), 1..3),
    ) {
        let mut text: Vec<char> = EASYCONFIG.chars().collect();
        for (at, length, new) in edits {
            text.splice(at.min(text.len())..(at + length).min(text.len()), new.chars());
        }
        if let Err(error) = load("r.eb", &String::from_iter(text)) {
            prop_assert!(error.location.is_some() && error.to_string().contains("r.eb"), "{error}");
        }
    }

    #[test]
    fn a_pattern_that_parses_fits_its_arrays(pattern in "(UNIFORM:|MS1:|LAPLACIAN:)?(([0-9]{1,2}|NR|9{19}|)[:,]){0,4}[0-9]") {
        if let Ok(workload) = Workload::from_json(&serde_json::json!({ "pattern": pattern, "count": 3 })) {
            let (from, to) = workload.sides();
            prop_assert!(from.offsets.iter().all(|offset| offset + 2 * from.delta < from.elements()));
            prop_assert_eq!(from.offsets.len(), to.elements());
        }
    }

    #[test]
    fn a_holder_that_parses_prints_as_itself(text in "[a@1é-]{0,12}") {
        if let Some(identity) = Identity::parse(&text) {
            prop_assert_eq!(Identity::parse(&identity.to_string()), Some(identity));
        }
    }

    #[test]
    fn a_password_is_hidden_in_any_text(before in ".{0,9}", password in "[a-z@:é%]{0,9}", after in ".{0,9}") {
        let text = format!("{before} https://me:SECRET{password}@host/{after}");
        prop_assert!(!secrets::hide(&text).contains("SECRET"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_printed_command_gives_bash_the_same_words(words in prop::collection::vec("[ -~\n\té]{0,12}", 1..6)) {
        let printed = Run::new("printf").arg("%s\\0").args(&words).to_string();
        let output = Command::new("bash").args(["-c", &printed]).output().unwrap();
        prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), words.join("\0") + "\0");
    }
}

//! The JSON Schema that editors use to complete and check recipes.

use rbuild_easyblocks::Registry;
use rbuild_model::recipe_file::RecipeFile;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

/// The schema of a recipe, whose `options` follow from its `easyblock`.
pub fn schema(easyblocks: &Registry) -> Value {
    let mut generator = SchemaSettings::draft07().into_generator();
    let options_by_block: Vec<Value> = easyblocks
        .schemas(&mut generator)
        .into_iter()
        .map(|(name, options)| {
            let in_variants = json!({ "additionalProperties": { "properties": { "options": options } } });
            json!({
                "if": { "properties": { "easyblock": { "const": name } }, "required": ["easyblock"] },
                "then": { "properties": { "options": options, "variants": in_variants } },
            })
        })
        .collect();
    let mut schema = generator.into_root_schema_for::<RecipeFile>().to_value();
    schema["title"] = "rbuild recipe".into();
    let known: Vec<&str> = easyblocks.names().collect();
    // A recipe with any of EasyBuild's blocks can be planned.
    schema["properties"]["easyblock"]["anyOf"] =
        json!([{ "enum": known }, { "pattern": "^eb(\\.|$)" }]);
    // A recipe that extends another has what it leaves out from there.
    let required = schema
        .as_object_mut()
        .and_then(|all| all.shift_remove("required"));
    schema["anyOf"] = json!([{ "required": required }, { "required": ["extends"] }]);
    schema["allOf"] = options_by_block.into();
    schema
}

//! A CycloneDX 1.6 bill of materials: each install with its sources, and the externals that it uses.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rbuild_model::receipt::{Receipt, Target};
use rbuild_model::spec::{ModuleName, Source};
use rbuild_plan::tree::Linked;
use serde_json::{Value, json};

use super::{Report, identifiers};
use crate::fetch::without_secrets;

const IN_URL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}')
    .add(b'[')
    .add(b']');

fn public_url(url: &str) -> String {
    utf8_percent_encode(&without_secrets(url.trim()), IN_URL).to_string()
}

fn link(kind: &str, url: &str) -> Value {
    json!({ "type": kind, "url": public_url(url) })
}

fn component(
    reference: &str,
    name: &str,
    version: &str,
    properties: &[(&str, Option<String>)],
) -> Value {
    let properties = properties.iter().filter_map(|(name, value)| {
        Some(json!({ "name": format!("rbuild:{name}"), "value": value.as_ref()? }))
    });
    json!({
        "type": "library",
        "bom-ref": reference,
        "name": name,
        "version": version,
        "purl": identifiers::generic_purl(name, version),
        "cpe": identifiers::cpe(name, version),
        "properties": properties.collect::<Vec<_>>(),
    })
}

/// The hash is that of the file that was built, so a repack is named in place of the release's URL.
fn sources(receipt: &Receipt) -> impl Iterator<Item = Value> {
    receipt.spec.parts().flat_map(|part| &part.sources).zip(&receipt.sources).map(|(source, used)| match source {
        Source::Git(git) => json!({ "type": "vcs", "url": public_url(&git.repository), "comment": format!("commit {}", git.commit) }),
        Source::Folder(folder) => json!({ "type": "source-distribution", "url": public_url(&folder.path), "comment": "a folder beside the recipe" }),
        Source::Archive(archive) => {
            let url = archive.urls.first().filter(|_| archive.local_name().ends_with(&used.file));
            let mut reference = link("source-distribution", url.map_or(&used.file, |url| url));
            reference["hashes"] = json!([{ "alg": "SHA-256", "content": used.sha256 }]);
            reference
        }
    })
}

/// Its extensions and components, and the packages that pip has chosen for it.
fn contents(receipt: &Receipt) -> Vec<Value> {
    let entry = |name: &str, version: &str, purl: String| json!({ "type": "library", "name": name, "version": version, "purl": purl });
    let parts = receipt.spec.parts().skip(1);
    let parts =
        parts.map(|part| entry(part.true_name(), &part.version, identifiers::purl_of(part)));
    let lists = receipt
        .resolution
        .iter()
        .flat_map(|resolution| &resolution.0);
    let lines = lists
        .filter(|(list, _)| !list.starts_with("build/"))
        .flat_map(|(_, lines)| lines);
    let resolved = lines.filter_map(|line| {
        let (name, version) = line.split_whitespace().next()?.split_once("==")?;
        Some(entry(name, version, identifiers::pypi_purl(name, version)))
    });
    indexmap::IndexSet::<_>::from_iter(parts.chain(resolved))
        .into_iter()
        .collect()
}

pub fn document(report: &Report) -> Value {
    let mut components = IndexMap::new();
    let mut graph = Vec::new();
    for (row, receipt) in report
        .rows
        .iter()
        .filter_map(|row| Some((row, row.receipt.as_ref()?)))
    {
        let group = row
            .host_group
            .as_ref()
            .map(|name| format!("{name}:"))
            .unwrap_or_default();
        let reference = |module: &str| format!("{group}{module}");
        let spec = &receipt.spec;
        let reference_of_install = reference(&row.module);
        let mut needs = BTreeSet::new();
        let mut facts = vec![
            ("module", Some(row.module.clone())),
            ("host-group", row.host_group.clone()),
            (
                "built-by",
                spec.hand_over
                    .as_ref()
                    .map(|reference_of_install| reference_of_install.tool.clone()),
            ),
            ("inputs", Some(receipt.inputs.hash())),
        ];
        let patches = spec.parts().flat_map(|part| &part.patches);
        facts.extend(patches.map(|patch| ("patch", Some(patch.file.to_string()))));
        let mut entry = component(&reference_of_install, &spec.name, &spec.version, &facts);
        let homepage = spec.homepage.split_whitespace().next();
        let homepage = homepage
            .filter(|url| url.starts_with("http"))
            .map(|url| link("website", url));
        entry["purl"] = identifiers::purl_of(spec).into();
        if let inner @ [_, ..] = &contents(receipt)[..] {
            entry["components"] = inner.into();
        }
        entry["description"] = spec.description.trim().into();
        if let Some(licence) = &spec.licence {
            entry["licenses"] = json!([{ "expression": licence }]);
        }
        entry["externalReferences"] = homepage.into_iter().chain(sources(receipt)).collect();
        components.insert(reference_of_install.clone(), entry);
        for dependency in &receipt.dependencies {
            needs.insert(match &dependency.target {
                Target::Module(module) => reference(&module.to_string()),
                Target::External(external) => {
                    let name = reference(&external.label());
                    let place = external
                        .prefix
                        .as_ref()
                        .map(|prefix| prefix.display().to_string());
                    let facts = [("external", place.or(external.module.clone()))];
                    components.entry(name.clone()).or_insert_with(|| {
                        component(&name, &external.name, &external.version, &facts)
                    });
                    name
                }
            });
        }
        graph.push((reference_of_install, needs));
    }
    for ((group, module), Linked { text, needs }) in &report.others {
        let reference = |module: &ModuleName| {
            group
                .iter()
                .fold(module.to_string(), |name, group| format!("{group}:{name}"))
        };
        let reference_of_module = reference(module);
        if graph.iter().all(|(known, _)| *known != reference_of_module) {
            let facts = [
                ("module", Some(module.to_string())),
                ("external", Some(text.file.display().to_string())),
                ("built-by", Some(text.writer.into())),
            ];
            components.insert(
                reference_of_module.clone(),
                component(&reference_of_module, &module.name, &text.version, &facts),
            );
            graph.push((reference_of_module, needs.iter().map(reference).collect()));
        }
    }
    let edges = graph.iter().map(|(dependent, needs)| {
        json!({ "ref": dependent, "dependsOn": needs.iter().filter(|name| components.contains_key(*name)).collect::<Vec<_>>() })
    });
    let tool =
        json!({ "type": "application", "name": "rbuild", "version": env!("CARGO_PKG_VERSION") });
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": { "timestamp": rbuild_model::files::timestamp(), "tools": { "components": [tool] } },
        "components": components.values().collect::<Vec<_>>(),
        "dependencies": edges.collect::<Vec<_>>(),
    })
}

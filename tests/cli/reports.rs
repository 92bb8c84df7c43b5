//! `rbuild report`, read by an XML parser, CycloneDX's own validator, a Markdown parser and Chromium.

use serde_json::Value;

use crate::site::{Ran, Site};

const ODD: &str =
    "</pre><script>document.title='ran'</script> ``` <img src=x> | @someone ]]> &amp;";

/// On two groups: `lib` passes with a flaky test, `broken` fails, and `top` is skipped.
fn site_with_results() -> Site {
    let site = Site::new();
    site.configure("externals.vendor = { prefix = '/usr', version = '3+x' }\n[host-groups.one]\n[host-groups.two]\n[host-groups.none]\nhosts = []");
    let rest = format!(
        "description = \"{ODD}\"\nhomepage = 'https://example.org/a|b'\ndependencies.vendor = '*'\noptions.test = ['check']\nbuild.flaky-tests = ['<b>shaky']\n\
         benchmarks.rate = {{ command = 'echo 42', figures.rate = {{ pattern = '(\\d+)', unit = '<i>MB/s', better = 'higher' }} }}"
    );
    site.made(
        "lib/1",
        &[],
        "true",
        "install -D Makefile $(D)/file\ncheck:\n\t@echo 'FAIL: <b>shaky'; false",
        &rest,
    );
    site.write("odd", format!("{ODD}\u{1b}[31m\u{1}\n"));
    site.scripted(
        "broken/1",
        &format!("cat {}; false", site.text("odd")),
        "dependencies.lib = '1'",
    );
    site.bundle("top/1", "dependencies.broken = '1'");
    site.rbuild("top-1.toml --host-group * --keep-going")
        .exits(1);
    site.rbuild("bench lib-1.toml --host-group * --repeats 2")
        .ok();
    site
}

fn python(site: &Site, script: &str) -> Ran {
    Ran::of(
        site.command(concat!(env!("CARGO_TARGET_TMPDIR"), "/readers/bin/python"))
            .args(["-c", script]),
    )
}

#[test]
fn markdown_gives_results_failing_lines_and_flaky_tests_as_text() {
    let site = site_with_results();
    site.rbuild("report -o report.md")
        .ok()
        .says("2 passed, 2 FAILED, 2 skipped");
    let html = python(&site, "import markdown_it; print(markdown_it.MarkdownIt('commonmark').enable('table').render(open('report.md').read()))").ok();
    let html = html
        .says("<td><code>broken/1</code></td>\n<td><code>two</code></td>\n<td>FAILED</td>")
        .says("&lt;/pre&gt;&lt;script&gt;")
        .says("<code>&lt;b&gt;shaky</code>");
    html.says("<h3>Hosts</h3>")
        .says("it has no hosts")
        .never_says("<script")
        .never_says("<img");

    site.bundle("broken/1", "");
    site.bundle("unbuilt/1", "");
    site.rbuild("top-1.toml --host-group one").ok();
    let later = site
        .rbuild("report top-1.toml unbuilt-1.toml --host-group one --json")
        .ok();
    assert_eq!(later.column("result"), ["passed", "passed", "not-built"]);
    site.rbuild("clean --host-group two").ok();
    site.rbuild("report --host-group two")
        .ok()
        .says("report: 1 passed\n");
}

#[test]
fn junit_counts_each_install_and_check() {
    let text = site_with_results()
        .rbuild("report --format junit --host-group one")
        .ok()
        .stdout;
    let document = roxmltree::Document::parse(&text).unwrap();
    let named = |tag| {
        document
            .descendants()
            .filter(move |node| node.has_tag_name(tag))
    };
    assert_eq!(
        document.root_element().attribute("tests"),
        Some(&*named("testcase").count().to_string())
    );
    assert_eq!(
        [
            named("testsuite").count(),
            named("failure").count(),
            named("skipped").count()
        ],
        [3, 1, 2]
    );
    assert!(named("failure").all(|failure| failure.text().unwrap().contains(ODD)));
}

#[test]
fn the_sbom_validates_and_holds_sources_and_externals() {
    let site = site_with_results();
    site.rbuild("report -o sbom.json").ok();
    let validate = "import sys; from cyclonedx.schema import SchemaVersion as V; from cyclonedx.validation.json import JsonStrictValidator as J\n\
        sys.exit(J(V.V1_6).validate_str(open('sbom.json').read()))";
    python(&site, validate).ok();
    let sbom: Value = serde_json::from_str(&site.read("sbom.json")).unwrap();
    assert_eq!(
        sbom["dependencies"][0],
        serde_json::json!({ "ref": "one:lib/1", "dependsOn": ["one:vendor/3+x"] })
    );
    assert_eq!(
        sbom["components"][0]["externalReferences"][1]["hashes"][0]["content"],
        site.sha256("lib-1.tar.gz")
    );
    site.edit("sbom.json", "\"library\"", "\"book\"");
    python(&site, validate).exits(1);
}

#[test]
fn the_page_shows_every_part_in_a_browser_and_text_stays_text() {
    let site = site_with_results();
    site.rbuild("report -o page.html").ok();
    let seen = site.seen_in_browser("measure-page.html");
    assert_eq!(
        seen["title"],
        "rbuild report: 2 passed, 2 FAILED, 2 skipped"
    );
    assert_eq!(
        seen["visible"],
        serde_json::json!({ "#matrix td": 6, "#graph rect": 4, "#graph path": 3, "#timeline .track": 4, ".plot .median": 2, ".charts polyline": 0 })
    );
    assert_eq!(
        (&seen["foreign"], &seen["overflows"]),
        (&0.into(), &false.into())
    );
    assert!(
        [ODD, "<b>shaky", "<i>MB/s", "none is skipped"]
            .iter()
            .all(|text| seen["text"].as_str().unwrap().contains(text))
    );
}

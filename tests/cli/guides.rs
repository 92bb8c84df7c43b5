//! The guides in `docs/guides`, followed as a reader would.
//!
//! A block with `title="FILE"` is saved. The commands of a `console` block are run, and each line
//! shown under one has to be among those that it prints. The commands of an `sh` block need a
//! network, a GPU or an hour, so only their flags are checked.

use regex::Regex;

use crate::cluster::Cluster;
use crate::mpi_site::{RBUILD, site_with_probes};
use crate::site::{CHECKOUT, Ran, Site};

const MARK: &str = "@@@ ";

#[derive(Default)]
pub struct Guide {
    name: String,
    pub script: String,
    /// Each command with the lines that are shown under it.
    commands: Vec<(String, Vec<String>)>,
    unrun: Vec<String>,
}

/// Without the figures and the hashes that differ from run to run.
fn steady(line: &str) -> String {
    let varying = Regex::new(
        r"[\d.]+ (s|µs|MB/s|B|[KM]iB)\b|(\b|_)[0-9a-f]{6}([0-9a-f]{2})?\b|\d{4}-\d\d-\d\d[ T][\d:]+",
    )
    .unwrap();
    Vec::from_iter(varying.replace_all(line, "#").split_whitespace()).join(" ")
}

impl Guide {
    pub fn read(name: &str) -> Self {
        let text = std::fs::read_to_string(format!("{CHECKOUT}/docs/guides/{name}.md")).unwrap();
        let mut guide = Self {
            name: name.into(),
            ..Self::default()
        };
        for (kind, body) in text
            .split("```")
            .skip(1)
            .step_by(2)
            .map(|block| block.split_once('\n').unwrap())
        {
            if let Some((_, file)) = kind.split_once("title=") {
                let file = file.trim_matches('"');
                guide.script +=
                    &format!("mkdir -p $(dirname {file}); cat > {file} <<'END'\n{body}END\n");
            } else if kind == "sh" {
                guide.unrun.extend(
                    body.lines()
                        .filter_map(|line| line.strip_prefix("rbuild "))
                        .map(String::from),
                );
            }
            for step in format!("\n{body}")
                .split("\n$ ")
                .skip(1)
                .filter(|_| kind == "console")
            {
                let (command, rest) = step.split_once('\n').unwrap_or((step, ""));
                // What is typed at the prompt of an inner shell.
                let is_typed = |line: &&str| line.starts_with('(') && line.contains(" $ ");
                let typed: String = rest
                    .lines()
                    .filter(is_typed)
                    .map(|line| format!("{}\n", line.split_once(" $ ").unwrap().1))
                    .collect();
                guide.script +=
                    &format!("{{ {command}\n}} 2>&1 <<'END'\n{typed}END\necho \"{MARK}$?\"\n");
                let shown = rest
                    .lines()
                    .filter(|line| !is_typed(line) && !["", "..."].contains(&line.trim()));
                guide
                    .commands
                    .push((command.into(), shown.map(String::from).collect()));
            }
        }
        guide
    }

    /// The guide calls the site's folder `place`.
    pub fn check(&self, site: &Site, ran: &Ran, place: &str) {
        let printed = ran
            .stdout
            .replace(&site.text("home"), "/home/you")
            .replace(site.text("").trim_end_matches('/'), place);
        std::fs::write(
            format!("{}/guide-{}.txt", env!("CARGO_TARGET_TMPDIR"), self.name),
            &printed,
        )
        .unwrap();
        let mut rest = &*printed;
        for (command, shown) in &self.commands {
            let (output, after) = rest
                .split_once(MARK)
                .unwrap_or_else(|| panic!("{command}: {ran:?}"));
            let status;
            (status, rest) = after.split_once('\n').unwrap();
            let is_failure = shown
                .iter()
                .any(|line| line.starts_with("error") || line.contains("FAILED"));
            assert_eq!(status != "0", is_failure, "{command}\n{output}");
            let lines = Vec::from_iter(output.lines().map(steady));
            for line in shown {
                let start = line.strip_suffix("...").map(steady);
                let is_it = |expected: &String| {
                    *expected == steady(line)
                        || start
                            .as_ref()
                            .is_some_and(|start| expected.starts_with(start))
                };
                assert!(
                    lines.iter().any(is_it),
                    "{command} does not print `{line}`\n{output}"
                );
            }
        }
        assert!(!self.commands.is_empty());
        for words in &self.unrun {
            let words = words.split(['#', '>', '&', '|']).next().unwrap();
            site.shell(&format!("{RBUILD} {words} --help")).ok();
        }
    }
}

/// A new user's shell. Debian's copies of the sources stand in for the downloads.
fn preamble(site: &Site) -> String {
    let programs = RBUILD.trim_end_matches("/rbuild");
    let sources = concat!(env!("CARGO_TARGET_TMPDIR"), "/sources");
    format!(
        "set +e; source /usr/share/lmod/lmod/init/bash; mkdir -p {0}; cd {0}; unset RBUILD_PREFIX\n\
         export PATH={programs}:$PATH RBUILD_SOURCEPATH=$HOME/.local/share/rbuild/sources:{sources} RBUILD_OFFLINE=1 LMOD_PAGER=cat\n\
         mkdir -p rbuild/target; ln -s {programs} rbuild/target/debug; cp -r {CHECKOUT}/examples rbuild; cp {sources}/pugixml_* .\n",
        site.text("home")
    )
}

fn follow(site: &Site, name: &str) {
    let guide = Guide::read(name);
    guide.check(
        site,
        &site.shell(&(preamble(site) + &guide.script)),
        "/site",
    );
}

#[test]
fn a_first_stack() {
    follow(&Site::new(), "first-stack");
}

#[test]
fn a_first_recipe() {
    follow(&Site::new(), "first-recipe");
}

#[test]
fn a_failed_build() {
    follow(&Site::new(), "failed-build");
}

#[test]
fn keeping_a_tree() {
    follow(&Site::new(), "keeping-a-tree");
}

#[test]
fn keeping_a_site_in_git() {
    follow(&Site::new(), "site-in-git");
}

#[test]
fn developing_a_code() {
    follow(&site_with_probes(), "developing");
}

#[test]
fn a_scaling_study() {
    follow(&Site::new(), "scaling");
}

#[test]
fn coming_from_spack() {
    follow(&Site::new(), "from-spack");
}

#[test]
fn proving_a_gpu_mpi() {
    follow(&site_with_probes(), "gpu-mpi");
}

#[test]
fn writing_an_easyblock() {
    follow(&Site::new(), "easyblock");
}

#[test]
fn setting_up_a_site_builds_in_jobs() {
    let cluster = Cluster::start(Site::new(), "slurm");
    let guide = Guide::read("site");
    cluster.configure("");
    let script = guide
        .script
        .replace("/shared", &cluster.text("prefix"))
        .replace("/local/scratch", &cluster.text("scratch"));
    let mut ran = cluster.login(&(preamble(&cluster) + &script));
    ran.stdout = ran.stdout.replace(&cluster.text("prefix"), "/shared");
    guide.check(&cluster, &ran, "/site");
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let pages = walkdir::WalkDir::new(format!("{CHECKOUT}/docs"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let tops = ["README.md", "CHANGELOG.md"].map(|file| std::path::Path::new(CHECKOUT).join(file));
    let link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    let read = |path: &std::path::Path| std::fs::read_to_string(path).unwrap();
    let mut broken = Vec::new();
    for page in pages
        .filter(|page| page.extension().is_some_and(|ending| ending == "md"))
        .chain(tops)
    {
        for found in link.captures_iter(&read(&page)) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name(&found[1])
            };
            let anchor = |line: &str| {
                let heading = line
                    .trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-");
                line.starts_with('#')
                    && heading.replace(|c: char| !c.is_alphanumeric() && c != '-', "") == found[2]
            };
            let is_there =
                target.exists() && (found[2].is_empty() || read(&target).lines().any(anchor));
            broken.extend((!is_there).then(|| format!("{}: {}", page.display(), &found[0])));
        }
    }
    assert_eq!(broken, [""; 0]);
}

//! Sources, patches and their checksums.

use rbuild_model::error::Result;
use rbuild_model::recipe_file::last_segment;
use rbuild_model::spec::{Checksum, InnerPath, Sha256, Url, VENDORED_CRATES};
use serde_json::Value;

use super::defaults::dict;
use super::translate::{Translator, tidy_table};
use crate::blocks::GIT_CRATES;
use crate::python::Data;

/// Ways for one file to be right.
const MAX_ALTERNATIVES: usize = 64;

const SOURCE_KEYS: [&str; 6] = [
    "filename",
    "download_filename",
    "source_urls",
    "extract_cmd",
    "git_config",
    "alt_location",
];
const GIT_KEYS: [&str; 9] = [
    "url",
    "repo_name",
    "tag",
    "commit",
    "recursive",
    "recurse_submodules",
    "clone_into",
    "keep_git_dir",
    "extra_config_params",
];
const PATCH_KEYS: [&str; 6] = [
    "name",
    "level",
    "sourcepath",
    "copy",
    "opts",
    "alt_location",
];

impl Translator<'_> {
    /// `bundle` is given for a component, whose checksums it may hold.
    pub fn sources(&self, bundle: Option<&Self>) -> Result<Vec<Value>> {
        let sources = self.given.list("sources")?.iter().enumerate();
        let first_crate = self.given.list("sources")?.len();
        let of_package = sources.map(|(at, source)| self.source(at, source, bundle));
        let crates = self.given.list("crates")?.iter().zip(first_crate..);
        of_package
            .chain(crates.map(|(entry, at)| self.vendored(at, entry, bundle)))
            .collect()
    }

    fn vendored(&self, at: usize, entry: &Data, bundle: Option<&Self>) -> Result<Value> {
        let (name, version) = match self.given.as_texts("crates", entry)?[..] {
            [name, version] => (name, version),
            [name, version, repository, commit]
                if commit.chars().all(|c| c.is_ascii_hexdigit()) =>
            {
                let (url, folder) = repository.rsplit_once('/').unwrap_or_default();
                let git = dict([
                    ("url", url.into()),
                    ("repo_name", folder.trim_end_matches(".git").into()),
                    ("commit", commit.into()),
                    ("recursive", Data::Bool(true)),
                ]);
                let file = format!("{name}-{version}-{commit:.8}.tar.xz");
                let source = dict([("filename", Data::Text(file)), ("git_config", git)]);
                let mut tree = self.source(at, &source, bundle)?;
                tree["into"] = format!("{VENDORED_CRATES}/{GIT_CRATES}/{commit}").into();
                return Ok(tree);
            }
            _ => {
                let what = "a name, a version, and perhaps a repository and a commit";
                return Err(self.given.expected("crates", what, entry));
            }
        };
        let name = self.templates.plain(name);
        let version = self.templates.plain(version);
        let file = format!("{name}-{version}.tar.gz");
        let (sha256, checksums) = self.checksums(at, &file, bundle)?;
        Ok(tidy_table!({
            "url": self.templates.literal(&format!("https://static.crates.io/crates/{name}/{version}/download")),
            "file": self.templates.literal(&file),
            "sha256": sha256,
            "checksums": checksums,
            "into": VENDORED_CRATES,
            "filed-under": "crates.io",
        }))
    }

    fn source(&self, at: usize, source: &Data, bundle: Option<&Self>) -> Result<Value> {
        let given = self.given;
        let templates = &self.templates;
        given.check_keys("sources", source, &SOURCE_KEYS)?;
        let key = |key: &str| {
            source
                .get(key)
                .map(|value| given.as_text("sources", value))
                .transpose()
        };
        let file = source
            .text()
            .or(key("filename")?)
            .filter(|name| !name.is_empty());
        let file = file.ok_or_else(|| {
            given.expected("sources", "a file name, or a dict with `filename`", source)
        })?;
        let download = key("download_filename")?.unwrap_or(file);

        let of_source = source
            .get("source_urls")
            .map(|urls| urls.items().unwrap_or(std::slice::from_ref(urls)));
        let mut urls = Vec::new();
        for base in of_source
            .into_iter()
            .flatten()
            .chain(given.list("source_urls")?)
        {
            let url = match given.as_texts("source_urls", base)?[..] {
                [folder] => [folder.trim().trim_end_matches('/'), download].join("/"),
                [folder, tail] => [folder.trim().trim_end_matches('/'), download, tail].join("/"),
                _ => {
                    let what = "a URL, or a URL and an ending";
                    return Err(given.expected("source_urls", what, base));
                }
            };
            urls.extend((!urls.contains(&url)).then_some(url));
        }
        let mut file = file;
        let mut name = templates.plain(file);
        let checkout = source
            .get("git_config")
            .map(|git| self.checkout(git))
            .transpose()?;
        if file.contains("://") {
            urls = vec![file.into()];
        } else if name.starts_with('/') {
            urls = vec![format!("file://{file}")];
            file = file.rsplit('/').next().unwrap_or(file);
            name = templates.plain(file);
        } else if file.split('/').any(|piece| piece == "..")
            && let Some(folder) = given.origin.folder()
        {
            let place = std::path::absolute(folder.join(file)).unwrap_or_default();
            urls = vec![format!("file://{}", place.display())];
            file = file.rsplit('/').next().unwrap_or(file);
            name = templates.plain(file);
        }
        urls.retain(|_| checkout.is_none());
        // EasyBuild could not fetch any other either.
        let mut urls = urls
            .iter()
            .map(|written| (written, templates.plain(written)))
            .filter(|(_, url)| Url::is_readable(url))
            .peekable();
        let is_implied = urls
            .peek()
            .and_then(|(_, url)| last_segment(url).ok())
            .is_some_and(|last| *last == *name);
        let mut urls = urls.map(|(written, url)| templates.early_from(written, url));
        let (sha256, checksums) = self.checksums(at, &name, bundle)?;
        Ok(tidy_table!({
            "url": urls.next(),
            "mirrors": urls.collect::<Vec<_>>(),
            "file": (!is_implied).then(|| templates.early(file)),
            "sha256": sha256,
            "checksums": checksums,
            "extract": key("extract_cmd")?.map(|command| templates.late(command)),
            "filed-under": key("alt_location")?.map(|name| templates.early(name)),
            "checkout": checkout,
            "instructions": given.text("download_instructions")?.map(|text| templates.prose(text)),
        }))
    }

    fn checkout(&self, git: &Data) -> Result<Value> {
        self.given.check_keys("sources", git, &GIT_KEYS)?;
        let text = |key: &str| {
            git.get(key)
                .and_then(Data::text)
                .filter(|text| !text.is_empty())
        };
        let list = |key: &str| {
            git.get(key)
                .map_or(Ok(Vec::new()), |list| self.given.as_texts("sources", list))
        };
        let revision = text("commit")
            .map(String::from)
            .xor(text("tag").map(|tag| format!("refs/tags/{tag}")));
        let (Some(url), Some(name), Some(revision)) = (text("url"), text("repo_name"), revision)
        else {
            let what = "`url`, `repo_name`, and `tag` or `commit`";
            return Err(self.given.expected("sources", what, git));
        };
        let early = |texts: Vec<&str>| {
            texts
                .iter()
                .map(|text| self.templates.early(text))
                .collect::<Vec<_>>()
        };
        Ok(tidy_table!({
            "repository": self.templates.early(&format!("{}/{name}.git", url.trim_end_matches('/'))),
            "revision": self.templates.early(&revision),
            "folder": self.templates.early(text("clone_into").unwrap_or(name)),
            "recursive": git.get("recursive").is_some_and(Data::is_true),
            "submodules": early(list("recurse_submodules")?),
            "keep-git-dir": git.get("keep_git_dir").is_some_and(Data::is_true),
            "config": early(list("extra_config_params")?),
        }))
    }

    pub fn patches(&self, bundle: Option<&Self>) -> Result<Vec<Value>> {
        let mut patches = Vec::new();
        for list in ["patches", "postinstallpatches"] {
            for patch in self.given.list(list)? {
                let first = self.given.list("sources")?.len() + self.given.list("crates")?.len();
                patches.push(self.patch(list, first + patches.len(), patch, bundle)?);
            }
        }
        Ok(patches)
    }

    fn patch(&self, list: &str, at: usize, patch: &Data, bundle: Option<&Self>) -> Result<Value> {
        self.given.check_keys(list, patch, &PATCH_KEYS)?;
        let key = |key: &str| patch.get(key).and_then(Data::text);
        let mut level = patch.get("level");
        let mut folder = key("sourcepath");
        let mut copy = key("copy");
        let file = match (patch.text().or(key("name")), patch.items()) {
            (Some(file), _) => file,
            (_, Some([Data::Text(file), second @ (Data::Int(_) | Data::Text(_))])) => {
                match second.text() {
                    None => level = Some(second),
                    Some(place) if file.ends_with(".patch") => folder = Some(place),
                    Some(place) => copy = Some(if place.is_empty() { "." } else { place }),
                }
                file
            }
            _ => {
                let what = "a file name, perhaps with a level or a folder";
                return Err(self.given.expected(list, what, patch));
            }
        };
        let late = |text: Option<&str>| text.map(|text| self.templates.late(text));
        let (sha256, checksums) = self.checksums(at, &self.templates.plain(file), bundle)?;
        let is_elsewhere = self.templates.plain(file).parse::<InnerPath>().is_err();
        let (found_in, file) = match file.rsplit_once('/').filter(|_| is_elsewhere) {
            Some((folder, name)) => (Some(self.templates.early(folder) + "/"), name),
            None => (None, file),
        };
        Ok(tidy_table!({
            "file": self.templates.early(file),
            "found-in": found_in,
            "sha256": sha256,
            "checksums": checksums,
            "strip": level.map(|level| self.data(level, &str::to_owned)),
            "folder": late(folder),
            "copy-to": late(copy),
            "options": late(key("opts")),
            "filed-under": key("alt_location").map(|name| self.templates.early(name)),
            "after-install": list == "postinstallpatches",
        }))
    }

    /// The SHA-256 if that is all there is, or else each way for the file to be right.
    fn checksums(
        &self,
        at: usize,
        file: &str,
        bundle: Option<&Self>,
    ) -> Result<(Option<String>, Vec<String>)> {
        let file = file
            .rsplit('/')
            .next()
            .filter(|_| file.contains("://"))
            .unwrap_or(file);
        let stated = match self.given.get("checksums") {
            Some(by_name @ Data::Dict(_)) => Some(by_name),
            _ => self.given.list("checksums")?.get(at),
        };
        let of_bundle = bundle.map_or(Ok(&[][..]), |bundle| bundle.given.list("checksums"))?;
        let mut ways = match stated.or_else(|| {
            of_bundle
                .iter()
                .find(|entry| self.entry_for(entry, file).is_some())
        }) {
            Some(entry) => self.ways(entry, file)?,
            None => vec![Vec::new()],
        };
        if ways.iter().any(Vec::is_empty) {
            ways = Vec::from_iter(
                self.listed_beside(file)
                    .map(|sum| vec![format!("sha256:{sum}")]),
            );
        }
        let ways: Vec<String> = ways.iter().map(|terms| terms.join(" ")).collect();
        let only = ways
            .first()
            .filter(|_| ways.len() == 1)
            .and_then(|only| only.strip_prefix("sha256:"));
        Ok(match only.filter(|sum| sum.parse::<Sha256>().is_ok()) {
            Some(sum) => (Some(sum.into()), Vec::new()),
            None => (None, ways),
        })
    }

    fn entry_for<'b>(&self, dict: &'b Data, file: &str) -> Option<&'b Data> {
        let is_named = |key: &Data| {
            let key = self.templates.plain(&key.to_string());
            key == file || Some(&*key) == file.rsplit('/').next()
        };
        dict.entries()?
            .iter()
            .find(|(key, _)| is_named(key))
            .map(|(_, sum)| sum)
    }

    /// A tuple offers alternatives, and a list demands all of its entries.
    fn ways(&self, entry: &Data, file: &str) -> Result<Vec<Vec<String>>> {
        let term = |kind: &str, sum: &Data| vec![vec![[kind, sum.to_string().trim()].join(":")]];
        let ways = match entry {
            Data::None => vec![Vec::new()],
            Data::Text(sum) if sum.len() == 64 => term("sha256", entry),
            Data::Text(sum) if sum.len() == 32 => term("md5", entry),
            Data::Int(_) => term("size", entry),
            Data::Tuple(pair)
                if pair.len() == 2 && pair[0].text().is_some_and(Checksum::is_kind) =>
            {
                term(&pair[0].to_string(), &pair[1])
            }
            Data::Tuple(any) => any
                .iter()
                .map(|one| self.ways(one, file))
                .collect::<Result<Vec<_>>>()?
                .concat(),
            Data::List(all) => {
                let mut ways = vec![Vec::new()];
                for one in all {
                    let more = self.ways(one, file)?;
                    let both = ways
                        .iter()
                        .flat_map(|way| more.iter().map(|more| [&way[..], more].concat()));
                    ways = both.take(MAX_ALTERNATIVES + 1).collect();
                }
                ways
            }
            Data::Dict(_) => match self.entry_for(entry, file) {
                Some(sum) => self.ways(sum, file)?,
                None => {
                    // A file whose name waits for an easyblock is reported for that.
                    if self.templates.is_early(file) {
                        self.lacks(format!(
                            "`checksums` has no entry for {file} at its position"
                        ));
                    }
                    vec![Vec::new()]
                }
            },
            _ => {
                let what = "a SHA-256 or MD5 sum, or a kind and a value";
                return Err(self.given.expected("checksums", what, entry));
            }
        };
        if ways.len() > MAX_ALTERNATIVES {
            let problem = format!("the limit is {MAX_ALTERNATIVES} checksums for a file");
            return Err(self.given.fault("checksums", problem));
        }
        Ok(ways)
    }

    /// From the `checksums.json` beside the easyconfig.
    fn listed_beside(&self, file: &str) -> Option<String> {
        let listed: Value =
            serde_json::from_slice(&self.given.origin.sibling("checksums.json")?).ok()?;
        listed[file].as_str().map(String::from)
    }
}

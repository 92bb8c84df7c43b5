//! From an archive, a git repository, a folder or a name on PyPI to a name, a version and sources.

use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::{GitCommit, Name, Version};
use rbuild_plan::recipe::letter_of;
use rbuild_plan::settings::Settings;

use super::{Hints, quoted};
use crate::fetch::{self, unpack::unpack, without_secrets};

const ENDINGS: [&str; 10] = [
    ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".tgz", ".tbz2", ".tbz", ".txz", ".tar", ".zip",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Archive,
    Repository,
    Folder,
    Pypi,
}

pub struct Origin {
    pub name: Name,
    pub version: Version,
    pub homepage: Option<String>,
    /// The lines of its `[[sources]]` table.
    pub keys: Vec<String>,
    /// The unpacked sources. A project on PyPI may have only wheels.
    pub top: Option<PathBuf>,
    pub kind: Kind,
}

/// A file's name without its ending, and that ending.
fn split_ending(file: &str) -> Option<(&str, &'static str)> {
    let ending = ENDINGS
        .into_iter()
        .find(|ending| file.to_ascii_lowercase().ends_with(ending))?;
    Some((&file[..file.len() - ending.len()], ending))
}

/// The name and the version in `zlib-1.3.1`, `v1.3.1`, `boost_1_88_0` or Debian's `zlib_1.3+dfsg.orig`.
fn split_version(stem: &str) -> (&str, Option<String>) {
    let is_number = |text: &str| {
        text.trim_start_matches(['v', 'V'])
            .starts_with(|c: char| c.is_ascii_digit())
    };
    let of_debian = stem
        .strip_suffix(".orig")
        .and_then(|stem| stem.split_once('_'));
    let cuts = || {
        stem.match_indices(['-', '_', '.'])
            .map(|(at, _)| (&stem[..at], &stem[at + 1..]))
            .filter(|(_, rest)| is_number(rest))
    };
    let is_dotted = |text: &str| {
        text.split(['-', '_'])
            .next()
            .is_some_and(|first| first.contains('.'))
    };
    let whole =
        (is_number(stem) && (is_dotted(stem) || cuts().next().is_none())).then_some(("", stem));
    let Some((name, rest)) = of_debian
        .or(whole)
        .or(cuts().find(|(_, rest)| is_dotted(rest)))
        .or(cuts().next())
    else {
        return (stem, None);
    };
    let mut version = rest
        .trim_start_matches(['v', 'V'])
        .split(['+', '~'])
        .next()
        .unwrap_or(rest);
    for extra in ["-src", ".src", "-source", "-Source", ".dfsg", "-dfsg"] {
        version = version.split(extra).next().unwrap_or(version);
    }
    (
        name,
        Some(if version.contains('.') {
            version.into()
        } else {
            version.replace('_', ".")
        }),
    )
}

fn identity(hints: &Hints, name: &str, version: Option<String>) -> Result<(Name, Version)> {
    let unknown = |what: &str| {
        Error::request(format!("its {what} cannot be told")).help(format!("give it with --{what}"))
    };
    Ok((
        hints
            .name
            .cloned()
            .or_else(|| name.parse().ok())
            .ok_or_else(|| unknown("name"))?,
        hints
            .version
            .cloned()
            .or_else(|| version?.parse().ok())
            .ok_or_else(|| unknown("version"))?,
    ))
}

/// So that `rbuild bump` and `--try-software-version` reach the other releases.
fn templated(text: &str, version: &str) -> String {
    // A host's name or number may hold the version by chance.
    let path_start = text
        .match_indices('/')
        .nth(2)
        .filter(|_| text.contains("://"));
    let (site, path) = text.split_at(path_start.map_or(0, |(at, _)| at));
    match version.contains('.') && !text.contains('{') {
        true => {
            toml::Value::from(site.to_owned() + &path.replace(version, "{{ version }}")).to_string()
        }
        false => quoted(text),
    }
}

/// The page of a project on GitHub or GitLab, and its name, from the URL of one of its archives.
fn forge_project(url: &str) -> Option<(&str, &str)> {
    let (page, _) = ["/-/archive/", "/archive/", "/releases/download/"]
        .iter()
        .find_map(|marker| url.split_once(marker))?;
    Some((page, page.rsplit('/').next()?)).filter(|_| page.matches('/').count() >= 4)
}

fn archive(
    url: &str,
    file: &str,
    hints: &Hints,
    scratch: &Path,
    settings: &Settings,
) -> Result<Origin> {
    if settings.offline && !fetch::is_local(url) {
        return Err(Error::request("a download cannot be made offline")
            .help("name a local copy of the archive"));
    }
    let copy = scratch.join(file);
    let top = scratch.join("top");
    files::commit(fetch::download(url, &copy, settings)?, &copy)?;
    let top_folder = unpack(&copy, &scratch.join("unpacking"), &top, None, false)?;
    let shown = without_secrets(url);
    let (stem, ending) = split_ending(file).unwrap_or((file, ""));
    let forge = forge_project(&shown);
    let (stated, version) = split_version(stem);
    let top_folder = top_folder.unwrap_or_default();
    let name = match forge {
        Some((_, project)) if stated.is_empty() || version.is_none() => project,
        _ if stated.is_empty() => split_version(&top_folder).0,
        _ => stated,
    };
    let (name, version) = identity(hints, name, version)?;
    // A file called `v1.0.tar.gz` or `latest.zip` would clash on the source path.
    let is_distinct = !stated.is_empty()
        && split_version(stem).1.is_some()
        && shown.ends_with(&format!("/{file}"));
    let saved = if is_distinct {
        file.into()
    } else {
        format!("{name}-{version}{ending}")
    };
    let path = url.strip_prefix("file://").map(Path::new);
    let sum = files::sha256_of_file(&copy)?;
    let is_here = path.is_some_and(|folder| {
        std::env::current_dir().is_ok_and(|here| here == files::parent(folder))
    });
    let mut keys = match is_here {
        true => vec![format!("file = {}", templated(file, &version))],
        false => vec![format!(
            "url = {}",
            templated(&with_query(&shown, url), &version)
        )],
    };
    keys.extend(
        (!is_here && !is_distinct).then(|| format!("file = {}", templated(&saved, &version))),
    );
    keys.push(format!("sha256 = {}", quoted(&sum)));
    let place = settings
        .source_cache
        .join(letter_of(&name))
        .join(&name)
        .join(saved);
    if path.is_none() && !place.exists() {
        // Without it, the build only downloads the file again.
        let _ = files::draft(&place).and_then(|draft| {
            std::fs::copy(&copy, draft.path()).on("copy", &copy)?;
            fetch::keep_download(draft, &place, settings.sharing)
        });
    }
    Ok(Origin {
        name,
        version,
        homepage: forge.map(|forge_parts| forge_parts.0.into()),
        keys,
        top: Some(top),
        kind: Kind::Archive,
    })
}

/// A recipe is shared, so it gets no password. A query may be what selects the file.
fn with_query(shown: &str, url: &str) -> String {
    let query = url
        .split_once('?')
        .map(|(_, query)| query)
        .filter(|query| !rbuild_model::environment::is_named_like_a_secret(query));
    query.map_or(shown.into(), |query| format!("{shown}?{query}"))
}

fn is_release(version: &Version) -> bool {
    version.chars().all(|c| c.is_ascii_digit() || c == '.') || version.contains(".post")
}

fn repository(url: &str, hints: &Hints, scratch: &Path, settings: &Settings) -> Result<Origin> {
    let version_of = |tag: &str| split_version(tag).1?.parse::<Version>().ok();
    fetch::check_reachable(url, settings)?;
    let tags = fetch::tags(url)?;
    let releases = tags
        .iter()
        .filter_map(|tag| Some((version_of(tag)?, &**tag)));
    let newest = releases
        .filter(|(release, _)| {
            hints
                .version
                .map_or(is_release(release), |wanted| release == wanted)
        })
        .max();
    let tag = hints.tag.or(newest.map(|(_, tag)| tag));
    let commit = fetch::resolve_commit(url, tag.unwrap_or("HEAD"))?;
    let version = tag
        .filter(|tag| tags.iter().any(|known| known == tag))
        .and_then(version_of);
    let version = version.map_or(format!("0-g{}", &commit[..7]), |tag| tag.to_string());
    let page = url
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .trim_end_matches('/');
    let (name, version) = identity(
        hints,
        page.rsplit(['/', ':']).next().unwrap_or(page),
        Some(version),
    )?;
    let shown = if url.starts_with("http") {
        without_secrets(url)
    } else {
        url.into()
    };
    let keys = vec![
        format!("git = {}", quoted(&shown)),
        format!("commit = {}", quoted(&commit)),
    ];
    let export = scratch.join("commit.tar.gz");
    let top = scratch.join("top");
    fetch::export_commit(
        &GitCommit {
            repository: url.into(),
            commit,
            into: None,
        },
        &export,
        settings.sharing,
    )?;
    unpack(&export, &scratch.join("unpacking"), &top, None, false)?;
    let homepage = url.starts_with("http").then(|| without_secrets(page));
    Ok(Origin {
        name,
        version,
        homepage,
        keys,
        top: Some(top),
        kind: Kind::Repository,
    })
}

fn folder(path: &Path, hints: &Hints) -> Result<Origin> {
    let top = path.canonicalize().on("find", path)?;
    let folder_name = top.file_name().unwrap_or_default().to_string_lossy();
    let (name, version) = split_version(&folder_name);
    let (name, version) = identity(hints, name, version.or(Some("dev".into())))?;
    let keys = vec![format!("folder = {}", quoted(&path.to_string_lossy()))];
    Ok(Origin {
        name,
        version,
        homepage: None,
        keys,
        top: Some(top.clone()),
        kind: Kind::Folder,
    })
}

fn on_pypi(text: &str, hints: &Hints, scratch: &Path, settings: &Settings) -> Result<Origin> {
    let (project, wanted) = text
        .split_once("==")
        .or(text.split_once('@'))
        .map_or((text, None), |(name, version)| (name, Some(version)));
    let absent = || {
        Error::request(format!(
            "`{text}` is no file or folder, and {} has no such release",
            without_secrets(&fetch::index_url())
        ))
        .help("give the URL of an archive or of a git repository")
    };
    let name: Name = project.parse().map_err(|_| absent())?;
    if settings.offline {
        return Err(
            Error::request("PyPI cannot be asked offline").help("name a local copy of the archive")
        );
    }
    let links = fetch::links_of_project(project, &scratch.join("page"), settings)?;
    let releases = links.iter().filter_map(|url| {
        let file = url.rsplit('/').next()?;
        let source = split_ending(file).and_then(|(stem, _)| stem.rsplit('-').next());
        let version: Version = source
            .or_else(|| file.strip_suffix(".whl")?.split('-').nth(1))?
            .parse()
            .ok()?;
        Some((version, source.map(|_| (file, url))))
    });
    let wanted = wanted.or(hints.version.map(|hinted| &**hinted));
    let (version, source) = releases
        .filter(|(release, _)| wanted.map_or(is_release(release), |wanted| **release == *wanted))
        .max()
        .ok_or_else(absent)?;
    let name = hints.name.unwrap_or(&name);
    let homepage = Some(format!("https://pypi.org/project/{project}/"));
    let Some((file, url)) = source else {
        return Ok(Origin {
            name: name.clone(),
            version,
            homepage,
            keys: Vec::new(),
            top: None,
            kind: Kind::Pypi,
        });
    };
    let mut found = archive(
        url,
        file,
        &Hints {
            name: Some(name),
            version: Some(&version),
            tag: None,
        },
        scratch,
        settings,
    )?;
    // The file's own URL holds its hash, and so would fit no other version.
    let index = without_secrets(&fetch::index_url());
    if let Some(site) = index.trim_end_matches('/').strip_suffix("/simple") {
        let site = site.replace("//pypi.org", "//files.pythonhosted.org");
        found.keys[0] = format!(
            "url = {}",
            templated(
                &format!("{site}/packages/source/{}/{project}/{file}", &project[..1]),
                &version
            )
        );
    }
    Ok(Origin {
        homepage,
        kind: Kind::Pypi,
        ..found
    })
}

pub fn find(source: &str, hints: &Hints, scratch: &Path, settings: &Settings) -> Result<Origin> {
    let (source, path) = (source.trim().trim_start_matches("git+"), Path::new(source));
    let url = match path.exists() {
        true => format!("file://{}", path.canonicalize().on("find", path)?.display()),
        false => source.into(),
    };
    let segments = url.split(['?', '#']).next().unwrap_or_default().split('/');
    let file = segments
        .rev()
        .take(2)
        .find(|segment| split_ending(segment).is_some());
    let is_bare = path.join("HEAD").is_file() && path.join("objects").is_dir();
    match file {
        _ if path.is_dir() && !is_bare && hints.tag.is_none() => folder(path, hints),
        Some(file) if url.contains("://") => archive(
            &url,
            &percent_encoding::percent_decode_str(file)
                .decode_utf8_lossy()
                .replace('/', "_"),
            hints,
            scratch,
            settings,
        ),
        _ if path.is_file() => Err(Error::request(format!("{source} is no archive")).help(
            format!("its name has to end in one of {}", ENDINGS.join(" ")),
        )),
        _ if url.contains(':') => repository(&url, hints, scratch, settings),
        _ => on_pypi(source, hints, scratch, settings),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_and_versions_are_told_apart() {
        let cases = [
            ("zlib-1.3.1", "zlib", "1.3.1"),
            ("v2.0", "", "2.0"),
            ("boost_1_88_0", "boost", "1.88.0"),
            ("hdf5-1.14.3", "hdf5", "1.14.3"),
            ("libfoo-2d-0.4", "libfoo-2d", "0.4"),
            ("7zip-24.08", "7zip", "24.08"),
            ("yaml-cpp_0.7.0+dfsg.orig", "yaml-cpp", "0.7.0"),
            ("mdanalysis-2.0-src", "mdanalysis", "2.0"),
        ];
        for (stem, name, version) in cases {
            assert_eq!(
                super::split_version(stem),
                (name, Some(version.into())),
                "{stem}"
            );
        }
    }
}

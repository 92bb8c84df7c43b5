//! PyPI keeps files under their hashes. Its old `/packages/source/` URLs are only redirects, which
//! mirrors lack and which miss a file whose name is spelt another way. Its index knows them all.

use std::path::Path;

use rbuild_plan::settings::Settings;
use regex::Regex;

use super::download::download_if_there;

const MAX_PAGE: u64 = 64 << 20;

fn normal(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

/// The project's page in the index, and the file's name.
fn page_of(url: &str) -> Option<(String, &str)> {
    let (site, path) = url.split_once("/packages/source/")?;
    let [_, project, file] = path.split('/').collect::<Vec<_>>()[..] else { return None };
    let is_pypi = ["pypi.python.org", "pypi.io", "files.pythonhosted.org"]
        .iter()
        .any(|host| site.ends_with(&format!("//{host}")));
    Some((
        format!("{}/simple/{}/", if is_pypi { "https://pypi.org" } else { site }, normal(project)),
        file,
    ))
}

fn resolve(page: &str, link: &str) -> String {
    if link.contains("://") {
        return link.into();
    }
    let mut segments: Vec<&str> = page.trim_end_matches('/').split('/').collect();
    segments.truncate(if link.starts_with('/') { 3 } else { usize::MAX });
    for segment in link.split('/') {
        match segment {
            "" | "." => {}
            ".." => segments.truncate(segments.len().max(4) - 1),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}

/// Where the index says that the file of such a URL is. The page is saved beside `target` meanwhile.
pub fn listed_url(url: &str, target: &Path, settings: &Settings) -> Option<String> {
    let (page, file) = page_of(url)?;
    let text = std::fs::read_to_string(download_if_there(&page, target, MAX_PAGE, settings).ok()??)
        .ok()?;
    let links = Regex::new(r##"href="([^"#]+)"##).ok()?;
    let is_file = |link: &&str| {
        link.rsplit('/')
            .next()
            .is_some_and(|name| normal(&name.replace("%2B", "+")) == normal(file))
    };
    let link = links
        .captures_iter(&text)
        .filter_map(|found| Some(found.get(1)?.as_str()))
        .find(is_file)?;
    // A page from the network has no say over local files.
    Some(resolve(&page, link)).filter(|url| url.starts_with("http"))
}

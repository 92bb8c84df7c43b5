//! PyPI keeps files under their hashes. Its old `/packages/source/` URLs are only redirects, which
//! mirrors lack and which miss a file whose name is spelt another way. Its index knows them all.

use std::path::Path;

use super::without_secrets;
use rbuild_model::error::{OnPath, Result};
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
    let [_, project, file] = path.split('/').collect::<Vec<_>>()[..] else {
        return None;
    };
    let is_pypi = ["pypi.python.org", "pypi.io", "files.pythonhosted.org"]
        .iter()
        .any(|host| site.ends_with(&format!("//{host}")));
    Some((
        format!(
            "{}/simple/{}/",
            if is_pypi { "https://pypi.org" } else { site },
            normal(project)
        ),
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

/// The page is saved beside `target` meanwhile. Files that were withdrawn come with `true`.
fn links(page: &str, target: &Path, settings: &Settings) -> Result<Vec<(String, bool)>> {
    let Some(saved) = download_if_there(page, target, MAX_PAGE, settings)? else {
        return Ok(Vec::new());
    };
    let text = std::fs::read_to_string(saved).on("read", Path::new(&without_secrets(page)))?;
    let anchors = Regex::new(r##"<a\s[^<]*?href="([^"#]+)[^<]*"##).on("match", target)?;
    let all = anchors
        .captures_iter(&text)
        .map(|found| (resolve(page, &found[1]), found[0].contains("data-yanked")));
    // A page from the network has no say over local files.
    Ok(all.filter(|(url, _)| url.starts_with("http")).collect())
}

/// Where the index says that the file of such a URL is.
pub fn listed_url(url: &str, target: &Path, settings: &Settings) -> Option<String> {
    let (page, file) = page_of(url)?;
    let is_file = |link: &String| {
        link.rsplit('/')
            .next()
            .is_some_and(|name| normal(&name.replace("%2B", "+")) == normal(file))
    };
    links(&page, target, settings)
        .ok()?
        .into_iter()
        .map(|(url, _)| url)
        .find(is_file)
}

/// The index that the caller's pip uses.
pub fn index_url() -> String {
    std::env::var("PIP_INDEX_URL")
        .ok()
        .filter(|address| !address.is_empty())
        .unwrap_or("https://pypi.org/simple".into())
}

/// The URLs of its files, without those that were withdrawn.
pub fn links_of_project(name: &str, target: &Path, settings: &Settings) -> Result<Vec<String>> {
    let page = format!("{}/{}/", index_url().trim_end_matches('/'), normal(name));
    Ok(links(&page, target, settings)?
        .into_iter()
        .filter(|(_, is_yanked)| !is_yanked)
        .map(|(url, _)| url)
        .collect())
}

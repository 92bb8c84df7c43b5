//! The package URLs and CPEs by which scanners look up vulnerabilities.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rbuild_model::spec::{Source, Spec};

const IN_PURL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// What an address of each registry holds, with the type of its package URLs.
const REGISTRIES: [(&str, &str); 7] = [
    ("pypi.python.org/", "pypi"),
    ("pypi.org/", "pypi"),
    ("files.pythonhosted.org/", "pypi"),
    ("r-project.org/src/contrib/", "cran"),
    ("crates.io/", "cargo"),
    ("rubygems.org/", "gem"),
    ("registry.npmjs.org/", "npm"),
];

/// `NAME=VENDOR:PRODUCT`, as the National Vulnerability Database has them.
const PRODUCTS: &str = "binutils=gnu:binutils bison=gnu:bison boost=boost:boost bzip2=bzip:bzip2 \
    cmake=cmake_project:cmake curl=haxx:curl expat=libexpat_project:libexpat ffmpeg=ffmpeg:ffmpeg \
    freetype=freetype:freetype gcc=gnu:gcc gcccore=gnu:gcc gettext=gnu:gettext git=git-scm:git \
    glib=gnome:glib gmp=gmplib:gmp go=golang:go hdf5=hdfgroup:hdf5 hwloc=open-mpi:hwloc \
    libarchive=libarchive:libarchive libevent=libevent_project:libevent \
    libjpeg-turbo=libjpeg-turbo:libjpeg-turbo libpng=libpng:libpng libtiff=libtiff:libtiff \
    libxml2=xmlsoft:libxml2 libxslt=xmlsoft:libxslt lua=lua:lua ncurses=gnu:ncurses \
    nodejs=nodejs:node.js openblas=openblas_project:openblas openssl=openssl:openssl pcre2=pcre:pcre2 \
    perl=perl:perl pkgconf=pkgconf:pkgconf pmix=openpmix:openpmix python=python:python \
    ruby=ruby-lang:ruby rust=rust-lang:rust sqlite=sqlite:sqlite xz=tukaani:xz \
    yaml-cpp=yaml-cpp_project:yaml-cpp zlib=zlib:zlib zstd=facebook:zstandard";

fn purl(kind: &str, path: &[&str], version: &str) -> String {
    let encode = |text: &&str| utf8_percent_encode(text, IN_PURL).to_string();
    let path = Vec::from_iter(path.iter().map(encode)).join("/");
    format!("pkg:{kind}/{path}@{}", encode(&version))
}

pub fn generic_purl(name: &str, version: &str) -> String {
    purl("generic", &[name], version)
}

pub fn pypi_purl(name: &str, version: &str) -> String {
    purl("pypi", &[&name.to_lowercase().replace('_', "-")], version)
}

/// It has the release's tag, where the address tells that.
fn github_purl(address: &str, version: &str) -> Option<String> {
    let (_, path) = address.split_once("://github.com/")?;
    let [owner, repository, rest @ ..] = &Vec::from_iter(path.split('/'))[..] else {
        return None;
    };
    let tag = match rest {
        ["releases", "download", tag, _] => tag,
        ["archive", file] | ["archive", "refs", "tags", file] => {
            file.trim_end_matches(".tar.gz").trim_end_matches(".zip")
        }
        _ => version,
    };
    let names = [owner, repository.trim_end_matches(".git")].map(str::to_lowercase);
    Some(purl("github", &[&names[0], &names[1]], tag))
}

/// By the place that its first source comes from.
pub fn purl_of(spec: &Spec) -> String {
    let name = spec.true_name();
    let (address, version) = match spec.sources.first() {
        Some(Source::Archive(archive)) => {
            (archive.urls.first().map_or("", |url| url), &*spec.version)
        }
        Some(Source::Git(git)) => (&*git.repository, &*git.commit),
        _ => ("", &*spec.version),
    };
    match REGISTRIES.iter().find(|(part, _)| address.contains(part)) {
        Some((_, "pypi")) => pypi_purl(name, &spec.version),
        Some((_, kind)) => purl(kind, &[name], &spec.version),
        None => github_purl(address, version).unwrap_or(generic_purl(name, &spec.version)),
    }
}

/// A product that the table lacks goes by its name, under any vendor.
pub fn cpe(name: &str, version: &str) -> String {
    let quote = |text: &str| {
        String::from_iter(text.to_lowercase().chars().map(|c| match c {
            _ if c.is_ascii_alphanumeric() || "._-".contains(c) => c.to_string(),
            _ if c.is_ascii_punctuation() => format!("\\{c}"),
            _ => "_".into(),
        }))
    };
    // UCX-ROCm has the faults of UCX.
    let name = name.trim_end_matches("-ROCm").trim_end_matches("-CUDA");
    let mut known = PRODUCTS
        .split(' ')
        .filter_map(|entry| entry.split_once('='));
    let product = match known.find(|(package, _)| package.eq_ignore_ascii_case(name)) {
        Some((_, product)) => product.into(),
        None => format!("*:{}", quote(name)),
    };
    format!("cpe:2.3:a:{product}:{}:*:*:*:*:*:*:*", quote(version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_on_github_gives_the_repository_and_the_tag() {
        for address in [
            "https://github.com/LLNL/Caliper/archive/v2.1.tar.gz",
            "https://github.com/LLNL/Caliper/archive/refs/tags/v2.1.tar.gz",
            "https://github.com/LLNL/Caliper/releases/download/v2.1/caliper.tgz",
        ] {
            assert_eq!(
                github_purl(address, "2.1").unwrap(),
                "pkg:github/llnl/caliper@v2.1"
            );
        }
    }

    #[test]
    fn a_cpe_has_the_databases_names_and_quotes_the_rest() {
        assert_eq!(
            cpe("GCCcore", "14.2.0"),
            "cpe:2.3:a:gnu:gcc:14.2.0:*:*:*:*:*:*:*"
        );
        assert_eq!(cpe("UCX-ROCm", "1"), cpe("UCX", "1"));
        assert_eq!(cpe("GTK+", "3"), r"cpe:2.3:a:*:gtk\+:3:*:*:*:*:*:*:*");
    }
}

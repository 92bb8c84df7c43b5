//! The names that an easyconfig may use without assigning them.

use std::fs;
use std::sync::LazyLock;

use crate::python::Data;

pub const PYPI: &str = "https://pypi.python.org/packages/source/%(nameletter)s/%(name)s";

/// Where a site keeps a package's files, by the constant's name without `_SOURCE` or `_URL`.
#[rustfmt::skip]
const SITES: [(&str, &str); 25] = [
    ("APACHE", "https://archive.apache.org/dist/%(namelower)s"),
    ("BITBUCKET", "https://bitbucket.org/%(bitbucket_account)s/%(namelower)s/get"),
    ("BITBUCKET_DOWNLOADS", "https://bitbucket.org/%(bitbucket_account)s/%(namelower)s/downloads"),
    ("CRAN", "https://cran.r-project.org/src/contrib"),
    ("FTPGNOME", "https://ftp.gnome.org/pub/GNOME/sources/%(namelower)s/%(version_major_minor)s"),
    ("GITHUB", "https://github.com/%(github_account)s/%(name)s/archive"),
    ("GITHUB_LOWER", "https://github.com/%(github_account)s/%(namelower)s/archive"),
    ("GITHUB_RELEASE", "https://github.com/%(github_account)s/%(name)s/releases/download/v%(version)s"),
    ("GITHUB_LOWER_RELEASE", "https://github.com/%(github_account)s/%(namelower)s/releases/download/v%(version)s"),
    ("GNU", "https://ftpmirror.gnu.org/gnu/%(namelower)s"),
    ("GNU_FTP", "https://ftp.gnu.org/gnu/%(namelower)s"),
    ("GNU_SAVANNAH", "https://download-mirror.savannah.gnu.org/releases/%(namelower)s"),
    ("GOOGLECODE", "http://%(namelower)s.googlecode.com/files"),
    ("LAUNCHPAD", "https://launchpad.net/%(namelower)s/%(version_major_minor)s.x/%(version)s/+download/"),
    ("PYPI", PYPI),
    ("PYPI_LOWER", "https://pypi.python.org/packages/source/%(nameletterlower)s/%(namelower)s"),
    ("R", "https://cran.r-project.org/src/base/R-%(version_major)s"),
    ("SOURCEFORGE", "https://download.sourceforge.net/%(namelower)s"),
    ("XORG_DATA", "https://xorg.freedesktop.org/archive/individual/data/"),
    ("XORG_LIB", "https://xorg.freedesktop.org/archive/individual/lib/"),
    ("XORG_PROTO", "https://xorg.freedesktop.org/archive/individual/proto/"),
    ("XORG_UTIL", "https://xorg.freedesktop.org/archive/individual/util/"),
    ("XORG_XCB", "https://xorg.freedesktop.org/archive/individual/xcb/"),
    ("GITHUB_URL_LOWER", "https://github.com/%(github_account)s/%(namelower)s/archive"),
    ("PYPI_URL_LOWER", "https://pypi.python.org/packages/source/%(nameletterlower)s/%(namelower)s"),
];

const RESPELLINGS: [(&str, &str); 3] = [
    ("BITBUCKET_GET_URL", "BITBUCKET_SOURCE"),
    ("FTP_GNOME_URL", "FTPGNOME_SOURCE"),
    ("GITHUB_RELEASE_URL_LOWER", "GITHUB_LOWER_RELEASE"),
];

/// A file name is one of these, then an extension.
const STEMS: [(&str, &str); 5] = [
    ("SOURCELOWER_", "%(namelower)s-%(version)s"),
    ("SOURCE_LOWER_", "%(namelower)s-%(version)s"),
    ("SOURCE_", "%(name)s-%(version)s"),
    ("V_VERSION_", "v%(version)s"),
    ("VERSION_", "%(version)s"),
];
const EXTENSIONS: [&str; 12] = [
    "tar.gz", "tar.xz", "tar.bz2", "tgz", "txz", "tbz2", "tb2", "gtgz", "zip", "tar", "xz", "tar.Z",
];
const WHEELS: [(&str, &str); 3] = [("WHL", "py2.py3"), ("PY2_WHL", "py2"), ("PY3_WHL", "py3")];

pub const EXTERNAL_MODULE: &str = "EXTERNAL_MODULE";
/// Stands for the variables through which compilers find headers.
pub const HEADER_PATHS: &str = "CPP_HEADERS";

pub fn toolchain(name: &str, version: &str) -> Data {
    Data::Dict(vec![
        ("name".into(), name.into()),
        ("version".into(), version.into()),
    ])
}

/// As `uname -m` prints it.
pub fn architecture() -> &'static str {
    static OWN: LazyLock<String> =
        LazyLock::new(|| rustix::system::uname().machine().to_string_lossy().into());
    &OWN
}

pub fn lookup(name: &str) -> Option<Data> {
    let packages = |names: &[&str]| Data::Tuple(names.iter().map(|&name| name.into()).collect());
    Some(match name {
        "SYSTEM" => toolchain("system", "system"),
        "EXTERNAL_MODULE" => EXTERNAL_MODULE.into(),
        "MODULE_LOAD_ENV_HEADERS" => HEADER_PATHS.into(),
        "SHLIB_EXT" => "so".into(),
        "ARCH" => architecture().into(),
        "HOME" => Data::Text(std::env::home_dir()?.display().to_string()),
        "OS_TYPE" => "Linux".into(),
        "OS_NAME" => Data::Text(os_release("NAME")),
        "OS_VERSION" => Data::Text(os_release("VERSION_ID")),
        "SYS_PYTHON_VERSION" => Data::Text(system_python()),
        "OS_PKG_IBVERBS_DEV" => {
            packages(&["libibverbs-dev", "libibverbs-devel", "rdma-core-devel"])
        }
        "OS_PKG_OPENSSL_BIN" => "openssl".into(),
        "OS_PKG_OPENSSL_LIB" => packages(&["libssl", "libopenssl"]),
        "OS_PKG_OPENSSL_DEV" => packages(&["openssl-devel", "libssl-dev", "libopenssl-devel"]),
        "OS_PKG_PAM_DEV" => packages(&["pam-devel", "libpam0g-dev"]),
        _ => Data::Text(site(name).map(String::from).or_else(|| file_name(name))?),
    })
}

fn site(name: &str) -> Option<&'static str> {
    let name = RESPELLINGS
        .iter()
        .find(|(other, _)| *other == name)
        .map_or(name, |(_, usual)| usual);
    let is_whole = ["_RELEASE", "_DOWNLOADS", "_URL_LOWER"]
        .iter()
        .any(|end| name.ends_with(end));
    let key = name
        .strip_suffix("_SOURCE")
        .or(name.strip_suffix("_URL"))
        .or(is_whole.then_some(name))?;
    SITES
        .iter()
        .find(|(known, _)| *known == key)
        .map(|(_, url)| *url)
}

fn file_name(name: &str) -> Option<String> {
    let (stem, kind) = STEMS
        .iter()
        .find_map(|(start, stem)| Some((stem, name.strip_prefix(start)?)))?;
    if let Some((_, python)) = WHEELS.iter().find(|(wheel, _)| *wheel == kind) {
        return Some(format!("{stem}-{python}-none-any.whl"));
    }
    let extension = EXTENSIONS
        .iter()
        .find(|extension| extension.replace('.', "_").to_uppercase() == kind)?;
    Some(format!("{stem}.{extension}"))
}

fn os_release(key: &str) -> String {
    let text = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    value.unwrap_or("UNKNOWN").trim_matches('"').into()
}

/// Major and minor, from the name of the program, because loading a recipe runs nothing.
fn system_python() -> String {
    let program = fs::canonicalize("/usr/bin/python3").unwrap_or_default();
    let version = program
        .to_str()
        .and_then(|path| Some(path.rsplit_once("python")?.1));
    version.unwrap_or("3").into()
}

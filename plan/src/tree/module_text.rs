//! What the text of any tool's module tells, without running it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rbuild_model::files;
use rbuild_model::receipt::is_rbuilds;
use rbuild_model::spec::{ModuleName, Name};
use regex::Regex;

/// The largest real modules list thousands of extensions in 100 KiB. A stray file may be any size.
const MAX_BYTES: u64 = 4 << 20;
/// So that one call reads most files.
const USUAL_BYTES: usize = 8 << 10;

type Pattern = LazyLock<Result<Regex, regex::Error>>;

static LOAD: Pattern = LazyLock::new(|| {
    Regex::new(
        r#"(?m)^[ \t]*(?:(?:load|depends_on|always_load)\s*\(|(?:module\s+load|depends-on|need|(?:--|#) The view holds:)[ \t])([^)#;\n]*)"#,
    )
});
static OPEN: Pattern = LazyLock::new(|| {
    Regex::new(
        r#"(?m)^\s*(?:prepend_path\("MODULEPATH",\s*|(?:module\s+use|prepend-path\s+MODULEPATH)\s+)"?(/[^"\s)]+)"#,
    )
});
static VALUE: Pattern = LazyLock::new(|| {
    Regex::new(
        r#"(?m)^\s*(?:local\s+|set\s+|setenv[\s(]+["']?)(root|EBROOT\w+|EBVERSION\w+)["',=\s]+([^"'\s)$]+)"#,
    )
});

#[derive(Debug, Clone)]
pub struct ModuleText {
    pub file: PathBuf,
    /// What `module load` takes, if the scheme has a name and a version.
    pub load_name: String,
    /// By its install's folder, which in a hierarchy tells more than its own name.
    pub module: ModuleName,
    pub version: String,
    pub root: Option<PathBuf>,
    pub loads: Vec<String>,
    /// The folders that it adds to `MODULEPATH`.
    pub opens: Vec<PathBuf>,
    pub writer: &'static str,
}

fn name_of(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}

fn bytes_of(file: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    let mut start = File::open(file).ok()?.take(MAX_BYTES);
    start.read_to_end(&mut bytes).ok().map(|_| bytes)
}

impl ModuleText {
    /// Whether the file is a module, and one that does not start with rbuild's signature.
    pub(super) fn is_of_others(file: &Path) -> bool {
        bytes_of(file).is_some_and(|bytes| !is_rbuilds(&bytes)) && Self::read(file).is_some()
    }

    /// `None` for a file that is no module.
    pub fn read(file: &Path) -> Option<Self> {
        let name = name_of(files::parent(file))?;
        let file_name = name_of(file)?;
        let bytes = bytes_of(file)?;
        let version = file_name.trim_end_matches(".lua");
        let is_module = file_name.ends_with(".lua") || bytes.starts_with(b"#%Module");
        if !is_module || [".modulerc", ".version"].contains(&version) || files::is_draft(file) {
            return None;
        }
        let text = String::from_utf8_lossy(&bytes);
        let package = name.parse::<Name>().ok()?;
        let all =
            |pattern: &'static Pattern| pattern.iter().flat_map(|regex| regex.captures_iter(&text));
        let values = Vec::from_iter(all(&VALUE));
        let value = |wanted: &str| {
            let found = values.iter().find(|found| found[1] == *wanted)?;
            Some(found[2].to_owned())
        };
        let of_package = |start: &str| value(&format!("{start}{}", package.in_variable()));
        let root = value("root")
            .or_else(|| of_package("EBROOT"))
            .map(PathBuf::from)
            .filter(|root| root.is_absolute());
        let by_root = root.as_deref().and_then(|root| {
            let folder = name_of(files::parent(root))
                .filter(|folder_name| folder_name.eq_ignore_ascii_case(name))?;
            Some(ModuleName {
                name: folder.parse().ok()?,
                version: name_of(root)?.parse().ok()?,
            })
        });
        let by_name = || {
            Some(ModuleName {
                name: package.clone(),
                version: version.trim_start_matches('.').parse().ok()?,
            })
        };
        let words = |found: regex::Captures| {
            let all = found[1].split([',', '"', '\'', ' ', '\t', '\r', '}']);
            Vec::from_iter(
                all.filter(|word| word.starts_with(char::is_alphanumeric))
                    .map(String::from),
            )
        };
        let marks = [
            ("Written by rbuild", "rbuild"),
            ("Built with EasyBuild", "EasyBuild"),
            ("created by spack", "Spack"),
        ];
        Some(Self {
            file: file.into(),
            load_name: format!("{name}/{version}"),
            module: by_root.or_else(by_name)?,
            version: of_package("EBVERSION").unwrap_or(version.trim_start_matches('.').into()),
            loads: indexmap::IndexSet::<_>::from_iter(all(&LOAD).flat_map(words))
                .into_iter()
                .collect(),
            opens: all(&OPEN).map(|found| found[1].into()).collect(),
            writer: marks
                .iter()
                .find(|(mark, _)| text.contains(mark))
                .map_or("another tool", |(_, tool)| tool),
            root,
        })
    }

    /// The folder that has to be on `MODULEPATH` for it to load.
    pub fn level(&self) -> &Path {
        files::parent(files::parent(&self.file))
    }

    /// Whether `module load` with this name may mean it. A site's scheme may put more in front.
    pub fn answers_to(&self, name: &str) -> bool {
        let path = self.level().join(&self.load_name);
        path.ends_with(name) && name.contains('/') || self.load_name.split('/').next() == Some(name)
    }
}

//! The part of `os` that reads the environment and works on paths. Nothing here changes anything.

use std::path::Path;

use rbuild_model::environment::Environment;

use super::value::{Heap, Outcome, Value};
use Value::{Bool, Imported, Text};

const ENVIRON: &str = "os.environ";
const NAMES: &str = "os os.environ os.getenv os.getcwd os.path os.path.join os.path.basename os.path.dirname \
    os.path.split os.path.splitext os.path.exists os.path.isdir os.path.isfile os.path.isabs os.path.abspath \
    os.path.realpath os.path.normpath os.path.expanduser os.path.expandvars";

/// What a dotted name stands for.
pub fn lookup(name: &str) -> Option<Value> {
    match name {
        "os.sep" | "os.path.sep" => Some(Text("/".into())),
        "os.pathsep" | "os.path.pathsep" => Some(Text(":".into())),
        "os.linesep" => Some(Text("\n".into())),
        _ => NAMES.split(' ').find(|known| *known == name).map(Imported),
    }
}

fn join(start: String, part: &str) -> String {
    match (
        part.starts_with('/'),
        start.is_empty() || start.ends_with('/'),
    ) {
        (true, _) => part.into(),
        (_, true) => start + part,
        _ => format!("{start}/{part}"),
    }
}

fn split(path: &str) -> (&str, &str) {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
    (
        Some(folder.trim_end_matches('/'))
            .filter(|trimmed| !trimmed.is_empty())
            .unwrap_or(folder),
        name,
    )
}

fn split_ending(path: &str) -> (&str, &str) {
    let name = split(path).1.trim_start_matches('.');
    path.split_at(
        name.rfind('.')
            .map_or(path.len(), |at| path.len() - name.len() + at),
    )
}

fn normal(path: &str) -> String {
    let is_absolute = path.starts_with('/');
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        match (part, parts.last()) {
            ("..", None) if is_absolute => {}
            ("..", Some(&last)) if last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    match (is_absolute, parts.join("/")) {
        (true, inner) => format!("/{inner}"),
        (_, inner) if inner.is_empty() => ".".into(),
        (_, inner) => inner,
    }
}

fn here() -> String {
    std::env::current_dir()
        .unwrap_or_default()
        .display()
        .to_string()
}

/// A variable that is not set stays as it is written.
fn expand_variables(text: &str) -> String {
    let Ok(variable) = regex::Regex::new(r"\$(?:([A-Za-z0-9_]+)|\{([^}]*)\})") else {
        return text.into();
    };
    let value = |found: &regex::Captures| {
        let name = found
            .get(1)
            .or(found.get(2))
            .map_or("", |name| name.as_str());
        Environment::of_caller()
            .0
            .remove(name)
            .unwrap_or(found[0].into())
    };
    variable.replace_all(text, value).into()
}

impl Heap {
    /// `os.environ` as a dict to read. Any other value stays as it is.
    pub fn readable(&self, value: Value) -> Outcome<Value> {
        if !matches!(value, Imported(ENVIRON)) {
            return Ok(value);
        }
        let pair = |(name, value): (String, String)| Ok((self.text(&name)?, self.text(&value)?));
        self.dict(
            Environment::of_caller()
                .0
                .into_iter()
                .map(pair)
                .collect::<Outcome<_>>()?,
        )
    }

    pub fn call_os(
        &self,
        name: &str,
        arguments: &[Value],
        keywords: &[(Value, Value)],
    ) -> Outcome<Option<Value>> {
        let default = match keywords {
            [] => None,
            [(Text(key), value)] if **key == *"default" => Some(value),
            _ => return Ok(None),
        };
        let pair =
            |(a, b): (&str, &str)| self.sequence(Value::Tuple, vec![self.text(a)?, self.text(b)?]);
        let result = match (
            name.trim_start_matches("os.").trim_start_matches("path."),
            arguments,
        ) {
            ("getenv" | "environ.get", [Text(variable), given @ ..]) if given.len() < 2 => {
                match Environment::of_caller().0.get(&**variable) {
                    Some(value) => self.text(value),
                    None => Ok(given.first().or(default).cloned().unwrap_or(Value::None)),
                }
            }
            ("getcwd", []) => self.text(&here()),
            ("join", [_, ..]) => {
                let mut path = String::new();
                for part in arguments {
                    let Text(part) = part else {
                        return Err(format!("`os.path.join` takes strings, not {}", part.kind()));
                    };
                    self.spend_bytes(part.len())?;
                    path = join(path, part);
                }
                self.text(&path)
            }
            ("basename", [Text(path)]) => self.text(split(path).1),
            ("dirname", [Text(path)]) => self.text(split(path).0),
            ("split", [Text(path)]) => pair(split(path)),
            ("splitext", [Text(path)]) => pair(split_ending(path)),
            ("exists", [Text(path)]) => Ok(Bool(Path::new(&**path).exists())),
            ("isdir", [Text(path)]) => Ok(Bool(Path::new(&**path).is_dir())),
            ("isfile", [Text(path)]) => Ok(Bool(Path::new(&**path).is_file())),
            ("isabs", [Text(path)]) => Ok(Bool(path.starts_with('/'))),
            ("normpath", [Text(path)]) => self.text(&normal(path)),
            ("realpath", [Text(path)]) if let Ok(real) = Path::new(&**path).canonicalize() => {
                self.text(&real.to_string_lossy())
            }
            ("abspath" | "realpath", [Text(path)]) => self.text(&normal(&join(here(), path))),
            ("expanduser", [Text(path)]) => {
                match path.strip_prefix('~').zip(std::env::home_dir()) {
                    None => self.text(path),
                    Some((rest, home)) if rest.is_empty() || rest.starts_with('/') => {
                        self.text(&format!("{}{rest}", home.display()))
                    }
                    Some(_) => return Ok(None),
                }
            }
            ("expandvars", [Text(text)]) => {
                self.spend(100 * text.matches('$').count())?;
                self.text(&expand_variables(text))
            }
            _ => return Ok(None),
        };
        result.map(Some)
    }
}

//! The templates in `modulefiles`, and the quoting that keeps users' text plain text in them.

use std::sync::LazyLock;

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Syntax;
use serde_json::Value;
use tera::{Context, Kwargs, State, Tera, TeraResult};

#[derive(Clone, Copy)]
pub enum Template {
    Module,
    View,
}

/// Each template of one syntax, under the name by which others include it.
macro_rules! templates {
    ($syntax:literal) => {
        templates!($syntax: "module", "view", "holder", "effects")
    };
    ($syntax:literal: $($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../modulefiles/", $name, ".", $syntax, ".tera")))),*]
    };
}

impl Template {
    pub fn fill(self, syntax: Syntax, values: &Value) -> Result<String> {
        static LUA: LazyLock<TeraResult<Tera>> = LazyLock::new(|| compile(templates!("lua")));
        static TCL: LazyLock<TeraResult<Tera>> = LazyLock::new(|| compile(templates!("tcl")));
        let failure =
            |cause: &tera::Error| Error::failure(format!("cannot render the module: {cause}"));
        let tera = match syntax {
            Syntax::Lua => LUA.as_ref(),
            Syntax::Tcl => TCL.as_ref(),
        };
        let name = match self {
            Self::Module => "module",
            Self::View => "view",
        };
        let tera = tera.map_err(failure)?;
        Context::from_serialize(values)
            .and_then(|context| tera.render(name, &context))
            .map_err(|cause| failure(&cause))
    }
}

fn compile(templates: [(&str, &str); 4]) -> TeraResult<Tera> {
    let mut tera = Tera::default();
    tera.register_filter("lua", |text: &str, _: Kwargs, _: &State| lua_string(text));
    tera.register_filter("tcl", |text: &str, _: Kwargs, _: &State| tcl_string(text));
    tera.register_filter("tcl_name", |text: &str, _: Kwargs, _: &State| {
        let is_plain = text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "/._+-".contains(c));
        if is_plain {
            text.into()
        } else {
            tcl_string(text)
        }
    });
    tera.register_filter("printf", |text: &str, _: Kwargs, _: &State| {
        printf_format(text)
    });
    tera.add_raw_templates(templates).map(|()| tera)
}

/// A Lua 5.1 literal that stays on one line.
pub fn lua_string(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        c if c.is_ascii_control() => format!("\\{:03}", c as u32),
        c => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// A Tcl word that stays on one line, also within braces.
pub fn tcl_string(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | '$' | '[' | ']' | '{' | '}' => format!("\\{c}"),
        '\n' => "\\n".into(),
        // Lmod reads a Tcl module as Latin-1.
        c if c.is_ascii_control() || ('\u{80}'..='\u{ffff}').contains(&c) => {
            format!("\\u{:04x}", c as u32)
        }
        c => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// A format that makes `printf` print `text`, with nothing in it that a shell would act on.
fn printf_format(text: &str) -> String {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphabetic() => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    text.bytes().map(escape).collect()
}

//! The part of Python that easyconfigs use: assignments, `if`, `for`, and expressions on plain data.
//!
//! Nothing here can define a function, or call any but a fixed set that changes nothing. All work
//! and memory are charged to one budget. The variables that [`evaluate`] leaves are what `easyconfig`
//! translates.

mod calls;
mod expressions;
mod formatting;
mod operators;
mod os;
mod statements;
mod strings;
mod value;

pub use value::Data;

use std::ops::Range;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use ruff_python_ast::token::TokenKind;
use ruff_python_ast::{Expr, ModModule, Stmt};
use ruff_python_parser::{Mode, Parsed, lexer, parse_module};
use ruff_text_size::Ranged;

use value::{Heap, Value};

/// Brackets, blocks and chained operators together. Real files stay under 60.
const MAX_NESTING: usize = 150;

/// A variable as the file leaves it.
#[derive(Debug, Clone)]
pub struct Variable {
    pub value: Data,
    /// The statement that last gave it a value.
    pub span: Range<usize>,
    /// Whether the file itself goes on to use it.
    pub is_read: bool,
}

/// What the names that a file does not assign stand for.
pub type Constants<'a> = &'a dyn Fn(&str) -> Option<Data>;

struct Evaluator<'a> {
    document: &'a Document,
    constants: Constants<'a>,
    /// Variables that keep this value, whatever the file assigns.
    pinned: &'a [(&'a str, Data)],
    heap: Heap,
    variables: IndexMap<&'a str, (Value, Range<usize>), RandomState>,
    read: HashSet<&'a str>,
    /// The variables of the comprehensions that are running, innermost last.
    locals: Vec<(&'a str, Value)>,
}

/// The variables that `keep` selects, in the order of their first assignment.
pub fn evaluate(
    document: &Document,
    constants: Constants,
    pinned: &[(&str, Data)],
    keep: impl Fn(&str) -> bool,
) -> Result<IndexMap<String, Variable, RandomState>> {
    let module = parse(document)?;
    let (heap, variables, read, locals) = Default::default();
    let mut evaluator = Evaluator {
        document,
        constants,
        pinned,
        heap,
        variables,
        read,
        locals,
    };
    evaluator.block(module.suite())?;

    let mut kept = IndexMap::default();
    for (name, (value, span)) in evaluator
        .variables
        .iter()
        .filter(|(name, (value, _))| keep(name) && !matches!(value, Value::Imported(_)))
    {
        let frozen = evaluator.heap.freeze(value);
        let value =
            frozen.map_err(|problem| document.located(Error::request(problem), span.clone()))?;
        let is_read = evaluator.read.contains(name);
        kept.insert(
            (*name).to_owned(),
            Variable {
                value,
                span: span.clone(),
                is_read,
            },
        );
    }
    Ok(kept)
}

pub fn parse(document: &Document) -> Result<Parsed<ModModule>> {
    check_nesting(document)?;
    parse_module(&document.text).map_err(|cause| {
        let span: Range<usize> = cause.location.into();
        let error = Error::request(format!("this is not Python: {}", cause.error));
        document.located(
            Error {
                help: document.pasting_hint(span.start),
                ..error
            },
            span,
        )
    })
}

/// Each `NAME = VALUE` outside all blocks, with the place of its value.
pub fn assignments(document: &Document) -> Result<Vec<(String, Range<usize>)>> {
    let module = parse(document)?;
    let all = module
        .suite()
        .iter()
        .filter_map(|statement| statement.as_assign_stmt());
    let named = all.filter_map(|assignment| {
        Some((
            assignment.targets.first()?.as_name_expr()?,
            &assignment.value,
        ))
    });
    Ok(named
        .map(|(name, value)| (name.id.to_string(), value.range().into()))
        .collect())
}

/// The places of the elements of the list that `NAME = [...]` spells out, or that of a plain text.
pub fn elements_assigned(document: &Document, name: &str) -> Result<Option<Vec<Range<usize>>>> {
    let module = parse(document)?;
    let mut all = module.suite().iter().filter_map(Stmt::as_assign_stmt);
    let is_named = |target: &Expr| target.as_name_expr().is_some_and(|to| to.id == name);
    let assignment = all.rfind(|assignment| assignment.targets.iter().any(is_named));
    Ok(assignment.and_then(|assignment| match &*assignment.value {
        Expr::List(list) => Some(list.elts.iter().map(|one| one.range().into()).collect()),
        Expr::StringLiteral(text) => Some(vec![text.range().into()]),
        _ => None,
    }))
}

/// Before parsing, because even dropping a deep syntax tree would overflow the stack.
fn check_nesting(document: &Document) -> Result<()> {
    let text = &document.text;
    if !is_too_deep(text) {
        return Ok(());
    }
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line = line_ends.partition_point(|&end| !is_too_deep(&text[..end]));
    let start = line
        .checked_sub(1)
        .map_or(0, |before| line_ends[before] + 1);
    let error = Error::request(format!(
        "this is nested past the limit of {MAX_NESTING} levels"
    ));
    Err(document.located(error.help("split it into several statements"), start..start))
}

fn is_too_deep(text: &str) -> bool {
    use TokenKind as T;
    let mut tokens = lexer::lex(text, Mode::Module);
    // The depth at which each open bracket's or block's next element starts.
    let mut starts = vec![0];
    let mut depth = 0;
    while depth <= MAX_NESTING {
        match tokens.next_token() {
            T::EndOfFile => return false,
            T::Lpar | T::Lsqb | T::Lbrace | T::Indent => {
                depth += 1;
                starts.push(depth);
            }
            T::Rpar | T::Rsqb | T::Rbrace if starts.len() > 1 => depth = starts.pop().unwrap_or(0),
            T::Dedent if starts.len() > 1 => depth = starts.pop().unwrap_or(1) - 1,
            T::Comma | T::Newline | T::Semi => depth = starts.last().copied().unwrap_or(0),
            // Its commas would hide the depth, and no easyconfig may use it anyway.
            T::Lambda | T::Yield => starts.iter_mut().for_each(|start| *start += 1),
            kind if kind.is_operator() || kind.is_keyword() => depth += 1,
            _ => {}
        }
    }
    true
}

impl Evaluator<'_> {
    fn fault(&self, node: &impl ruff_text_size::Ranged, problem: impl Into<String>) -> Error {
        self.document
            .located(Error::request(problem), node.range().into())
    }

    fn unsupported(&self, node: &impl ruff_text_size::Ranged, what: &str) -> Error {
        self.fault(
            node,
            format!("{what} is outside the Python that rbuild reads"),
        )
        .help("rbuild runs no code: use assignments, `if`, `for`, and expressions on plain data")
    }
}

#[cfg(test)]
mod tests;

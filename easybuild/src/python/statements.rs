//! Statements, and the targets that they assign to.

use std::ops::Range;

use rbuild_model::error::Result;
use ruff_python_ast::{Expr, Operator, Stmt};
use ruff_text_size::Ranged;

use super::Evaluator;
use super::operators::position;
use super::value::Value;

/// Where a name that gets a value lives.
#[derive(Clone)]
pub enum Scope {
    /// In the file, from the statement at this place.
    File(Range<usize>),
    Comprehension,
}

impl<'a> Evaluator<'a> {
    pub(super) fn block(&mut self, statements: &'a [Stmt]) -> Result<()> {
        statements
            .iter()
            .try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &'a Stmt) -> Result<()> {
        self.heap
            .spend(1)
            .map_err(|problem| self.fault(statement, problem))?;
        let scope = Scope::File(statement.range().into());
        match statement {
            Stmt::Pass(_) => Ok(()),
            Stmt::Expr(only) => self.expression(&only.value).map(drop),
            Stmt::Assign(assign) => {
                let value = self.expression(&assign.value)?;
                assign
                    .targets
                    .iter()
                    .try_for_each(|to| self.assign(to, value.clone(), &scope))
            }
            Stmt::AugAssign(update) => {
                // `opts += ...` does not make a parameter the file's own variable.
                let name = update.target.as_name_expr().map(|name| name.id.as_str());
                let unread = name.filter(|name| !self.read.contains(name));
                let old = self.expression(&update.target)?;
                unread.map(|name| self.read.remove(name));
                let more = self.expression(&update.value)?;
                let new = match (&old, update.op) {
                    (Value::List(items), Operator::Add) => self.heap.elements(&more).map(|more| {
                        items.borrow_mut().extend(more);
                        old.clone()
                    }),
                    (_, operator) => self.heap.binary(operator, &old, &more),
                };
                let new = new.map_err(|problem| self.fault(statement, problem))?;
                self.assign(&update.target, new, &scope)
            }
            Stmt::If(choice) => {
                let others = choice.elif_else_clauses.iter();
                let others = others.map(|clause| (clause.test.as_ref(), &clause.body[..]));
                for (test, body) in [(Some(&*choice.test), &choice.body[..])]
                    .into_iter()
                    .chain(others)
                {
                    if test.map_or(Ok(true), |test| self.test(test))? {
                        return self.block(body);
                    }
                }
                Ok(())
            }
            Stmt::Import(import) => import.names.iter().try_for_each(|alias| {
                let whole = self.import(alias, &alias.name)?;
                // `import os.path` gives `os`.
                let (name, value) = match &alias.asname {
                    Some(name) => (name.as_str(), whole),
                    None => ("os", Value::Imported("os")),
                };
                self.variables
                    .insert(name, (value, statement.range().into()));
                Ok(())
            }),
            Stmt::ImportFrom(import) => import.names.iter().try_for_each(|alias| {
                let outer = import.module.as_deref().unwrap_or_default();
                let value = self.import(alias, &format!("{outer}.{}", alias.name))?;
                let name = alias.asname.as_ref().unwrap_or(&alias.name);
                self.variables
                    .insert(name.as_str(), (value, statement.range().into()));
                Ok(())
            }),
            Stmt::Delete(delete) if delete.targets.iter().all(Expr::is_name_expr) => {
                for target in delete.targets.iter().filter_map(Expr::as_name_expr) {
                    self.variables.shift_remove(target.id.as_str());
                }
                Ok(())
            }
            Stmt::For(each) if !each.is_async => {
                for element in self.elements(&each.iter)? {
                    self.assign(&each.target, element, &scope)?;
                    self.block(&each.body)?;
                }
                self.block(&each.orelse)
            }
            _ => {
                let text = &self.document.text[Range::<usize>::from(statement.range())];
                let keyword = text
                    .split(|c: char| !c.is_alphabetic())
                    .next()
                    .unwrap_or_default();
                Err(self.unsupported(
                    statement,
                    &format!("a statement that starts with `{keyword}`"),
                ))
            }
        }
    }

    pub(super) fn assign(&mut self, target: &'a Expr, value: Value, scope: &Scope) -> Result<()> {
        let targets = match (target, scope) {
            (Expr::Name(name), Scope::Comprehension) => {
                self.locals.push((name.id.as_str(), value));
                return Ok(());
            }
            (Expr::Name(name), Scope::File(span)) => {
                let pinned = self
                    .pinned
                    .iter()
                    .find(|(pinned, _)| *pinned == name.id.as_str());
                let value = pinned.map_or(Ok(value), |(_, data)| self.heap.thaw(data));
                let value = value.map_err(|problem| self.fault(target, problem))?;
                self.variables
                    .insert(name.id.as_str(), (value, span.clone()));
                return Ok(());
            }
            (Expr::Subscript(place), _) => {
                let container = self.expression(&place.value)?;
                let key = self.expression(&place.slice)?;
                let stored = match (&container, &key) {
                    (Value::Dict(entries), _) => self
                        .heap
                        .freeze(&key)
                        .map(|key| drop(entries.borrow_mut().insert(key, value))),
                    (Value::List(items), Value::Int(index)) => {
                        let length = items.borrow().len();
                        position(*index, length).map(|at| items.borrow_mut()[at] = value)
                    }
                    _ => Err(format!(
                        "{} cannot be changed at {}",
                        container.kind(),
                        key.kind()
                    )),
                };
                return stored.map_err(|problem| self.fault(target, problem));
            }
            (Expr::Tuple(tuple), _) => &tuple.elts[..],
            (Expr::List(list), _) => &list.elts[..],
            _ => return Err(self.unsupported(target, "this kind of assignment")),
        };
        let values = self
            .heap
            .elements(&value)
            .map_err(|problem| self.fault(target, problem))?;
        if values.len() != targets.len() {
            let problem = format!("{} values do not fit {} names", values.len(), targets.len());
            return Err(self.fault(target, problem));
        }
        targets
            .iter()
            .zip(values)
            .try_for_each(|(target, value)| self.assign(target, value, scope))
    }
}

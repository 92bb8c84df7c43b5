//! Expressions.

use std::collections::HashSet;

use rbuild_model::error::Result;
use ruff_python_ast::{
    BoolOp, Comprehension, ConversionFlag, Expr, ExprCall, ExprName, FStringPart,
    InterpolatedStringElement, Number, UnaryOp,
};

use ruff_text_size::Ranged;

use super::Evaluator;
use super::statements::Scope;
use super::value::{Data, Outcome, Value};

impl<'a> Evaluator<'a> {
    pub(super) fn test(&mut self, expression: &'a Expr) -> Result<bool> {
        Ok(self.expression(expression)?.is_true())
    }

    pub(super) fn elements(&mut self, expression: &'a Expr) -> Result<Vec<Value>> {
        let value = self.expression(expression)?;
        self.heap
            .elements(&value)
            .map_err(|problem| self.fault(expression, problem))
    }

    pub(super) fn expression(&mut self, expression: &'a Expr) -> Result<Value> {
        let outcome = self.outcome(expression)?;
        self.heap
            .spend(1)
            .and(outcome)
            .map_err(|problem| self.fault(expression, problem))
    }

    /// The outer error is that of a part, which has its own place.
    fn outcome(&mut self, expression: &'a Expr) -> Result<Outcome<Value>> {
        Ok(match expression {
            Expr::NoneLiteral(_) => Ok(Value::None),
            Expr::BooleanLiteral(truth) => Ok(Value::Bool(truth.value)),
            Expr::NumberLiteral(number) => match &number.value {
                Number::Int(int) => int
                    .as_i64()
                    .map(Value::Int)
                    .ok_or("the number is too large".into()),
                Number::Float(float) => Ok(Value::Float(*float)),
                Number::Complex { .. } => return Err(self.unsupported(expression, "this number")),
            },
            Expr::StringLiteral(text) => self.heap.text(text.value.to_str()),
            Expr::FString(parts) => {
                let mut text = String::new();
                for part in &parts.value {
                    match part {
                        FStringPart::Literal(literal) => text.push_str(&literal.value),
                        FStringPart::FString(inner) => {
                            text += &self.interpolate(&inner.elements)?
                        }
                    }
                }
                self.heap.text(&text)
            }
            Expr::Name(name) => self.lookup(name)?,
            Expr::List(list) => self
                .all(&list.elts)
                .map(|all| self.heap.sequence(Value::List, all))?,
            Expr::Tuple(tuple) => self
                .all(&tuple.elts)
                .map(|all| self.heap.sequence(Value::Tuple, all))?,
            Expr::Set(set) => self.all(&set.elts).map(|all| self.distinct(all))?,
            Expr::Dict(dict) => {
                let mut pairs = Vec::new();
                for item in &dict.items {
                    match &item.key {
                        Some(key) => {
                            pairs.push((self.expression(key)?, self.expression(&item.value)?))
                        }
                        None => pairs.extend(self.spread(&item.value)?),
                    }
                }
                self.heap.dict(pairs)
            }
            Expr::ListComp(list) => self
                .gather(&list.generators, &[&list.elt])
                .map(|all| self.heap.sequence(Value::List, all))?,
            Expr::Generator(list) => self
                .gather(&list.generators, &[&list.elt])
                .map(|all| self.heap.sequence(Value::List, all))?,
            Expr::SetComp(set) => self
                .gather(&set.generators, &[&set.elt])
                .map(|all| self.distinct(all))?,
            Expr::DictComp(dict) => {
                let key = dict
                    .key
                    .as_ref()
                    .ok_or_else(|| self.unsupported(expression, "`**` here"))?;
                let flat = self.gather(&dict.generators, &[key, &dict.value])?;
                self.heap.dict(
                    flat.chunks(2)
                        .map(|pair| (pair[0].clone(), pair[1].clone()))
                        .collect(),
                )
            }
            Expr::If(choice) => {
                let chosen = if self.test(&choice.test)? {
                    &choice.body
                } else {
                    &choice.orelse
                };
                Ok(self.expression(chosen)?)
            }
            Expr::BoolOp(chain) => {
                let mut last = Value::None;
                for operand in &chain.values {
                    last = self.expression(operand)?;
                    if last.is_true() == (chain.op == BoolOp::Or) {
                        break;
                    }
                }
                Ok(last)
            }
            Expr::UnaryOp(unary) => match (unary.op, self.expression(&unary.operand)?) {
                (UnaryOp::Not, value) => Ok(Value::Bool(!value.is_true())),
                (UnaryOp::USub, Value::Int(number)) => Ok(Value::Int(number.saturating_neg())),
                (operator, value) => {
                    Err(format!("`{operator}` does not apply to {}", value.kind()))
                }
            },
            Expr::BinOp(binary) => {
                let left = self.expression(&binary.left)?;
                let right = self.expression(&binary.right)?;
                self.heap.binary(binary.op, &left, &right)
            }
            Expr::Compare(chain) => {
                let mut left = self.expression(&chain.left)?;
                for (operator, operand) in chain.ops.iter().zip(&chain.comparators) {
                    let right = self.readable(operand)?;
                    match self.heap.compare(*operator, &left, &right) {
                        Ok(true) => left = right,
                        other => return Ok(other.map(Value::Bool)),
                    }
                }
                Ok(Value::Bool(true))
            }
            Expr::Subscript(subscript) => {
                let container = self.readable(&subscript.value)?;
                let Expr::Slice(slice) = &*subscript.slice else {
                    let key = self.expression(&subscript.slice)?;
                    return Ok(self.heap.item(&container, &key));
                };
                let bounds = [
                    self.bound(&slice.lower)?,
                    self.bound(&slice.upper)?,
                    self.bound(&slice.step)?,
                ];
                self.heap.slice(&container, bounds)
            }
            Expr::Call(call) => self.call(call)?,
            Expr::Lambda(_) => return Err(self.unsupported(expression, "`lambda`")),
            Expr::Attribute(attribute) => match self.expression(&attribute.value)? {
                Value::Imported(outer) => {
                    Ok(self.import(expression, &format!("{outer}.{}", attribute.attr))?)
                }
                _ => return Err(self.unsupported(expression, "an attribute")),
            },
            _ => return Err(self.unsupported(expression, "this expression")),
        })
    }

    fn readable(&mut self, expression: &'a Expr) -> Result<Value> {
        let value = self.expression(expression)?;
        self.heap
            .readable(value)
            .map_err(|problem| self.fault(expression, problem))
    }

    pub(super) fn import(&self, node: &impl Ranged, name: &str) -> Result<Value> {
        super::os::lookup(name).ok_or_else(|| self.unsupported(node, &format!("`{name}`")))
    }

    fn lookup(&mut self, node: &'a ExprName) -> Result<Outcome<Value>> {
        let name = node.id.as_str();
        if let Some((_, value)) = self.locals.iter().rev().find(|(local, _)| *local == name) {
            return Ok(Ok(value.clone()));
        }
        if let Some((value, _)) = self.variables.get(name) {
            self.read.insert(name);
            return Ok(Ok(value.clone()));
        }
        let unknown = || {
            let error = self.fault(node, format!("`{name}` has no value here"));
            error.suggest(name, self.variables.keys().copied())
        };
        Ok(self.heap.thaw(&(self.constants)(name).ok_or_else(unknown)?))
    }

    fn all(&mut self, expressions: &'a [Expr]) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(expressions.len());
        for expression in expressions {
            match expression {
                Expr::Starred(starred) => values.extend(self.elements(&starred.value)?),
                _ => values.push(self.expression(expression)?),
            }
        }
        Ok(values)
    }

    /// The pairs of `**expression`.
    fn spread(&mut self, expression: &'a Expr) -> Result<Vec<(Value, Value)>> {
        let value = self.expression(expression)?;
        self.heap
            .pairs(&value)
            .map_err(|problem| self.fault(expression, problem))
    }

    /// A set is a list in the order written, where Python's order would be by chance.
    fn distinct(&self, values: Vec<Value>) -> Outcome<Value> {
        let mut seen = HashSet::new();
        let mut kept = Vec::new();
        for value in values {
            kept.extend(seen.insert(self.heap.freeze(&value)?).then_some(value));
        }
        self.heap.sequence(Value::List, kept)
    }

    /// The values of `parts`, for each round of a comprehension in turn.
    fn gather(&mut self, loops: &'a [Comprehension], parts: &[&'a Expr]) -> Result<Vec<Value>> {
        let Some((outer, inner)) = loops.split_first() else {
            return parts.iter().map(|part| self.expression(part)).collect();
        };
        let mut values = Vec::new();
        let mark = self.locals.len();
        'rounds: for element in self.elements(&outer.iter)? {
            self.locals.truncate(mark);
            self.assign(&outer.target, element, &Scope::Comprehension)?;
            for condition in &outer.ifs {
                if !self.test(condition)? {
                    continue 'rounds;
                }
            }
            values.extend(self.gather(inner, parts)?);
        }
        self.locals.truncate(mark);
        Ok(values)
    }

    fn bound(&mut self, bound: &'a Option<Box<Expr>>) -> Result<Option<i64>> {
        let Some(bound) = bound else { return Ok(None) };
        match self.expression(bound)? {
            Value::None => Ok(None),
            Value::Int(number) => Ok(Some(number)),
            other => Err(self.fault(
                &**bound,
                format!("a slice takes numbers, not {}", other.kind()),
            )),
        }
    }

    fn interpolate(&mut self, elements: &'a [InterpolatedStringElement]) -> Result<String> {
        let mut text = String::new();
        for element in elements {
            let field = match element {
                InterpolatedStringElement::Interpolation(field) => field,
                InterpolatedStringElement::Literal(literal) => {
                    text.push_str(&literal.value);
                    continue;
                }
            };
            if field.debug_text.is_some() {
                return Err(self.unsupported(field, "`=` in an f-string"));
            }
            let value = self.expression(&field.expression)?;
            let spec = field
                .format_spec
                .as_ref()
                .map(|spec| self.interpolate(&spec.elements));
            let spec = spec.transpose()?.unwrap_or_default();
            let formatted = self
                .heap
                .freeze(&value)
                .and_then(|data| match field.conversion {
                    ConversionFlag::None => self.heap.pad(&data, &spec),
                    ConversionFlag::Str => self.heap.pad(&Data::Text(data.to_string()), &spec),
                    _ => self.heap.pad(&Data::Text(data.repr()), &spec),
                });
            text += &formatted.map_err(|problem| self.fault(field, problem))?;
        }
        Ok(text)
    }

    fn call(&mut self, call: &'a ExprCall) -> Result<Outcome<Value>> {
        let (receiver, name) = match &*call.func {
            Expr::Attribute(method) => {
                (Some(self.expression(&method.value)?), method.attr.as_str())
            }
            Expr::Name(function) => (None, function.id.as_str()),
            other => return Err(self.unsupported(other, "this call")),
        };
        let arguments = self.all(&call.arguments.args)?;
        let mut keywords = Vec::new();
        for keyword in &call.arguments.keywords {
            match &keyword.arg {
                Some(key) => keywords.push((
                    Value::Text(key.as_str().into()),
                    self.expression(&keyword.value)?,
                )),
                None => keywords.extend(self.spread(&keyword.value)?),
            }
        }
        let imported = match (&receiver, self.variables.get(name)) {
            (Some(Value::Imported(outer)), _) => Some(format!("{outer}.{name}")),
            (None, Some((Value::Imported(whole), _))) => Some((*whole).into()),
            _ => None,
        };
        let called = match imported {
            Some(name) => self.heap.call_os(&name, &arguments, &keywords),
            None => self
                .heap
                .call(receiver.as_ref(), name, &arguments, keywords),
        };
        let called = called.transpose();
        called.ok_or_else(|| {
            let owner = receiver
                .map(|value| format!(" on {}", value.kind()))
                .unwrap_or_default();
            self.unsupported(call, &format!("this call of `{name}`{owner}"))
        })
    }
}

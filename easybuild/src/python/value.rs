//! Values while a file runs, and the plain data that they leave.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

/// One for each expression, element and 16 bytes of text. The largest real file takes 50,000.
const MAX_STEPS: usize = 2_000_000;
const MAX_DEPTH: usize = 32;

/// A result whose error has no place in the file yet.
pub type Outcome<T> = Result<T, String>;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Data {
    None,
    Bool(bool),
    Int(i64),
    /// As Python prints it. Nothing computes with one.
    Float(String),
    Text(String),
    List(Vec<Data>),
    Tuple(Vec<Data>),
    Dict(Vec<(Data, Data)>),
}

pub type Items = Rc<RefCell<Vec<Value>>>;
pub type Entries = Rc<RefCell<IndexMap<Data, Value, RandomState>>>;

/// Containers are shared, because `a = b` followed by `a += [...]` changes both.
#[derive(Debug, Clone)]
pub enum Value {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Rc<str>),
    List(Items),
    Tuple(Items),
    Dict(Entries),
    /// `os` or a part of it, by its dotted name.
    Imported(&'static str),
}

/// Makes every value that takes memory, and keeps the budget.
#[derive(Default)]
pub struct Heap {
    steps: Cell<usize>,
    containers: RefCell<Vec<Value>>,
}

impl Heap {
    pub fn spend(&self, steps: usize) -> Outcome<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() > MAX_STEPS {
            return Err(format!(
                "the file takes more than the limit of {MAX_STEPS} steps"
            ));
        }
        Ok(())
    }

    pub fn spend_bytes(&self, bytes: usize) -> Outcome<()> {
        self.spend(1 + bytes / 16)
    }

    pub fn text(&self, text: &str) -> Outcome<Value> {
        if text.contains('\0') {
            return Err("a NUL character cannot be passed to any command or module".into());
        }
        self.spend_bytes(text.len())
            .map(|()| Value::Text(text.into()))
    }

    pub fn sequence(&self, kind: fn(Items) -> Value, items: Vec<Value>) -> Outcome<Value> {
        self.spend(1 + items.len())?;
        Ok(self.keep(kind(Rc::new(items.into()))))
    }

    pub fn dict(&self, pairs: Vec<(Value, Value)>) -> Outcome<Value> {
        let entries = pairs
            .into_iter()
            .map(|(key, value)| Ok((self.freeze(&key)?, value)));
        let entries = entries.collect::<Outcome<IndexMap<_, _, _>>>()?;
        Ok(self.keep(Value::Dict(Rc::new(entries.into()))))
    }

    fn keep(&self, container: Value) -> Value {
        self.containers.borrow_mut().push(container.clone());
        container
    }

    /// What a `for` over the value sees.
    pub fn elements(&self, value: &Value) -> Outcome<Vec<Value>> {
        let elements: Vec<Value> = match value {
            Value::List(items) | Value::Tuple(items) => items.borrow().clone(),
            Value::Dict(entries) => entries
                .borrow()
                .keys()
                .map(|key| self.thaw(key))
                .collect::<Outcome<_>>()?,
            Value::Text(text) => text
                .chars()
                .map(|c| self.text(&c.to_string()))
                .collect::<Outcome<_>>()?,
            other => return Err(format!("{} has no elements", other.kind())),
        };
        self.spend(elements.len()).map(|()| elements)
    }

    pub fn freeze(&self, value: &Value) -> Outcome<Data> {
        self.freeze_within(value, MAX_DEPTH)
    }

    fn freeze_within(&self, value: &Value, depth: usize) -> Outcome<Data> {
        self.spend(1)?;
        let too_deep = || format!("a value is nested past the limit of {MAX_DEPTH} levels");
        let depth = depth.checked_sub(1).ok_or_else(too_deep)?;
        let all = |items: &Items| -> Outcome<Vec<Data>> {
            items
                .borrow()
                .iter()
                .map(|item| self.freeze_within(item, depth))
                .collect()
        };
        Ok(match value {
            Value::None => Data::None,
            Value::Imported(name) => return Err(format!("`{name}` is no plain value")),
            Value::Bool(truth) => Data::Bool(*truth),
            Value::Int(number) => Data::Int(*number),
            Value::Float(number) => Data::Float(format!("{number:?}")),
            Value::Text(text) => {
                Data::Text(self.spend_bytes(text.len()).map(|()| text.to_string())?)
            }
            Value::List(items) => Data::List(all(items)?),
            Value::Tuple(items) => Data::Tuple(all(items)?),
            Value::Dict(entries) => {
                let entry = |(key, value): (&Data, &Value)| {
                    self.spend_bytes(key.size())?;
                    Ok((key.clone(), self.freeze_within(value, depth)?))
                };
                Data::Dict(entries.borrow().iter().map(entry).collect::<Outcome<_>>()?)
            }
        })
    }

    pub fn thaw(&self, data: &Data) -> Outcome<Value> {
        let all = |items: &[Data]| {
            items
                .iter()
                .map(|item| self.thaw(item))
                .collect::<Outcome<_>>()
        };
        match data {
            Data::None => Ok(Value::None),
            Data::Bool(truth) => Ok(Value::Bool(*truth)),
            Data::Int(number) => Ok(Value::Int(*number)),
            Data::Float(number) => Ok(Value::Float(number.parse().unwrap_or(f64::NAN))),
            Data::Text(text) => self.text(text),
            Data::List(items) => self.sequence(Value::List, all(items)?),
            Data::Tuple(items) => self.sequence(Value::Tuple, all(items)?),
            Data::Dict(entries) => {
                let pair = |(key, value): &(Data, Data)| Ok((self.thaw(key)?, self.thaw(value)?));
                self.dict(entries.iter().map(pair).collect::<Outcome<_>>()?)
            }
        }
    }
}

/// Emptying each container while all are still held frees cycles, and needs no recursion.
impl Drop for Heap {
    fn drop(&mut self) {
        for container in self.containers.get_mut() {
            match container {
                Value::List(items) | Value::Tuple(items) => items.borrow_mut().clear(),
                Value::Dict(entries) => entries.borrow_mut().clear(),
                _ => {}
            }
        }
    }
}

impl Value {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::None => "None",
            Self::Bool(_) => "True or False",
            Self::Int(_) | Self::Float(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Tuple(_) => "a tuple",
            Self::Dict(_) => "a dict",
            Self::Imported(name) => name,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::None => false,
            Self::Bool(truth) => *truth,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) | Self::Tuple(items) => !items.borrow().is_empty(),
            Self::Dict(entries) => !entries.borrow().is_empty(),
            Self::Imported(_) => true,
        }
    }
}

impl Data {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The elements of a list or a tuple.
    pub fn items(&self) -> Option<&[Self]> {
        match self {
            Self::List(items) | Self::Tuple(items) => Some(items),
            _ => None,
        }
    }

    pub fn entries(&self) -> Option<&[(Self, Self)]> {
        match self {
            Self::Dict(entries) => Some(entries),
            _ => None,
        }
    }

    /// A dict's value for `key`, unless that is `None`.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let (_, value) = self
            .entries()?
            .iter()
            .find(|(entry_key, _)| entry_key.text() == Some(key))?;
        (*value != Self::None).then_some(value)
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::None | Self::Bool(false) | Self::Int(0) => false,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) | Self::Tuple(items) => !items.is_empty(),
            Self::Dict(entries) => !entries.is_empty(),
            _ => true,
        }
    }

    fn size(&self) -> usize {
        self.text().map_or_else(|| self.repr().len(), str::len)
    }

    pub fn repr(&self) -> String {
        let Self::Text(text) = self else {
            return self.to_string();
        };
        let quote = if text.contains('\'') && !text.contains('"') {
            '"'
        } else {
            '\''
        };
        let escaped = text
            .replace('\\', "\\\\")
            .replace('\n', "\\n")
            .replace('\t', "\\t");
        format!(
            "{quote}{}{quote}",
            escaped.replace(quote, &format!("\\{quote}"))
        )
    }
}

impl From<&str> for Data {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// As Python's `str`.
impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |items: &[Self]| items.iter().map(Self::repr).collect::<Vec<_>>().join(", ");
        match self {
            Self::None => f.write_str("None"),
            Self::Bool(truth) => f.write_str(if *truth { "True" } else { "False" }),
            Self::Int(number) => write!(f, "{number}"),
            Self::Float(text) | Self::Text(text) => f.write_str(text),
            Self::List(items) => write!(f, "[{}]", joined(items)),
            Self::Tuple(items) if items.len() == 1 => write!(f, "({},)", joined(items)),
            Self::Tuple(items) => write!(f, "({})", joined(items)),
            Self::Dict(entries) => {
                let pairs = entries
                    .iter()
                    .map(|(k, v)| format!("{}: {}", k.repr(), v.repr()));
                write!(f, "{{{}}}", pairs.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

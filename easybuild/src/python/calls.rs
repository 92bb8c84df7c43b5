//! The functions and methods that a file may call. `None` stands for any other.

use super::operators::{count_from, position};
use super::value::{Entries, Heap, Items, Outcome, Value};
use Value::{Dict, Int, List, Text, Tuple};

pub(super) type Called = Outcome<Option<Value>>;

impl Heap {
    pub fn call(
        &self,
        receiver: Option<&Value>,
        name: &str,
        arguments: &[Value],
        keywords: Vec<(Value, Value)>,
    ) -> Called {
        match (receiver, name) {
            (Some(Text(format)), "format") => {
                let frozen = arguments.iter().map(|value| self.freeze(value));
                let named = self.freeze(&self.dict(keywords)?)?;
                let text = self.braces(format, &frozen.collect::<Outcome<Vec<_>>>()?, &named)?;
                self.text(&text).map(Some)
            }
            (None, "dict") if arguments.len() < 2 => {
                let given = arguments
                    .first()
                    .map_or(Ok(Vec::new()), |first| self.pairs(first))?;
                self.dict([given, keywords].concat()).map(Some)
            }
            _ if !keywords.is_empty() => Ok(None),
            (None, _) => self.function(name, arguments),
            (Some(Text(text)), _) => self.text_method(text, name, arguments),
            (Some(List(items)), _) => self.list_method(items, name, arguments),
            (Some(dict @ Dict(entries)), _) => self.dict_method(dict, entries, name, arguments),
            _ => Ok(None),
        }
    }

    /// The entries of a dict, or of a list of pairs.
    pub fn pairs(&self, value: &Value) -> Outcome<Vec<(Value, Value)>> {
        let pair = |element: Value| match value {
            Dict(_) => self.item(value, &element).map(|found| (element, found)),
            _ => Ok((self.item(&element, &Int(0))?, self.item(&element, &Int(1))?)),
        };
        self.elements(value)?.into_iter().map(pair).collect()
    }

    pub fn join(&self, separator: &str, elements: &[Value]) -> Outcome<Value> {
        let mut parts = Vec::new();
        for element in elements {
            let Text(part) = element else {
                return Err(format!("`join` takes strings, not {}", element.kind()));
            };
            self.spend_bytes(part.len() + separator.len())?;
            parts.push(&**part);
        }
        self.text(&parts.join(separator))
    }

    pub(super) fn list_of(&self, elements: impl Iterator<Item = Outcome<Value>>) -> Outcome<Value> {
        let charged = elements.map(|element| self.spend(1).and(element));
        self.sequence(List, charged.collect::<Outcome<_>>()?)
    }

    fn function(&self, name: &str, arguments: &[Value]) -> Called {
        let range =
            |start, end, step| self.list_of(count_from(start, end, step).map(|n| Ok(Int(n))));
        let pair = |a, b| self.sequence(Tuple, vec![a, b]);
        let result = match (name, arguments) {
            ("str", [value]) => self.text(&self.freeze(value)?.to_string()),
            ("int", [Int(number)]) => Ok(Int(*number)),
            ("int", [Text(text)]) => text
                .trim()
                .parse()
                .map(Int)
                .map_err(|_| format!("{text:?} is no number")),
            ("print", _) => Ok(Value::None),
            ("bool", [value]) => Ok(Value::Bool(value.is_true())),
            ("chr", [Int(code)]) => match u32::try_from(*code).ok().and_then(char::from_u32) {
                Some(c) => self.text(&c.to_string()),
                None => Err(format!("{code} is no character")),
            },
            ("len", [value]) => Ok(Int(self.elements(value)?.len() as i64)),
            ("list", []) => self.sequence(List, Vec::new()),
            ("list", [value]) => self.sequence(List, self.elements(value)?),
            ("tuple", [value]) => self.sequence(Tuple, self.elements(value)?),
            ("reversed", [value]) => self.list_of(self.elements(value)?.into_iter().rev().map(Ok)),
            ("any", [value]) => Ok(Value::Bool(
                self.elements(value)?.iter().any(Value::is_true),
            )),
            ("all", [value]) => Ok(Value::Bool(
                self.elements(value)?.iter().all(Value::is_true),
            )),
            ("sorted", [value]) => {
                let keyed = self
                    .elements(value)?
                    .into_iter()
                    .map(|item| Ok((self.freeze(&item)?, item)));
                let mut keyed = keyed.collect::<Outcome<Vec<_>>>()?;
                keyed.sort_by(|a, b| a.0.cmp(&b.0));
                self.list_of(keyed.into_iter().map(|(_, item)| Ok(item)))
            }
            ("min" | "max", [_, ..]) => {
                let all = if let [only] = arguments {
                    self.elements(only)?
                } else {
                    arguments.into()
                };
                let keyed = all.into_iter().map(|item| Ok((self.freeze(&item)?, item)));
                let keyed = keyed.collect::<Outcome<Vec<_>>>()?.into_iter();
                let best = keyed.min_by(|a, b| {
                    if name == "min" {
                        a.0.cmp(&b.0)
                    } else {
                        b.0.cmp(&a.0)
                    }
                });
                best.map(|(_, item)| item)
                    .ok_or(format!("`{name}` needs at least one value"))
            }
            ("range", [Int(end)]) => range(0, *end, 1),
            ("range", [Int(start), Int(end)]) => range(*start, *end, 1),
            ("range", [Int(start), Int(end), Int(step)]) if *step != 0 => {
                range(*start, *end, *step)
            }
            ("enumerate", [value]) => self.list_of(
                (0..)
                    .zip(self.elements(value)?)
                    .map(|(at, item)| pair(Int(at), item)),
            ),
            ("zip", [a, b]) => self.list_of(
                self.elements(a)?
                    .into_iter()
                    .zip(self.elements(b)?)
                    .map(|(a, b)| pair(a, b)),
            ),
            _ => return Ok(None),
        };
        result.map(Some)
    }

    fn list_method(&self, items: &Items, name: &str, arguments: &[Value]) -> Called {
        match (name, arguments) {
            ("append", [item]) => items.borrow_mut().push(item.clone()),
            ("extend", [more]) => self
                .elements(more)
                .map(|more| items.borrow_mut().extend(more))?,
            ("insert", [Int(index), item]) => {
                let length = items.borrow().len() as i64;
                self.spend_bytes(length as usize)?;
                let at = if *index < 0 { index + length } else { *index }.clamp(0, length);
                items.borrow_mut().insert(at as usize, item.clone());
            }
            ("index" | "remove", [item]) => {
                let wanted = self.freeze(item)?;
                let all = self.freeze(&List(items.clone()))?;
                let at = all
                    .items()
                    .and_then(|all| all.iter().position(|item| *item == wanted));
                let at = at.ok_or(format!("{} is not in the list", wanted.repr()))?;
                if name == "index" {
                    return Ok(Some(Int(at as i64)));
                }
                items.borrow_mut().remove(at);
            }
            ("pop", [] | [Int(_)]) => {
                let length = items.borrow().len();
                self.spend_bytes(length)?;
                let at = position(
                    if let [Int(index)] = arguments {
                        *index
                    } else {
                        -1
                    },
                    length,
                )?;
                return Ok(Some(items.borrow_mut().remove(at)));
            }
            ("copy", []) => return self.sequence(List, items.borrow().clone()).map(Some),
            _ => return Ok(None),
        }
        Ok(Some(Value::None))
    }

    fn dict_method(
        &self,
        dict: &Value,
        entries: &Entries,
        name: &str,
        arguments: &[Value],
    ) -> Called {
        let result = match (name, arguments) {
            ("get", [key, default @ ..]) if default.len() < 2 => {
                let key = self.freeze(key)?;
                Ok(entries
                    .borrow()
                    .get(&key)
                    .or(default.first())
                    .cloned()
                    .unwrap_or(Value::None))
            }
            ("keys", []) => self.sequence(List, self.elements(dict)?),
            ("values", []) => {
                self.list_of(self.pairs(dict)?.into_iter().map(|(_, value)| Ok(value)))
            }
            ("items", []) => self.list_of(
                self.pairs(dict)?
                    .into_iter()
                    .map(|(k, v)| self.sequence(Tuple, vec![k, v])),
            ),
            ("copy", []) => self.dict(self.pairs(dict)?),
            ("update", [more]) => {
                for (key, value) in self.pairs(more)? {
                    let key = self.freeze(&key)?;
                    entries.borrow_mut().insert(key, value);
                }
                Ok(Value::None)
            }
            _ => return Ok(None),
        };
        result.map(Some)
    }
}

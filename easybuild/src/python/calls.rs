//! The functions and methods that a file may call. `None` stands for any other.

use super::operators::count_from;
use super::value::{Entries, Heap, Items, Outcome, Value};
use Value::{Dict, Int, List, Text, Tuple};

type Called = Outcome<Option<Value>>;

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
                let given = arguments.first().map_or(Ok(Vec::new()), |first| self.pairs(first))?;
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

    fn list_of(&self, elements: impl Iterator<Item = Outcome<Value>>) -> Outcome<Value> {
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
            ("int", [Text(text)]) => {
                text.trim().parse().map(Int).map_err(|_| format!("{text:?} is no number"))
            }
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
            ("any", [value]) => Ok(Value::Bool(self.elements(value)?.iter().any(Value::is_true))),
            ("all", [value]) => Ok(Value::Bool(self.elements(value)?.iter().all(Value::is_true))),
            ("sorted", [value]) => {
                let keyed =
                    self.elements(value)?.into_iter().map(|item| Ok((self.freeze(&item)?, item)));
                let mut keyed = keyed.collect::<Outcome<Vec<_>>>()?;
                keyed.sort_by(|a, b| a.0.cmp(&b.0));
                self.list_of(keyed.into_iter().map(|(_, item)| Ok(item)))
            }
            ("range", [Int(end)]) => range(0, *end, 1),
            ("range", [Int(start), Int(end)]) => range(*start, *end, 1),
            ("range", [Int(start), Int(end), Int(step)]) if *step != 0 => {
                range(*start, *end, *step)
            }
            ("enumerate", [value]) => {
                self.list_of((0..).zip(self.elements(value)?).map(|(at, item)| pair(Int(at), item)))
            }
            ("zip", [a, b]) => self.list_of(
                self.elements(a)?.into_iter().zip(self.elements(b)?).map(|(a, b)| pair(a, b)),
            ),
            _ => return Ok(None),
        };
        result.map(Some)
    }

    fn text_method(&self, text: &str, name: &str, arguments: &[Value]) -> Called {
        self.spend_bytes(text.len())?;
        let list = |parts: Vec<&str>| self.list_of(parts.into_iter().map(|part| self.text(part)));
        let most = |count: i64| usize::try_from(count).unwrap_or(usize::MAX - 1);
        let replace = |from: &str, to: &str, count: usize| {
            self.spend_bytes(text.matches(from).count().saturating_mul(to.len()))?;
            self.text(&text.replacen(from, to, count))
        };
        let result = match (name, arguments) {
            ("lower", []) => self.text(&text.to_lowercase()),
            ("upper", []) => self.text(&text.to_uppercase()),
            ("capitalize", []) => {
                let (first, rest) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
                self.text(&(first.to_uppercase() + &rest.to_lowercase()))
            }
            ("join", [parts]) => self.join(text, &self.elements(parts)?),
            ("replace", [Text(from), Text(to)]) => replace(from, to, usize::MAX),
            ("replace", [Text(from), Text(to), Int(count)]) => replace(from, to, most(*count)),
            ("split", []) => list(text.split_whitespace().collect()),
            ("splitlines", []) => list(text.lines().collect()),
            ("split" | "rsplit", [Text(at), ..]) if at.is_empty() => {
                Err("the separator is empty".into())
            }
            ("split" | "rsplit", [Text(at)]) => list(text.split(&**at).collect()),
            ("split", [Text(at), Int(count)]) => {
                list(text.splitn(most(*count) + 1, &**at).collect())
            }
            ("rsplit", [Text(at), Int(count)]) => {
                let parts: Vec<&str> = text.rsplitn(most(*count) + 1, &**at).collect();
                list(parts.into_iter().rev().collect())
            }
            ("strip" | "lstrip" | "rstrip", [] | [Text(_)]) => {
                let goes = |c: char| match arguments {
                    [Text(listed)] => listed.contains(c),
                    _ => c.is_whitespace(),
                };
                let text = if name == "rstrip" { text } else { text.trim_start_matches(goes) };
                self.text(if name == "lstrip" { text } else { text.trim_end_matches(goes) })
            }
            ("removeprefix", [Text(part)]) => self.text(text.strip_prefix(&**part).unwrap_or(text)),
            ("removesuffix", [Text(part)]) => self.text(text.strip_suffix(&**part).unwrap_or(text)),
            ("startswith" | "endswith", [wanted @ (Text(_) | Tuple(_))]) => {
                let fits = |part: &Value| match part {
                    Text(part) if name == "startswith" => text.starts_with(&**part),
                    Text(part) => text.ends_with(&**part),
                    _ => false,
                };
                let is_any = matches!(wanted, Tuple(_)) && self.elements(wanted)?.iter().any(fits);
                Ok(Value::Bool(is_any || fits(wanted)))
            }
            _ => return Ok(None),
        };
        result.map(Some)
    }

    fn list_method(&self, items: &Items, name: &str, arguments: &[Value]) -> Called {
        match (name, arguments) {
            ("append", [item]) => items.borrow_mut().push(item.clone()),
            ("extend", [more]) => {
                self.elements(more).map(|more| items.borrow_mut().extend(more))?
            }
            ("insert", [Int(index), item]) => {
                let length = items.borrow().len() as i64;
                self.spend_bytes(length as usize)?;
                let at = if *index < 0 { index + length } else { *index }.clamp(0, length);
                items.borrow_mut().insert(at as usize, item.clone());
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
                Ok(entries.borrow().get(&key).or(default.first()).cloned().unwrap_or(Value::None))
            }
            ("keys", []) => self.sequence(List, self.elements(dict)?),
            ("values", []) => {
                self.list_of(self.pairs(dict)?.into_iter().map(|(_, value)| Ok(value)))
            }
            ("items", []) => self.list_of(
                self.pairs(dict)?.into_iter().map(|(k, v)| self.sequence(Tuple, vec![k, v])),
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

//! Arithmetic, comparisons, subscripts and slices.

use std::mem::discriminant;

use ruff_python_ast::{CmpOp, Operator};

use super::value::{Heap, Items, Outcome, Value};

/// Where an index, which may count from the end, points.
pub fn position(index: i64, length: usize) -> Outcome<usize> {
    let from_start = if index < 0 {
        index.saturating_add(length as i64)
    } else {
        index
    };
    let inside = usize::try_from(from_start).ok().filter(|at| *at < length);
    inside.ok_or_else(|| format!("there is no element {index} among {length}"))
}

fn arithmetic(operator: Operator, a: i64, b: i64) -> Option<i64> {
    // Python rounds a quotient down, and gives a remainder the sign of the divisor.
    let remainder = || a.checked_rem(b)?.checked_add(b)?.checked_rem(b);
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Sub => a.checked_sub(b),
        Operator::Mult => a.checked_mul(b),
        Operator::Mod => remainder(),
        Operator::FloorDiv => a.checked_sub(remainder()?)?.checked_div(b),
        Operator::Pow => a.checked_pow(b.try_into().ok()?),
        _ => None,
    }
}

impl Heap {
    pub fn binary(&self, operator: Operator, left: &Value, right: &Value) -> Outcome<Value> {
        use Value::{Int, List, Text, Tuple};
        let symbol = operator.as_str();
        match (operator, left, right) {
            (_, Int(a), Int(b)) => arithmetic(operator, *a, *b)
                .map(Int)
                .ok_or_else(|| format!("{a} {symbol} {b} is no whole number within 64 bits")),
            (Operator::Add, Text(a), Text(b)) => self.text(&format!("{a}{b}")),
            (Operator::Add, List(_), List(_)) | (Operator::Add, Tuple(_), Tuple(_)) => {
                self.like(left, [self.elements(left)?, self.elements(right)?].concat())
            }
            (Operator::Mod, Text(format), _) => {
                self.text(&self.percent(format, &self.freeze(right)?)?)
            }
            (Operator::Mult, once @ (Text(_) | List(_) | Tuple(_)), Int(times))
            | (Operator::Mult, Int(times), once @ (Text(_) | List(_) | Tuple(_))) => {
                let elements = self.elements(once)?;
                let times = usize::try_from(*times).unwrap_or(0);
                let total = elements.len().saturating_mul(times);
                self.spend(total)?;
                self.like(once, elements.iter().cycle().take(total).cloned().collect())
            }
            _ => Err(format!(
                "`{symbol}` does not apply to {} and {}",
                left.kind(),
                right.kind()
            )),
        }
    }

    /// A string, list or tuple, as `model` is.
    fn like(&self, model: &Value, elements: Vec<Value>) -> Outcome<Value> {
        let kind: fn(Items) -> Value = match model {
            Value::Text(_) => return self.join("", &elements),
            Value::Tuple(_) => Value::Tuple,
            _ => Value::List,
        };
        self.sequence(kind, elements)
    }

    pub fn compare(&self, operator: CmpOp, left: &Value, right: &Value) -> Outcome<bool> {
        if matches!(operator, CmpOp::In | CmpOp::NotIn) {
            return Ok(self.contains(right, left)? == (operator == CmpOp::In));
        }
        let a = self.freeze(left)?;
        let b = self.freeze(right)?;
        let has_order = discriminant(&a) == discriminant(&b) && !matches!(left, Value::Float(_));
        Ok(match operator {
            CmpOp::Eq | CmpOp::Is => a == b,
            CmpOp::NotEq | CmpOp::IsNot => a != b,
            _ if !has_order => return Err(format!("{a} and {b} have no order")),
            CmpOp::Lt => a < b,
            CmpOp::LtE => a <= b,
            CmpOp::Gt => a > b,
            _ => a >= b,
        })
    }

    fn contains(&self, container: &Value, wanted: &Value) -> Outcome<bool> {
        if let (Value::Text(text), Value::Text(part)) = (container, wanted) {
            return self
                .spend_bytes(text.len())
                .map(|()| text.contains(&**part));
        }
        let wanted = self.freeze(wanted)?;
        let elements = self.elements(container)?;
        elements.iter().try_fold(false, |found, item| {
            Ok(found || self.freeze(item)? == wanted)
        })
    }

    pub fn item(&self, container: &Value, key: &Value) -> Outcome<Value> {
        let at = |items: &[Value], index| Ok(items[position(index, items.len())?].clone());
        match (container, key) {
            (Value::Dict(entries), _) => {
                let key = self.freeze(key)?;
                let found = entries.borrow().get(&key).cloned();
                found.ok_or_else(|| format!("the dict has no key {}", key.repr()))
            }
            (Value::List(items) | Value::Tuple(items), Value::Int(index)) => {
                at(&items.borrow(), *index)
            }
            (Value::Text(_), Value::Int(index)) => at(&self.elements(container)?, *index),
            _ => Err(format!(
                "{} has no element at {}",
                container.kind(),
                key.kind()
            )),
        }
    }

    pub fn slice(&self, container: &Value, [from, to, step]: [Option<i64>; 3]) -> Outcome<Value> {
        let elements = self.elements(container)?;
        let step = step.unwrap_or(1);
        if step == 0 || matches!(container, Value::Dict(_)) {
            return Err(format!("{} has no such slice", container.kind()));
        }
        let length = elements.len() as i64;
        let (lowest, highest) = if step > 0 {
            (0, length)
        } else {
            (-1, length - 1)
        };
        let place = |at: i64| if at < 0 { at + length } else { at }.clamp(lowest, highest);
        let (first, last) = if step > 0 {
            (lowest, highest)
        } else {
            (highest, lowest)
        };
        let places = count_from(from.map_or(first, place), to.map_or(last, place), step);
        self.like(
            container,
            places.map(|at| elements[at as usize].clone()).collect(),
        )
    }
}

/// Python's `range`.
pub fn count_from(start: i64, end: i64, step: i64) -> impl Iterator<Item = i64> {
    std::iter::successors(Some(start), move |at| at.checked_add(step))
        .take_while(move |at| if step > 0 { *at < end } else { *at > end })
}

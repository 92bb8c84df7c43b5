//! Spatter's pattern strings. Indices count doubles.

use crate::Result;

/// Traces of real applications have a few million.
pub const MAX_INDICES: usize = 1 << 24;

const FORMS: &str = "write UNIFORM:LENGTH:STRIDE[:DELTA|NR], MS1:LENGTH:PLACES:GAPS, \
                     LAPLACIAN:DIMENSIONS:ORDER:SIZE, or indices such as 0,2,5";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pattern {
    pub indices: Vec<usize>,
    /// A delta that the pattern itself sets.
    pub delta: Option<usize>,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        let upper = text.to_uppercase();
        let fields: Vec<&str> = upper.split(':').map(str::trim).collect();
        let parsed = match fields[..] {
            ["UNIFORM", length, stride] => uniform(length, stride, None),
            ["UNIFORM", length, stride, delta] => uniform(length, stride, Some(delta)),
            ["MS1", length, places, gaps] => mostly_stride_1(length, places, gaps),
            ["LAPLACIAN", dimensions, order, size] => laplacian(dimensions, order, size),
            [list] if !list.starts_with(char::is_alphabetic) => numbers(list).map(|indices| Self {
                indices,
                delta: None,
            }),
            _ => Err(FORMS.into()),
        };
        parsed.map_err(|cause| {
            format!(
                "bad pattern `{}`: {cause}",
                text.chars().take(60).collect::<String>()
            )
        })
    }
}

fn number(text: &str) -> Result<usize> {
    text.trim()
        .parse()
        .map_err(|_| format!("`{text}` is not a whole number"))
}

fn numbers(list: &str) -> Result<Vec<usize>> {
    list.split(',').map(number).collect()
}

fn length(text: &str) -> Result<usize> {
    Some(number(text)?)
        .filter(|length| (1..=MAX_INDICES).contains(length))
        .ok_or_else(|| format!("`{text}` has to be from 1 to {MAX_INDICES}"))
}

fn too_large() -> String {
    "its indices are too large".into()
}

fn uniform(count: &str, stride: &str, delta: Option<&str>) -> Result<Pattern> {
    let count = length(count)?;
    let stride = number(stride)?;
    let span = count.checked_mul(stride).ok_or_else(too_large)?;
    let delta = delta
        .map(|text| if text == "NR" { Ok(span) } else { number(text) })
        .transpose()?;
    Ok(Pattern {
        indices: (0..count).map(|position| position * stride).collect(),
        delta,
    })
}

/// Each index is the last one plus 1, or at the given places plus a gap.
fn mostly_stride_1(count: &str, places: &str, gaps: &str) -> Result<Pattern> {
    let count = length(count)?;
    let places = numbers(places)?;
    let gaps = numbers(gaps)?;
    if gaps.len() != 1 && gaps.len() != places.len() {
        return Err("give one gap, or one for each place".into());
    }
    let mut steps = vec![1; count];
    for (&place, &gap) in places.iter().zip(gaps.iter().cycle()) {
        *steps
            .get_mut(place)
            .ok_or_else(|| format!("the place {place} is past the length {count}"))? = gap;
    }
    let mut sum = 0_usize;
    let next = |step| {
        sum = sum.checked_add(step).ok_or_else(too_large)?;
        sum.checked_sub(1)
            .ok_or_else(|| "a gap of 0 at place 0 gives the index -1".to_owned())
    };
    Ok(Pattern {
        indices: steps.into_iter().map(next).collect::<Result<_>>()?,
        delta: None,
    })
}

/// The centre of a stencil and `order` points each way along each dimension.
fn laplacian(dimensions: &str, order: &str, size: &str) -> Result<Pattern> {
    let dimensions = length(dimensions)?;
    let order = length(order)?;
    let size = length(size)?;
    if dimensions.saturating_mul(order) >= MAX_INDICES / 2 {
        return Err(format!("it has more than {MAX_INDICES} indices"));
    }
    let points = (0..dimensions as u32)
        .flat_map(|axis| (1..=order).map(move |k| size.checked_pow(axis)?.checked_mul(k)));
    let arm: Vec<usize> = points.collect::<Option<_>>().ok_or_else(too_large)?;
    let centre = arm
        .iter()
        .copied()
        .max()
        .filter(|reach| reach.checked_mul(2).is_some())
        .ok_or_else(too_large)?;
    let before = arm.iter().rev().map(|distance| centre - distance);
    let after = arm.iter().map(|distance| centre + distance);
    Ok(Pattern {
        indices: before.chain([centre]).chain(after).collect(),
        delta: Some(1),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_spatters_indices() {
        let cases: [(&str, &[usize], Option<usize>); 10] = [
            ("UNIFORM:4:3", &[0, 3, 6, 9], None),
            ("UNIFORM:4:3:5", &[0, 3, 6, 9], Some(5)),
            (" uniform:4:3:nr ", &[0, 3, 6, 9], Some(12)),
            ("MS1:6:2,4:10", &[0, 1, 11, 12, 22, 23], None),
            ("MS1:6:2,4:10,20", &[0, 1, 11, 12, 32, 33], None),
            ("MS1:4:0:5", &[4, 5, 6, 7], None),
            ("LAPLACIAN:2:1:10", &[0, 9, 10, 11, 20], Some(1)),
            (
                "LAPLACIAN:2:2:10",
                &[0, 10, 18, 19, 20, 21, 22, 30, 40],
                Some(1),
            ),
            ("5,0, 5,2", &[5, 0, 5, 2], None),
            ("7", &[7], None),
        ];
        for (text, indices, delta) in cases {
            assert_eq!(
                Pattern::parse(text),
                Ok(Pattern {
                    indices: indices.into(),
                    delta
                }),
                "{text}"
            );
        }
    }

    #[test]
    fn malformed_and_oversized_patterns_are_refused() {
        let huge = usize::MAX;
        for text in [
            "",
            "UNIFORM:8",
            "UNIFORM:0:1",
            "UNIFORM:99999999999:1",
            "STRIDE:8:1",
            "1,,2",
            "-1",
            "MS1:4:9:1",
            "MS1:4:1,2:1,2,3",
            "MS1:4:0:0",
            "LAPLACIAN:99:1:99",
            "LAPLACIAN:99999:99999:1",
            &format!("UNIFORM:2:{huge}"),
            &format!("MS1:4:1:{huge}"),
        ] {
            assert!(Pattern::parse(text).is_err(), "{text}");
        }
    }
}

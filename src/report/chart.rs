//! Where the parts of a line chart go, in pixels.

use serde_json::{Value, json};

const LEFT: f64 = 64.0;
const RIGHT: f64 = 500.0;
const TOP: f64 = 30.0;
const BOTTOM: f64 = 220.0;
/// Keeps the outer marks and their labels off the frame.
const INSET: f64 = 36.0;
const LETTER: f64 = 7.0;

pub struct Chart {
    pub title: String,
    pub subtitle: String,
    /// The names of the axes.
    pub across: String,
    pub upward: String,
    /// From left to right.
    pub marks: Vec<Mark>,
}

pub struct Mark {
    pub position: f64,
    pub label: String,
    pub value: f64,
    /// The two outermost runs.
    pub spread: [f64; 2],
    pub ideal: Option<f64>,
    /// For whoever points at it.
    pub detail: String,
}

/// Round values that reach from zero over all of `values`.
fn ticks(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let (low, high) = values.fold((0.0_f64, 0.0_f64), |(low, high), value| {
        (low.min(value), high.max(value))
    });
    let rough = if high > low { (high - low) / 5.0 } else { 1.0 };
    let power = 10.0_f64.powf(rough.log10().floor());
    let factor = [1.0, 2.0, 5.0]
        .into_iter()
        .find(|factor| factor * power >= rough);
    let step = power * factor.unwrap_or(10.0);
    let first = (low / step).floor() as i64;
    let last = ((high / step).ceil() as i64).max(first + 1);
    (first..=last).map(|count| count as f64 * step).collect()
}

fn tick_label(value: f64) -> String {
    // Fewer digits hide that three tenths is no exact number.
    let short = value as f32;
    if value == 0.0 || (1e-4..1e7).contains(&value.abs()) {
        format!("{short}")
    } else {
        format!("{short:e}")
    }
}

impl Chart {
    pub fn drawn(&self) -> Value {
        let marks = &self.marks;
        let ticks = ticks(
            marks
                .iter()
                .flat_map(|mark| mark.spread.into_iter().chain(mark.ideal)),
        );
        let (low, high) = (ticks[0], ticks[ticks.len() - 1]);
        let y = |value: f64| (BOTTOM - (BOTTOM - TOP) * (value - low) / (high - low)).round();
        let [first, last] =
            [marks.first(), marks.last()].map(|mark| mark.map_or(0.0, |mark| mark.position));
        let x = |mark: &Mark| {
            let share = if last > first {
                (mark.position - first) / (last - first)
            } else {
                0.5
            };
            (LEFT + INSET + (RIGHT - LEFT - 2.0 * INSET) * share).round()
        };
        let line = |height: fn(&Mark) -> Option<f64>| {
            let corners = marks
                .iter()
                .filter_map(|mark| Some(format!("{},{}", x(mark), y(height(mark)?))));
            Vec::from_iter(corners).join(" ")
        };
        // A label that would run into the one before it is left out.
        let mut free_from = 0.0;
        let placed = marks.iter().map(|mark| {
            let half_width = LETTER * (mark.label.chars().count() + 1) as f64 / 2.0;
            let has_room = x(mark) - half_width >= free_from;
            if has_room {
                free_from = x(mark) + half_width;
            }
            json!({ "x": x(mark), "y": y(mark.value), "spread": mark.spread.map(y), "detail": mark.detail,
                "label": if has_room { mark.label.as_str() } else { "" } })
        });
        let ticks = ticks
            .iter()
            .map(|&value| json!({ "y": y(value), "label": tick_label(value) }));
        json!({
            "title": self.title, "subtitle": self.subtitle, "across": self.across, "upward": self.upward,
            "left": LEFT, "right": RIGHT, "bottom": BOTTOM,
            "marks": Vec::from_iter(placed), "ticks": Vec::from_iter(ticks),
            "line": line(|mark| Some(mark.value)), "ideal": line(|mark| mark.ideal),
        })
    }
}

//! Where the shapes of the page go: the graph in pixels, and the timeline in percent of their track.

use indexmap::{IndexMap, IndexSet};
use petgraph::graphmap::DiGraphMap;
use serde_json::{Value, json};

use super::{Row, Verdict};
use crate::output::seconds as time;

const LETTER: usize = 8;
const LINE: usize = 36;
const GAP: usize = 56;
/// A longer time with nothing at work is cut out of the timeline.
const LONGEST_PAUSE: f64 = 60.0;

pub(super) fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}", super::percent(part, whole))
}

/// Where a package's box is in the graph.
#[derive(Clone, Copy)]
struct Place {
    column: usize,
    line: usize,
}

/// Each package stands to the right of all that it needs, with its worst result over the groups.
pub fn graph(rows: &[Row]) -> Value {
    let mut graph = DiGraphMap::<&str, ()>::new();
    let mut results = IndexMap::<&str, Verdict>::new();
    for row in rows {
        let worst = results
            .entry(graph.add_node(&row.module))
            .or_insert(row.verdict);
        if *worst == Verdict::Passed || row.verdict == Verdict::Failed {
            *worst = row.verdict;
        }
        for dependency in &row.dependencies {
            graph.add_edge(dependency, &row.module, ());
        }
    }
    // Tools can have been built with each other, one after the other, so this is no plain sort.
    let mut places = IndexMap::<&str, Place>::new();
    let mut columns = Vec::<Vec<&str>>::new();
    for name in petgraph::algo::kosaraju_scc(&graph)
        .into_iter()
        .rev()
        .flatten()
    {
        let needs = graph
            .neighbors_directed(name, petgraph::Incoming)
            .filter_map(|dependency| places.get(dependency));
        let column = needs.map(|place| place.column + 1).max().unwrap_or(0);
        columns.resize(columns.len().max(column + 1), Vec::new());
        places.insert(
            name,
            Place {
                column,
                line: columns[column].len(),
            },
        );
        columns[column].push(name);
    }
    let widths: Vec<usize> = columns
        .iter()
        .map(|names| names.iter().map(|name| name.len()).max().unwrap_or(0) * LETTER + 16)
        .collect();
    let lefts: Vec<usize> = widths
        .iter()
        .scan(1, |left, width| {
            Some(std::mem::replace(left, *left + width + GAP))
        })
        .collect();
    let tallest = columns.iter().map(Vec::len).max().unwrap_or(0);
    // Every other column is half a line lower, so that a long edge does not hide behind a box.
    let middle = |Place { column, line }| line * LINE + LINE / 2 + column % 2 * LINE / 2;
    let boxes = places.iter().map(|(name, &place)| {
        let class = results.get(name).map_or(json!("external"), |verdict| json!(verdict));
        json!({ "name": name, "class": class, "x": lefts[place.column], "y": middle(place), "width": widths[place.column] })
    });
    let edges = graph.all_edges().map(|(from, to, ())| {
        let from = places[from];
        let to = places[to];
        let x = lefts[from.column] + widths[from.column];
        let y = middle(from);
        let end_x = lefts[to.column];
        let end_y = middle(to);
        format!(
            "M{x} {y}C{} {y} {} {end_y} {end_x} {end_y}",
            x + GAP,
            end_x.saturating_sub(GAP)
        )
    });
    let width = widths.iter().sum::<usize>() + GAP * widths.len().saturating_sub(1) + 2;
    json!({ "width": width, "height": tallest * LINE + LINE / 2, "boxes": boxes.collect::<Vec<_>>(), "edges": edges.collect::<Vec<_>>() })
}

pub fn timeline(rows: &[Row]) -> Value {
    let mut timed: Vec<&Row> = rows.iter().filter(|row| !row.steps.is_empty()).collect();
    timed.sort_by(|a, b| a.start().total_cmp(&b.start()));
    // The time at which the axis would start, had there been no pauses before each row.
    let mut origins = Vec::new();
    let mut origin = 0.0;
    let mut end = f64::NEG_INFINITY;
    for row in &timed {
        if row.start() - end > LONGEST_PAUSE {
            origin = row.start() - (end - origin).max(0.0);
        }
        end = end.max(row.end());
        origins.push(origin);
    }
    let whole = end - origin;
    let bars = timed.iter().zip(&origins).map(|(row, origin)| {
        let steps = row.steps.windows(2).map(|pair| {
            let seconds = pair[1].at - pair[0].at;
            json!({ "step": pair[0].step, "time": time(seconds), "left": percent(pair[0].at - origin, whole), "width": percent(seconds, whole) })
        });
        json!({ "title": row.title(), "time": row.time(), "steps": steps.collect::<Vec<_>>() })
    });
    let steps = timed
        .iter()
        .flat_map(|row| &row.steps)
        .map(|step| &*step.step);
    let steps: IndexSet<&str> = steps.filter(|step| *step != "end").collect();
    json!({ "bars": bars.collect::<Vec<_>>(), "steps": steps, "length": time(whole), "is_cut": origins.first() != origins.last() })
}

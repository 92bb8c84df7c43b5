//! Two commits, compilers, host groups or results, figure by figure, with all else equal.

mod pools;
mod sides;

use std::collections::HashSet;

use rbuild_model::error::{Error, Result};
use serde::Serialize;

use super::likeness::{Aspect, Difference};
pub use super::statistics::Verdict;
use super::trials::BUILT_IN;
use super::{Measured, Series, statistics};
use pools::{Pool, pools};
use sides::{Axis, Side};

#[derive(Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub subject: Subject,
    /// `None` where the verdict is on the whole benchmark.
    pub figure: Option<String>,
    pub unit: String,
    /// The medians.
    pub base: Option<f64>,
    pub new: Option<f64>,
    /// In percent of `base`, unless that is zero.
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub verdict: Verdict,
    /// Why it has that verdict, or what else the two sides differ in.
    pub notes: Vec<String>,
}

/// What the two sides differ in is given as `BASE -> NEW`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub package: String,
    pub benchmark: String,
    pub host_group: Option<String>,
    /// The compiler and the revision, as far as they are not what is compared.
    pub with: String,
    #[serde(skip)]
    workers: usize,
    pub point: String,
}

/// A figure that both sides have, to be judged once their number is known.
struct Pair<'a> {
    subject: Subject,
    figures: [&'a Series; 2],
    notes: Vec<String>,
}

#[derive(Default)]
struct Findings<'a> {
    pairs: Vec<Pair<'a>>,
    unpaired: Vec<Change>,
}

impl Subject {
    fn new(base: &Pool, new: &Pool) -> Self {
        let both = |of: &dyn Fn(&Pool) -> String| match [base, new].map(of) {
            [before, after] if before == after => before,
            [before, after] => format!("{before} -> {after}"),
        };
        let has_group = base.latest.host_group.is_some() || new.latest.host_group.is_some();
        let with = |pool: &Pool| {
            let parts = [&pool.topic.compiler, &pool.topic.revision];
            Vec::from_iter(parts.into_iter().flatten().cloned()).join(" ")
        };
        Self {
            package: both(&|pool| pool.topic.package.clone()),
            benchmark: both(&|pool| pool.topic.benchmark.clone()),
            host_group: has_group
                .then(|| both(&|pool| pool.latest.host_group.clone().unwrap_or("-".into()))),
            with: both(&with),
            workers: base.latest.point.workers(),
            point: both(&|pool| pool.latest.point.to_string()),
        }
    }
}

impl Change {
    fn unjudged(
        subject: Subject,
        figure: Option<&Series>,
        verdict: Verdict,
        notes: Vec<String>,
    ) -> Self {
        let median = figure.map(Series::median);
        Self {
            subject,
            figure: figure.map(|figure| figure.name.clone()),
            unit: figure.map(|figure| figure.unit.clone()).unwrap_or_default(),
            base: median.filter(|_| verdict == Verdict::Lost),
            new: median.filter(|_| verdict == Verdict::New),
            change: None,
            interval: None,
            verdict,
            notes,
        }
    }

    pub fn fails(&self) -> bool {
        matches!(
            self.verdict,
            Verdict::Worse | Verdict::Lost | Verdict::Failed
        )
    }
}

fn nearest_note(found: Difference) -> String {
    format!("the nearest result differs in {found}")
}

fn texts(differences: impl IntoIterator<Item = Difference>) -> Vec<String> {
    let differences = differences
        .into_iter()
        .filter(|found| found.aspect != Aspect::Checkout);
    differences
        .map(|found| format!("they differ in {found}"))
        .collect()
}

/// A program may well print a figure in a new way, so this keeps no pair apart.
fn other_reading(before: &Series, after: &Series) -> Option<String> {
    let name = &after.name;
    match before.pattern.as_ref().zip(after.pattern.as_ref()) {
        _ if before.better != after.better => {
            Some(format!("they differ in which way `{name}` is better"))
        }
        Some((old, new)) if old != new => Some(format!(
            "they differ in the pattern of `{name}`: `{old}` -> `{new}`"
        )),
        _ => None,
    }
}

/// Leaves out the packages that are no part of the comparison, and only happen to have results on one side.
fn keep_related(pools: &mut Vec<Pool>, others: &[Pool], axis: Axis) {
    let is_shared = |pool: &Pool| {
        others
            .iter()
            .any(|other| other.latest.name == pool.latest.name)
    };
    // Versions belong to a package, but packages that were measured together share their compiler and hosts.
    let together = pools
        .iter()
        .filter(|pool| axis != Axis::Revision && is_shared(pool));
    let campaigns = HashSet::<&String>::from_iter(
        together
            .map(|pool| &pool.latest.campaign)
            .filter(|id| !id.is_empty()),
    );
    pools.retain(|pool| is_shared(pool) || campaigns.contains(&pool.latest.campaign));
}

impl<'a> Findings<'a> {
    fn note(&mut self, pool: &Pool, verdict: Verdict, notes: Vec<String>) {
        self.unpaired.push(Change::unjudged(
            Subject::new(pool, pool),
            None,
            verdict,
            notes,
        ));
    }

    fn note_failures(&mut self, word: &str, pools: &[Pool]) {
        for pool in pools.iter().filter(|pool| pool.is_current) {
            if let Some(failure) = &pool.latest.failure {
                let note = format!(
                    "with {word}, {failure}; see {}",
                    pool.latest.folder.display()
                );
                self.note(pool, Verdict::Failed, vec![note]);
            }
        }
    }

    fn pair(&mut self, base: &'a Pool, new: &'a Pool) {
        let subject = Subject::new(base, new);
        let mut notes = texts(base.latest.differences(new.latest));
        if base.latest.conditions.is_none() || new.latest.conditions.is_none() {
            notes.push(
                "a result of an earlier rbuild does not say what its command and variables were"
                    .into(),
            );
        }
        let alone =
            |figure, verdict| Change::unjudged(subject.clone(), Some(figure), verdict, Vec::new());
        let is_one_benchmark = base.topic.benchmark == new.topic.benchmark;
        for before in &base.figures {
            match new.figure_like(before) {
                Some(after) => self.pairs.push(Pair {
                    subject: subject.clone(),
                    figures: [before, after],
                    notes: notes
                        .iter()
                        .cloned()
                        .chain(other_reading(before, after))
                        .collect(),
                }),
                None if is_one_benchmark => self.unpaired.push(alone(before, Verdict::Lost)),
                None => {}
            }
        }
        let added = new
            .figures
            .iter()
            .filter(|figure| is_one_benchmark && base.figure_like(figure).is_none());
        self.unpaired
            .extend(added.map(|figure| alone(figure, Verdict::New)));
    }

    /// Pairs like with like, and names what is left over of each side's last runs.
    fn pair_all(&mut self, axis: Axis, bases: &'a [Pool], news: &'a [Pool]) {
        let obstacles = |base: &Pool, new: &Pool| {
            let mut differences = base.latest.differences(new.latest);
            differences.retain(|found| !axis.allows(found.aspect));
            differences
        };
        let is_told = |pool: &Pool| {
            let mut failures = bases
                .iter()
                .chain(news)
                .filter(|other| other.is_current && other.has_failed());
            failures.any(|failed| {
                failed.topic == pool.topic && failed.latest.point == pool.latest.point
            })
        };
        let mut paired = HashSet::new();
        for base in bases
            .iter()
            .filter(|base| !base.has_failed() && !is_told(base))
        {
            let candidates = news
                .iter()
                .filter(|new| new.topic == base.topic && !new.has_failed());
            let candidates =
                Vec::from_iter(candidates.filter(|new| new.is_current || base.is_current));
            let like = candidates.iter().find(|new| {
                new.latest.point == base.latest.point && obstacles(base, new).is_empty()
            });
            if let Some(new) = like.filter(|new| !paired.contains(&new.latest.folder)) {
                paired.insert(&new.latest.folder);
                self.pair(base, new);
            } else if base.is_current {
                let at_its_point = candidates
                    .iter()
                    .find(|new| new.latest.point == base.latest.point);
                let nearest = at_its_point
                    .or(candidates.first())
                    .map(|new| obstacles(base, new));
                let reasons = nearest.into_iter().flatten().map(nearest_note);
                self.note(base, Verdict::Lost, reasons.collect());
            }
        }
        for new in news
            .iter()
            .filter(|new| new.is_current && !new.has_failed() && !is_told(new))
        {
            if !paired.contains(&new.latest.folder) {
                let at_its_point = bases
                    .iter()
                    .find(|base| base.topic == new.topic && base.latest.point == new.latest.point);
                let reasons = at_its_point
                    .into_iter()
                    .flat_map(|base| obstacles(base, new));
                self.note(new, Verdict::New, reasons.map(nearest_note).collect());
            }
        }
    }

    fn judge(self, threshold: f64) -> Vec<Change> {
        let count = self.pairs.len();
        let judged = |Pair {
                          subject,
                          figures: [before, after],
                          notes,
                      }: Pair| {
            let found = statistics::judge(
                &before.samples,
                &after.samples,
                after.better,
                threshold,
                count,
            );
            Change {
                base: Some(before.median()),
                new: Some(after.median()),
                change: found.change,
                interval: found.interval,
                ..Change::unjudged(subject, Some(after), found.verdict, notes)
            }
        };
        let mut changes = Vec::from_iter(self.pairs.into_iter().map(judged).chain(self.unpaired));
        changes.sort_by(|a, b| a.subject.cmp(&b.subject));
        changes
    }
}

/// A change counts when it is beyond both the noise and `threshold` percent.
pub fn compare(results: &[Measured], base: &str, new: &str, threshold: f64) -> Result<Vec<Change>> {
    let sides = Side::pair([base, new], results)?;
    let axis = sides[0].axis;
    let [mut bases, mut news] = sides.map(|side| pools(results, side));
    if axis != Axis::Result {
        keep_related(&mut bases, &news, axis);
        keep_related(&mut news, &bases, axis);
    }
    let mut findings = Findings::default();
    findings.note_failures(base, &bases);
    findings.note_failures(new, &news);
    match (axis, &bases[..], &news[..]) {
        (Axis::Result, [first], [second]) if findings.unpaired.is_empty() => {
            refuse_other_kernels(first.latest, second.latest)?;
            findings.pair(first, second);
        }
        (Axis::Result, ..) => {}
        _ => findings.pair_all(axis, &bases, &news),
    }
    let changes = findings.judge(threshold);
    if changes.is_empty() {
        let what = if axis == Axis::Result {
            "figure"
        } else {
            "package"
        };
        return Err(Error::request(format!(
            "`{base}` and `{new}` have no {what} in common"
        )));
    }
    Ok(changes)
}

fn refuse_other_kernels(base: &Measured, new: &Measured) -> Result<()> {
    let are_kernels = base.benchmark == BUILT_IN && new.benchmark == BUILT_IN;
    if are_kernels && base.conditions.is_some() != new.conditions.is_some() {
        return Err(Error::request(
            "one of the two is from the probe's first kernels, which timed less work",
        )
        .help("run that benchmark again"));
    }
    Ok(())
}

//! The model-based test: seeded random sequences of real commands and faults on one tree, with a
//! check of a small model after each step.
//!
//! `world` is the site and its packages, `actions` is what happens to it, and `judge` is the model.
//! CI runs two sequences. `MODEL_SEEDS=100..300 cargo test --test cli model::one -- --nocapture` runs
//! those, and `MODEL_RBUILD=PROGRAM` tries another rbuild.

mod actions;
mod judge;
mod world;

use std::collections::BTreeMap;

use actions::Action;
use judge::Model;
use world::World;

const STEPS: usize = 100;

pub struct Dice(u64);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    pub fn pick<T: Clone>(&mut self, all: &[T]) -> T {
        all[self.below(all.len())].clone()
    }
}

/// Returns how often each action has ended in each way.
fn run_sequence(seed: u64) -> BTreeMap<String, usize> {
    let mut dice = Dice(seed.wrapping_mul(0x9e3779b97f4a7c15));
    let mut world = World::new(seed);
    let mut model = Model::default();
    let mut tally = BTreeMap::new();
    // EasyBuild takes seconds for each call, so only some sequences have it.
    let mut deck = Action::deck(seed % 8 == 1);
    while deck.len() < STEPS {
        deck.extend(Action::deck(false));
    }
    for _ in 0..STEPS {
        let action = deck.swap_remove(dice.below(deck.len()));
        let step = action.perform(&mut world, &mut dice, &model);
        if let Err(fault) = model.check(&world, &step) {
            let history = world.history.join("\n");
            let listing = world
                .site
                .shell("cd prefix; find software modules/all -mindepth 2 -maxdepth 2 ! -lname 1 -printf '%M %u %p %l\\n' | sort -k3")
                .stdout;
            panic!(
                "seed {seed}: {fault}\n\n{history}\n\n{}\n{listing}",
                step.output
            );
        }
        *tally
            .entry(format!("{action:?} {:?}", step.ending))
            .or_default() += 1;
    }
    tally
}

#[test]
fn one_tree_stays_whole_through_random_changes() {
    let seeds = std::env::var("MODEL_SEEDS").unwrap_or("1..3".into());
    let (first, end) = seeds.split_once("..").expect("MODEL_SEEDS is like 1..3");
    let mut tally = BTreeMap::<String, usize>::new();
    let mut failed = Vec::new();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        match std::panic::catch_unwind(|| run_sequence(seed)) {
            Ok(counts) => counts
                .into_iter()
                .for_each(|(kind, count)| *tally.entry(kind).or_default() += count),
            Err(_) => failed.push(seed),
        }
    }
    println!("{} steps: {tally:#?}", tally.values().sum::<usize>());
    assert_eq!(failed, [0; 0], "these seeds failed");
    assert!(
        tally.keys().any(|kind| kind.ends_with("Struck")) && tally.contains_key("Dependents Done")
    );
}

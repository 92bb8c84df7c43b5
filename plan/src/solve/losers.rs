//! The other packages that could have met a requirement, and why none of them did.

use std::cmp::Reverse;

use rbuild_model::error::Result;
use rbuild_model::spec::{Range, Requirement};
use serde::Serialize;

use super::ranking::Rank;
use super::{Package, Solver};

#[derive(Serialize)]
pub struct Loser {
    pub module: String,
    pub reason: String,
}

impl Solver<'_> {
    /// `asked` has each package that needs the winner. Those that would have fitted come first.
    pub fn losers(
        &mut self,
        winner: &Package,
        asked: &[(&Package, &Requirement)],
    ) -> Result<Vec<Loser>> {
        let Some(&(first, wanted)) = asked.first() else {
            return Ok(Vec::new());
        };
        let any = Requirement {
            version: Range::default(),
            ..wanted.clone()
        };
        let declared = self.declared(&wanted.name)?;
        let mut all = Vec::from_iter(declared.iter().copied().chain(self.detected(&wanted.name)));
        // A fault in a recipe that the plan has not read must not hide the rest.
        all.extend(self.providers(&any).or_else(|_| self.providers(wanted))?);
        all.extend(self.adoptable(&wanted.name, &any.version, first.toolchain())?);
        let all = indexmap::IndexSet::<_>::from_iter(all);
        let won = all
            .iter()
            .copied()
            .find(|&id| self.packages[id].label() == winner.label());
        let distance = won
            .map(|id| self.toolchain_distance(id, first.toolchain()))
            .transpose()?;
        let best = Rank::of(winner, wanted, distance.flatten().unwrap_or(0));
        let is_hosts = |package: &Package| package.facts().is_err() && package.adopted().is_none();

        let mut found = Vec::new();
        for id in all.into_iter().filter(|id| Some(*id) != won) {
            let distance = self.toolchain_distance(id, first.toolchain())?;
            let package = &self.packages[id];
            let refusal = asked.iter().find(|(_, wanted)| !package.satisfies(wanted));
            let installed = asked.iter().find(|(asker, _)| asker.receipt().is_some());
            let reason = match (refusal, distance, installed) {
                (Some((asker, wanted)), ..) => format!("{} needs {wanted}", asker.label()),
                (_, None, _) => format!("its toolchain does not go with that of {}", first.label()),
                (.., Some((asker, _))) => {
                    format!(
                        "{} is installed, and keeps what it was built with",
                        asker.label()
                    )
                }
                _ if won.is_some_and(|id| declared.contains(&id)) => {
                    "the settings declare an external, which goes first".into()
                }
                _ if is_hosts(winner) && package.is_unbuilt_built_in() => {
                    "the host's own goes before a built-in recipe".into()
                }
                _ if is_hosts(package) && !declared.contains(&id) => {
                    "installs and the site's recipes go before what the host has".into()
                }
                (_, Some(distance), _) => {
                    let handicap = Rank::of(package, wanted, distance).handicap(&best);
                    handicap
                        .unwrap_or("what it needs or provides clashes with the rest of the graph")
                        .into()
                }
            };
            let order = (
                refusal.is_some() || distance.is_none(),
                Reverse(package.version().clone()),
            );
            found.push((
                order,
                Loser {
                    module: package.label(),
                    reason,
                },
            ));
        }
        found.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(found.into_iter().map(|(_, loser)| loser).collect())
    }
}

//! Which results belong together. Only like is pooled with like, or held against it.

use std::collections::BTreeMap;
use std::fmt;

use super::Measured;
use super::trials::BUILT_IN;

/// The variables that hold a build's flags for its compilers.
const FLAGS: [&str; 6] = [
    "CFLAGS",
    "CXXFLAGS",
    "FFLAGS",
    "FCFLAGS",
    "F90FLAGS",
    "CUDAFLAGS",
];

/// One thing that shapes a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Aspect {
    Point,
    Command,
    Variables,
    WarmUp,
    Caliper,
    Sharing,
    Checkout,
    Flags,
    /// Those that each rank had, whether or not the point names them.
    Threads,
    Hosts,
    GroupVariables,
    Launcher,
}

/// A result's value of each aspect that it has on record.
pub type Likeness = BTreeMap<Aspect, String>;

pub struct Difference {
    pub aspect: Aspect,
    values: [String; 2],
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.aspect {
            Aspect::Point => "the point",
            Aspect::Command => "the command",
            Aspect::Variables => "the variables",
            Aspect::WarmUp => "the warm-up",
            Aspect::Caliper => "Caliper",
            Aspect::Sharing => "the use of the hosts",
            Aspect::Checkout => "the checkout",
            Aspect::Flags => "the flags",
            Aspect::Threads => "the threads",
            Aspect::Hosts => "the hosts",
            Aspect::GroupVariables => "the host group's variables",
            Aspect::Launcher => "the launcher",
        };
        let [from, to] = self.values.each_ref().map(|value| match value.as_str() {
            "" => "none".into(),
            text => format!("`{text}`"),
        });
        write!(f, "{name}: {from} -> {to}")
    }
}

fn assignments(variables: &BTreeMap<String, String>) -> String {
    let each = variables
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    Vec::from_iter(each).join(" ")
}

impl Measured {
    pub fn likeness(&self) -> Likeness {
        let sharing = if self.whole_nodes {
            "whole nodes"
        } else {
            "shared"
        };
        let mut all = Likeness::from([
            (Aspect::Point, self.point.to_string()),
            (Aspect::Sharing, sharing.into()),
            (Aspect::Flags, self.flags()),
            (Aspect::Hosts, self.kind_of_hosts()),
        ]);
        let Some(conditions) = &self.conditions else {
            // Such figures are of kernels that copied where they could.
            let method = (Aspect::Command, "the probe's first kernels".into());
            all.extend((self.benchmark == BUILT_IN).then_some(method));
            return all;
        };
        let checkout = self.checkout.as_ref().map(|_| self.revision_label());
        let caliper = conditions
            .caliper
            .as_ref()
            .map(|options| format!("spot({})", options.join(",")));
        all.extend([
            (Aspect::Command, conditions.command.clone()),
            (Aspect::Variables, assignments(&conditions.variables)),
            (Aspect::WarmUp, conditions.warm_up.to_string()),
            (Aspect::Caliper, caliper.unwrap_or_default()),
            (Aspect::Checkout, checkout.unwrap_or_default()),
            (Aspect::Threads, conditions.threads.to_string()),
            (
                Aspect::GroupVariables,
                assignments(&conditions.group_variables),
            ),
            (
                Aspect::Launcher,
                conditions.launcher.clone().unwrap_or_default(),
            ),
        ]);
        all
    }

    pub fn likeness_but_for(&self, free: &[Aspect]) -> Likeness {
        let mut likeness = self.likeness();
        likeness.retain(|aspect, _| !free.contains(aspect));
        likeness
    }

    /// The same for two results of the same files.
    pub fn build(&self) -> (&str, Option<&str>) {
        (&self.inputs, self.installs.as_deref())
    }

    /// What only one of the two has on record is no difference. Nor is a text that names its own version.
    pub fn differences(&self, new: &Self) -> Vec<Difference> {
        let mut of_new = new.likeness();
        let differing = |(aspect, before): (Aspect, String)| {
            let after = of_new.remove(&aspect)?;
            let names_version = matches!(aspect, Aspect::Command | Aspect::Variables)
                && self.version.contains('.')
                && before.replace(&self.version, &new.version) == after;
            (before != after && !names_version).then_some(Difference {
                aspect,
                values: [before, after],
            })
        };
        self.likeness().into_iter().filter_map(differing).collect()
    }

    /// Without those that name a folder, because each build has its own.
    fn flags(&self) -> String {
        let mut flags = self.compile_variables.clone();
        flags.retain(|name, _| FLAGS.contains(&name.as_str()));
        for value in flags.values_mut() {
            let words = value.split_whitespace().filter(|word| !word.contains('/'));
            *value = Vec::from_iter(words).join(" ");
        }
        assignments(&flags)
    }

    /// A scheduler picks any hosts of a group, so there only their kind counts.
    fn kind_of_hosts(&self) -> String {
        match &self.host_group {
            Some(group) if self.whole_nodes => group.clone(),
            None if self.whole_nodes => self.machine.cpu.clone(),
            _ if self.hosts.is_empty() => self.machine.host.clone(),
            _ => self.hosts.join(","),
        }
    }
}

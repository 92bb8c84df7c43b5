//! The compiler that builds a package, and the CPU that it builds for.

use super::Plan;
use crate::host::{self, Compiler, Cpu, Family};
use crate::settings::HostGroup;
use crate::spec::Version;
use crate::toolchain::{self, Optarch};

impl Plan<'_> {
    /// The compiler of packages without a toolchain, in words.
    pub(super) fn system_compiler(&self) -> &str {
        self.system_compiler.get_or_init(|| host::system_compiler(self.settings))
    }

    /// The topmost compiler in the toolchain, with its version if the graph shows it.
    pub(super) fn compiler(&self, index: usize) -> (&'static Family, Option<&Version>) {
        let item = &self.items[index];
        let own = item.spec().and_then(|spec| spec.toolchain.as_ref());
        let toolchain = item
            .dependencies
            .iter()
            .find(|(dependency, _)| own.is_some_and(|own| own.name == dependency.requirement.name));
        let parts = toolchain
            .into_iter()
            .flat_map(|&(_, at)| self.run_closure(at).into_iter().chain([at]).rev());
        let mut compilers = parts.map(|at| &self.items[at].package).filter_map(|package| {
            Some((
                package.names().into_iter().find_map(|name| Family::named(name))?,
                Some(package.version()),
            ))
        });
        compilers.next().unwrap_or((Compiler::Gcc.family(), None))
    }

    /// The setting, or else what the host group's CPU calls for.
    pub(super) fn optarch(&self, index: usize) -> Optarch {
        let Some(group) = self.settings.group().filter(|_| !self.settings.optarch.is_set()) else {
            return self.settings.optarch.clone();
        };
        let (family, version) = self.compiler(index);
        let of_system = || {
            self.system_compiler()
                .strip_prefix("gcc ")
                .filter(|_| self.items[index].package.toolchain().is_none())
        };
        Optarch::for_cpu(
            &group.cpu(),
            family.compiler,
            version.map(|version| &**version).or_else(of_system),
        )
    }

    pub(super) fn cpu_flag(&self, index: usize) -> Option<String> {
        toolchain::cpu_flag(
            self.items[index].spec()?,
            self.compiler(index).0.compiler,
            &self.optarch(index),
        )
    }

    /// The oldest CPU that is known to run what a build on this host gives. Without a target, a
    /// build may tune itself to the host.
    pub fn required_cpu(&self, index: usize) -> Cpu {
        let follows_host = self
            .cpu_flag(index)
            .is_some_and(|flag| ["native", "Host", "host"].iter().any(|word| flag.contains(word)));
        let of_group = self
            .settings
            .group()
            .filter(|group| group.optarch.is_some() || !self.settings.optarch.is_set());
        match of_group.map(HostGroup::cpu) {
            _ if follows_host => Cpu::of_host(),
            _ if self.settings.optarch.is_generic() => Cpu::of_host().family(),
            of_group => of_group.unwrap_or_else(Cpu::of_host),
        }
    }
}

//! The compiler that builds a package, and the CPU that it builds for.

use super::ItemId;
use rbuild_model::environment::Environment;
use rbuild_model::spec::{Spec, Version};

use super::Plan;
use crate::host;
use crate::settings::HostGroup;
use crate::toolchain::{Compilers, Cpu, Family, GCC, Optarch, cray};

impl Plan<'_> {
    /// The version of the compiler of packages without a toolchain.
    pub(super) fn system_gcc(&self) -> Option<&Version> {
        self.system_gcc
            .get_or_init(|| host::system_gcc(self.settings))
            .as_ref()
    }

    /// The topmost compiler in the toolchain, with its version if the graph shows it.
    pub(super) fn compiler(&self, id: ItemId) -> (&'static Family, Option<&Version>) {
        let item = &self.items[id];
        let of_spec = item.spec().and_then(|spec| spec.toolchain.as_ref());
        let toolchain = item.dependencies.iter().find(|(dependency, _)| {
            of_spec.is_some_and(|toolchain| toolchain.name == dependency.requirement.name)
        });
        let parts = toolchain
            .into_iter()
            .flat_map(|&(_, at)| self.run_closure(at).into_iter().chain([at]).rev());
        let mut compilers = parts
            .map(|at| &self.items[at].package)
            .filter_map(|package| {
                Some((
                    package
                        .names()
                        .into_iter()
                        .find_map(|name| Family::named(name))?,
                    Some(package.version()),
                ))
            });
        compilers.next().unwrap_or((&GCC, None))
    }

    /// The setting, or else what the host group's CPU calls for.
    pub fn optarch(&self, id: ItemId, spec: &Spec) -> Optarch {
        let Some(group) = self
            .settings_of(id)
            .group()
            .filter(|_| !self.settings_of(id).optarch.is_set())
        else {
            return self.settings_of(id).optarch.clone();
        };
        let of_system = || {
            spec.toolchain
                .is_none()
                .then(|| self.system_gcc())
                .flatten()
        };
        Optarch::for_cpu(
            &group.cpu(),
            self.compiler(id)
                .1
                .or_else(of_system)
                .map(|version| &**version),
        )
    }

    pub(super) fn compilers<'e>(
        &self,
        id: ItemId,
        spec: &'e Spec,
        loaded: &'e Environment,
    ) -> Compilers<'e> {
        Compilers::new(spec, self.compiler(id).0, self.optarch(id, spec), loaded)
    }

    pub fn is_on_cray(&self, id: ItemId) -> bool {
        self.items[id]
            .package
            .toolchain()
            .is_some_and(cray::is_cray)
    }

    pub(super) fn cpu_flag(&self, id: ItemId) -> Option<String> {
        self.compilers(id, self.items[id].spec()?, &Environment::default())
            .cpu_flag()
    }

    /// The oldest CPU that is known to run what a build on this host gives. Without a target, a
    /// build may tune itself to the host.
    pub fn required_cpu(&self, id: ItemId) -> Cpu {
        let follows_host = self.cpu_flag(id).is_some_and(|flag| {
            ["native", "Host", "host"]
                .iter()
                .any(|word| flag.contains(word))
        });
        let of_group = self
            .settings_of(id)
            .group()
            .filter(|group| group.optarch.is_some() || !self.settings_of(id).optarch.is_set());
        match of_group.map(HostGroup::cpu) {
            _ if follows_host => Cpu::of_host(),
            _ if self.settings_of(id).optarch.is_generic() => Cpu::of_host().family(),
            of_group => of_group.unwrap_or_else(Cpu::of_host),
        }
    }
}

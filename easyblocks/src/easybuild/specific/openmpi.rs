//! Open MPI with an easyconfig's dependencies. It gets the checks of a native recipe's, and none
//! of its settings.

use crate::context::Numbers;
use crate::easybuild::parameters::Parameters;
use crate::easybuild::{after, block, files, make, steps};
use crate::specific::openmpi;
use crate::{Actions, Check, Context, Easyblock};

/// Each dependency's variable name and option, the first version that has it, and the option's
/// value without it.
const OPTIONAL: [(&str, &str, Numbers, &str); 8] = [
    ("CUDA", "cuda", (0, 0, 0), "no"),
    ("HWLOC", "hwloc", (0, 0, 0), "internal"),
    ("LIBEVENT", "libevent", (0, 0, 0), "internal"),
    ("LIBFABRIC", "ofi", (3, 1, 0), "no"),
    ("PMIX", "pmix", (0, 0, 0), "internal"),
    ("UCX", "ucx", (0, 0, 0), "no"),
    ("UCC", "ucc", (4, 1, 4), "no"),
    ("PRRTE", "prrte", (5, 0, 0), "internal"),
];

block!(OpenMpi);

impl Easyblock for OpenMpi {
    steps!(configure = configure, build = make::build, install = make::install);

    fn test(&self, cx: &Context) -> Actions {
        make::test_by_default(&self.given, cx, "check")
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let own = self.given.configopts.now(cx);
        let is_configured = |flag: &str| {
            let refusals = [format!("--without-{flag}"), format!("--with-{flag}=no")];
            OPTIONAL
                .iter()
                .any(|(_, option, since, _)| *option == flag && cx.patch_release() >= *since)
                && !refusals.iter().any(|refusal| own.contains(refusal))
        };
        let mut checks = files("bin/mpicxx bin/mpifort include/mpif.h lib/libmpi_mpifh.so");
        let fortran = "# mpifort links a program\necho 'use mpi; call mpi_init(i); end' > a.f90 && mpifort a.f90";
        checks.push(Check::command(fortran));
        checks.extend(openmpi::checks(cx, is_configured).into_iter().map(Check::essential));
        checks
    }
}

fn configure(given: &Parameters, cx: &Context) -> Actions {
    if cx.root_of("PMIX").is_some() != cx.root_of("LIBEVENT").is_some() {
        return Err("Open MPI takes both PMIx and libevent as dependencies, or neither".into());
    }
    let own = given.configopts.now(cx);
    let is_open = |verbs: [&str; 2], option: &str| {
        !verbs.iter().any(|verb| own.contains(&format!("--{verb}-{option}")))
    };
    let switches = ["mpirun-prefix-by-default", "shared"]
        .into_iter()
        .filter(|option| is_open(["enable", "disable"], option));
    let mut flags: Vec<String> = switches.map(|option| format!("--enable-{option}")).collect();
    let rocm = cx.root_of("ROCMMINLLVM").map(|_| ("HIP", "rocm", (5, 0, 0), "no"));
    for (name, option, since, absent) in OPTIONAL.into_iter().chain(rocm) {
        if cx.patch_release() >= since
            && [option, &name.to_lowercase()]
                .iter()
                .all(|option| is_open(["with", "without"], option))
        {
            flags.push(format!("--with-{option}={}", cx.root_of(name).unwrap_or(absent)));
        }
    }
    // With UCX, the older way to InfiniBand only gets in its way. Without, configure finds it.
    if cx.release() < (5, 0) && cx.root_of("UCX").is_some() && is_open(["with", "without"], "verbs")
    {
        flags.push("--without-verbs".into());
    }
    after("unset ${!PMIX_*};", make::configure_with(given, cx, &flags.join(" ")))
}

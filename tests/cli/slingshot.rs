//! A job's credentials for Slingshot, on a host that has no such network.

use crate::mpi_site::{MPICH, OPEN_MPI, linked_open_mpi, site_with_probes, verify};
use crate::site::Ran;

const OF_JOB: [(&str, &str); 2] = [
    ("SLINGSHOT_VNIS", "1024,1025"),
    ("SLINGSHOT_SVC_IDS", "5,5"),
];

#[test]
fn credentials_reach_the_launcher_and_the_ranks_that_it_gives_none() {
    let site = site_with_probes();
    linked_open_mpi(&site, "");
    site.rbuild("mpi-1.toml --skip-checks [mk]*").ok();
    // A stand-in for a launcher on another host: it carries no variable over, and sets that host's
    // service. It starts `env` in place of the probe.
    let launcher = "#!/bin/bash\nenv > of-launcher; shift 2
        env -i SLINGSHOT_SVC_IDS=7,7 \"${@:1:$#-2}\" /usr/bin/env > of-rank";
    site.write("launcher", launcher);
    site.shell("chmod +x launcher").ok();
    verify(
        &site,
        &format!("mpi/1 --launcher {}", site.text("launcher")),
        &OF_JOB,
    )
    .exits(1);
    let seen = |file| {
        site.shell(&format!("grep ^SLINGSHOT_ {file} | sort"))
            .stdout
    };
    assert_eq!(
        seen("of-launcher"),
        "SLINGSHOT_SVC_IDS=5,5\nSLINGSHOT_VNIS=1024,1025\n"
    );
    assert_eq!(
        seen("of-rank"),
        "SLINGSHOT_SVC_IDS=7,7\nSLINGSHOT_VNIS=1024,1025\n"
    );

    for mpi in [OPEN_MPI, MPICH] {
        let ran = verify(&site, &format!("--mpi {mpi} --check mpi.bcast"), &OF_JOB).ok();
        assert!(ran.mpi_checks("pass").contains(&"mpi.bcast".into()));
    }
    Ran::of(site.rbuild_command("env mpi-1.toml -- env").envs(OF_JOB))
        .ok()
        .says("SLINGSHOT_VNIS=1024,1025");
}

/// Open MPI recommends this parameter for Slingshot, and with it starts no rank outside a job.
#[test]
fn a_module_can_switch_a_parameter_on_only_inside_a_job() {
    let site = site_with_probes();
    let name = "PRTE_MCA_ras_base_launch_orted_on_hn";
    linked_open_mpi(
        &site,
        &format!("module.expanded-env.{name} = '$SLURM_JOB_NUM_NODES'"),
    );
    site.rbuild("mpi-1.toml --skip-checks [mk]*").ok();
    site.write("launcher", format!("#!/bin/sh\necho \"[${name}]\" > seen"));
    site.shell("chmod +x launcher").ok();
    for (job, expected) in [
        (&[][..], "[]\n"),
        (&[("SLURM_JOB_NUM_NODES", "2")], "[2]\n"),
    ] {
        verify(
            &site,
            &format!("mpi/1 --launcher {}", site.text("launcher")),
            job,
        )
        .exits(1);
        assert_eq!(site.read("seen"), expected);
        let exports = String::from_iter(
            job.iter()
                .map(|(name, value)| format!("export {name}={value};")),
        );
        let loaded = site
            .lmod(&format!(
                "{exports} module load mpi/1 && echo \"[${name}]\""
            ))
            .ok();
        assert_eq!(loaded.stdout, expected);
    }
}

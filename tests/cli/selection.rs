//! What an MPI selects with nothing forced, and the transports that carry its data.

use serde_json::{Value, json};

use crate::mpi_site::{
    MPICH, OPEN_MPI, OVER_UCX, RBUILD, add_infiniband, site_with_probes, verify, with_devices,
};
use crate::site::{CHECKOUT, Ran, Site};

fn ladder(ran: &Ran) -> Value {
    ran.mpi()["ladder"].clone()
}

#[test]
fn the_probe_reports_what_a_users_program_gets() {
    let site = site_with_probes();
    let run = |mpi: &str, variables: &[(&str, &str)]| {
        let checks = "mpi.allreduce,mpi.iallreduce,mpi.put,mpi.transport";
        ladder(&verify(&site, &format!("--mpi {mpi} --check {checks}"), variables).ok())
    };
    let as_shipped = run(OPEN_MPI, &[]);
    let components = json!({
        "mpi.allreduce": ["tuned"], "mpi.iallreduce": ["libnbc"], "mpi.put": ["a component other than ucx"],
    });
    assert_eq!(
        as_shipped["selected"],
        json!({ "pml": "ob1", "provider": null, "components": components })
    );
    let link = &as_shipped["links"][0];
    assert_eq!(
        (&link["transports"], &link["over_tcp"]),
        (&json!([]), &json!(false))
    );
    assert!(link["latency_us"].as_f64() > Some(0.0) && link["bandwidth"].as_f64() > Some(0.0));

    let others = [("OMPI_MCA_coll", "^tuned"), ("UCX_TLS", "posix,self")];
    let over_ucx = run(OPEN_MPI, &[&OVER_UCX[..], &others].concat());
    assert_eq!(over_ucx["selected"]["pml"], "ucx");
    assert_eq!(
        over_ucx["selected"]["components"]["mpi.allreduce"],
        json!(["basic"])
    );
    assert_eq!(
        over_ucx["selected"]["components"]["mpi.put"],
        json!(["ucx"])
    );
    assert_eq!(over_ucx["links"][0]["transports"], json!(["posix/memory"]));

    let over_tcp = run(MPICH, &[("UCX_TLS", "tcp,self"), ("UCX_NET_DEVICES", "lo")]);
    let link = &over_tcp["links"][0];
    assert_eq!(
        (&link["transports"], &link["over_tcp"]),
        (&json!(["tcp/lo"]), &json!(true))
    );
}

#[test]
fn libfabrics_provider_is_named() {
    let variables = [
        ("OMPI_MCA_pml", "cm"),
        ("OMPI_MCA_mtl", "ofi"),
        ("OMPI_MCA_mtl_ofi_provider_include", "tcp;ofi_rxm"),
    ];
    let ran = verify(
        &site_with_probes(),
        &format!("--mpi {OPEN_MPI} --check mpi.transport"),
        &variables,
    )
    .ok();
    assert_eq!(ladder(&ran)["selected"]["provider"], "tcp;ofi_rxm");
    assert_eq!(
        ladder(&ran)["links"][0]["transports"],
        json!(["libfabric/tcp;ofi_rxm"])
    );
}

/// On two network namespaces, between which there is only TCP.
fn on_two_hosts(site: &Site, variables: &[(&str, &str)], args: &str) -> Ran {
    let mut command = site.command("unshare");
    command.args([
        "-rnum",
        &format!("{CHECKOUT}/tests/fixtures/two-hosts"),
        RBUILD,
    ]);
    command.args(
        format!("verify --mpi {OPEN_MPI} --hosts node-a,node-b --json {args}").split_whitespace(),
    );
    Ran::of(command.envs(variables.iter().copied()))
}

#[test]
fn across_nodes_is_reached_over_tcp_where_there_is_nothing_faster() {
    // Its one-sided calls over UCX lack rbuild's patch.
    let variables = [&OVER_UCX[..], &[("OMPI_MCA_osc", "pt2pt")]].concat();
    let ran = on_two_hosts(&site_with_probes(), &variables, "").ok();
    assert_eq!(ran.rung(), "across-nodes");
    assert_eq!(
        ladder(&ran)["hardware"]["hosts"],
        json!(["node-a", "node-b"])
    );
    let link = &ladder(&ran)["links"][0];
    assert_eq!(
        (&link["between"], &link["transports"]),
        (&json!("hosts"), &json!(["tcp/eth0"]))
    );
    let sent: u64 = ran
        .stderr
        .split("bytes sent: ")
        .nth(1)
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    assert!(sent > 64 << 20, "only {sent} bytes crossed the link");
}

#[test]
fn tcp_between_hosts_that_have_a_fabric_is_a_failure() {
    let declared = on_two_hosts(
        &site_with_probes(),
        &OVER_UCX,
        "--check mpi.transport --fabric Slingshot",
    );
    let declared = declared
        .exits(1)
        .says("over tcp/eth0, although the hosts have Slingshot");
    assert_eq!(declared.mpi_checks("fail"), ["mpi.fabric"]);

    for (args, status) in [("", 1), ("--fabric ethernet", 0)] {
        let site = site_with_probes();
        add_infiniband(&site);
        // Without UCX, only the sockets show the way that the data took.
        let ran = on_two_hosts(
            &site,
            &[],
            &format!("--check mpi.transport --ranks 4 {args}"),
        )
        .exits(status);
        assert_eq!(
            ran.stderr
                .contains("over tcp, although the hosts have InfiniBand"),
            status == 1
        );
        assert_eq!(
            [0, 1].map(|at| ladder(&ran)["links"][at]["between"].clone()),
            ["ranks", "hosts"]
        );
    }
}

#[test]
fn a_gpu_stack_stores_its_settings_and_a_plain_one_does_not() {
    let site = Site::new();
    let file = "etc/openmpi-mca-params.conf";
    site.rbuild("OpenMPI-5.0.10.toml --variant rocm -x")
        .ok()
        .says(file)
        .never_says("--mca");
    site.rbuild("OpenMPI-5.0.10.toml -x")
        .ok()
        .never_says(file)
        .never_says("--mca");
    let slingshot = site
        .rbuild("OpenMPI-5.0.10.toml --variant rocm,cxi -x --fabric slingshot")
        .ok();
    slingshot
        .says("--enable-cxi=auto --with-rocr=/usr")
        .says("--without-ucx")
        .never_says(file);
}

#[test]
fn a_slingshot_host_refuses_an_mpi_that_could_not_reach_it() {
    let site = Site::new();
    site.write("class/cxi/cxi0/dev", "");
    for recipe in ["OpenMPI-5.0.7.toml", "MPICH-4.0.2.toml"] {
        with_devices(&site, &format!("{RBUILD} {recipe} -D"))
            .exits(2)
            .says("--variant cxi");
        with_devices(&site, &format!("{RBUILD} {recipe} -D --variant cxi"))
            .ok()
            .says("libfabric/2.1.0-cxi");
        with_devices(&site, &format!("{RBUILD} {recipe} -D --fabric ethernet")).ok();
    }
}

#[test]
fn an_easyconfigs_stack_gets_the_checks_of_a_recipes_and_none_of_its_settings() {
    let site = Site::new();
    let easyconfig = |name: &str, version: &str, rest: &str| {
        let head = format!(
            "name = '{name}'\nversion = '{version}'\nhomepage = ''\ndescription = ''\ntoolchain = SYSTEM"
        );
        let of_recipe =
            "sanity_check_paths = {'files': ['own'], 'dirs': []}\nsanity_check_commands = ['true']";
        site.write(
            &format!("{name}-{version}.eb"),
            format!("{head}\n{of_recipe}\n{rest}\n"),
        );
    };
    easyconfig("HIP", "6.4.1", "easyblock = 'Bundle'");
    easyconfig(
        "UCX",
        "1.18.0",
        "easyblock = 'ConfigureMake'\ndependencies = [('HIP', '6.4.1')]",
    );
    easyconfig(
        "UCC",
        "1.3.0",
        "easyblock = 'ConfigureMake'\ndependencies = [('UCX', '1.18.0'), ('HIP', '6.4.1')]",
    );
    easyconfig(
        "OpenMPI",
        "5.0.7",
        "dependencies = [('UCC', '1.3.0'), ('HIP', '6.4.1')]",
    );
    let shown = site
        .rbuild("OpenMPI-5.0.7.eb -x")
        .ok()
        .never_says("mca-params");
    let checks = "link.rocm.uct command.rocm.loads link.rocm.ec files.rocm.kernels command.ucc_info \
                  files.rocm.macro command.pml.ucx command.coll.ucc command.mpicc link.bound mpi.ladder";
    checks
        .split(' ')
        .fold(shown, |shown, check| shown.says(&format!("    {check}")));
}

//! A site with a real Slurm or Grid Engine of its own. Starting one needs root, so without it
//! `scripts/test` leaves out `jobs::` and the tests whose names end in `_in_jobs`.

use std::process::{Child, Stdio};

use crate::mpi_site::RBUILD;
use crate::site::{CHECKOUT, Ran, Site};

pub struct Cluster {
    daemons: Child,
    pub site: Site,
}

/// The groups `cpu` and `gpu`. Under Slurm the first is the node c1, and the second g1 and g2.
pub fn profile(site: &Site, scheduler: &str, more_for_gpu: &str) -> String {
    let [cpu, gpu] = if scheduler == "slurm" {
        ["hosts = ['c1']", "constraint = 'gfx90a'\nmemory = '4G'"]
    } else {
        [
            "partition = 'cpu.q'",
            "partition = 'gpu.q'\nhosts = ['node0']",
        ]
    };
    format!(
        "shared-paths = ['{}']\n[scheduler]\nkind = '{scheduler}'\nscratch = '{}'\n\
         [host-groups.cpu]\ncpu = 'x86_64_v2'\n{cpu}\n\
         [host-groups.gpu]\ncpu = 'x86_64'\ngpu = {{ vendor = 'amd', arch = 'gfx90a' }}\n{gpu}\n{more_for_gpu}\n",
        site.text("prefix"),
        site.text("scratch")
    )
}

impl Cluster {
    pub fn start(site: Site, scheduler: &str) -> Self {
        let mut unshare = site.command("unshare");
        unshare.args([
            "-numpf",
            "--mount-proc",
            "--kill-child",
            &format!("{CHECKOUT}/tests/fixtures/cluster"),
            scheduler,
        ]);
        let daemons = unshare
            .envs(variables(&site))
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        site.configure(&profile(&site, scheduler, ""));
        let cluster = Self { daemons, site };
        cluster.wait_for("cluster/ready");
        cluster
    }

    /// Runs a script on the login node, where `rbuild` is a command.
    pub fn login(&self, script: &str) -> Ran {
        let namespaces = format!("/proc/{}/ns", self.daemons.id());
        let mut nsenter = self.command("nsenter");
        nsenter.args([
            format!("--net={namespaces}/net"),
            format!("--uts={namespaces}/uts"),
            format!("--mount={namespaces}/mnt"),
            format!("--pid={namespaces}/pid_for_children"),
        ]);
        let script = format!(
            "cd {}; rbuild() {{ timeout 200 {RBUILD} \"$@\"; }}; {script}",
            self.text("")
        );
        Ran::of(nsenter.args(["bash", "-ec", &script]).envs(variables(self)))
    }

    /// Waits until a job's build has made `inner`, or the jobs are over.
    pub fn run_until(&self, inner: &str) {
        self.login(&format!("until test -e {inner}; do rbuild job status | grep -E 'queued|running' >/dev/null; sleep 0.2; done")).ok();
    }
}

fn variables(site: &Site) -> [(&'static str, String); 3] {
    [
        ("SLURM_CONF", site.text("cluster/slurm.conf")),
        ("SGE_ROOT", site.text("cluster/sge")),
        ("PATH", "/usr/bin:/bin:/usr/sbin:/sbin".into()),
    ]
}

impl std::ops::Deref for Cluster {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        drop(self.daemons.stdin.take());
        self.daemons.wait().unwrap();
    }
}

impl Ran {
    /// `WORK MODULE STATE` for each job.
    pub fn jobs(&self) -> Vec<String> {
        let listed = self.json()["jobs"].as_array().unwrap().clone();
        listed
            .iter()
            .map(|job| {
                format!("{} {} {}", job["work"], job["module"], job["state"]).replace('"', "")
            })
            .collect()
    }
}

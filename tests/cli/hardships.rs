//! Shared trees, odd places, full disks and builds that misbehave.

use crate::mpi_site::RBUILD;
use crate::server::{Reply, Server};
use crate::site::{Ran, Site};

#[test]
fn the_tree_gets_the_configured_group_and_permissions_whatever_the_umask() {
    let site = Site::new();
    site.scripted("toy/1", "cd {{ stagedir }}; mkdir -m 700 bin; install -m 700 /bin/true bin; install -m 666 /dev/null data", "");
    let modes = |args: &str| {
        let listing = "find prefix ! -type l -printf '%y%m:%G\\n' | sort -u | xargs";
        site.shell(&format!("rm -rf prefix; umask 077; {RBUILD} toy-1.toml -q --buildpath scratch {args} && {listing}")).ok().stdout
    };
    let my_group = site.shell("id -g").stdout.trim().to_owned();
    assert_eq!(
        modes(""),
        format!("d755:{my_group} f644:{my_group} f755:{my_group}\n")
    );
    let other = if my_group == "0" {
        "50".into()
    } else {
        site.shell("id -G | xargs -n1 | tail -1")
            .stdout
            .trim()
            .to_owned()
    };
    // Anyone may read a module, so that it can tell an outsider why it does not load.
    assert_eq!(
        modes(&format!("--umask 007 --group {other}")),
        format!("d2770:{other} d2775:{other} f660:{other} f664:{other} f770:{other}\n")
    );
    site.rbuild("toy-1.toml --group no-such-group").exits(2);
    site.rbuild("toy-1.toml --umask 822").exits(2);
}

#[test]
fn odd_prefixes_work_or_are_refused_before_anything_is_written() {
    let site = Site::new();
    site.library("net/1", "net", "lib", "");
    site.program(
        "app/1",
        "net",
        "$(LDFLAGS)",
        "dependencies.net = '1'\nsanity.commands = ['app']",
    );
    let script = "mkdir {{ stagedir }}/bin; cd {{ stagedir }}/bin; cp /bin/sh my-sh
        printf '#!{{ installdir }}/bin/my-sh -e\\necho $-' > script; chmod 555 script";
    site.scripted("tool/1", script, "sanity.commands = ['test $(script) = e']");
    site.shell("mkdir real; ln -s real link").ok();
    for prefix in ["link/é漢", &format!("{0}/{0}", "long".repeat(40))] {
        site.rbuild(&format!("app-1.toml tool-1.toml --prefix {prefix}"))
            .ok();
        assert_eq!(
            site.lmod(&format!(
                "module use {prefix}/modules/all; module load app tool; app; script"
            ))
            .ok()
            .stdout,
            "net/1\ne\n"
        );
    }
    for prefix in ["no/a b", "no/a$b", &format!("no/{}", "x/".repeat(600))] {
        Ran::of(site.rbuild_command("app-1.toml --prefix").arg(prefix))
            .exits(2)
            .says("a symbolic link will do");
    }
    assert!(!site.has("no"));
}

#[test]
fn a_full_or_read_only_tree_gives_a_clear_error_and_loses_nothing() {
    let site = Site::new();
    site.scripted(
        "toy/1",
        &format!(
            "head -c $(cat {}) /dev/zero > {{{{ stagedir }}}}/data",
            site.text("size")
        ),
        "",
    );
    let rbuild = format!("{RBUILD} --buildpath scratch");
    let script = format!(
        "mkdir prefix; mount -t tmpfs -o size=1m none prefix; echo 1k > size; {rbuild} toy-1.toml
         echo 2M > size; {rbuild} toy-1.toml --rebuild; echo full $?; {rbuild} verify toy || exit
         mount -o remount,ro prefix; {rbuild} uninstall toy; echo read-only $?; {rbuild} toy-1.toml && {rbuild} verify toy"
    );
    let ran = Ran::of(site.command("unshare").args(["-rm", "sh", "-c", &script])).ok();
    ran.says("full 1")
        .says("the disk or your quota is full")
        .says("read-only 1")
        .says("Read-only file system");
}

#[test]
fn the_default_job_count_respects_affinity_the_batch_job_and_memory() {
    let site = Site::new();
    site.scripted("toy/1", "echo jobs={{ parallel }}.", "");
    for limit in [
        "taskset -c $(taskset -cp $$ | grep -oE '[0-9]+$')",
        "SLURM_CPUS_ON_NODE=1",
        "NSLOTS=1",
        "SLURM_MEM_PER_NODE=1500",
    ] {
        site.shell(&format!(
            "unset RBUILD_PARALLEL; {limit} {RBUILD} toy-1.toml -x"
        ))
        .ok()
        .says("jobs=1.");
    }
}

#[test]
fn builds_that_misbehave_do_not_hold_up_the_others() {
    let site = Site::new();
    site.scripted("flood/1", "yes", "");
    site.scripted(
        "prompt/1",
        "read -r answer < /dev/tty || read -r answer",
        "",
    );
    site.scripted(
        "hang/1",
        "trap '' TERM; sleep 1000",
        "build.time-limits.install = 1",
    );
    site.scripted(
        "daemon/1",
        &format!("setsid sleep 1000 & echo $! > {}", site.text("daemon")),
        "",
    );
    let steal = "+bash -c 'fd=$${MAKEFLAGS##*auth=}; read -t 1 -N 99 -u $${fd%%,*}' || true";
    site.made("thief/1", &[], steal, "install -D -t $(D) Makefile", "");
    site.made(
        "good/1",
        &[],
        "true",
        "install -D -t $(D) Makefile",
        "dependencies.thief = '1'",
    );
    let recipes = "flood-1.toml prompt-1.toml hang-1.toml daemon-1.toml good-1.toml";
    // With a terminal to prompt on, and far less memory than the log is long.
    let command = format!(
        "ulimit -d 100000; {RBUILD} {recipes} --keep-going --log-limit 150 --json > result"
    );
    let ran = site
        .shell(&format!("timeout 200 script -qec '{command}' /dev/null"))
        .exits(1);
    ran.says("output limit of 150 MiB")
        .says("time limit of 1 s");
    assert_eq!(
        site.shell("cat result").column("status"),
        ["failed", "failed", "failed", "done", "done", "done"]
    );
    site.shell("grep -s 'State:.[^Z]' /proc/$(cat daemon)/status")
        .never_says("State");
}

#[test]
fn a_build_sees_its_own_git_repository_and_none_around_the_tree() {
    let site = Site::new();
    site.shell("git init -q .").ok();
    let script =
        "for place in . {{ stagedir }}; do if git -C $place rev-parse; then exit 1; fi; done
        git init -q .; mkdir inner; git -C inner rev-parse";
    site.scripted("toy/1", script, "");
    site.rbuild("toy-1.toml").ok();
}

#[test]
fn a_sandboxed_build_has_no_network_and_writes_only_to_its_own_folders() {
    let site = Site::new();
    let server = Server::start(|_, _| Reply::Status(404));
    let connect = format!(
        "exec 9<>/dev/tcp/127.0.0.1/{}",
        server.url.rsplit(':').next().unwrap()
    );
    let writes = "mktemp; touch $HOME/x {{ stagedir }}/x; mkdir d; touch f; mv f d; echo > /dev/null
        python3 -c 'import socket as s; l = s.create_server((\"127.0.0.1\", 0)); s.create_connection(l.getsockname())'";
    for (script, code) in [
        (writes, 0),
        (&connect, 1),
        (&format!("touch {}", site.text("outside")), 1),
    ] {
        site.scripted("toy/1", script, "");
        let ran = site.rbuild("toy-1.toml --rebuild --sandbox");
        ran.exits(code);
        assert!(!site.has("outside"));
        site.rbuild("toy-1.toml --rebuild").ok();
    }
}

#[test]
fn credentials_reach_no_log_receipt_or_report() {
    let site = Site::new();
    let server = Server::start(|_, _| Reply::Body(b"data".to_vec()));
    site.write("sum", "data");
    let url = format!(
        "{}/data.txt?token=hunter2",
        server.url.replace("//", "//user:hunter2@")
    );
    let source = format!(
        "[[sources]]\nurl = '{url}'\nsha256 = '{}'",
        site.sha256("sum")
    );
    site.scripted(
        "toy/1",
        &format!("env; echo \"{url}\"; test -e {}", site.text("fixed")),
        &source,
    );
    let run = |args: &str| {
        let mut command = site.rbuild_command(&format!("{args} --keep-env ftp_proxy"));
        Ran::of(command.env("ftp_proxy", "http://me:hunter2@proxy.invalid")).never_says("hunter2")
    };
    for (args, code) in [
        ("toy-1.toml -x", 0),
        ("show toy-1.toml", 0),
        ("toy-1.toml -v --json", 1),
    ] {
        run(args).exits(code);
    }
    site.shell("grep -r hunter2 prefix").exits(1);
    site.write("fixed", "");
    run("toy-1.toml -v").ok();
    site.shell("grep -r hunter2 prefix --exclude exact-request.json")
        .exits(1);
    assert_eq!(site.readable_by_all("hunter2"), "");
    run("toy-1.toml").ok().never_says("stale");
}

#[test]
fn inputs_past_the_limits_are_refused_under_a_cap_on_memory_and_time() {
    let site = Site::new();
    let bombs = r#"
import gzip, tarfile
def header(size):
    info = tarfile.TarInfo("x")
    info.size = size
    return info.tobuf(tarfile.GNU_FORMAT)
gzip.open("large.tgz", "wb").write(header(300 << 30))
gzip.open("many.tgz", "wb").write(header(0) * 60000)
"#;
    site.write("make.py", bombs);
    site.shell("python3 make.py; truncate -s 10G huge.toml")
        .ok();
    let capped = |recipe: &str| site.shell(&format!("ulimit -d 200000 -t 30; {RBUILD} {recipe}"));
    capped("huge.toml").exits(2).says("limit of 1 MiB");
    for file in ["large.tgz", "many.tgz"] {
        site.bundle("toy/1", &format!("sources = [{{ file = '{file}' }}]"));
        capped("toy-1.toml").exits(1).says("past the limit");
    }
    for template in [
        "{% for a in range(end=999) %}{% for b in range(end=999) %}{% endfor %}{% endfor %}".into(),
        "{% for a in range(end=99999999999) %}{% endfor %}".into(),
        format!("{{% set a = name %}}{}", "{% set a = a ~ a %}".repeat(60)),
        format!(
            "{{{{ name{} }}}}",
            " | replace(from=\"t\", to=\"tttttttttt\")".repeat(15)
        ),
        format!(
            "{{% for a in range(end=999) %}}{}{{% endfor %}}",
            "x".repeat(2000)
        ),
    ] {
        site.bundle("toy/1", &format!("description = '{template}'"));
        capped("toy-1.toml").exits(2).says("limit");
    }
}

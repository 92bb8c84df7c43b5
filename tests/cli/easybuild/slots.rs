//! ninja and cargo get their part of the job slots, also under pip.

use super::PYTHON;
use crate::site::Site;

/// Two jobs that each wait for the other.
fn ninja_file(site: &Site) -> String {
    let job = |own, other| {
        format!(
            "rule {own}\n  command = touch {} && {}\nbuild {own}: {own}\n",
            site.text(own),
            site.gate(other)
        )
    };
    job("one", "two") + &job("two", "one")
}

#[test]
fn a_ninja_that_started_alone_grows_when_a_slot_is_freed() {
    let site = Site::new();
    site.scripted("holder/1", &site.gate("one"), "");
    let project = format!(
        "cmake_minimum_required(VERSION 3.16)\nproject(toy NONE)\n{}install(FILES CMakeLists.txt DESTINATION share)\n",
        [("one", "two"), ("two", "one")]
            .map(|(own, other)| format!(
                "add_custom_target({own} ALL touch {} COMMAND {})\n",
                site.text(own),
                site.gate(other).replace('\'', "\"") + " VERBATIM"
            ))
            .concat()
    );
    site.write("toy-1/CMakeLists.txt", project);
    site.shell("tar czf toy-1.tar.gz toy-1").ok();
    site.stand_in("prefix", "Ninja/1", "");
    let rest = "sources = ['toy-1.tar.gz']\nbuilddependencies = [('Ninja', '1')]\nsanity_check_paths = {'files': [], 'dirs': ['share']}";
    site.easyconfig("toy-1", "CMakeNinja", rest);
    site.rbuild("holder-1.toml toy-1.eb --parallel 2").ok();
}

#[test]
fn a_ninja_under_pip_runs_jobs_side_by_side() {
    let site = Site::with_language_toys();
    site.shell("tar xzf eel-1.tar.gz").ok();
    site.write("eel-1/build.ninja", ninja_file(&site));
    // Left to itself, ninja would take the number of cores.
    let count = "subprocess.run('ninja', check=True)";
    site.edit(
        "eel-1/backend.py",
        "    settings =",
        &format!("    import subprocess; {count}\n    settings ="),
    );
    site.edit(
        "eel-1/build.ninja",
        "command = touch",
        &format!("command = ps -o args= -p $$PPID >> {} && touch", site.text("calls")),
    );
    site.shell("tar czf eel-1.tar.gz eel-1").ok();
    site.easyconfig(
        "eel-1",
        "PythonPackage",
        &format!("{PYTHON}\nsources = ['eel-1.tar.gz']\nsanity_pip_check = False"),
    );
    site.rbuild("eel-1.eb --parallel 7").ok();
    assert!(site.read("calls").contains("ninja -j7"), "{}", site.read("calls"));
}

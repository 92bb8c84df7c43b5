//! ninja and cargo get their part of the job slots, also under pip.

use super::PYTHON;
use crate::site::Site;

#[test]
fn a_ninja_that_started_alone_grows_when_a_slot_is_freed() {
    let site = Site::new();
    let calls = site.text("calls");
    site.scripted("holder/1", &site.gate("calls"), "");
    // The jobs take their time only until ninja has two slots.
    site.write(
        "job",
        format!("ps -o args= -p $PPID >> {calls}; grep -q -e -j2 {calls} || sleep 0.2"),
    );
    let project = format!(
        "cmake_minimum_required(VERSION 3.16)\nproject(toy NONE)\nforeach(n RANGE 100)\n\
         add_custom_target(t${{n}} ALL exec sh {})\nendforeach()\ninstall(FILES CMakeLists.txt DESTINATION share)\n",
        site.text("job")
    );
    site.write("toy-1/CMakeLists.txt", project);
    site.shell("tar czf toy-1.tar.gz toy-1").ok();
    site.stand_in("prefix", "Ninja/1", "");
    let rest = "sources = ['toy-1.tar.gz']\nbuilddependencies = [('Ninja', '1')]\nsanity_check_paths = {'files': [], 'dirs': ['share']}";
    site.easyconfig("toy-1", "CMakeNinja", rest);
    site.rbuild("holder-1.toml toy-1.eb --parallel 2").ok();
    let calls = site.read("calls");
    assert!(
        calls.starts_with("ninja -j1") && calls.contains("ninja -j2"),
        "{calls}"
    );
}

#[test]
fn a_ninja_under_pip_gets_the_free_slots() {
    let site = Site::with_language_toys();
    site.shell("tar xzf eel-1.tar.gz").ok();
    let rule = format!(
        "rule note\n  command = ps -o args= -p $$PPID > {}\nbuild all: note\n",
        site.text("calls")
    );
    site.write("eel-1/build.ninja", rule);
    let call = "    import subprocess; subprocess.run('ninja', check=True)\n    settings =";
    site.edit("eel-1/backend.py", "    settings =", call);
    site.shell("tar czf eel-1.tar.gz eel-1").ok();
    site.easyconfig(
        "eel-1",
        "PythonPackage",
        &format!("{PYTHON}\nsources = ['eel-1.tar.gz']\nsanity_pip_check = False"),
    );
    site.rbuild("eel-1.eb --parallel 7").ok();
    assert!(
        site.read("calls").contains("ninja -j7"),
        "{}",
        site.read("calls")
    );
}

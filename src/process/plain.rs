//! Starting a shell command without its shell where that has nothing to do, as make does.
//! Bash takes longer to start than many a command takes to run.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::fs::{Access, access};

/// The words of bash's own that some hosts also have as programs.
const BUILT_IN: &str = "alias bg cd command echo enable false fc fg getopts hash jobs kill printf pwd read \
                        test time true type ulimit umask unalias wait";

fn is_plain(word: &str) -> bool {
    word.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_./:,+=@%-".contains(&byte))
}

/// Bash runs any other file as a script of its own, and says what is wrong with one that it cannot run.
fn starts_by_itself(file: &Path) -> bool {
    let mut start = Vec::new();
    let _ = File::open(file).and_then(|opened| opened.take(256).read_to_end(&mut start));
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!").unwrap_or_default());
    let interpreter = line.trim_start_matches(' ').split([' ', '\t', '\n']).next();
    let runs = |path: &Path| access(path, Access::EXEC_OK).is_ok();
    runs(file)
        && (start.starts_with(b"\x7fELF") || interpreter.is_some_and(|path| runs(path.as_ref())))
}

/// `command` has its folder and all its variables, and nothing else yet.
pub fn without_shell(command: Command) -> Command {
    directly(&command).unwrap_or(command)
}

fn directly(shell: &Command) -> Option<Command> {
    let arguments = Option::<Vec<_>>::from_iter(shell.get_args().map(OsStr::to_str))?;
    let (["-c", script] | ["-e", "-c", script]) = arguments[..] else {
        return None;
    };
    let variables = shell
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let variables = HashMap::<_, _>::from_iter(variables);
    let variable = |name: &str| variables.get(OsStr::new(name))?.to_str();

    let mut words = Vec::new();
    for word in script.trim_start_matches("set +e\n").split(' ') {
        let expanded = word.strip_prefix('$').map_or(Some(word), variable)?;
        words.extend(expanded.split(' ').filter(|word| !word.is_empty()));
    }
    let (name, arguments) = words.split_first()?;
    let needs_shell = !Path::new(shell.get_program()).ends_with("bash")
        || !words.iter().copied().all(is_plain)
        || name.contains('=')
        || BUILT_IN
            .split_whitespace()
            .any(|built_in| built_in == *name)
        || ["BASH_ENV", "SHELLOPTS", &format!("BASH_FUNC_{name}%%")]
            .into_iter()
            .any(|one| variable(one).is_some());
    if needs_shell {
        return None;
    }

    let folder = shell.get_current_dir()?;
    let path = if name.contains('/') {
        ""
    } else {
        variable("PATH")?
    };
    let mut places = path.split(':').map(|entry| folder.join(entry).join(name));
    let file = places
        .find(|place| place.is_file())
        .filter(|file| starts_by_itself(file))?;
    // A script learns its own name from the path by which it was started.
    let mut command = Command::new(if name.contains('/') {
        name.as_ref()
    } else {
        &*file
    });
    command.arg0(name).args(arguments).current_dir(folder);
    command.env_clear().envs(&variables).env("PWD", folder);
    Some(command)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_command_gives_what_bash_gives() {
        let folder = tempfile::tempdir().unwrap();
        let scripts = [
            (
                "show",
                "#!/bin/sh\nprintf '[%s]' \"$0\" \"$@\" \"$PWD\"; exit 3",
            ),
            ("bare", "[[ 1 ]] && echo bash"),
            ("lost", "#!/bin/sh\r\n"),
        ];
        for (name, text) in scripts {
            fs::write(folder.path().join(name), text).unwrap();
            fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(0o755))
                .unwrap();
        }
        let plain = [
            "./show --prefix=/a  b",
            "show $JOBS $NONE x",
            "set +e\nls show",
            " ls ",
        ];
        let others = [
            "./bare",
            "./lost",
            "absent",
            "show *",
            "show $STARS",
            "show $UNSET",
            "show ~",
            "show a{1,2}",
            "show\nshow",
            "A=1 show",
            "echo -e a",
            "cd /",
            "show # a",
            "",
        ];
        for script in plain.into_iter().chain(others) {
            let shell = || {
                let mut command = Command::new("/bin/bash");
                command
                    .args(["-c", script])
                    .current_dir(&folder)
                    .env_clear();
                command.env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()));
                command.envs([("JOBS", "-j 2"), ("NONE", ""), ("STARS", "*")]);
                command
            };
            assert_eq!(
                directly(&shell()).is_some(),
                plain.contains(&script),
                "{script}"
            );
            let output = |mut command: Command| {
                crate::process::start_in_turn(
                    command
                        .stdout(std::process::Stdio::piped())
                        .stderr(std::process::Stdio::null()),
                )
                .unwrap()
                .wait_with_output()
                .unwrap()
            };
            assert_eq!(output(without_shell(shell())), output(shell()), "{script}");
        }
    }
}

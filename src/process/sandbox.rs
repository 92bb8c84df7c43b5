//! A command with no network, by a namespace, and nothing writable but its own folders, by Landlock.
//! Also a command that sees one folder in the place of another.

#![allow(unsafe_code, reason = "sets a child up between fork and exec")]

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    path_beneath_rules,
};
use rbuild_model::error::{Error, Result};
use rustix::fs::{Mode, OFlags};

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts"];

fn succeeds(status: i64) -> io::Result<i64> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

/// What maps the user to itself in a new user namespace, made before the fork.
struct Namespaces([(&'static CStr, String); 3]);

impl Namespaces {
    fn new() -> Self {
        let (user, group) =
            (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        Self([
            (c"/proc/self/setgroups", "deny".to_owned()),
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ])
    }

    fn enter(&self, kind: i32) -> io::Result<()> {
        // SAFETY: unshare takes no pointer, and changes only the calling process.
        let unshare = |flags| succeeds(unsafe { libc::unshare(flags) }.into());
        // Root needs no user namespace, and would lose access to other users' files in one.
        if unshare(kind).is_err() {
            unshare(libc::CLONE_NEWUSER | kind)?;
            for (path, text) in &self.0 {
                rustix::io::write(
                    rustix::fs::open(*path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?,
                    text.as_bytes(),
                )?;
            }
        }
        Ok(())
    }
}

/// Whether this host lets a command have mounts of its own.
pub fn can_mount() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let (mut command, any) = (Command::new("/bin/true"), Path::new("/etc"));
        mount(&mut command, any, any).is_ok()
            && command.status().is_ok_and(|status| status.success())
    });
    *WORKS
}

/// The command, and nobody else, finds `folder` at `place`. Call this before [`confine`].
pub fn mount(command: &mut Command, folder: &Path, place: &Path) -> Result<()> {
    let text = |path: &Path| {
        CString::new(path.as_os_str().as_encoded_bytes())
            .map_err(|cause| Error::failure(cause.to_string()))
    };
    let (folder, place, namespaces, none) =
        (text(folder)?, text(place)?, Namespaces::new(), 0_usize);
    // SAFETY: the closure makes only system calls, on data that was made before the fork.
    unsafe {
        command.pre_exec(move || {
            namespaces.enter(libc::CLONE_NEWNS)?;
            // Or the mount would spread to the host's namespace.
            succeeds(
                libc::mount(
                    none as _,
                    c"/".as_ptr(),
                    none as _,
                    libc::MS_REC | libc::MS_SLAVE,
                    none as _,
                )
                .into(),
            )?;
            succeeds(
                libc::mount(folder.as_ptr(), place.as_ptr(), none as _, libc::MS_BIND, none as _)
                    .into(),
            )
            .map(drop)
        });
    }
    Ok(())
}

fn lacks(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::request(format!("this kernel cannot sandbox a build, for lack of {what}: {cause}"))
        .help("build without --sandbox")
}

/// Tries the sandbox out, so that a kernel without it is found before any build.
pub fn check_support() -> Result<()> {
    let mut command = Command::new("/bin/true");
    confine(&mut command, &[])?;
    command.status().map(drop).map_err(|cause| lacks("user and network namespaces", cause))
}

pub fn confine(command: &mut Command, writable: &[PathBuf]) -> Result<()> {
    let rules = || {
        // The second version is the first that lets files move between folders, as builds need.
        let ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(ABI::V2))?;
        let all = AccessFs::from_write(ABI::V3);
        let ruleset =
            ruleset.set_compatibility(CompatLevel::BestEffort).handle_access(all)?.create()?;
        ruleset
            .add_rules(path_beneath_rules(writable, all))?
            .add_rules(path_beneath_rules(DEVICES, all))
    };
    let ruleset: Option<OwnedFd> =
        rules().map_err(|cause| lacks("Landlock (Linux 5.19)", cause))?.into();
    let ruleset = ruleset.ok_or_else(|| lacks("Landlock (Linux 5.19)", "it is turned off"))?;
    let namespaces = Namespaces::new();

    // SAFETY: the closure makes only system calls, on data that was made before the fork.
    unsafe {
        command.pre_exec(move || {
            namespaces.enter(libc::CLONE_NEWNET)?;
            // Test suites talk to themselves over loopback.
            let socket = succeeds(
                libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0).into(),
            )?;
            let mut request: libc::ifreq = std::mem::zeroed();
            (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
            request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
            succeeds(libc::ioctl(socket as _, libc::SIOCSIFFLAGS, &request).into())?;

            succeeds(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0).into())?;
            succeeds(libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0))
                .map(drop)
        });
    }
    Ok(())
}

//! Limits on where a command can write, and on its network. Landlock lists what is writable. It cannot
//! take a folder out of such a place again, and old kernels lack it; there a read-only mount serves.

#![allow(unsafe_code, reason = "sets a child up between fork and exec")]

use std::ffi::{CStr, CString};
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::null;
use std::sync::LazyLock;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    path_beneath_rules,
};
use rbuild_model::error::{Error, Result};
use rustix::fs::{Mode, OFlags};

use super::network::Inside;

const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/ptmx",
    "/dev/pts",
];

#[derive(Debug, Clone, Default)]
pub struct Fence {
    /// All that can be written, with Landlock.
    pub writable: Vec<PathBuf>,
    /// A folder in which the command may remove a writable one.
    pub parent: Option<PathBuf>,
    /// Each is made read-only, apart from the writable places within it. Inner ones come first.
    pub read_only: Vec<PathBuf>,
    /// Each first folder is seen in the place of the second.
    pub replaced: Vec<(PathBuf, PathBuf)>,
    /// With this, it has a network of its own, from which only these servers can be reached.
    pub reachable: Option<Vec<SocketAddrV4>>,
}

/// A folder that is mounted onto another, or onto itself.
struct Mount {
    source: CString,
    target: CString,
    /// These then make it read-only.
    flags: Option<libc::c_ulong>,
}

pub(super) fn succeeds(status: i64) -> io::Result<i64> {
    if status < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(status)
    }
}

/// What maps the user to itself in a new user namespace, made before the fork.
struct Namespaces([(&'static CStr, String); 3]);

impl Namespaces {
    fn new() -> Self {
        let user = rustix::process::geteuid().as_raw();
        let group = rustix::process::getegid().as_raw();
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
        Fence {
            read_only: vec!["/etc".into()],
            ..Fence::default()
        }
        .try_out()
        .is_ok()
    });
    *WORKS
}

fn try_own_network() -> io::Result<()> {
    Fence {
        reachable: Some(Vec::new()),
        ..Fence::default()
    }
    .try_out()
}

/// Whether this host lets a command have a network of its own.
pub fn can_cut_network() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| try_own_network().is_ok());
    *WORKS
}

pub fn has_landlock() -> bool {
    static WORKS: LazyLock<bool> =
        LazyLock::new(|| matches!(Fence::default().ruleset(&[]), Ok(Some(_))));
    *WORKS
}

/// Tries `--sandbox` out, so that a kernel without it is found before any build.
pub fn check_support() -> Result<()> {
    let lacks = |what: String| {
        Error::request(format!(
            "this kernel cannot sandbox a build, for lack of {what}"
        ))
        .help("build without --sandbox")
    };
    if !has_landlock() {
        return Err(lacks("Landlock (Linux 5.19)".into()));
    }
    try_own_network().map_err(|cause| lacks(format!("user and network namespaces: {cause}")))
}

impl Mount {
    fn new(source: &Path, target: &Path, is_read_only: bool) -> io::Result<Self> {
        // A user namespace may not drop these.
        let locked = [
            (libc::ST_NOSUID, libc::MS_NOSUID),
            (libc::ST_NODEV, libc::MS_NODEV),
            (libc::ST_NOEXEC, libc::MS_NOEXEC),
        ];
        let now = rustix::fs::statvfs(source)?.f_flag.bits();
        let kept = locked.into_iter().filter(|(shown, _)| now & shown != 0);
        let flags = kept.fold(
            libc::MS_REMOUNT | libc::MS_BIND | libc::MS_RDONLY,
            |all, (_, flag)| all | flag,
        );
        Ok(Self {
            source: CString::new(source.as_os_str().as_encoded_bytes())?,
            target: CString::new(target.as_os_str().as_encoded_bytes())?,
            flags: is_read_only.then_some(flags),
        })
    }

    fn make(&self) -> io::Result<()> {
        mount(&self.source, &self.target, libc::MS_BIND | libc::MS_REC)?;
        self.flags
            .map_or(Ok(()), |flags| mount(&self.target, &self.target, flags))
    }
}

fn mount(source: &CStr, target: &CStr, flags: libc::c_ulong) -> io::Result<()> {
    // SAFETY: the paths outlive the call, and these kinds of mount take no type and no data.
    succeeds(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), null(), flags, null()) }.into())
        .map(drop)
}

fn restrict(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: neither call takes a pointer.
    unsafe {
        succeeds(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0).into())?;
        succeeds(libc::syscall(
            libc::SYS_landlock_restrict_self,
            ruleset.as_raw_fd(),
            0,
        ))
        .map(drop)
    }
}

impl Fence {
    fn try_out(&self) -> io::Result<()> {
        let mut command = Command::new("/bin/true");
        self.enclose(&mut command, &[])?;
        command.status().map(drop)
    }

    fn ruleset(&self, also: &[&Path]) -> std::result::Result<Option<OwnedFd>, RulesetError> {
        // The second version is the first that lets files move between folders, as builds need.
        let ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(ABI::V2))?;
        let all = AccessFs::from_write(ABI::V3);
        let ruleset = ruleset
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(all)?
            .create()?;
        let places = self
            .writable
            .iter()
            .map(PathBuf::as_path)
            .chain(DEVICES.map(Path::new));
        ruleset
            .add_rules(path_beneath_rules(places.chain(also.iter().copied()), all))?
            .add_rules(path_beneath_rules(&self.parent, AccessFs::RemoveDir))
            .map(Into::into)
    }

    /// `also` is writable for this command alone. Its folder has to be set already.
    pub fn enclose(&self, command: &mut Command, also: &[&Path]) -> io::Result<()> {
        let ruleset = has_landlock()
            .then(|| self.ruleset(also))
            .transpose()
            .map_err(io::Error::other)?
            .flatten();
        let places = self
            .writable
            .iter()
            .map(PathBuf::as_path)
            .chain(also.iter().copied());
        let inner =
            places.filter(|place| self.read_only.iter().any(|outer| place.starts_with(outer)));
        let wanted = inner
            .map(|place| (place, false))
            .chain(self.read_only.iter().map(|place| (&**place, true)));
        let mounts = wanted
            .filter(|(path, _)| path.exists())
            .map(|(path, is_read_only)| Mount::new(path, path, is_read_only));
        let replacements = self
            .replaced
            .iter()
            .map(|(source, target)| Mount::new(source, target, true));
        let mounts = mounts.chain(replacements).collect::<io::Result<Vec<_>>>()?;
        let folder = command
            .get_current_dir()
            .map(|folder| CString::new(folder.as_os_str().as_encoded_bytes()));
        let folder = folder.transpose()?;
        let namespaces = Namespaces::new();
        let network = self.reachable.as_deref().map(Inside::prepare).transpose()?;

        // SAFETY: the closure makes only system calls, on data that was made before the fork.
        unsafe {
            command.pre_exec(move || {
                if !mounts.is_empty() {
                    namespaces.enter(libc::CLONE_NEWNS)?;
                    // Or the mounts would spread to the host's namespace.
                    mount(c"/", c"/", libc::MS_REC | libc::MS_SLAVE)?;
                    mounts.iter().try_for_each(Mount::make)?;
                    // The current folder is still on the mount below.
                    folder
                        .iter()
                        .try_for_each(|folder| rustix::process::chdir(&**folder))?;
                }
                if let Some(network) = &network {
                    namespaces.enter(libc::CLONE_NEWNET)?;
                    network.set_up()?;
                }
                ruleset.iter().try_for_each(restrict)
            });
        }
        Ok(())
    }
}

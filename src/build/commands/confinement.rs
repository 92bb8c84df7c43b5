//! Keeping a build to its own folders, and noticing what it has damaged where the kernel cannot.

use std::net::SocketAddrV4;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rbuild_easyblocks::Run;
use rbuild_model::environment::is_system_prefix;
use rbuild_model::error::{Error, OnPath, Result, first_few};
use rbuild_model::files;
use rbuild_plan::plan::Instructions;

use super::damage;
use crate::process::network::Doors;
use crate::process::sandbox::{Fence, can_cut_network, can_mount};

/// Where programs write as a matter of course.
const COMMON_PLACES: [&str; 5] = ["/tmp", "/var/tmp", "/run/user", "/dev", "/proc"];
const SHOWN_FILES: usize = 10;

pub struct Confinement<'a> {
    instructions: &'a Instructions<'a>,
    /// The folders with other installs, and with modules.
    guarded: Vec<PathBuf>,
    /// The folders that any build may write to.
    common: Vec<PathBuf>,
    /// Whether the host lets `guarded` be mounted read-only.
    mounts: bool,
    has_been_open: AtomicBool,
    licence_servers: OnceLock<Result<Vec<SocketAddrV4>>>,
    /// On the clock of the tree's file system.
    started: files::FileTime,
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

impl<'a> Confinement<'a> {
    /// Damage counts from the last change of the prefix, which has just been made.
    pub fn new(instructions: &'a Instructions<'a>) -> Result<Self> {
        let tree = instructions.plan.tree;
        let settings = instructions.settings();
        let others = instructions
            .loaded()
            .filter(|provided| !provided.is_in_system_prefix());
        let roots = others.filter_map(|provided| provided.root.as_ref());
        let outside = roots.filter(|root| !root.starts_with(&tree.software));
        let guarded = Vec::from_iter(
            outside
                .chain([&tree.modules, &tree.software])
                .map(|folder| real(folder)),
        );

        // A site keeps such a variable for the sake of a cache or a scratch folder.
        let passed = settings
            .clean_environment()
            .0
            .into_values()
            .chain(std::env::var("TMPDIR"));
        let named = passed
            .map(PathBuf::from)
            .filter(|path| path.is_absolute() && path.is_dir());
        let named = named
            .filter(|path| !settings.system_path.contains(path) && !is_system_prefix(path))
            .map(|path| real(&path));
        let named = named.filter(|path| !guarded.iter().any(|install| path.starts_with(install)));
        let mut common = Vec::from_iter(
            COMMON_PLACES
                .map(|place| real(Path::new(place)))
                .into_iter()
                .chain(named),
        );
        let holds_guarded =
            |place: &PathBuf| guarded.iter().any(|install| install.starts_with(place));
        // Landlock alone does not stop `chmod`.
        let mounts = can_mount();
        common.retain(|place| mounts || !holds_guarded(place));

        let made = instructions
            .prefix
            .metadata()
            .on("read", &instructions.prefix)?;
        let started = files::change_time(&made);
        let has_been_open = AtomicBool::new(!mounts);
        Ok(Self {
            instructions,
            guarded,
            common,
            mounts,
            has_been_open,
            licence_servers: OnceLock::new(),
            started,
        })
    }

    /// Whether commands can write to the usual temporary folder.
    pub fn allows_temporary_folder(&self) -> bool {
        self.common.contains(&real(&std::env::temp_dir()))
    }

    /// The build's own folders, and those that the site has opened to builds.
    fn writable_places(&self) -> Vec<PathBuf> {
        let Instructions {
            folder,
            prefix,
            plan,
            ..
        } = self.instructions;
        let compiler_cache = plan
            .settings
            .compiler_cache
            .iter()
            .map(|cache| &cache.folder);
        let of_site = compiler_cache.chain(&plan.settings.writable_paths);
        [folder, prefix]
            .into_iter()
            .chain(of_site)
            .map(|place| real(place))
            .collect()
    }

    /// Notes that a command could write anywhere, so that the other installs are looked at afterwards.
    pub fn note_escape(&self) {
        self.has_been_open.store(true, Ordering::Relaxed);
    }

    /// The fence under `--sandbox`.
    pub fn strict(&self) -> Fence {
        Fence {
            writable: self.writable_places(),
            read_only: if self.mounts {
                self.guarded.clone()
            } else {
                Vec::new()
            },
            ..Fence::default()
        }
    }

    pub fn usual(&self) -> Fence {
        let parent = real(files::parent(&self.instructions.prefix));
        let writable = [self.writable_places(), self.common.clone()].concat();
        let fence = Fence {
            writable,
            parent: Some(parent),
            ..Fence::default()
        };
        match self.mounts {
            false => fence,
            // A mount protects the folder behind a link, and not the link.
            true if self
                .neighbours()
                .iter()
                .any(|neighbour| neighbour.is_symlink()) =>
            {
                Fence {
                    read_only: self.guarded.clone(),
                    ..fence
                }
            }
            true => self.with_parent(fence),
        }
    }

    /// Takes the network from a command of an offline or sandboxed build, where the host lets us.
    pub fn cut_network(&self, run: &Run, fence: &mut Fence) -> Result<()> {
        let settings = self.instructions.settings();
        // The site's launcher has to reach its scheduler.
        let launches = || {
            let launcher = settings.launcher.iter().flatten().next();
            launcher.is_some_and(|program| run.to_string().contains(&format!("{program} ")))
        };
        if !(settings.sandbox || (settings.offline && can_cut_network() && !launches())) {
            return Ok(());
        }
        let hosts = self.instructions.folder.join("hosts");
        let resolve = || {
            let doors = Doors::resolve(&settings.licence_servers)
                .map_err(|cause| Error::request(format!("licence-servers: {cause}")))?;
            files::write_unsynced(&hosts, doors.hosts).map(|()| doors.servers)
        };
        fence.reachable = Some(self.licence_servers.get_or_init(resolve).clone()?);
        let of_host = Path::new("/etc/hosts");
        if self.mounts && of_host.exists() && hosts.exists() {
            fence.replaced.push((hosts, of_host.into()));
        }
        Ok(())
    }

    /// For an installer that removes its prefix in order to make it again.
    pub fn wider(&self) -> Fence {
        if !can_mount() {
            self.note_escape();
        }
        self.with_parent(self.usual())
    }

    fn with_parent(&self, mut fence: Fence) -> Fence {
        let prefix = real(&self.instructions.prefix);
        fence.writable.retain(|place| *place != prefix);
        fence.writable.extend(fence.parent.take());
        let neighbours = self
            .neighbours()
            .into_iter()
            .map(|neighbour| real(&neighbour));
        fence.read_only = neighbours
            .chain(self.guarded.clone())
            .filter(|_| can_mount())
            .collect();
        fence
    }

    /// The installs of the same name, the old one among them.
    fn neighbours(&self) -> Vec<PathBuf> {
        let Instructions {
            plan,
            module,
            prefix,
            ..
        } = self.instructions;
        let versions = plan.tree.traces(&module.name).into_iter();
        let places =
            versions.flat_map(|version| [plan.tree.prefix(&version), plan.tree.previous(&version)]);
        places
            .filter(|place| place != prefix && place.exists())
            .collect()
    }

    /// The build's own `result`, unless a command that could write to another install has done so.
    pub fn unless_damaged<T>(&self, result: Result<T>) -> Result<T> {
        match (self.check_for_damage(), result) {
            (Err(damage), Err(error)) => Err(Error {
                cause: error.cause,
                ..damage.details([error.message])
            }),
            (damage, result) => damage.and(result),
        }
    }

    fn check_for_damage(&self) -> Result<()> {
        if !self.has_been_open.load(Ordering::Relaxed) {
            return Ok(());
        }
        let tree = self.instructions.plan.tree;
        let roots = self
            .instructions
            .loaded()
            .filter_map(|provided| provided.root.clone());
        let installs = roots
            .filter(|root| root.starts_with(&tree.software))
            .chain(self.neighbours());
        let damage = Vec::from_iter(
            installs.flat_map(|install| damage::mend_and_list(&install, self.started)),
        );
        if damage.is_empty() {
            return Ok(());
        }
        Err(Error::failure(
            "other installs were changed during its build, which this host could not prevent",
        )
        .details(first_few(&damage, SHOWN_FILES))
        .help("make the recipe keep to its own prefix, and mend those installs with --rebuild"))
    }
}

//! The right to change one package, which neither another rbuild nor EasyBuild then has.
//!
//! EasyBuild's lock is a folder that is named after the install. rbuild puts a link to its own
//! lock there: EasyBuild takes that for a lock, and rbuild can tell the two apart.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::Sibling;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;

use super::lock::{Lock, OnWait};

pub struct PackageLock {
    /// `None` if EasyBuild's folder is closed to this user.
    link: Option<PathBuf>,
    lock: Lock,
}

impl PackageLock {
    pub fn acquire(tree: &Tree, module: &ModuleName, on_wait: OnWait) -> Result<Self> {
        let lock = Lock::acquire(tree, module, on_wait)?;
        let link = keep_easybuild_out(tree, module)?;
        Ok(Self { link, lock })
    }

    pub fn check(&self) -> Result<()> {
        self.lock.check()
    }
}

fn keep_easybuild_out(tree: &Tree, module: &ModuleName) -> Result<Option<PathBuf>> {
    let name = tree.prefix(module).to_string_lossy().replace('/', "_");
    let path = tree.easybuild_locks.join(name + ".lock");
    let link = || symlink(tree.beside(module, &Sibling::Lock), &path);
    let mut made = link();
    if made
        .as_ref()
        .is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
    {
        let _ = tree.sharing.create_folder(&tree.easybuild_locks);
        made = link();
    }
    match made.as_ref().map_err(std::io::Error::kind) {
        Ok(()) => Ok(Some(path)),
        // An rbuild that was killed has left it.
        Err(ErrorKind::AlreadyExists) if path.is_symlink() => Ok(Some(path)),
        Err(ErrorKind::AlreadyExists) => {
            let help = format!(
                "run this again when that has ended; if no `eb` is running, remove {}",
                path.display()
            );
            Err(Error::failure(format!("EasyBuild has locked {module}")).help(help))
        }
        // EasyBuild cannot lock a name that is too long either.
        Err(ErrorKind::PermissionDenied | ErrorKind::NotFound | ErrorKind::InvalidFilename) => {
            Ok(None)
        }
        Err(_) => made.map(|()| None).on("write in", files::parent(&path)),
    }
}

impl Drop for PackageLock {
    fn drop(&mut self) {
        // The link is the next holder's, if one has taken the lock over.
        if let Some(link) = self.link.as_ref().filter(|_| self.lock.check().is_ok()) {
            let _ = fs::remove_file(link);
        }
    }
}

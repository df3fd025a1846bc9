//! Finding a folder again after it, or one above it, has been renamed.

use std::io;
use std::path::{Path, PathBuf};

/// Windows needs nothing, as it refuses to rename a folder that holds an open file, such as a run's lock.
pub(super) struct Anchor {
    #[cfg(unix)]
    folder: std::fs::File,
}

#[cfg(not(unix))]
impl Anchor {
    pub fn new(_: &Path) -> io::Result<Self> {
        Ok(Self {})
    }

    pub fn find(&self, former: &Path) -> Option<PathBuf> {
        former.is_dir().then(|| former.into())
    }
}

#[cfg(unix)]
impl Anchor {
    pub fn new(path: &Path) -> io::Result<Self> {
        Ok(Self { folder: std::fs::File::open(path)? })
    }

    /// None if it was deleted, which is also how it moves to another disk.
    pub fn find(&self, former: &Path) -> Option<PathBuf> {
        use std::os::unix::fs::MetadataExt;
        let own = self.folder.metadata().ok()?;
        let is_here = |path: &Path| path.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (own.dev(), own.ino()));
        if is_here(former) { Some(former.into()) } else { self.path().filter(|path| is_here(path)) }
    }

    #[cfg(not(target_os = "macos"))]
    fn path(&self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.folder))).ok()
    }

    #[cfg(target_os = "macos")]
    fn path(&self) -> Option<PathBuf> {
        use std::{ffi::OsString, os::unix::ffi::OsStringExt};
        Some(OsString::from_vec(rustix::fs::getpath(&self.folder).ok()?.into_bytes()).into())
    }
}

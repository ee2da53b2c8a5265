//! Private folders, whole-file writes and locks.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

pub fn path_from(bytes: &[u8]) -> PathBuf {
    std::ffi::OsStr::from_bytes(bytes).into()
}

pub fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/".into())
}

/// An XDG base folder such as `XDG_STATE_HOME`, or its default under HOME.
pub fn xdg(variable: &str, default: &str) -> PathBuf {
    super::env(variable).map(PathBuf::from).filter(|path| path.is_absolute()).unwrap_or_else(|| home().join(default))
}

/// Where the teams are.
pub fn state_dir() -> PathBuf {
    resolve(Path::new("/"), &xdg("XDG_STATE_HOME", ".local/state").join("orca"))
}

/// Makes a folder that only this user can enter, and refuses one that somebody else made.
pub fn private_dir(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    let found =
        made.and_then(|()| path.symlink_metadata()).with_context(|| format!("cannot create {}", path.display()))?;
    ensure!(
        found.is_dir() && found.uid() == nix::unistd::geteuid().as_raw(),
        "{} is not a folder of yours; move it away and try again",
        path.display()
    );
    Ok(())
}

/// Replaces a file with a private one in a single step. A symlink there is replaced, not followed.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), false)
}

/// Like [`write`], and on disk before it returns.
pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, &serde_json::to_vec_pretty(value)?, true)
}

fn replace(path: &Path, content: &[u8], durable: bool) -> Result<()> {
    let attempt = || -> Result<()> {
        let folder = path.parent().context("it has no folder")?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        if durable {
            file.as_file().sync_data()?;
        }
        file.persist(path)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let attempt = || -> Result<T> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    attempt().with_context(|| format!("cannot read {}", path.display()))
}

/// Opens a path that an agent named. Only a regular file will do: a FIFO or device would hang.
pub fn open_regular(path: &Path) -> Result<impl Read + std::io::Seek + use<>> {
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    ensure!(file.metadata()?.is_file(), "{} is not a regular file", path.display());
    Ok(file)
}

/// A short text file that an agent may have replaced with anything.
pub fn read_small(path: &Path) -> Option<String> {
    const MOST: u64 = 1 << 16;
    std::io::read_to_string(open_regular(path).ok()?.take(MOST)).ok()
}

pub fn lock_file(path: &Path) -> Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600).custom_flags(nix::libc::O_NOFOLLOW);
    options.open(path).with_context(|| format!("cannot open {}", path.display()))
}

/// Waits for an exclusive lock, which lasts until the file is dropped or the process dies.
pub fn lock(path: &Path) -> Result<File> {
    let file = lock_file(path)?;
    file.lock()?;
    Ok(file)
}

/// Waits for the first of these locks that is free, and gives its place in the list. `None` once it is no longer wanted.
pub fn lock_any(paths: &[PathBuf], is_wanted: &dyn Fn() -> bool) -> Result<Option<(usize, File)>> {
    let mut files: Vec<File> = paths.iter().map(|path| lock_file(path)).collect::<Result<_>>()?;
    let take =
        || Ok(files.iter().position(|file| file.try_lock().is_ok()).map(Some).or((!is_wanted()).then_some(None)));
    Ok(super::clock::poll(std::time::Duration::MAX, take)?.flatten().map(|at| (at, files.swap_remove(at))))
}

/// Deletes the files in `folder` whose names start with `prefix` and that are older than `age`.
pub fn expire(folder: &Path, prefix: &str, age: std::time::Duration) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let old = || {
            entry
                .metadata()
                .and_then(|meta| meta.modified())
                .is_ok_and(|at| at.elapsed().is_ok_and(|since| since > age))
        };
        if entry.file_name().to_string_lossy().starts_with(prefix) && old() {
            fs::remove_file(entry.path()).ok();
        }
    }
}

/// An absolute path without `.`, `..` or symlinks. Its last parts need not exist.
pub fn resolve(base: &Path, path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in base.join(path).components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            part => resolved.push(part),
        }
        if resolved.is_symlink() {
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

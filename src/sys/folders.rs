//! Whole folders: listing, copying, moving and deleting them. No link is ever followed.

use anyhow::{Context, Result};
use rayon::prelude::*;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

const OWNER_ALL: u32 = 0o700;

/// A file, link or folder, by its path from the base that was listed.
pub struct Entry {
    pub path: PathBuf,
    pub meta: Metadata,
}

pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// A folder, and not a link to one.
pub fn is_real(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|meta| meta.is_dir())
}

/// To keep a path from being made, a Linux sandbox mounts over it, on an empty and read-only file of its own.
pub fn is_placeholder(file: &Path) -> bool {
    file.symlink_metadata().is_ok_and(|meta| meta.is_file() && meta.len() == 0 && meta.permissions().readonly())
}

/// Whether two paths lead to one thing. Spelling cannot tell: macOS ignores case and Unicode form.
pub fn is_same(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|meta| (meta.dev(), meta.ino()));
    identity(a).is_some_and(|found| Some(found) == identity(b))
}

/// The rest of `path` below `folder`, however either is spelled.
pub fn within<'a>(folder: &Path, path: &'a Path) -> Option<&'a Path> {
    path.strip_prefix(path.ancestors().find(|ancestor| is_same(ancestor, folder))?).ok()
}

/// Whether a rename can move things between two paths, which need not exist yet.
pub fn share_a_device(a: &Path, b: &Path) -> bool {
    let device = |path: &Path| path.ancestors().find_map(|part| part.metadata().ok()).map(|meta| meta.dev());
    device(a) == device(b)
}

pub fn is_writable(folder: &Path) -> bool {
    nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK).is_ok()
}

/// The folders that hold a relative path, innermost first.
pub fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty())
}

pub fn is_behind_link(base: &Path, path: &Path) -> bool {
    parents(path).any(|parent| base.join(parent).is_symlink())
}

/// What is in a folder, or nothing if it cannot be read.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// `base/path` and all below it, each folder before what it holds, less whatever `skip` picks.
/// What vanishes meanwhile is left out.
pub fn list(base: &Path, path: &Path, skip: &(impl Fn(&Entry) -> bool + Sync)) -> io::Result<Vec<Entry>> {
    let list_from = |meta| list_entry(base, Entry { path: path.components().collect(), meta }, skip);
    unless_gone(base.join(path).components().as_path().symlink_metadata().and_then(list_from))
}

fn list_entry(base: &Path, entry: Entry, skip: &(impl Fn(&Entry) -> bool + Sync)) -> io::Result<Vec<Entry>> {
    if skip(&entry) {
        return Ok(vec![]);
    }
    let (mut folders, mut others) = (Vec::new(), Vec::new());
    if entry.meta.is_dir() {
        for child in fs::read_dir(base.join(&entry.path))? {
            let child = child?;
            let Some(meta) = unless_gone(child.metadata().map(Some))? else { continue };
            let child = Entry { path: entry.path.join(child.file_name()), meta };
            if child.meta.is_dir() {
                folders.push(child);
            } else if !skip(&child) {
                others.push(child);
            }
        }
    }
    let below: Vec<Vec<Entry>> =
        folders.into_par_iter().map(|folder| unless_gone(list_entry(base, folder, skip))).collect::<io::Result<_>>()?;
    Ok([entry].into_iter().chain(others).chain(below.into_iter().flatten()).collect())
}

fn unless_gone<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(T::default()),
        other => other,
    }
}

/// Copies what [`list`] found under `from` to the same paths under `to`, with modes and file times.
/// It works in parallel, by reflink where the file system can. Sockets and FIFOs are left out.
pub fn copy(from: &Path, entries: &[Entry], to: &Path) -> Result<()> {
    let (folders, others): (Vec<&Entry>, Vec<&Entry>) = entries.iter().partition(|entry| entry.meta.is_dir());
    if let Some(parent) = entries.first().and_then(|top| top.path.parent()) {
        fs::create_dir_all(to.join(parent))?;
    }
    folders.iter().try_for_each(|folder| fs::create_dir(to.join(&folder.path)))?;
    let may_reflink = AtomicBool::new(true);
    others.par_iter().try_for_each(|entry| {
        let (source, target) = (from.join(&entry.path), to.join(&entry.path));
        unless_gone(copy_one(&source, &entry.meta, &target, &may_reflink))
            .with_context(|| format!("cannot copy {}", source.display()))
    })?;
    // Last, since a folder may be read-only.
    Ok(folders.iter().try_for_each(|folder| fs::set_permissions(to.join(&folder.path), folder.meta.permissions()))?)
}

fn copy_one(source: &Path, meta: &Metadata, target: &Path, may_reflink: &AtomicBool) -> io::Result<()> {
    if meta.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(source)?, target);
    }
    if !meta.is_file() {
        return Ok(());
    }
    let copy = if may_reflink.load(Ordering::Relaxed) && reflink_copy::reflink(source, target).is_ok() {
        File::open(target)?
    } else {
        // A reflink that fails costs as much as a small copy.
        may_reflink.store(false, Ordering::Relaxed);
        let mut original = File::options().read(true).custom_flags(nix::libc::O_NOFOLLOW).open(source)?;
        let mut copy = File::options().write(true).create_new(true).mode(0o600).open(target)?;
        io::copy(&mut original, &mut copy)?;
        copy
    };
    copy.set_permissions(meta.permissions())?;
    copy.set_modified(meta.modified()?)
}

/// Renames, making the target's folder first. Read-only folders of this user's are no obstacle.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let attempt = || {
        to.parent().map(fs::create_dir_all).transpose()?;
        match fs::rename(from, to) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => rename_read_only(from, to),
            done => done,
        }
    };
    attempt().with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}

/// Puts a file or link in another's place in one step, even from another file system.
pub fn move_file(from: &Path, to: &Path) -> Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let beside = to.with_file_name(format!(".orca-{}", super::text::token(8)));
            let moved = copy_one(from, &from.symlink_metadata()?, &beside, &AtomicBool::new(false))
                .and_then(|()| fs::rename(&beside, to));
            delete(if moved.is_ok() { from } else { &beside }).and(moved)
        }
        renamed => renamed,
    }
    .with_context(|| format!("cannot write {}", to.display()))
}

/// A rename writes to both parents, and to a folder that it moves.
fn rename_read_only(from: &Path, to: &Path) -> io::Result<()> {
    let modes = [from.parent(), to.parent(), Some(from)].map(|folder| folder.and_then(open_up));
    let renamed = fs::rename(from, to);
    let now_at = if renamed.is_ok() { to } else { from };
    for (folder, mode) in [from.parent(), to.parent(), Some(now_at)].into_iter().zip(modes).rev() {
        folder.zip(mode).map(|(folder, mode)| fs::set_permissions(folder, mode)).transpose()?;
    }
    renamed
}

/// Gives a folder's owner every right to it, and returns its earlier mode.
fn open_up(folder: &Path) -> Option<Permissions> {
    let mode = folder.symlink_metadata().ok().filter(Metadata::is_dir)?.permissions();
    fs::set_permissions(folder, Permissions::from_mode(mode.mode() | OWNER_ALL)).ok().map(|()| mode)
}

/// Deletes a file, link or folder if it is there. Read-only folders of this user's are no obstacle.
pub fn delete(path: &Path) -> io::Result<()> {
    if !is_real(path) {
        return unless_gone(fs::remove_file(path));
    }
    unless_gone(fs::remove_dir_all(path).or_else(|_| {
        open_up(path);
        // Whatever cannot be deleted, the rest is.
        children(path).for_each(|child| drop(delete(&child)));
        fs::remove_dir(path)
    }))
}

/// Deletes a folder if it holds nothing but empty folders.
pub fn delete_empty(folder: &Path) {
    if is_real(folder) {
        children(folder).for_each(|child| delete_empty(&child));
        fs::remove_dir(folder).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_has_the_modes_times_and_links_and_shares_no_file() {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::create_dir_all(from.path().join("a/deps/empty")).unwrap();
        fs::write(from.path().join("a/deps/tool"), "x").unwrap();
        fs::set_permissions(from.path().join("a/deps/tool"), Permissions::from_mode(0o551)).unwrap();
        std::os::unix::fs::symlink("/", from.path().join("a/deps/link")).unwrap();

        let entries = list(from.path(), Path::new("a/deps/"), &|_| false).unwrap();
        assert_eq!(entries.len(), 4);
        copy(from.path(), &entries, to.path()).unwrap();

        let [original, copied] = [&from, &to].map(|dir| dir.path().join("a/deps/tool").metadata().unwrap());
        assert_eq!((copied.mode(), copied.modified().ok()), (original.mode(), original.modified().ok()));
        assert_eq!(copied.nlink(), 1);
        assert_eq!(fs::read_link(to.path().join("a/deps/link")).unwrap(), Path::new("/"));
        assert!(is_real(&to.path().join("a/deps/empty")));
    }
}

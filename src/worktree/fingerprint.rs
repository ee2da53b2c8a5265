//! Telling whether files have changed, without reading them.

use crate::sys::folders::{self, Entry};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// File times move in steps: a kernel's tick, or on old file systems two seconds.
const FINE_STEP: Duration = Duration::from_millis(20);
const COARSE_STEP: Duration = Duration::from_secs(2);

/// Stands for a set of files, by their paths and states. The default is that of no files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display)]
#[display("{_0:016x}")]
pub(super) struct Fingerprint(u64);

impl Fingerprint {
    pub(super) fn of_bytes(parts: &[&[u8]]) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        Self(hash.finalize().iter().take(8).fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    /// Of files and links, in any order. Renaming a folder above them leaves it as it is.
    pub(super) fn of(entries: &[Entry]) -> Self {
        Self(
            entries
                .iter()
                .filter(|entry| has_content(entry))
                .map(Self::of_entry)
                .fold(0, |sum, one| sum.wrapping_add(one.0)),
        )
    }

    fn of_entry(Entry { path, meta }: &Entry) -> Self {
        // No tool can set ctime back. But it also moves when pnpm or uv links the same file into another tree.
        let changed = if meta.nlink() == 1 { [meta.ctime(), meta.ctime_nsec()] } else { [0, 0] };
        let state = [meta.size() as i64, meta.mode().into(), meta.mtime(), meta.mtime_nsec(), changed[0], changed[1]];
        Self::of_bytes(&[path.as_os_str().as_bytes(), state.map(i64::to_le_bytes).as_flattened()])
    }

    /// Of the one file or link at `path`, if there is one.
    pub(super) fn of_file(base: &Path, path: &Path) -> Self {
        Self::of(base.join(path).symlink_metadata().map(|meta| Entry { path: path.into(), meta }).ok().as_slice())
    }

    /// Of what the file at `path` holds, so that writing the same again changes nothing.
    pub(super) fn of_content(base: &Path, path: &Path) -> Self {
        let file = base.join(path);
        let content = match file.symlink_metadata() {
            Ok(meta) if meta.is_file() && !folders::is_behind_link(base, path) => {
                std::fs::read(file).ok().map(|bytes| (meta.mode(), bytes))
            }
            _ => None,
        };
        match content {
            Some((mode, bytes)) => Self::of_bytes(&[path.as_os_str().as_bytes(), &mode.to_le_bytes(), &bytes]),
            None => Self::of_bytes(&[path.as_os_str().as_bytes(), &Self::of_file(base, path).0.to_le_bytes()]),
        }
    }
}

pub(super) fn has_content(entry: &Entry) -> bool {
    entry.meta.is_file() || entry.meta.is_symlink()
}

/// Waits until a write to any of these files would give it a new time.
pub(super) fn let_clock_pass<'a>(entries: impl IntoIterator<Item = &'a Entry>) {
    let wait = |entry: &Entry| {
        let step = if entry.meta.ctime_nsec() == 0 { COARSE_STEP } else { FINE_STEP };
        step.checked_sub(SystemTime::now().duration_since(entry.meta.modified().ok()?).ok()?)
    };
    std::thread::sleep(
        entries.into_iter().filter(|entry| has_content(entry)).filter_map(wait).max().unwrap_or_default(),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_shows_even_with_size_and_time_put_back_and_a_move_does_not() {
        let dir = tempfile::tempdir().unwrap();
        let (before, after) = (dir.path().join("before"), dir.path().join("after"));
        let listed = |base: &Path| folders::list(base, Path::new("deps"), &|_| false).unwrap();
        std::fs::create_dir_all(before.join("deps")).unwrap();
        std::fs::write(before.join("deps/a"), "one").unwrap();
        let entries = listed(&before);
        let_clock_pass(&entries);

        std::fs::rename(&before, &after).unwrap();
        assert_eq!(Fingerprint::of(&listed(&after)), Fingerprint::of(&entries));
        std::fs::write(after.join("deps/a"), "two").unwrap();
        std::fs::File::open(after.join("deps/a")).unwrap().set_modified(entries[1].meta.modified().unwrap()).unwrap();
        assert_ne!(Fingerprint::of(&listed(&after)), Fingerprint::of(&entries));
    }
}

//! The fence on Linux. A later mount covers an earlier one, so the order here is the order of precedence.

use super::{Fence, hidden};
use crate::sys::{self, files};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub const PROGRAM: &str = "bwrap";
pub const TEMPORARY: &str = "/tmp";

/// With a process namespace of its own, all that a command started ends with it.
const ISOLATION: [&str; 5] = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"];
const SYSTEM: [&str; 7] = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"];

#[derive(Default)]
struct Mounts {
    arguments: Vec<OsString>,
    /// Each mount point, and whether the machine's own files show there.
    shown: Vec<(PathBuf, bool)>,
}

impl Mounts {
    fn bind(&mut self, how: &str, path: &Path) {
        if let Ok(path) = path.canonicalize() {
            self.arguments.extend([how.into(), path.clone().into(), path.clone().into()]);
            self.shown.push((path, true));
        }
    }

    fn is_shown(&self, path: &Path) -> bool {
        self.shown.iter().rfind(|(point, _)| path.starts_with(point)).is_none_or(|(_, is_shown)| *is_shown)
    }

    /// A read-only mount stops neither a connection to a socket nor a write to a FIFO.
    fn hide(&mut self, path: &Path) {
        let Some(path) = path.canonicalize().ok().filter(|path| self.is_shown(path)) else { return };
        let how: &[&str] = if path.is_dir() { &["--tmpfs"] } else { &["--ro-bind", "/dev/null"] };
        self.arguments.extend(how.iter().map(OsString::from).chain([path.clone().into()]));
        self.shown.push((path, false));
    }
}

/// What a command must still find, should it be in a folder that is replaced by an empty one.
fn needed(fence: &Fence) -> Vec<PathBuf> {
    let search_path = fence.environment.iter().filter(|(name, _)| name == "PATH");
    let programs = search_path.flat_map(|(_, folders)| std::env::split_paths(folders));
    let all = programs
        .chain([files::home(), fence.folder.clone()])
        .chain(fence.visible.iter().chain(&fence.protected).cloned());
    all.flat_map(|path| [files::resolve(Path::new("/"), &path), path]).collect()
}

pub fn arguments(fence: &Fence) -> Vec<OsString> {
    let (mut mounts, needed) = (Mounts::default(), needed(fence));
    for replaced in [TEMPORARY.into()].into_iter().chain(sys::env("XDG_RUNTIME_DIR").map(PathBuf::from)) {
        mounts.hide(&replaced);
        let top = |path: &PathBuf| Some(replaced.join(path.strip_prefix(&replaced).ok()?.iter().next()?));
        needed.iter().filter_map(top).collect::<BTreeSet<_>>().iter().for_each(|top| mounts.bind("--ro-bind", top));
    }
    fence.writable.iter().chain([&fence.cache]).for_each(|path| mounts.bind("--bind", path));
    fence.protected.iter().chain(&fence.reserved).for_each(|path| mounts.bind("--ro-bind", path));
    fence.writable_within.iter().for_each(|path| mounts.bind("--bind", path));

    hidden::always().iter().for_each(|path| mounts.hide(path));
    if let Some(own) = &fence.of_agent {
        own.readable.iter().for_each(|path| mounts.bind("--ro-bind", path));
        own.writable.iter().for_each(|path| mounts.bind("--bind", path));
        // Its commands would take a team's folder that they can write for the real one.
        mounts.arguments.extend(["--remount-ro".into(), files::state_dir().into()]);
    }
    let is_granted = |socket: &PathBuf| {
        let is_named = |path: &PathBuf| socket.ancestors().take(2).any(|own| sys::folders::is_same(own, path));
        fence.writable.iter().any(is_named)
    };
    hidden::sockets().iter().filter(|socket| !is_granted(socket)).for_each(|socket| mounts.hide(socket));

    let options = ISOLATION.into_iter().chain(fence.has_network.then_some("--share-net")).chain(SYSTEM);
    let start = ["--chdir".into(), fence.folder.clone().into(), "--".into()];
    options.map(OsString::from).chain(mounts.arguments).chain(start).collect()
}

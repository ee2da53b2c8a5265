//! What a fenced command must not reach, since a read-only file system would still let it.

use crate::sys::{self, files, folders};
use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// These only say who a user is, and many programs fail without an answer.
const USER_DIRECTORIES: [&str; 2] = ["/run/systemd/userdb", "/var/lib/sss/pipes/nss"];
/// How deep under `/run` sockets are looked for.
const RUN_DEPTH: usize = 3;

/// The teams, tmux, and the agents that hold the person's keys. No setting uncovers these.
pub fn always() -> Vec<PathBuf> {
    let tmux_folder = format!("tmux-{}", nix::unistd::getuid());
    let of_tmux =
        sys::env("TMUX_TMPDIR").into_iter().chain(["/tmp".into()]).map(|at| Path::new(&at).join(&tmux_folder));
    let socket_of = |team: PathBuf| {
        let info: serde_json::Value = files::load(&team.join("team.json")).ok()?;
        info["socket"].as_str().map(PathBuf::from)
    };
    let named = crate::tmux::surrounding_socket().into_iter().chain(sys::env("SSH_AUTH_SOCK")).map(PathBuf::from);
    let of_teams = folders::children(&files::state_dir()).filter_map(socket_of);
    of_tmux.chain(named).chain(of_teams).chain([files::state_dir()]).filter(|path| path.is_absolute()).collect()
}

/// Every socket that Linux lists, and those under `/run`, which may have been mounted from outside a container.
pub fn sockets() -> BTreeSet<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let path_in = |line: &[u8]| Some(files::path_from(&line[line.windows(2).position(|pair| pair == b" /")? + 1..]));
    let listed = table.split(|&byte| byte == b'\n').filter_map(path_in);
    let found = walkdir::WalkDir::new("/run").max_depth(RUN_DEPTH).into_iter().flatten().map(|entry| entry.into_path());
    let is_socket = |path: &PathBuf| path.symlink_metadata().is_ok_and(|meta| meta.file_type().is_socket());
    let is_harmless = |path: &PathBuf| USER_DIRECTORIES.iter().any(|harmless| path.starts_with(harmless));
    listed.chain(found).filter(|path| !is_harmless(path) && is_socket(path)).collect()
}

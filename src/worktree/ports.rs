//! Ten ports for each worktree. One register serves all of a user's repositories.

use crate::git::storage::data_dir;
use crate::sys::{files, folders};
use anyhow::{Context, Result};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

const PER_TREE: u16 = 10;
/// Above the usual servers, and below the ports that systems give to outgoing connections.
const FIRST: u16 = 20_000;
const BLOCKS: u16 = 1200;
/// Each user's search starts this many blocks after the last one's, since they cannot see each other's registers.
const BLOCKS_PER_USER: u32 = 101;

fn entry(port: u16) -> PathBuf {
    data_dir().join("ports").join(port.to_string())
}

fn holders(port: u16) -> Vec<PathBuf> {
    files::load(&entry(port)).unwrap_or_default()
}

fn is_held(port: u16) -> bool {
    holders(port).iter().any(|place| folders::is_real(place))
}

fn is_free(first: u16) -> bool {
    let is_in_use =
        |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err_and(|error| error.kind() == ErrorKind::AddrInUse);
    !is_held(first) && !(first..first + PER_TREE).any(is_in_use)
}

/// Takes a block, `preferred` if it is free. It is held until it is released, or until none of the folders in
/// `places` exists: those that the worktree is in, and is about to be in.
pub(super) fn claim(preferred: Option<u16>, places: &[&Path]) -> Result<u16> {
    files::private_dir(&data_dir())?;
    let _lock = files::lock(&data_dir().join("ports.lock"))?;
    let start = (nix::unistd::geteuid().as_raw().wrapping_mul(BLOCKS_PER_USER) % u32::from(BLOCKS)) as u16;
    let all = (0..BLOCKS).map(|step| FIRST + (start + step) % BLOCKS * PER_TREE);
    let port = preferred.into_iter().chain(all).find(|&port| is_free(port));
    let port = port.with_context(|| format!("all {BLOCKS} blocks of ports are taken; run `orca-worktree clean`"))?;
    files::write(&entry(port), serde_json::to_vec(places)?)?;
    Ok(port)
}

/// Deletes the entries that hold nothing, such as those of a command that was killed.
pub(super) fn forget_stale() -> Result<()> {
    let _lock = files::lock(&data_dir().join("ports.lock"))?;
    let ports =
        folders::children(&data_dir().join("ports")).filter_map(|file| file.file_name()?.to_str()?.parse().ok());
    Ok(ports.filter(|&port| !is_held(port)).try_for_each(|port| folders::delete(&entry(port)))?)
}

pub(super) fn is_held_by(port: u16, folder: &Path) -> bool {
    holders(port).iter().any(|place| place == folder)
}

pub(super) fn release(port: u16, folder: &Path) -> Result<()> {
    if is_held_by(port, folder) {
        folders::delete(&entry(port))?;
    }
    Ok(())
}

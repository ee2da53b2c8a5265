//! A disk that is full for a while. That is nobody's failure, and work goes on once there is room.

use anyhow::{Result, ensure};
use std::path::Path;
use std::time::Duration;

/// With less, the next checkout or commit is likely to fail.
const LEAST_FREE: u128 = 2 << 20;
const LOOK_AGAIN: Duration = Duration::from_millis(250);

/// The context of an error that came while a disk was full, which it no longer is.
#[derive(Debug, derive_more::Display)]
#[display("the disk was full")]
pub struct WasFull;

pub fn is_full(folder: &Path) -> bool {
    let free =
        |disk: nix::sys::statvfs::Statvfs| u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
    // Some file systems give no sizes.
    nix::sys::statvfs::statvfs(folder).is_ok_and(|disk| disk.blocks() > 0 && free(disk) < LEAST_FREE)
}

pub fn ensure_room(folder: &Path) -> Result<()> {
    ensure!(!is_full(folder), "the disk that holds {} is full; free some space", folder.display());
    Ok(())
}

/// True if it had to wait.
pub fn wait_for_room(folders: &[&Path]) -> bool {
    let mut has_waited = false;
    while folders.iter().any(|folder| is_full(folder)) {
        has_waited = true;
        std::thread::sleep(LOOK_AGAIN);
    }
    has_waited
}

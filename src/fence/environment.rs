//! The environment inside the fence, and the cache that stands in for those in the person's home.

use super::Fence;
use crate::sys::{files, folders};
use anyhow::Result;
use std::ffi::OsString;
use std::path::Path;

/// They name an agent, or something outside that cannot be reached or written.
const DROPPED: [&str; 15] = [
    "ORCA",
    "ORCA_SESSION",
    "ORCA_AGENT",
    "TMUX",
    "TMUX_PANE",
    "TMUX_TMPDIR",
    "SSH_AUTH_SOCK",
    "GPG_TTY",
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "CARGO_TARGET_DIR",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
];

/// Variables that say where a tool has its cache, and the folder in the fence's that each gets.
const CACHES: [(&str, &str); 6] = [
    ("XDG_CACHE_HOME", ""),
    ("npm_config_cache", "npm"),
    ("pnpm_config_store_dir", "pnpm-store"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("GOCACHE", "go-build"),
];

/// What tools download into the person's cache, and could not fetch again with no network. It is linked, to be read.
const DOWNLOADS: [&str; 8] =
    ["pre-commit", "prek", "node", "pypoetry", "ms-playwright", "puppeteer", "Cypress", "huggingface"];

pub fn prepare_cache(cache: &Path) -> Result<()> {
    files::private_dir(cache)?;
    let persons = files::xdg("XDG_CACHE_HOME", ".cache");
    for name in DOWNLOADS.into_iter().filter(|name| persons.join(name).exists() && !folders::exists(&cache.join(name)))
    {
        // Another command may have just made it.
        std::os::unix::fs::symlink(persons.join(name), cache.join(name)).ok();
    }
    Ok(())
}

pub fn inside(fence: &Fence, temporary: &Path) -> Vec<(OsString, OsString)> {
    let is_replaced = |name: &OsString| CACHES.iter().any(|(own, _)| name.eq_ignore_ascii_case(own));
    let is_kept = |name: &OsString| !DROPPED.iter().any(|dropped| name == dropped) && !is_replaced(name);
    let caches = CACHES.map(|(name, folder)| (name, fence.cache.join(folder)));
    let places = caches.into_iter().chain([("TMPDIR", temporary.into()), ("PWD", fence.folder.clone())]);
    let kept = fence.environment.iter().filter(|(name, _)| is_kept(name)).cloned();
    let own = fence.of_agent.iter().flat_map(|own| &own.variables).map(|(name, value)| (name.into(), value.into()));
    kept.chain(places.map(|(name, path)| (name.into(), path.into()))).chain(own).collect()
}

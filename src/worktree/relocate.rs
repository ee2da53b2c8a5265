//! Making what points into the main checkout point into a worktree: variables, links and virtualenvs.
//! Left alone, they would have a worker run the main checkout's code, and install into it.

use crate::sys::files;
use crate::sys::folders::{self, Entry};
use anyhow::Result;
use regex::bytes::{Captures, Regex};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Variables with these endings name where a program keeps its login or its state.
const STATE_VARIABLES: [&str; 5] = ["HOME", "_CONFIG_DIR", "TMPDIR", "_RUNTIME_DIR", "_SOCK"];
/// The endings of the files in a virtualenv's `site-packages` that editable installs write.
const EDITABLE_INSTALLS: [&str; 4] = [".pth", ".egg-link", "_finder.py", "direct_url.json"];
/// A script is small. Whatever is larger in `bin` is a program.
const LARGEST_SCRIPT: u64 = 1 << 20;

pub struct Relocation<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
}

impl Relocation<'_> {
    fn path(&self, path: &Path) -> Option<PathBuf> {
        let rest = folders::within(self.from, path).filter(|rest| path.is_absolute() && !rest.starts_with(".orca"))?;
        (!path.starts_with(self.to)).then(|| self.to.join(rest).components().collect())
    }

    pub fn environment(&self, variables: Vec<(OsString, OsString)>) -> Vec<(OsString, OsString)> {
        // In a checkout of dotfiles, everything points into it.
        if folders::within(self.from, &files::home()).is_some() {
            return variables;
        }
        let relocated = |(name, value): (OsString, OsString)| {
            let value = self.value(&name.to_string_lossy(), &value).unwrap_or(value);
            (name, value)
        };
        variables.into_iter().map(relocated).collect()
    }

    /// One path, or a list such as PATH. A key file or a program's state that only the main checkout has stays there.
    fn value(&self, name: &str, value: &OsStr) -> Option<OsString> {
        if name.starts_with("ORCA_") || name.starts_with("GIT_") {
            return None;
        }
        let is_state = STATE_VARIABLES.iter().any(|ending| name.ends_with(ending));
        let relocated = |path: PathBuf| {
            let cannot_be_made = is_state || path.exists() && !path.is_dir();
            self.path(&path).filter(|own| own.exists() || !cannot_be_made).unwrap_or(path)
        };
        std::env::join_paths(std::env::split_paths(value).map(relocated)).ok()
    }

    /// Changes a copy of `entries` that is under `copy` for now.
    pub(super) fn files(&self, entries: &[Entry], copy: &Path) -> Result<()> {
        for link in entries.iter().filter(|entry| entry.meta.is_symlink()).map(|entry| copy.join(&entry.path)) {
            if let Some(target) = std::fs::read_link(&link).ok().and_then(|target| self.link_target(&target, copy)) {
                std::fs::remove_file(&link)?;
                std::os::unix::fs::symlink(target, &link)?;
            }
        }
        let markers = entries.iter().filter(|entry| entry.path.ends_with("pyvenv.cfg"));
        for virtualenv in markers.filter_map(|marker| marker.path.parent()) {
            let from = regex::escape(&self.from.to_string_lossy());
            let mention = Regex::new(&format!(r#"(?m){from}([/"'\s]|$)"#))?;
            for entry in entries.iter().filter(|entry| may_name_its_place(virtualenv, entry)) {
                self.rewrite(&mention, &copy.join(&entry.path), entry)?;
            }
        }
        Ok(())
    }

    /// A link to something that the worktree does not get stays as it is.
    fn link_target(&self, target: &Path, copy: &Path) -> Option<PathBuf> {
        self.path(target).filter(|own| own.strip_prefix(self.to).is_ok_and(|rest| folders::exists(&copy.join(rest))))
    }

    fn rewrite(&self, mention: &Regex, file: &Path, original: &Entry) -> Result<()> {
        let Ok(text) = std::fs::read(file) else { return Ok(()) };
        if !text.contains(&0) && mention.is_match(&text) {
            let own = |found: &Captures| [self.to.as_os_str().as_bytes(), &found[1]].concat();
            files::write(file, mention.replace_all(&text, own))?;
            std::fs::set_permissions(file, original.meta.permissions())?;
        }
        Ok(())
    }
}

fn may_name_its_place(virtualenv: &Path, entry: &Entry) -> bool {
    let Ok(inner) = entry.path.strip_prefix(virtualenv) else { return false };
    let is_install = EDITABLE_INSTALLS.iter().any(|ending| inner.as_os_str().as_bytes().ends_with(ending.as_bytes()));
    entry.meta.is_file()
        && entry.meta.len() <= LARGEST_SCRIPT
        && (is_install || inner.starts_with("bin") || inner == "pyvenv.cfg")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_follow_unless_they_name_what_only_the_main_checkout_has() {
        let dir = tempfile::tempdir().unwrap();
        let (from, to) = (dir.path().join("main"), dir.path().join("tree"));
        for file in ["main/key.json", "main/.codex/auth", "main/app.toml", "tree/app.toml", "main-2/x"] {
            files::write(&dir.path().join(file), "").unwrap();
        }
        std::os::unix::fs::symlink(&from, dir.path().join("alias")).unwrap();
        let base = dir.path().to_str().unwrap();
        for (name, value, wanted) in [
            ("VIRTUAL_ENV", "@/main/.venv", "@/tree/.venv"),
            ("PATH", "@/main/.venv/bin::/bin:@/main-2", "@/tree/.venv/bin::/bin:@/main-2"),
            ("PYTHONPATH", "@/alias", "@/tree"),
            ("SETTINGS", "@/main/app.toml", "@/tree/app.toml"),
            ("CREDENTIALS", "@/main/key.json", "@/main/key.json"),
            ("CODEX_HOME", "@/main/.codex", "@/main/.codex"),
            ("ORCA_ROOT", "@/main", "@/main"),
            ("URL", "https://example.invalid:80/main", "https://example.invalid:80/main"),
        ] {
            let given = vec![(name.into(), value.replace('@', base).into())];
            assert_eq!(
                Relocation { from: &from, to: &to }.environment(given)[0].1,
                *wanted.replace('@', base),
                "{name}"
            );
        }
    }
}

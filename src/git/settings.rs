//! Orca's settings in git's config, which no sandbox can write.

use super::Git;
use super::storage::Storage;
use crate::fence::Fence;
use crate::sys::{files, text};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::time::Duration;

const DEADLINE: Duration = Duration::from_secs(30 * 60);
const CHECKS_AT_ONCE: usize = 2;
const MOST_CHECKS_AT_ONCE: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// These three are shell lines.
    pub check: Option<String>,
    pub setup: Option<String>,
    pub teardown: Option<String>,
    writable: Vec<PathBuf>,
    has_network: bool,
    deadline: Duration,
    pub checks_at_once: usize,
}

/// As git reads one. A key with no value is true.
fn boolean(value: Option<&str>) -> Option<bool> {
    match value.unwrap_or("true").to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" | "" => Some(false),
        _ => None,
    }
}

impl Settings {
    /// Of the repository whose main checkout is `root`.
    pub fn read(root: &Path) -> Result<Self> {
        Self::parse(root, &Git::at(root).ask(&["config", "-z", "--get-regexp", r"^orca\."])?.unwrap_or_default())
    }

    fn parse(root: &Path, listing: &str) -> Result<Self> {
        let mut settings = Self {
            check: None,
            setup: None,
            teardown: None,
            writable: vec![],
            has_network: false,
            deadline: DEADLINE,
            checks_at_once: CHECKS_AT_ONCE,
        };
        for entry in listing.split_terminator('\0') {
            let (key, given) = entry.split_once('\n').map_or((entry, None), |(key, value)| (key, Some(value)));
            let value = given.unwrap_or_default().trim();
            let line = (!value.is_empty()).then(|| value.to_owned());
            let wrong = |wanted: &str| format!("`git config {key}` is `{}`; set it to {wanted}", text::line(value, 60));
            match key {
                "orca.check" => settings.check = line,
                "orca.setup" => settings.setup = line,
                "orca.teardown" => settings.teardown = line,
                "orca.writable" => {
                    settings.writable.extend(line.map(|path| match Path::new(&path).strip_prefix("~") {
                        Ok(rest) => files::home().join(rest),
                        Err(_) => root.join(path),
                    }))
                }
                "orca.network" => settings.has_network = boolean(given).with_context(|| wrong("true or false"))?,
                "orca.deadline" => {
                    let span = crate::sys::clock::parse_span(value).filter(|span| !span.is_zero());
                    settings.deadline = span.with_context(|| wrong("a span such as 90s or 1h"))?
                }
                "orca.checkjobs" => {
                    let count = value.parse().ok().filter(|count| (1..=MOST_CHECKS_AT_ONCE).contains(count));
                    settings.checks_at_once = count.with_context(|| wrong(&format!("1 to {MOST_CHECKS_AT_ONCE}")))?
                }
                _ => {}
            }
        }
        Ok(settings)
    }

    /// The fence as these settings make it, for a command that starts in `folder` and may not write there.
    /// `common` is the repository's git folder.
    pub fn fence(&self, folder: &Path, common: &Path, storage: &Storage) -> Fence {
        // A mount needs something to cover. What cannot be made is not there to be written either.
        self.writable.iter().filter(|path| !path.exists()).for_each(|path| drop(std::fs::create_dir_all(path)));
        Fence {
            writable: self.writable.clone(),
            protected: vec![common.into(), storage.verdicts()],
            has_network: self.has_network,
            ..Fence::around(folder, &storage.cache(), self.deadline)
        }
    }

    /// All that has a say in whether a tree passes, beside the tree.
    pub fn terms_of_check(&self) -> String {
        format!("{:?}", (&self.check, &self.setup, &self.writable, self.has_network, self.deadline))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(listing: &str) -> Result<Settings> {
        Settings::parse(Path::new("/repo"), listing)
    }

    #[test]
    fn the_last_value_holds_and_paths_add_up() {
        let listing = "orca.check\nold\0orca.check\nmake\ntest\0orca.setup\nx\0orca.setup\n\0orca.network\0\
                       orca.writable\n~/a\0orca.writable\nb\0orca.deadline\n90\0";
        let settings = parse(listing).unwrap();
        assert_eq!((settings.check.as_deref(), settings.setup, settings.has_network), (Some("make\ntest"), None, true));
        assert_eq!(settings.writable, [files::home().join("a"), "/repo/b".into()]);
        assert_eq!((settings.deadline.as_secs(), settings.checks_at_once), (90, 2));
    }

    #[test]
    fn a_mistake_names_its_key() {
        for key in ["orca.network", "orca.deadline", "orca.checkjobs"] {
            assert!(parse(&format!("{key}\nsoon\0")).unwrap_err().to_string().contains(key));
        }
    }
}

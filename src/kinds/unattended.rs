//! What the kinds share of working with nobody there: never asking, and writing only one checkout.

use super::hook::Event;
use super::{Env, Launch};
use crate::sys::{files, folders, text};
use anyhow::Result;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Set inside the fence, for a script that must tell.
pub const IS_FENCED: &str = "ORCA_FENCED";

pub struct Confinement {
    /// Fails, with the reason, if it cannot be confined on this machine.
    pub check: fn(own_env: &Env, checkout: &Path) -> Result<()>,
    /// It has no sandbox of its own, so its shell runs in the fence.
    pub needs_fence: bool,
    /// Its tools that wait for the person, or act outside its sandbox.
    pub refused_tools: &'static [&'static str],
    /// A shell line in place of one that might leave its sandbox.
    pub rewrite: fn(&Event) -> Option<String>,
    /// When it stops to ask with the person's own settings, if it ever does.
    pub asks: fn(own_env: &Env, args: &[String]) -> Option<&'static str>,
}

pub struct Bounds {
    pub checkout: PathBuf,
    /// The repository's, which it must not write.
    pub git_folder: Option<PathBuf>,
    /// The words that run a command in its fence.
    pub fenced: Vec<String>,
}

/// What a hook makes of an unattended agent's tool call.
#[derive(Debug, PartialEq)]
pub enum Ruling {
    Refuse(String),
    RunInstead(String),
}

impl Confinement {
    pub const NOTHING_TO_CONFINE: Self =
        Self { check: |_, _| Ok(()), needs_fence: false, refused_tools: &[], rewrite: |_| None, asks: |_, _| None };

    /// Edit tools run outside any sandbox, and the person's own rules may allow them anywhere.
    pub fn rule_on(&self, event: &Event, checkout: &Path) -> Option<Ruling> {
        if self.refused_tools.iter().any(|tool| event.tool_name.contains(tool)) {
            return Some(Ruling::Refuse(
                "Nobody is here to allow this. For a decision, run: orca ask human 'QUESTION'".into(),
            ));
        }
        match event
            .edits()
            .into_iter()
            .find(|path| !may_edit(checkout, &files::resolve(&event.cwd, path.trim().as_ref())))
        {
            Some(path) => Some(Ruling::Refuse(format!(
                "You work unattended, and may edit only your checkout, without its git folder or agents' settings: not {path}"
            ))),
            None => (self.rewrite)(event).map(Ruling::RunInstead),
        }
    }
}

fn may_edit(checkout: &Path, path: &Path) -> bool {
    let is_closed = |part: &std::ffi::OsStr| {
        super::project_settings().chain([".git", ".orca"]).any(|name| part.eq_ignore_ascii_case(name))
    };
    // A link that is left in a resolved path leads to what does not exist yet, which may be anywhere.
    let is_dangling = path.ancestors().any(Path::is_symlink);
    !is_dangling && folders::within(checkout, path).is_some_and(|inner| !inner.iter().any(is_closed))
}

/// A shell for an agent's tool calls, and the file for `BASH_ENV` that ends any other that it might fall back to.
pub(super) struct FencedShell {
    pub program: PathBuf,
    pub guard: PathBuf,
}

impl FencedShell {
    /// `exceptions` are shell lines that may run something else first; `$real` is bash itself. The guard lets a shell
    /// be in which `tool_marker` is not set.
    pub fn write(launch: &Launch, bounds: &Bounds, exceptions: &str, tool_marker: &str) -> Result<Self> {
        let (program, guard) = (launch.dir.join("shell/bash"), launch.dir.join("guard.sh"));
        let real = text::shell_word(&which::which_global("bash")?.to_string_lossy());
        let fenced: Vec<String> = bounds.fenced.iter().map(|word| text::shell_word(word)).collect();
        files::write(
            &program,
            format!("#!/bin/sh\nreal={real}\n{exceptions}\nexec {} \"$real\" \"$@\"\n", fenced.join(" ")),
        )?;
        std::fs::set_permissions(&program, PermissionsExt::from_mode(0o700))?;
        let refusal = "echo 'orca: this shell is outside the fence' >&2; exit 126";
        files::write(&guard, format!("[ -z \"${tool_marker}\" ] || [ -n \"${IS_FENCED}\" ] || {{ {refusal}; }}\n"))?;
        Ok(Self { program, guard })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_is_allowed_only_inside_the_checkout_wherever_links_lead() {
        let scratch = tempfile::tempdir().unwrap();
        let checkout = scratch.path().canonicalize().unwrap().join("tree");
        std::fs::create_dir(&checkout).unwrap();
        for (link, target) in [("up", ".."), ("dangling", "../new"), ("self", ".")] {
            std::os::unix::fs::symlink(target, checkout.join(link)).unwrap();
        }
        let allows = |path: &str| may_edit(&checkout, &files::resolve(&checkout, path.as_ref()));
        assert!(["a", "new/folder/a", "self/a", "x/../a"].into_iter().all(allows));
        for path in
            ["../a", "/etc/a", "up/a", "dangling", ".git", "sub/.GIT/config", ".claude/settings.json", "opencode.json"]
        {
            assert!(!allows(path), "{path}");
        }
    }
}

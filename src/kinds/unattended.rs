//! A manifest's `[unattended]`: how a kind is made to never ask, and to write only one checkout.

use super::hook::{Event, Moment, Verdict};
use super::restrictions::Loss;
use super::template::{Template, Values};
use super::{Env, Kind, Launch, Plan};
use crate::sys::{files, folders, text};
use anyhow::{Context, Result, bail};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Set inside the fence, for a script that must tell.
pub const IS_FENCED: &str = "ORCA_FENCED";
/// A plugin sets this for tool calls.
const IN_TOOL: &str = "ORCA_IN_TOOL";

/// What confines its shell.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Shell {
    OwnSandbox,
    /// The fence, through a `bash` that comes first on its PATH.
    OnPath,
    /// The same, which its plugin tells it to use.
    Given,
    /// The fence, into which its hook puts each line.
    #[default]
    Rewritten,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Confinement {
    #[serde(default)]
    shell: Shell,
    /// Only its hook keeps its edit tools to the checkout.
    #[serde(default = "super::yes")]
    needs_hooks: bool,
    #[serde(default)]
    args: Vec<Template>,
    #[serde(default)]
    env: BTreeMap<String, Template>,
    /// Options of the person's that are taken out.
    #[serde(default)]
    without: Vec<String>,
    /// A tool with one of these in its name waits for the person, or acts outside the sandbox.
    #[serde(default)]
    refused_tools: Vec<String>,
    /// If given, its hook refuses all but these and its shell.
    allowed_tools: Option<Vec<String>>,
}

pub struct Bounds {
    pub checkout: PathBuf,
    /// The repository's, which it must not write.
    pub git_folder: Option<PathBuf>,
    /// The words that run a command in its fence.
    pub fenced: Vec<String>,
}

pub(super) fn shell_in(dir: &Path) -> PathBuf {
    dir.join("shell/bash")
}

pub(super) fn guard_in(dir: &Path) -> PathBuf {
    dir.join("guard.sh")
}

/// The words that run a shell in the fence.
fn fenced_bash(fenced: &[String]) -> Result<String> {
    let bash = which::which_global("bash").context("bash is not installed")?.display().to_string();
    Ok(fenced.iter().chain([&bash]).map(|word| text::shell_word(word)).collect::<Vec<_>>().join(" "))
}

impl Kind {
    pub fn needs_fence(&self) -> bool {
        self.unattended.as_ref().is_some_and(|own| own.shell != Shell::OwnSandbox)
    }

    /// Fails, with the reason, if it cannot be confined on this machine.
    pub fn can_be_confined(&self, own_env: &Env, checkout: &Path) -> Result<()> {
        self.has_confining_hook(own_env, checkout)?;
        (self.code.parts().can_be_confined)(self, own_env, checkout)
    }

    fn has_confining_hook(&self, own_env: &Env, checkout: &Path) -> Result<()> {
        let Some(own) = &self.unattended else { bail!("orca has no way to confine its tools; choose another kind") };
        match self.lacks(own_env, checkout, Loss::Hooks).filter(|_| own.needs_hooks) {
            Some(found) => {
                bail!("{} in {} keeps out the hook that confines its edits", found.setting, found.file.display())
            }
            None if own.needs_hooks && !(self.has_hooks(own_env) && self.has_hook_at(Moment::BeforeTool)) => {
                bail!("it has no hook to confine its edits")
            }
            None => Ok(()),
        }
    }

    pub(super) fn confine(&self, launch: &Launch, bounds: &Bounds, values: &Values, plan: &mut Plan) -> Result<()> {
        self.can_be_confined(launch.own_env, launch.checkout)?;
        self.has_confining_hook(launch.own_env, &bounds.checkout)?;
        let Some(own) = &self.unattended else { return Ok(()) };
        plan.remove_options(&own.without);
        plan.add(&own.args, &own.env, values);
        match own.shell {
            Shell::OwnSandbox | Shell::Rewritten => Ok(()),
            Shell::Given => write_shell(launch, bounds, "", IN_TOOL),
            Shell::OnPath => {
                let (shell, path) = (shell_in(launch.dir), launch.env.get("PATH").map_or("", String::as_str));
                plan.env.push(("PATH".into(), format!("{}:{path}", shell.parent().unwrap_or(&shell).display())));
                plan.env.push(("BASH_ENV".into(), guard_in(launch.dir).display().to_string()));
                write_shell(launch, bounds, &self.unfenced(launch)?, &self.marker)
            }
        }
    }

    /// Shell lines that run orca's own hook, and a script that starts the agent itself, outside the fence.
    fn unfenced(&self, launch: &Launch) -> Result<String> {
        let (marker, own, bash) = (&self.marker, self.hook_line(launch.orca), fenced_bash(&[])?);
        let hook = text::shell_word(self.code.parts().hook_line.unwrap_or(&own));
        Ok(format!(
            "if [ -z \"${marker}\" ]; then\n  [ \"$1\" = -c ] || exec {bash} \"$@\"\n  [ \"$2\" != {hook} ] || exec {own}\nfi"
        ))
    }

    /// What its hook makes of a tool call. Edit tools run outside any sandbox, and the person's own rules may allow them anywhere.
    pub fn rule_on(&self, event: &Event, checkout: &Path, fenced: &[String]) -> Result<Option<Verdict>> {
        let Some(own) = &self.unattended else { return Ok(None) };
        let (edits, is_listed) =
            (event.edits(), own.allowed_tools.as_ref().map(|tools| tools.contains(&event.tool_name)));
        let is_unknown = is_listed == Some(false) && !event.is_shell()
            || own.shell == Shell::Rewritten && event.is_shell() && event.command().is_none();
        if is_unknown || own.refused_tools.iter().any(|tool| event.tool_name.contains(tool)) {
            return Ok(Some(Verdict::Refuse(
                "Nobody is here to allow this. For a decision, run: orca ask human 'QUESTION'".into(),
            )));
        }
        if let Some(path) = edits.into_iter().find(|path| !may_edit(checkout, &place_of(path, &event.cwd))) {
            let why =
                "You work unattended, and may edit only your checkout, without its git folder or agents' settings";
            return Ok(Some(Verdict::Refuse(format!("{why}: not {path}"))));
        }
        Ok(match event.command().filter(|_| event.is_shell() && own.shell == Shell::Rewritten) {
            // Nothing runs after `exec`. The line stands there again for the person's deny rules to see.
            Some(line) => Some(Verdict::RunInstead(format!(
                "exec {} -c {}\n{line}",
                fenced_bash(fenced)?,
                text::shell_word(line)
            ))),
            None => (self.code.parts().rewrite)(self, event).map(Verdict::RunInstead),
        })
    }
}

/// Some tools take `~` for HOME, `@` for a mention of a file, and a URL for its path.
fn place_of(path: &str, cwd: &Path) -> PathBuf {
    let path = path.trim().trim_start_matches('@');
    let path = path.strip_prefix("file://").unwrap_or(path);
    files::resolve(
        cwd,
        &path.strip_prefix('~').map_or(path.into(), |inner| files::home().join(inner.trim_start_matches('/'))),
    )
}

fn may_edit(checkout: &Path, path: &Path) -> bool {
    let closed = [super::project_settings(), vec![".git".into(), ".orca".into()]].concat();
    let is_closed =
        |part: &Path| closed.iter().any(|name| Path::new(&part.to_string_lossy().to_lowercase()).ends_with(name));
    // A link that is left in a resolved path leads to what does not exist yet, which may be anywhere.
    let is_dangling = path.ancestors().any(Path::is_symlink);
    !is_dangling && folders::within(checkout, path).is_some_and(|inner| !inner.ancestors().any(is_closed))
}

/// Writes a shell for an agent's tool calls, and the file for `BASH_ENV` that ends any other that it might fall back to.
/// `exceptions` are shell lines that may run something else first. The guard lets a shell be in which `tool_marker` is not set.
fn write_shell(launch: &Launch, bounds: &Bounds, exceptions: &str, tool_marker: &str) -> Result<()> {
    let (shell, refusal) = (shell_in(launch.dir), "echo 'orca: this shell is outside the fence' >&2; exit 126");
    files::write(&shell, format!("#!/bin/sh\n{exceptions}\nexec {} \"$@\"\n", fenced_bash(&bounds.fenced)?))?;
    std::fs::set_permissions(&shell, PermissionsExt::from_mode(0o700))?;
    files::write(
        &guard_in(launch.dir),
        format!("[ -z \"${tool_marker}\" ] || [ -n \"${IS_FENCED}\" ] || {{ {refusal}; }}\n"),
    )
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
        let allows = |path: &str| may_edit(&checkout, &place_of(path, &checkout));
        assert!(["a", "new/folder/a", "self/a", "x/../a", ".github/workflows/a"].into_iter().all(allows));
        for path in [
            "../a",
            "/etc/a",
            "~/a",
            "@../a",
            "file:///etc/a",
            "up/a",
            "dangling",
            ".git",
            "sub/.GIT/config",
            ".claude/settings.json",
            "opencode.json",
            ".github/hooks/a.json",
        ] {
            assert!(!allows(path), "{path}");
        }
    }
}

//! `config.toml`, and what the name of an agent stands for.

use crate::kinds::rules::Rules;
use crate::kinds::{self, Kind};
use crate::ssh::Host;
use crate::sys::{self, files};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use toml::Spanned;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub lead: Option<Spanned<String>>,
    pub worker: Option<Spanned<String>>,
    /// Kinds and profiles that a lead may start without asking, beside the team's own.
    pub allow: Vec<Spanned<String>>,
    /// The lowest priority that counts as urgent.
    pub urgent: u8,
    pub max_depth: u8,
    pub max_agents: u8,
    pub notify: Vec<String>,
    pub profiles: BTreeMap<Spanned<String>, Profile>,
    screens: BTreeMap<Spanned<String>, Rules>,
    hosts: BTreeMap<Spanned<String>, Host>,
}

impl Default for Config {
    fn default() -> Self {
        let (profiles, screens, hosts) = Default::default();
        Self {
            lead: None,
            worker: None,
            allow: vec![],
            urgent: 5,
            max_depth: 2,
            max_agents: 16,
            notify: vec![],
            profiles,
            screens,
            hosts,
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    kind: Option<String>,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub model: Option<String>,
    pub env: BTreeMap<String, String>,
    pub instructions: String,
    skills: Vec<String>,
    pub ring: Ring,
    screen: Option<Rules>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ring {
    /// The agent's own channel where it has one.
    #[default]
    Auto,
    Paste,
}

/// A kind, profile or command line, worked out.
pub struct Program {
    pub kind: Option<&'static Kind>,
    pub profile: Profile,
}

const SHARED_SKILLS: &str = ".agents/skills";
const MAX_INSTRUCTIONS: usize = 4000;

pub fn path() -> PathBuf {
    files::xdg("XDG_CONFIG_HOME", ".config").join("orca/config.toml")
}

impl Config {
    pub fn load() -> Result<Self> {
        kinds::catalog::check()?;
        Self::read(&path()).map(|(config, _)| config)
    }

    /// With the text that it was read from. A missing file counts as an empty one.
    pub fn read(path: &Path) -> Result<(Self, String)> {
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
            read => read.map_err(anyhow::Error::from),
        };
        text.and_then(|text| Ok((Self::parse(&text)?, text))).with_context(|| path.display().to_string())
    }

    pub fn parse(text: &str) -> Result<Self> {
        let config: Self = toml::from_str(text).map_err(|error| sys::text::toml_mistake(text, &error))?;
        match config.mistake() {
            Some((name, problem)) => {
                Err(sys::text::mistake_at(text, name.span().start, &format!("`{name}` {problem}")))
            }
            None => Ok(config),
        }
    }

    fn mistake(&self) -> Option<(&Spanned<String>, String)> {
        let unknown = |kind: &str| {
            let known = || kinds::all().iter().map(|kind| &*kind.name).collect::<Vec<_>>().join(", ");
            kinds::named(kind).is_none().then(|| format!("names an unknown kind, {kind}; the kinds are {}", known()))
        };
        let profile = |name: &str, profile: &Profile| match &profile.kind {
            _ if profile.instructions.len() > MAX_INSTRUCTIONS => {
                Some(format!("has over {MAX_INSTRUCTIONS} bytes of instructions"))
            }
            Some(kind) => unknown(kind),
            None if profile.command.is_empty() && kinds::named(name).is_none() => {
                Some("needs a `kind` or a `command`".into())
            }
            None => None,
        };
        let profiles = self.profiles.iter().filter_map(|(name, found)| Some((name, profile(name.get_ref(), found)?)));
        let screens = self.screens.keys().filter_map(|name| Some((name, unknown(name.get_ref())?)));
        let defaults =
            self.lead.iter().chain(&self.worker).chain(&self.allow).filter(|name| !self.knows(name.get_ref()));
        profiles.chain(screens).chain(defaults.map(|name| (name, "is neither a kind nor a profile".into()))).next()
    }

    /// Whether this is the name of a kind or profile, as opposed to a command line.
    pub fn knows(&self, name: &str) -> bool {
        kinds::named(name).is_some() || self.profiles.contains_key(name)
    }

    pub fn program(&self, agent: &str) -> Result<Program> {
        let mut profile = self.profiles.get(agent).cloned().unwrap_or_default();
        let declared = kinds::named(profile.kind.as_deref().unwrap_or(agent));
        if profile.command.is_empty() {
            profile.command = match declared {
                Some(kind) => vec![kind.name.clone()],
                None => shlex::split(agent).filter(|words| !words.is_empty()).with_context(|| {
                    format!("`{agent}` is not a kind, a profile or a whole command line; run `orca agents`")
                })?,
            };
        }
        profile.args.splice(..0, profile.command.drain(1..));
        Ok(Program { kind: declared.or_else(|| kinds::of_command(&profile.command)), profile })
    }

    pub fn kind_rules(&self, kind: &Kind) -> Option<Rules> {
        [self.screens.get(&*kind.name).cloned(), kind.rules()].into_iter().flatten().reduce(|own, base| own.over(base))
    }

    /// `None` for a program that orca can only watch for stillness.
    pub fn rules(&self, program: &Program) -> Option<Rules> {
        let of_kind = program.kind.and_then(|kind| self.kind_rules(kind));
        match &program.profile.screen {
            Some(own) => Some(own.over(of_kind.unwrap_or_default())),
            None => of_kind,
        }
    }

    pub fn host_names(&self) -> impl Iterator<Item = &str> {
        self.hosts.keys().map(|name| name.get_ref().as_str())
    }

    pub fn host(&self, name: &str) -> Result<Host> {
        let Some(mut host) = self.hosts.get(name).cloned() else {
            bail!("no host is called {name}; add [hosts.{name}] to {}", path().display())
        };
        if host.ssh.is_empty() {
            host.ssh = vec!["ssh".into(), name.into()];
        }
        Ok(host)
    }
}

impl Program {
    /// The executable, which a relative command names from `folder`.
    pub fn executable(&self, folder: &Path) -> Result<PathBuf> {
        let name = &self.profile.command[0];
        if name == kinds::DEMO {
            return crate::sys::process::orca();
        }
        let path = kinds::var(&self.profile.env, "PATH");
        which::which_in(name, path, folder).map_err(|_| match self.kind {
            Some(kind) if kind.name == *name && !kind.install.is_empty() => {
                anyhow!("{name} is not installed; run `{}`, or name another that `orca agents` lists", kind.install)
            }
            _ => anyhow!("{name} is not a kind, a profile or a program on PATH; run `orca agents`"),
        })
    }

    /// Fails unless it is installed with every skill that it needs.
    pub fn check(&self, checkout: &Path) -> Result<()> {
        self.executable(checkout)?;
        for skill in &self.profile.skills {
            let own = self.kind.map(|kind| kind.skill_folders(&self.profile.env)).filter(|folders| !folders.is_empty());
            let folders = own.unwrap_or_else(|| vec![files::home().join(SHARED_SKILLS), SHARED_SKILLS.into()]);
            let file = |folder: &PathBuf| checkout.join(folder).join(skill).join("SKILL.md");
            ensure!(
                folders.iter().any(|folder| file(folder).is_file()),
                "the profile needs the skill {skill}; put it in {}",
                file(&folders[0]).display()
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Config;

    #[test]
    fn a_mistake_names_its_line() {
        for (text, wanted) in [
            ("\nleed = 'claude'", "line 2: unknown field `leed`"),
            ("urgent = 'high'", "line 1: invalid type"),
            ("\n\nworker = 'nobody'", "line 3: `nobody` is neither"),
            ("\n[profiles.x]\nkind = 'clod'", "line 2: `x` names an unknown kind"),
            ("[profiles.x]\nmodel = 'm'", "line 1: `x` needs a `kind`"),
            ("[screens.codex.input]\nprompt = '('", "line 2: regex parse error"),
            ("[hosts.box]\nssh = ['ssh']", "line 1: missing field `root`"),
        ] {
            let error = Config::parse(text).err().expect(text).to_string();
            assert!(error.starts_with(wanted), "{error}");
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let config =
            Config::parse("\u{feff}worker = 'fast'\r\n\r\n[profiles.fast]\r\nkind = 'codex'\r\nargs = ['-x']\r\n")
                .unwrap();
        let program = config.program("fast").unwrap();
        assert_eq!((&*program.kind.unwrap().name, program.profile.args), ("codex", vec!["-x".to_owned()]));
    }

    #[test]
    fn a_command_line_keeps_its_kind() {
        let program = Config::default().program("/opt/bin/claude --effort 'very high'").unwrap();
        assert_eq!(&*program.kind.unwrap().name, "claude");
        assert_eq!(program.profile.args, ["--effort", "very high"]);
    }
}

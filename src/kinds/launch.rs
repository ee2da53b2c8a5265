//! From a manifest to the arguments, variables and files that an agent is started with.

use super::restrictions::Loss;
use super::template::{Template, Values};
use super::{Env, Kind, catalog, unattended};
use crate::sys::files;
use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Tells a hook that there are rules of orca's for it to narrow.
pub const HAS_ALLOW_RULES: &str = "ORCA_ALLOW_RULES";

/// An empty folder in the agent's own. A kind that saves its name with a conversation shows whose that is.
pub fn sign_in(dir: &Path) -> PathBuf {
    dir.join("sign")
}

/// A manifest's `[launch]`. In each list of arguments, `{value}` is what that is about.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Options {
    args: Vec<Template>,
    env: BTreeMap<String, Template>,
    /// These two are written into its folder. A script's `const settings = {};` is filled in.
    files: BTreeMap<PathBuf, Template>,
    scripts: Vec<String>,
    /// A file there that collects the messages that are too long to type, for a model that cannot open others.
    long_mail: Option<PathBuf>,
    model: Option<Vec<Template>>,
    prompt: Option<Vec<Template>>,
    resume: Option<Vec<Template>>,
    /// That is a subcommand, and comes before the person's arguments.
    resume_first: bool,
    /// Whether it can resume a conversation in another folder than that began in.
    resumes_anywhere: bool,
    /// For a new conversation, whose id is chosen in advance.
    session: Option<Vec<Template>>,
    /// Or else the files in which a conversation's `{sign}` is saved.
    sessions: Option<Template>,
    /// The person's options that pick a conversation. They hold for the first start only.
    pickers: Vec<String>,
    /// For each command that needs no prompt, and for each folder that it works in beside its own.
    allow: Vec<Template>,
    grant: Vec<Template>,
}

pub struct Launch<'a> {
    pub name: &'a str,
    pub is_worker: bool,
    /// The absolute path of the orca binary.
    pub orca: &'a str,
    /// Where the person started the team, and the way from there to the folder that they were in.
    pub checkout: &'a Path,
    pub subfolder: &'a Path,
    /// Where the agent starts.
    pub folder: &'a Path,
    /// Other folders that it works in as it does in that one: the rest of its checkout, and the worktrees.
    pub grants: &'a [PathBuf],
    /// A private folder for generated files.
    pub dir: &'a Path,
    /// The one folder of the team's that its sandbox may write.
    pub outbox: &'a str,
    /// Those that it must be able to read.
    pub answers: &'a str,
    pub binaries: &'a str,
    /// A FIFO. An agent that can start a turn by itself submits `ring` whenever this is written to.
    pub channel: Option<&'a str>,
    pub ring: &'a str,
    /// Commands that need no permission prompt. A final ` *` stands for any arguments.
    pub allowed: &'a [String],
    /// Those among them that change no file and start no work.
    pub harmless: &'a [String],
    /// Variables that must reach its tool calls.
    pub env: &'a Env,
    /// The person's own variables and arguments.
    pub own_env: &'a Env,
    pub args: &'a [String],
    pub model: Option<&'a str>,
    pub resume: Option<&'a str>,
    /// Never given together with `resume`.
    pub prompt: Option<&'a str>,
    /// It must never ask, and write only its checkout.
    pub unattended: Option<&'a unattended::Bounds>,
}

impl Launch<'_> {
    pub(super) fn granted(&self) -> impl Iterator<Item = String> {
        self.grants.iter().map(|folder| folder.display().to_string())
    }

    /// The folders whose project settings an agent may read.
    pub(super) fn projects(&self) -> impl Iterator<Item = &Path> {
        [self.checkout, self.folder]
            .into_iter()
            .chain(self.folder.ancestors().skip(1).take(self.subfolder.iter().count()))
    }
}

#[derive(Default)]
pub struct Plan {
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    /// The conversation's id, where it is chosen in advance.
    pub session: Option<String>,
}

impl Plan {
    /// Takes options of the person's out. One that ends in `=` takes a value.
    pub(super) fn remove_options(&mut self, options: &[String]) {
        let mut words = std::mem::take(&mut self.args).into_iter();
        while let Some(word) = words.next() {
            let name = word.split('=').next().unwrap_or_default();
            match options.iter().find(|option| option.trim_end_matches('=') == name) {
                Some(option) if option.ends_with('=') && name == word => drop(words.next()),
                Some(_) => {}
                None => self.args.push(word),
            }
        }
    }

    pub(super) fn flags<S: ToString>(&mut self, flag: &str, values: impl IntoIterator<Item = S>) {
        self.args.extend(values.into_iter().flat_map(|value| [flag.into(), value.to_string()]));
    }

    pub(super) fn add(&mut self, args: &[Template], env: &BTreeMap<String, Template>, values: &Values) {
        self.args.extend(args.iter().filter_map(|arg| arg.fill(values)));
        self.env.extend(env.iter().filter_map(|(name, value)| Some((name.clone(), value.fill(values)?))));
    }
}

impl Options {
    pub(super) fn mistake(&self) -> Option<(String, String)> {
        const NAMES: [&str; 7] = ["value", "home", "dir", "sign", "answers", "agent", "orca"];
        let plain =
            self.args.iter().chain(self.env.values()).chain(self.files.values()).map(|text| (text, &NAMES[1..]));
        let optional = [&self.model, &self.prompt, &self.resume, &self.session].into_iter().flatten().flatten();
        let mut texts = plain.chain(optional.chain(&self.allow).chain(&self.grant).map(|text| (text, &NAMES[..])));
        let (wrong, names) = texts.find(|(text, names)| !text.uses_only(names))?;
        Some((
            wrong.text().into(),
            format!(
                "`{}` has a placeholder that means nothing here, where there are {}",
                wrong.text(),
                names.join(", ")
            ),
        ))
    }

    fn is_picker(&self, word: &str) -> bool {
        self.pickers.iter().any(|picker| Some(picker.as_str()) == word.split('=').next())
    }

    fn own_args(&self, launch: &Launch) -> Vec<String> {
        let (mut words, mut args) = (launch.args.iter().peekable(), Vec::new());
        while let Some(word) = words.next() {
            if launch.resume.is_some() && self.is_picker(word) {
                words.next_if(|value| !value.starts_with('-'));
            } else {
                args.push(word.clone());
            }
        }
        args
    }
}

impl Kind {
    pub fn takes_prompt(&self) -> bool {
        self.launch.prompt.is_some()
    }

    pub fn long_mail(&self) -> Option<&Path> {
        self.launch.long_mail.as_deref()
    }

    pub fn takes_model(&self) -> bool {
        self.launch.model.is_some()
    }

    pub fn resumes(&self) -> bool {
        self.launch.resume.is_some()
    }

    pub fn resumes_anywhere(&self) -> bool {
        self.launch.resumes_anywhere
    }

    /// Whether it had been started in a conversation that [`Kind::find_conversation`] would find.
    pub fn has_signed(&self, dir: &Path) -> bool {
        self.launch.sessions.is_some() && sign_in(dir).exists()
    }

    /// The latest conversation of the agent whose folder is `dir`, for a kind that tells nobody its id.
    pub fn find_conversation(&self, own_env: &Env, dir: &Path) -> Option<String> {
        let (sessions, sign) = (self.launch.sessions.as_ref()?, sign_in(dir));
        let made_at = sign.metadata().and_then(|meta| meta.modified()).ok()?;
        let dated = sessions
            .find(&self.values(own_env))
            .into_iter()
            .filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file)));
        let mut recent: Vec<_> = dated.filter(|(changed_at, _)| *changed_at >= made_at).collect();
        recent.sort();
        let is_signed =
            |file: &&PathBuf| std::fs::read_to_string(file).is_ok_and(|text| text.contains(&json!(sign).to_string()));
        let file = recent.iter().rev().map(|(_, file)| file).find(is_signed)?;
        Some(file.iter().rev().nth(sessions.depth_below_value()?)?.to_str()?.into())
    }

    pub fn plan(&self, launch: &Launch) -> Result<Plan> {
        let (options, sign) = (&self.launch, sign_in(launch.dir));
        let values = self.values(launch.own_env).with("dir", launch.dir.display()).with("sign", sign.display());
        let values = values.with("agent", launch.name).with("orca", launch.orca).with("answers", launch.answers);
        let given = |args: &[Template], value: &str| {
            args.iter().filter_map(|arg| arg.fill(&values.with("value", value))).collect::<Vec<_>>()
        };
        let optional = |args: &Option<Vec<Template>>, value: Option<&str>| {
            args.as_ref().zip(value).map(|(args, value)| given(args, value)).unwrap_or_default()
        };
        let launch = &Launch {
            channel: launch.channel.filter(|_| self.lacks(launch.own_env, launch.checkout, Loss::Channel).is_none()),
            ..*launch
        };

        let mut plan = Plan { args: options.own_args(launch), ..Plan::default() };
        let is_new = launch.resume.is_none() && !plan.args.iter().any(|word| options.is_picker(word));
        plan.session = (is_new && options.session.is_some()).then(|| uuid::Uuid::new_v4().to_string());
        if options.sessions.is_some() {
            files::private_dir(&sign)?;
        }
        self.write_files(launch, &values)?;
        plan.env.extend(catalog::keep_copy(&self.name, launch.dir)?);
        launch.unattended.iter().try_for_each(|bounds| self.confine(launch, bounds, &values, &mut plan))?;
        (self.code.parts().launch)(self, launch, &mut plan)?;
        plan.add(&options.args, &options.env, &values);
        if self.gets_allow_rules(launch) {
            let mut rules: Vec<Vec<String>> =
                launch.allowed.iter().map(|command| given(&options.allow, command.trim_end_matches(" *"))).collect();
            rules.dedup();
            plan.args.extend(rules.concat());
            plan.env.push((HAS_ALLOW_RULES.into(), "1".into()));
        }
        plan.args.extend(launch.granted().flat_map(|folder| given(&options.grant, &folder)));
        plan.args.extend(optional(&options.model, launch.model));
        plan.args.extend(optional(&options.session, plan.session.as_deref()));
        let at = if options.resume_first { 0 } else { plan.args.len() };
        plan.args.splice(at..at, optional(&options.resume, launch.resume));
        plan.args.extend(optional(&options.prompt, launch.prompt));
        Ok(plan)
    }

    /// Rules that are too wide by themselves are given only with the hook that narrows them.
    fn gets_allow_rules(&self, launch: &Launch) -> bool {
        let needs_hook = self.hooks.as_ref().is_some_and(|hooks| hooks.guards_allow_rules);
        let would_ask = !self.launch.allow.is_empty()
            && launch.unattended.is_none()
            && self.asks(launch.own_env, launch.args).is_some();
        would_ask
            && !(needs_hook
                && launch.projects().any(|folder| self.lacks(launch.own_env, folder, Loss::Hooks).is_some()))
    }

    fn write_files(&self, launch: &Launch, values: &Values) -> Result<()> {
        for (name, content) in &self.launch.files {
            files::write(&launch.dir.join(name), content.fill(values).unwrap_or_default())?;
        }
        for name in &self.launch.scripts {
            files::write(&launch.dir.join(name), self.script(name, launch)?)?;
        }
        let emptied = self
            .launch
            .long_mail
            .iter()
            .map(|name| launch.dir.join(name))
            .filter(|file| launch.resume.is_none() || !file.exists());
        emptied.into_iter().try_for_each(|file| files::write(&file, ""))?;
        self.write_hooks(launch, values)
    }

    /// A script with what it needs to know in place of its `const settings = {};`.
    pub(super) fn script(&self, name: &str, launch: &Launch) -> Result<String> {
        let Launch { orca, channel, ring, allowed, harmless, answers, resume, .. } = launch;
        let folders: Vec<String> = [answers.to_string()].into_iter().chain(launch.granted()).collect();
        let fence = launch
            .unattended
            .map(|_| json!({"shell": unattended::shell_in(launch.dir), "guard": unattended::guard_in(launch.dir)}));
        let settings = json!({
            "kind": self.name, "orca": orca, "channel": channel, "ring": ring, "allowed": allowed, "harmless": harmless,
            "folders": folders, "session": resume, "unattended": fence.is_some(), "fence": fence,
        });
        Ok(catalog::script(name)?.replacen("const settings = {};", &format!("const settings = {settings};"), 1))
    }
}

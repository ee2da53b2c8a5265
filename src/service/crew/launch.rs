//! Starting one agent: its record, its environment, its arguments and its pane.

use super::exec::Handover;
use super::{binaries, confine, layout, trees};
use crate::config::{Config, Program, Ring};
use crate::core::session::{Input, Session};
use crate::kinds::unattended::Bounds;
use crate::kinds::{self, Env, Launch, Plan};
use crate::model::{Agent, AgentName, Delivery, Party, Role, Timestamp};
use crate::service::folder::Folder;
use crate::service::home::Home;
use crate::service::mail::frame::RING;
use crate::service::mail::{self, Letter};
use crate::service::tasks::supervise;
use crate::service::{Change, Team, View, primer, sessions, unprompted};
use crate::store::events::Topic;
use crate::sys::{self, fifo, files, text};
use crate::worktree::scripts::Site;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// A longer first prompt does not go in an argv.
const MAX_PROMPT: usize = 100_000;

/// This process's environment, less what belongs to its own pane, team or agent.
pub fn inherited_env() -> Vec<(OsString, OsString)> {
    let session_vars = kinds::session_vars();
    let of_agent = |name: &str| session_vars.iter().any(|own| own == name);
    let own = |name: &str| {
        ["ORCA", "TMUX", "TMUX_PANE", "COLUMNS", "LINES"].contains(&name) || name.starts_with("ORCA_") || of_agent(name)
    };
    std::env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(own)).collect()
}

/// Records an agent that is about to be started or has joined.
pub fn enrol(cx: &Change, agent: &Agent, program: &Program, closes_after_report: bool) -> Result<()> {
    let command = || Path::new(&program.profile.command[0]).file_name().unwrap_or_default().display().to_string();
    let kind = program.kind.map_or_else(command, |kind| kind.name.clone());
    // One that orca starts here learns this at its launch.
    let tree = agent
        .worktree
        .as_ref()
        .filter(|_| !agent.is_launched_here())
        .and_then(|slug| trees::repo(cx.home).ok()?.find(slug));
    let worktree_id = tree.map(|tree| tree.id).unwrap_or_default();
    let agent = Agent { kind, worktree_id, instructions: program.profile.instructions.clone(), ..agent.clone() };
    Folder::of(cx.home, &agent.name).make(&agent)?;
    cx.tx.put_agent(&agent)?;
    cx.tx.put_session(&agent.name, &Session::new(closes_after_report, cx.now))
}

/// Where an agent works, and with what environment of the person's.
struct Workplace {
    /// Its worktree, if it has one.
    site: Option<Site>,
    checkout: PathBuf,
    /// Where it starts.
    folder: PathBuf,
    /// The other folders that it may write.
    grants: Vec<PathBuf>,
    inherited: Vec<(OsString, OsString)>,
}

impl Workplace {
    fn of(team: &Team, agent: &Agent) -> Result<Self> {
        let (info, site) = (&team.home.info, trees::ensure(team, agent)?);
        let checkout = site.as_ref().map_or(&agent.checkout, |site| &site.folder).clone();
        let shown = checkout.display();
        ensure!(checkout.exists(), "{shown} is gone; if the repository was moved, run `orca` in its new place");
        // An agent may have put a link there, which would start the next one elsewhere.
        let inner = files::resolve(&checkout, &info.subfolder);
        let folder = if inner.is_dir() && inner.starts_with(&checkout) { inner } else { checkout.clone() };
        let worktrees = trees::shared_folder(&team.home, agent).filter(|_| !confine::applies_to(&team.home, agent));
        let grants = (folder != checkout).then(|| checkout.clone()).into_iter().chain(worktrees);
        let inherited = match &site {
            Some(site) => site.relocated(&info.checkout, inherited_env()),
            None => inherited_env(),
        };
        Ok(Self { grants: grants.collect(), site, checkout, folder, inherited })
    }

    fn noted_in(&self, agent: &Agent) -> Agent {
        Agent {
            checkout: self.checkout.clone(),
            worktree_id: self.site.as_ref().map(|site| site.id.clone()).unwrap_or_default(),
            started_in: Some(self.folder.clone()).filter(|folder| *folder != self.checkout),
            ..agent.clone()
        }
    }
}

fn team_env(view: &View, agent: &Agent, program: &Program, place: &Workplace) -> Result<Env> {
    let (home, is_lead) = (view.home, agent.role == Role::Lead);
    let own_workers = view.db.agents()?.into_iter().filter(|other| other.lead.as_ref() == Some(&agent.name));
    let workers: Vec<String> = own_workers.map(|worker| home.label(&worker.name)).collect();
    let inherited = place.inherited.iter().find(|(name, _)| name == "PATH").and_then(|(_, path)| path.to_str());
    let path =
        binaries::ahead_in(home, program.profile.env.get("PATH").map(String::as_str).or(inherited).unwrap_or_default());
    let vars = [
        ("ORCA", Some("1".into())),
        ("ORCA_SESSION", Some(home.name.to_string())),
        ("ORCA_AGENT", Some(agent.name.to_string())),
        ("ORCA_ROLE", Some(agent.role.to_string())),
        (
            "ORCA_PEER",
            if is_lead { workers.first().cloned() } else { agent.lead.as_ref().map(|lead| home.label(lead)) },
        ),
        ("ORCA_WORKERS", is_lead.then(|| workers.join(","))),
        ("ORCA_WORKER_ID", (!is_lead).then(|| agent.number.to_string())),
        ("ORCA_ROOT", Some(home.info.root.display().to_string())),
        ("ORCA_WORKTREE", Some(u8::from(home.info.worktrees || agent.worktree.is_some()).to_string())),
        ("ORCA_WORKFLOW", home.info.workflow.clone()),
        ("XDG_STATE_HOME", sys::env("XDG_STATE_HOME")),
        ("PATH", Some(path)),
    ];
    let vars = vars.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Ok(vars.chain(place.site.iter().flat_map(Site::variables)).map(|(name, value)| (name.into(), value)).collect())
}

/// What an agent is started with, beside its program and its place.
struct Opening {
    resume: Option<String>,
    prompt: Option<String>,
    closes_after_report: bool,
}

/// Starts an enrolled agent, or starts it again in its old conversation.
pub fn open(team: &Team, config: &Config, name: &AgentName, first_prompt: Option<&str>) -> Result<()> {
    let (mut home, before) = (Home::at(&team.home.dir)?, team.store.agent(name)?);
    ensure!(before.is_launched_here(), "{name} was not started here, so orca cannot start it again");
    let program = config.program(&before.program)?;
    program.check(&home.info.checkout)?;
    let place = Workplace::of(team, &before)?;
    let delivery = match program.kind {
        Some(kind) if kind.has_hooks(&program.profile.env) => Delivery::Hooks,
        _ if config.rules(&program).is_some() => Delivery::Typed,
        _ => Delivery::Blind,
    };
    // Some agents file a conversation under its folder, and exit if they are to resume it in another.
    let can_resume = program
        .kind
        .is_some_and(|kind| kind.resumes() && (kind.resumes_anywhere() || before.started_in() == place.folder));
    let found = program.kind.and_then(|kind| kind.find_conversation(&program.profile.env, &home.agent_dir(name)));
    let agent = place.noted_in(&before);
    Folder::of(&home, name).make(&agent)?;
    let opening = team.write(|cx| {
        cx.tx.put_agent(&agent)?;
        supervise::ended(cx, name)?;
        let session = cx.db.session(name)?;
        let has_history =
            delivery == Delivery::Hooks || session.handed_at() > Timestamp::NEVER || agent.role == Role::Lead;
        let is_deleted = session.conversation().is_some() && session.transcript().is_some_and(|file| !file.exists());
        let is_unfound =
            found.is_none() && has_history && program.kind.is_some_and(|kind| kind.has_signed(&home.agent_dir(name)));
        let known = found.as_deref().or(session.conversation());
        let resume =
            known.filter(|id| can_resume && has_history && !is_deleted && is_fit_for_argv(id)).map(String::from);
        if is_deleted || is_unfound {
            tell_of_fresh_start(cx, name)?;
        }
        let prompt = first_words(cx, &agent, &program, delivery, resume.is_some(), first_prompt)?;
        sessions::tell(cx, name, Input::Launching { delivery, resumes: resume.clone(), has_prompt: prompt.is_some() })?;
        Ok(Opening { resume, prompt, closes_after_report: session.closes_after_report() })
    })?;

    let mut env = team_env(&team.view(), &agent, &program, &place)?;
    let bounds =
        confine::applies_to(&home, &agent).then(|| confine::prepare(&home, &agent, &program, &mut env)).transpose()?;
    let mut plan = plan(&team.view(), &agent, &program, &place, &env, &opening, bounds.as_ref())?;
    let mut executable = program.executable(&home.info.checkout)?;
    if let Some([orca, words @ ..]) =
        bounds.as_ref().filter(|_| program.kind.is_none()).map(|bounds| &bounds.fenced[..])
    {
        let own = std::mem::replace(&mut executable, orca.into()).display().to_string();
        plan.args.splice(..0, words.iter().cloned().chain([own]));
    }
    let added = program
        .profile
        .env
        .clone()
        .into_iter()
        .chain(env)
        .chain(plan.env)
        .map(|(name, value)| (name.into(), value.into()));
    let (program, env) = (executable, place.inherited.into_iter().chain(added).collect());
    let handover =
        serde_json::to_vec(&Handover { program, args: plan.args, env, folder: place.folder, salt: text::token(32) })?;

    let (pipe, orca) = (home.agent_dir(name).join("launch.fifo"), binaries::orca(&home)?);
    fifo::create(&pipe)?;
    let pane = {
        let _placing = files::lock(&home.dir.join("layout.lock"))?;
        // Another launch may have started the team's server meanwhile.
        home = Home::at(&home.dir)?;
        let first =
            team.store.agents()?.into_iter().find(|agent| agent.number == 0).map_or(name.clone(), |first| first.name);
        layout::open(
            &mut home,
            &agent,
            &first,
            &[&orca.to_string_lossy(), "exec", &pipe.to_string_lossy(), &text::sha256(&handover)],
        )?
    };
    team.write(|cx| {
        sessions::tell(
            cx,
            name,
            Input::PaneOpened { pane, conversation: plan.session.filter(|_| delivery != Delivery::Hooks) },
        )?;
        cx.tx.record(Topic::Agent, name, if opening.resume.is_some() { "resumed" } else { "started" }, cx.now)
    })?;
    fifo::hand(&pipe, &handover).context("its pane did not start; run `orca doctor`")
}

pub(super) fn tell_of_fresh_start(cx: &Change, name: &AgentName) -> Result<()> {
    let body = "Your earlier conversation could not be resumed, so this is a new one. `orca log` and `orca task list` show what has happened.";
    mail::post_to(cx, name, &Letter { fyi: true, ..Letter::new(Party::Orca, body) })?;
    cx.tx.record(Topic::Agent, name, "starts afresh, since its conversation could not be resumed", cx.now)
}

/// A conversation's id comes from the agent's own hooks.
fn is_fit_for_argv(id: &str) -> bool {
    id.len() < 100 && !id.starts_with('-') && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// The arguments and variables that its kind needs.
fn plan(
    view: &View,
    agent: &Agent,
    program: &Program,
    place: &Workplace,
    env: &Env,
    opening: &Opening,
    unattended: Option<&Bounds>,
) -> Result<Plan> {
    let (home, profile) = (view.home, &program.profile);
    let (folder, channel) = (Folder::of(home, &agent.name), home.channel(&agent.name));
    fifo::create(&channel)?;
    let Some(kind) = program.kind else { return Ok(Plan { args: profile.args.clone(), ..Plan::default() }) };
    let allowed = unprompted::commands(view, env.contains_key("ORCA_PEER"));
    kind.plan(&Launch {
        name: &agent.name,
        is_worker: agent.role == Role::Worker,
        orca: &binaries::orca(home)?.to_string_lossy(),
        checkout: &home.info.checkout,
        subfolder: &home.info.subfolder,
        folder: &place.folder,
        grants: &place.grants,
        dir: &home.agent_dir(&agent.name),
        outbox: &folder.outbox().to_string_lossy(),
        answers: &folder.answers().to_string_lossy(),
        binaries: &binaries::folder(home).to_string_lossy(),
        // A channel costs start-up time, and is of use only past a person's draft.
        channel: channel.to_str().filter(|_| profile.ring == Ring::Auto && !opening.closes_after_report),
        ring: RING,
        allowed: &allowed,
        harmless: &allowed.iter().filter(|rule| !unprompted::starts_changes(rule)).cloned().collect::<Vec<_>>(),
        env,
        own_env: &profile.env,
        args: &profile.args,
        model: agent.model.as_deref().or(profile.model.as_deref()),
        resume: opening.resume.as_deref(),
        prompt: opening.prompt.as_deref(),
        unattended,
    })
}

/// The prompt to start with. What cannot go in an argv goes by mail.
fn first_words(
    cx: &Change,
    agent: &Agent,
    program: &Program,
    delivery: Delivery,
    resumes: bool,
    first: Option<&str>,
) -> Result<Option<String>> {
    let (takes_prompt, has_hooks) =
        (program.kind.is_some_and(|kind| kind.takes_prompt()) && !resumes, delivery == Delivery::Hooks);
    let mail = |from: Party, body: &str, fyi| {
        mail::post_to(cx, &agent.name, &Letter { fyi, ..Letter::new(from, body) }).map(|_| None)
    };
    match first {
        // Without hooks there is no other way to tell a lead that it is one.
        _ if program.kind.is_some() && !resumes && !has_hooks && agent.role == Role::Lead => {
            let words =
                format!("{}\n\n{}", primer::role(&cx.home.info, agent), first.unwrap_or("Now wait for the person."));
            if takes_prompt {
                Ok(Some(words))
            } else {
                mail(if first.is_some() { Party::Person } else { Party::Orca }, &words, false)
            }
        }
        Some(prompt) if takes_prompt && prompt.len() < MAX_PROMPT => Ok(Some(prompt.into())),
        Some(prompt) => mail(Party::Person, prompt, false),
        None if !has_hooks && !resumes && !agent.instructions.is_empty() => {
            mail(Party::Orca, &agent.instructions, true)
        }
        None => Ok((takes_prompt && has_hooks && cx.db.has_waking(&agent.name)?).then(|| RING.into())),
    }
}

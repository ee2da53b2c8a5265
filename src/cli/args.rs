//! The arguments of `orca`.

use super::text::Text;
use crate::model::Id;
use crate::worktree::Op;
use clap::{Args, Parser, Subcommand};
use std::path::PathBuf;
use std::time::Duration;

const EXAMPLES: &str = "Examples:
  orca                                  start this folder's team, or go back to it
  orca --lead codex --worker claude -n 2 --worktree
  orca -w code -- 'Add CSV export'      start with a workflow and a first prompt
  orca backlog TODO.md -n 4             work through a list unattended, onto a new branch
  orca top                              see what needs you, read diffs and land
  orca send lead 'Skip the docs'        mail an agent from any shell in the repository
  orca stop                             end the agents; `orca` resumes them";

/// Runs a team of coding agents in tmux panes
#[derive(Parser)]
#[command(name = "orca", version, after_help = EXAMPLES)]
pub struct Orca {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub start: Start,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Common {
    /// The team to act on, where this folder has several or none
    #[arg(long, global = true)]
    pub team: Option<String>,
    /// Print data as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Args, Default, PartialEq)]
pub struct Start {
    /// A kind, a profile or a command line [default: claude]
    #[arg(long, value_name = "A")]
    pub lead: Option<String>,
    /// A kind, a profile or a command line [default: codex]
    #[arg(long, value_name = "A")]
    pub worker: Option<String>,
    /// How many workers to start; 0 is a lead alone [default: 1]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=128))]
    pub workers: Option<u8>,
    /// A workflow for the lead to follow
    #[arg(short, long, value_parser = ["code"])]
    pub workflow: Option<String>,
    /// Give each worker a git worktree of its own
    #[arg(long)]
    pub worktree: bool,
    /// Workers never ask for permission, and cannot write outside their checkout
    #[arg(long)]
    pub unattended: bool,
    /// Start the team and return
    #[arg(long)]
    pub detach: bool,
    /// Start another team in a folder that has one
    #[arg(long)]
    pub new: bool,
    /// The lead's first prompt
    #[arg(last = true)]
    pub prompt: Vec<String>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// End the team's agents; `orca` resumes them
    Stop {
        /// Do not ask, even if work is under way
        #[arg(short, long)]
        yes: bool,
    },
    /// List this machine's teams
    Ps,
    /// Delete a stopped team's mail, tasks and history
    Rm {
        #[arg(value_name = "TEAM")]
        name: String,
        /// Even if it has open tasks or undelivered mail
        #[arg(long)]
        force: bool,
    },
    /// Delete every stopped team that has nothing unfinished
    Prune,
    /// Check tmux, git, the agents, the config and each team
    Doctor,
    /// Watch scripted agents work through a backlog, with no API key
    Demo,
    /// Propose this project's check and set-up, try them, and save them
    Init {
        /// Save them without asking, if they pass
        #[arg(short, long)]
        yes: bool,
    },
    /// The dashboard in a browser, on loopback
    Web {
        /// 0 takes any that is free [default: 6722 if that is free]
        #[arg(long, value_name = "N")]
        port: Option<u16>,
        /// A name by which a proxy of yours reaches it, such as `tailscale serve`
        #[arg(long, value_name = "NAME")]
        host: Vec<String>,
    },
    /// The dashboard, for all teams
    Top {
        #[arg(long, hide = true)]
        popup: bool,
    },
    /// The team's history
    Log {
        /// Go on printing entries as they come
        #[arg(short, long)]
        follow: bool,
        /// How many entries to start with
        #[arg(short = 'n', long, default_value_t = 200)]
        lines: u32,
    },
    /// Open a new worker with a task
    #[command(after_help = "Example: orca spawn 'Fix the parser; cargo test must pass' --worktree fix-parser")]
    Spawn {
        #[command(flatten)]
        worker: NewWorker,
        /// Keep it open after its report
        #[arg(long)]
        keep_open: bool,
        /// Give the work away: no report is expected
        #[arg(long)]
        handoff: bool,
    },
    /// Have one task done, and print its report. It needs no team
    Run {
        #[command(flatten)]
        worker: NewWorker,
        /// In a team of its own, never asking for permission, and writing only its checkout
        #[arg(long)]
        unattended: bool,
    },
    /// Work through a Markdown list, unattended, onto a new branch
    #[command(after_help = "Example: orca backlog TODO.md -n 4 --agent codex,claude --timeout 45m\n\
        Run again, it goes on where it was, with the same options unless others are given.")]
    Backlog(Backlog),
    /// What waits, landed and failed, with time and tokens, as Markdown
    Report,
    /// List all that waits for you
    Needs,
    /// List the team's agents
    Who,
    /// List the kinds and profiles that can be started
    Agents,
    /// An agent's last turns, with secrets redacted
    Tail {
        name: String,
        #[arg(value_name = "N", default_value_t = 3)]
        turns: usize,
    },
    /// Wait until an agent is idle
    Idle {
        #[arg(short = 't', long, value_name = "NAME", required_unless_present = "name")]
        target: Option<String>,
        /// The same as -t
        #[arg(conflicts_with = "target")]
        name: Option<String>,
        /// In seconds
        #[arg(short = 'T', long, value_name = "S", default_value = "300", value_parser = duration)]
        timeout: Duration,
    },
    /// Go to an agent's pane, here or on its host
    Attach { name: String },
    /// End a worker and cancel its tasks. Mail reopens it
    Close { name: String },
    /// Keep a spawned worker open after its report
    Keep { name: String },
    /// For an agent started by hand: join this folder's team
    Join {
        name: Option<String>,
        /// As a lead and not as a peer
        #[arg(long)]
        lead: bool,
    },
    /// Show which screen rule fires for an agent or a capture
    Explain {
        #[arg(required_unless_present = "file", conflicts_with = "file")]
        name: Option<String>,
        /// Save the screen as F and F's .meta twin
        #[arg(long, value_name = "F")]
        save: Option<PathBuf>,
        /// The kind or profile whose rules to use on --file
        #[arg(long, value_name = "K", requires = "file")]
        kind: Option<String>,
        #[arg(long, value_name = "F.ansi", requires = "kind")]
        file: Option<PathBuf>,
    },
    /// Mail an agent, the person or a group
    #[command(
        after_help = "Examples:\n  orca send worker-1 'Use the v2 API'\n  git diff | orca send lead -\n  orca send @workers --priority 5 'Stop: main is broken'"
    )]
    Send {
        /// A name, a label, lead, human, @workers, @all, @room or TEAM/NAME
        to: String,
        #[command(flatten)]
        text: Text,
        /// From 5 up, it arrives between tool calls
        #[arg(short, long, value_name = "N", default_value_t = 0)]
        priority: u8,
        /// Wake nobody; it rides along with the next turn
        #[arg(long)]
        fyi: bool,
        /// For the person: the text is an HTML fragment, which `orca web` shows
        #[arg(long)]
        html: bool,
    },
    /// Ask a question and return at once. The reply wakes you
    #[command(
        after_help = "Example: orca ask human 'Which database?' --options sqlite,postgres --default sqlite --deadline 10m"
    )]
    Ask {
        to: String,
        #[command(flatten)]
        text: Text,
        /// Choices to offer
        #[arg(long, value_name = "A,B", value_delimiter = ',')]
        options: Vec<String>,
        /// The answer that applies at the deadline
        #[arg(long, value_name = "A")]
        default: Option<String>,
        /// Such as 90s or 2h [default with --default: 10m]
        #[arg(long, value_parser = duration)]
        deadline: Option<Duration>,
        /// For the person: the text is an HTML fragment, and a form in it answers
        #[arg(long)]
        html: bool,
    },
    /// Answer a message. An option's number stands for the option
    Reply {
        #[arg(value_parser = id)]
        id: Id,
        #[command(flatten)]
        text: Text,
    },
    /// Read your new mail, and all that waits for you
    Inbox {
        /// With the last 100 that were read before
        #[arg(long)]
        all: bool,
    },
    /// Show a message, or a task with its report and logs
    Show {
        #[arg(value_parser = id)]
        id: Id,
    },
    /// Allow one request of an agent's, a gated task or held mail
    Approve {
        #[arg(value_parser = id)]
        id: Id,
        /// Say no instead
        #[arg(long)]
        refuse: bool,
    },
    /// Let a lead and its joined peers mail each other without approval
    Standing {
        #[arg(value_parser = ["on", "off"])]
        setting: String,
    },
    /// Add, list, reject, discard, cancel and retry tasks
    #[command(subcommand)]
    Task(TaskCommand),
    /// Settle your task and report to whoever gave it
    #[command(after_help = "Example: orca done 'Fixed the parser; cargo test passes'")]
    Done {
        #[command(flatten)]
        text: Text,
        /// The task could not be done
        #[arg(long)]
        failed: bool,
        /// For the commit of your work [default: the start of the task]
        #[arg(long, value_name = "LINE")]
        subject: Option<String>,
    },
    /// Show the changes in a task's result
    Diff {
        #[arg(value_parser = id)]
        id: Id,
    },
    /// Check done results together, and move their branch to them
    Land {
        #[arg(value_name = "ID", required = true, value_delimiter = ',', value_parser = id)]
        ids: Vec<Id>,
    },
    /// Say that you work on these paths. With none, list the claims
    Claim {
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// Give up your claims on and under these paths
    Unclaim {
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
    },
    /// Keep a text in an agent's view. An empty one removes it
    Note {
        name: String,
        #[command(flatten)]
        text: Text,
    },
    /// The same as orca-worktree
    #[command(subcommand)]
    Worktree(Op),
    /// Print or install the skills that teach agents to use orca
    #[command(subcommand)]
    Skills(SkillsCommand),
    /// Print completions of all three commands for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { folder: PathBuf },
    /// Run by an agent's hooks, with the payload on stdin
    Hook {
        kind: String,
        /// For a kind whose payloads do not name it
        event: Option<String>,
    },
    #[command(flatten)]
    Internal(Internal),
}

/// What orca starts itself.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Internal {
    #[command(hide = true)]
    Keeper { dir: PathBuf },
    #[command(hide = true)]
    Courier { dir: PathBuf },
    #[command(hide = true)]
    Exec { pipe: PathBuf, digest: String },
    #[command(hide = true)]
    EmptyTrash { folder: PathBuf },
    #[command(hide = true)]
    Driver { git_folder: PathBuf, key: String, line: String, values: Vec<String> },
    #[command(hide = true)]
    Fenced {
        fence: PathBuf,
        #[arg(last = true)]
        argv: Vec<String>,
    },
    #[command(hide = true)]
    Scripted { prompt: Option<String> },
    #[command(hide = true)]
    Link {
        version: String,
        name: String,
        key: String,
        urgent: u8,
        #[arg(long)]
        call: bool,
        #[arg(long)]
        attach: Option<String>,
    },
}

#[derive(Args)]
pub struct NewWorker {
    #[command(flatten)]
    pub text: Text,
    /// Its name [default: worker-N]
    #[arg(long, value_name = "N")]
    pub name: Option<String>,
    /// A kind or profile; the person may also give a command line [default: the team's worker]
    #[arg(long, value_name = "A")]
    pub agent: Option<String>,
    /// The model, as that agent names it
    #[arg(long, value_name = "M")]
    pub model: Option<String>,
    /// Work in this worktree, made if it is new
    #[arg(long, value_name = "SLUG")]
    pub worktree: Option<String>,
    /// Start when these tasks are done, with their reports and work
    #[arg(long, value_name = "TASK", value_delimiter = ',', value_parser = id)]
    pub after: Vec<Id>,
    /// Run on a host from config.toml
    #[arg(long, value_name = "HOST")]
    pub on: Option<String>,
    #[command(flatten)]
    pub terms: Terms,
}

#[derive(Args)]
pub struct Backlog {
    /// The list, or - to read stdin
    pub file: PathBuf,
    /// How many items to work on at once [default: 2]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    pub workers: Option<u8>,
    /// Kinds or profiles; the next takes over while one is at its usage limit [default: as for --worker]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub agent: Vec<String>,
    /// Have a fresh worker of this kind or profile approve each result
    #[arg(long, value_name = "A")]
    pub review: Option<String>,
    /// Land on this branch, made if it is new [default: a new branch, named after the file]
    #[arg(long, value_name = "BRANCH")]
    pub into: Option<String>,
    /// Fail an item after this long, such as 30m, and save its work
    #[arg(long, value_name = "D", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Start nothing new once this run has used so many tokens, such as 500k or 20M
    #[arg(long, value_name = "TOKENS", value_parser = tokens)]
    pub budget: Option<i64>,
    /// Start it and return
    #[arg(long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct Terms {
    /// Land its result without being asked
    #[arg(long)]
    pub land: bool,
    /// Have a fresh worker of this kind or profile approve its result first
    #[arg(long, value_name = "A")]
    pub review: Option<String>,
    /// Fail it after this long, such as 30m, and save its work
    #[arg(long, value_name = "D", value_parser = duration)]
    pub timeout: Option<Duration>,
}

impl From<&Terms> for crate::model::Terms {
    fn from(terms: &Terms) -> Self {
        Self { land: terms.land, review: terms.review.clone(), timeout: terms.timeout.map(Into::into) }
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum TaskCommand {
    /// Give a task to a worker, or to the next one that is free
    #[command(after_help = "Example: orca task add --to worker-1 --after 3 'Document the new flag'")]
    Add {
        #[command(flatten)]
        text: Text,
        /// The worker [default: the next that is free]
        #[arg(long, value_name = "NAME")]
        to: Option<String>,
        /// Start when these tasks are done, with their reports and work
        #[arg(long, value_name = "TASK", value_delimiter = ',', value_parser = id)]
        after: Vec<Id>,
        /// Wait for the person's `orca approve`
        #[arg(long)]
        gate: bool,
        #[command(flatten)]
        terms: Terms,
    },
    /// Send a result that has not landed back to its worker, with what is to change
    Reject {
        #[arg(value_parser = id)]
        id: Id,
        #[command(flatten)]
        text: Text,
    },
    /// Give up a task or a result that has not landed. Its work is saved
    Discard {
        #[arg(value_parser = id)]
        id: Id,
    },
    /// Every open task, and the last 100
    List,
    /// Call a task off, and tell its worker to stop
    Cancel {
        #[arg(value_parser = id)]
        id: Id,
    },
    /// Start a failed, cancelled or stuck task again
    Retry {
        #[arg(value_parser = id)]
        id: Id,
        /// With another worker
        #[arg(long, value_name = "NAME")]
        to: Option<String>,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum SkillsCommand {
    /// Print a skill: orca, orca-code, orca/tasks, orca/worktrees or orca/peers
    Get { name: String },
    /// Put the skills, and hooks that cannot be given per launch, where agents find them
    Install,
    /// Remove exactly what install wrote
    Uninstall,
}

fn id(text: &str) -> Result<Id, String> {
    text.trim_start_matches('#')
        .parse()
        .map(Id)
        .map_err(|_| "an id is a number, as `orca log` and `orca task list` show".into())
}

fn tokens(text: &str) -> Result<i64, String> {
    let count = text.replace([',', '_'], "").parse::<bytesize::ByteSize>().ok().filter(|_| !text.ends_with(['b', 'B']));
    count
        .and_then(|count| count.0.try_into().ok())
        .filter(|count| *count > 0)
        .ok_or_else(|| "give a number of tokens, such as 500k or 20M".into())
}

/// Seconds, or a number with a unit.
pub fn duration(text: &str) -> Result<Duration, String> {
    crate::sys::clock::parse_span(text)
        .ok_or_else(|| "give seconds, or a span such as 90s, 10m or 2h, of at most a year".into())
}

//! `orca`: from arguments to the command that serves them.

use super::args::{Command, Common, Internal, Orca, Start};
use super::caller::Caller;
use super::mail::Manner;
use super::{
    agents, backlog, demo, doctor, help, hook, init, installed, mail, output, report, results, room, run, setup, tasks,
    teams, top, web, worktree,
};
use crate::courier::{self, link};
use crate::model::Error;
use crate::service::crew::{confine, exec, keeper};
use crate::service::home::Home;
use crate::service::remote::host;
use crate::service::request::Question;
use anyhow::{Result, ensure};
use clap::Parser;
use clap::error::{ContextKind, ContextValue};

pub fn main() -> Result<()> {
    let Orca { command, start, common: Common { team, json } } = parse()?;
    let team = team.as_deref();
    let Some(command) = command else { return teams::start(&start, team, json) };
    ensure!(
        start == Start::default(),
        Error::usage("those options start a team and do not go with a command", "run `orca --help`")
    );
    let (reader, speaker) = (|| Caller::find(team), || Caller::speaker(team));
    match command {
        Command::Stop { yes } => teams::stop(team, yes),
        Command::Ps => teams::ps(json),
        Command::Rm { name, force } => teams::rm(&name, force),
        Command::Prune => teams::prune(),
        Command::Doctor => doctor::run(json),
        Command::Demo => demo::run(),
        Command::Top { popup } => top::run(team, popup),
        Command::Web { port, host } => web::run(port, host),
        Command::Init { yes } => init::run(yes, json),
        Command::Log { follow, lines } => mail::log(&reader()?, follow, lines, json),
        Command::Spawn { worker, keep_open, handoff } => tasks::spawn(&speaker()?, &worker, keep_open, handoff, json),
        Command::Run { worker, unattended } => run::run(team, &worker, unattended, json),
        Command::Backlog(options) => backlog::run(&options, team, json),
        Command::Report => report::print(&Caller::latest(team)?, json).map(drop),
        Command::Needs => report::needs(team, json),
        Command::Who => agents::who(&reader()?, json),
        Command::Agents => installed::list(json),
        Command::Tail { name, turns } => agents::tail(&reader()?, &name, turns, json),
        Command::Idle { target, name, timeout } => {
            agents::wait(&reader()?, &target.or(name).unwrap_or_default(), None, timeout)
        }
        Command::Attach { name } => agents::attach(&reader()?, &name),
        Command::Close { name } => agents::close(&speaker()?, &name),
        Command::Keep { name } => agents::keep(&speaker()?, &name),
        Command::Join { name, lead } => teams::join(team, name.as_deref(), lead),
        Command::Explain { kind: Some(kind), file: Some(file), .. } => agents::explain_file(&kind, &file, json),
        Command::Explain { name, save, .. } => {
            agents::explain(&reader()?, &name.unwrap_or_default(), save.as_deref(), json)
        }
        Command::Send { to, text, priority, fyi, html } => {
            mail::send(&speaker()?, &to, text.read()?, Manner { priority, fyi, question: None, is_html: html }, json)
        }
        Command::Ask { to, text, options, default, deadline, html } => {
            let question = Some(Question { options, default, deadline: deadline.map(Into::into) });
            mail::send(&speaker()?, &to, text.read()?, Manner { question, is_html: html, ..Manner::default() }, json)
        }
        Command::Reply { id, text } => mail::reply(&speaker()?, id, &text.read()?, json),
        Command::Inbox { all } => mail::inbox(&speaker()?, all, json),
        Command::Show { id } => mail::show(&reader()?, id, json),
        Command::Approve { id, refuse } => mail::approve(&reader()?, id, !refuse),
        Command::Standing { setting } => mail::standing(&reader()?, setting == "on"),
        Command::Task(command) => tasks::task(&reader()?, command, json),
        Command::Done { text, failed, subject } => tasks::done(&speaker()?, text.read()?, failed, subject, json),
        Command::Diff { id } => results::diff(&reader()?, id.as_task(), json),
        Command::Land { ids } => results::land(&speaker()?, &ids, json),
        Command::Claim { paths } => room::claim(&speaker()?, &paths, json),
        Command::Unclaim { paths } => room::unclaim(&speaker()?, &paths),
        Command::Note { name, text } => room::note(&speaker()?, &name, &text.read_any()?),
        Command::Worktree(op) => worktree::run(&op, json),
        Command::Skills(command) => setup::skills(command),
        Command::Completions { shell } => setup::completions(shell),
        Command::Man { folder } => setup::man(&folder),
        Command::Hook { kind, event } => hook::run(&kind, event.as_deref()),
        Command::Internal(command) => internal(command),
    }
}

fn parse() -> Result<Orca> {
    Orca::try_parse().map_err(|error| {
        let first = std::env::args_os().nth(1).unwrap_or_default();
        match error.get(ContextKind::InvalidArg) {
            Some(ContextValue::String(word)) if **word == first && !word.starts_with('-') => Error::usage(
                format!("`{word}` is not a command"),
                "run `orca` to start, `orca -- PROMPT` with a prompt, or `orca --help`",
            )
            .into(),
            _ if std::env::args_os().len() == 2 && ["-h", "--help", "help"].iter().any(|word| first == *word) => {
                help::grouped().try_get_matches().err().unwrap_or(error).exit()
            }
            _ => error.exit(),
        }
    })
}

fn internal(command: Internal) -> Result<()> {
    match command {
        Internal::Keeper { dir } => keeper::run(&Home::at(&dir)?),
        Internal::Courier { dir } => courier::run(Home::at(&dir)?),
        Internal::Exec { pipe, digest } => exec::run(&pipe, &digest),
        Internal::EmptyTrash { folder } => crate::worktree::trash::empty(&folder),
        Internal::Driver { git_folder, key, line, values } => {
            let status = crate::git::drivers::run_fenced(&git_folder, &key, &line, &values)?;
            std::process::exit(status.code().unwrap_or(1))
        }
        Internal::Fenced { fence, argv } => std::process::exit(confine::run(&fence, &argv)?.code().unwrap_or(1)),
        Internal::Scripted { prompt } => crate::kinds::scripted::run(prompt),
        Internal::Link { version, name, key, urgent, call, attach } => {
            let team = host::team(&version, &name, &key, urgent)?;
            match attach {
                Some(name) => agents::go_to(&team, &team.store.agent(&name)?, true),
                None if call => output::json(&host::answer(&team, serde_json::from_reader(std::io::stdin())?)),
                None => link::serve(&team),
            }
        }
    }
}

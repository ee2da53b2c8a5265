//! `orca backlog`: the plan and the progress go to stderr, and the report to stdout.

use super::caller::{Caller, person_only};
use super::{args, output, report};
use crate::core::checklist;
use crate::model::{Error, Orders, Progress, count_of_tokens};
use crate::service::backlog::opening::{self, Plan, Wanted};
use crate::service::crew::{keeper, lifecycle};
use crate::service::home::Home;
use crate::service::{Team, backlog, health, leadless};
use crate::sys::{clock, signals, text};
use crate::worktree::short;
use anyhow::{Context, Result, bail, ensure};
use std::time::Duration;

/// Between looks at a backlog that is at work.
const PAUSE: Duration = Duration::from_millis(100);
/// The courier may have to wait for the person's `notify` command.
const WINDS_UP_WITHIN: Duration = Duration::from_secs(40);

pub fn run(options: &args::Backlog, named: Option<&str>, json: bool) -> Result<()> {
    person_only("start a backlog")?;
    ensure!(named.is_none(), Error::usage("a backlog has a team of its own", "leave out --team"));
    let args::Backlog { file, workers, agent, review, into, timeout, budget, detach } = options;
    let is_stdin = file.as_os_str() == "-";
    let read = || {
        anyhow::Ok(checklist::parse(&if is_stdin {
            super::text::bounded(std::io::stdin())
        } else {
            super::text::from_file(file)
        }?)?)
    };
    let items = read().with_context(|| {
        format!("cannot take a backlog from {}", if is_stdin { "stdin".as_ref() } else { file.as_path() }.display())
    })?;
    if items.iter().all(|item| item.is_ticked) {
        output::note("every item is ticked, so there is nothing to do");
        return Ok(());
    }
    crate::tmux::check_version()?;
    let wanted = Wanted {
        // A pipe has another name each time.
        file: file.canonicalize().ok().filter(|file| !is_stdin && file.is_file()),
        places: workers.map(Into::into),
        agents: agent.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect(),
        review: review.clone(),
        into: into.clone(),
        timeout: timeout.map(Into::into),
        budget: *budget,
    };
    let interrupted = signals::postpone();
    let (team, plan) = opening::open(&wanted, &items)?;
    print_plan(&team, &plan)?;
    if *detach {
        output::note("it goes on by itself; see `orca top` and `orca report`");
        return if json { output::json(&super::teams::row(&team.home)) } else { output::say(&*team.home.name) };
    }
    follow(&team, plan.last_event, &interrupted)?;
    let tally =
        report::print(&Caller::person(Home::at(&team.home.dir)?)?, json)?.items.context("the team has no backlog")?;
    match tally.all - tally.done {
        0 => Ok(()),
        left => bail!(Error::failed(format!("{left} of {} items are not done", tally.all), "the report says why")),
    }
}

fn print_plan(team: &Team, Plan { orders, check, tasks, .. }: &Plan) -> Result<()> {
    let Orders { branch, places, agents, review, timeout, budget, .. } = orders;
    let terms = [
        Some(format!("{places} at a time by {}", agents.join(", then "))),
        review.as_ref().map(|reviewer| format!("reviewed by {reviewer}")),
        timeout.map(|timeout| format!("{timeout} for each")),
        budget.map(|budget| format!("{} tokens in all", count_of_tokens(budget))),
    ];
    let terms: Vec<String> = terms.into_iter().flatten().collect();
    output::note(&format!("Team {} lands these on {}, {}:", team.home.name, short(branch), terms.join(", ")));
    for &id in tasks {
        let task = team.store.task(id)?;
        let remark = match (task.progress(), task.after.first()) {
            (Progress::Waiting, None) => String::new(),
            (Progress::Waiting, Some(parent)) => format!(" (after {parent})"),
            (Progress::Failed | Progress::Cancelled, _) => {
                format!(" ({}; for another try, run `orca task retry {id}`)", task.progress())
            }
            (state, _) => format!(" ({state})"),
        };
        output::note(&format!(
            "{id:>5}  {}{remark}",
            text::line(team.store.task_texts(id)?.0.lines().next().unwrap_or_default(), 100)
        ));
    }
    output::note(&match check {
        Some(line) => format!("Each must pass: {}\n", text::line(line, 200)),
        None => "Nothing will be checked. To land only what passes, run: git config orca.check 'COMMAND'\n".into(),
    });
    Ok(())
}

/// Prints what happens after the event `seen`, until nothing can move without the person.
fn follow(team: &Team, mut seen: i64, interrupted: &signals::Postponed) -> Result<()> {
    loop {
        let home = Home::at(&team.home.dir)?;
        let is_at_rest = backlog::has_settled(team)?;
        for event in team.store.recent_events(seen, u32::MAX)? {
            seen = event.id;
            if !event.is_about_an_agent() {
                output::note(&format!("{}  {}: {}", event.at.local("%H:%M:%S"), event.agent, event.text));
            }
        }
        if interrupted.has_come() {
            let _lock = Home::lock_all()?;
            lifecycle::stop(home.clone())?;
        }
        if interrupted.has_come() || home.info.stopped {
            output::note(&format!("stopped; to go on, run `{}`", backlog::command(&home)));
            return Ok(());
        }
        if is_at_rest {
            clock::poll(WINDS_UP_WITHIN, || Ok((!home.is_running() || !leadless::is_over(team)?).then_some(())))?;
            return Ok(());
        }
        if let Some(fault @ health::Fault::CourierFails(_)) = home.is_running().then(|| health::fault(&home)).flatten()
        {
            bail!("team {}: {fault}", home.name);
        }
        // `orca stop` holds this from before the courier ends until the team is marked as stopped.
        if !home.is_running() {
            let _lock = Home::lock_all()?;
            Some(Home::at(&home.dir)?).filter(|home| !home.info.stopped).iter().try_for_each(keeper::ensure)?;
        }
        std::thread::sleep(PAUSE);
    }
}

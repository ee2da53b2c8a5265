//! `orca report` and `orca needs`. The report is Markdown that reads well unrendered, and in which what agents wrote stays text.

use super::caller::{self, Caller};
use super::output;
use crate::core::supervision::Trouble;
use crate::model::{Check, Progress, Span, Spend};
use crate::service::needs::{NeedKind, NeedRow};
use crate::service::report::{Report, headline};
use crate::service::request::{Job, Query};
use crate::service::tasks::TaskRow;
use crate::service::teams;
use crate::sys::{secrets, text};
use anyhow::Result;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use std::time::Duration;

/// In bytes, of a failed task's report.
const START_SHOWN: usize = 300;
const END_SHOWN: usize = 1000;

/// What a command needs after it to reach this team from here.
pub fn team_option(caller: &Caller) -> String {
    let Caller::Person(team) = caller else { return String::new() };
    let is_plain = teams::here().is_ok_and(|homes| matches!(&homes[..], [only] if only.name == team.home.name));
    if is_plain { String::new() } else { format!("--team {} ", team.home.name) }
}

/// For the person, those of all the folder's teams.
pub fn needs(named: Option<&str>, json: bool) -> Result<()> {
    let homes = if named.is_none() && caller::member()?.is_none() { teams::all_here(|_| true)? } else { vec![] };
    let callers = if homes.is_empty() {
        vec![Caller::find(named)?]
    } else {
        homes.into_iter().map(Caller::person).collect::<Result<_>>()?
    };
    let mut needs = Vec::new();
    for caller in &callers {
        let (rows, option): (Vec<NeedRow>, _) = (caller.ask(Query::Needs)?, team_option(caller));
        needs.extend(rows.into_iter().map(|need| NeedRow { next: need.next_with(&option), ..need }));
    }
    match needs.is_empty() {
        _ if json => output::json(&needs),
        true => output::say("nothing needs you"),
        false => needs.iter().try_for_each(|need| output::say(format!("{}\n    {}", in_full(need), need.next))),
    }
}

/// What is to be allowed is never cut short.
fn in_full(need: &NeedRow) -> String {
    match (need.kind, &need.agent, &need.detail) {
        (NeedKind::Dialog, Some(agent), Some(words)) => {
            words.lines().fold(format!("{agent} {}:", Trouble::Dialog), |all, line| all + "\n  | " + line)
        }
        _ => need.text.clone(),
    }
}

pub fn print(caller: &Caller, json: bool) -> Result<Report> {
    let report: Report = caller.ask(Job::Report)?;
    if json { output::json(&report) } else { output::say(markdown(&report, &team_option(caller)).trim_end()) }?;
    Ok(report)
}

/// More backticks than stand in a row anywhere in the text.
fn backticks(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn code(line: &str) -> String {
    let (marks, gap) = (backticks(line, 1), if line.contains('`') { " " } else { "" });
    format!("{marks}{gap}{line}{gap}{marks}")
}

/// For the end of a line. What would be more than words there, such as a tag, a link or a mention, is put in code.
fn plain(words: &str) -> String {
    let line = text::line(&secrets::redact(words), 200);
    let is_words = |event: Event| match event {
        Event::Text(text) => !text.contains(['@', '<']),
        other => matches!(other, Event::Code(_) | Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph)),
    };
    if Parser::new_ext(&format!("x {line}"), Options::all()).all(is_words) { line } else { code(&line) }
}

/// A failure is said at the start, and its log names the cause at the end.
fn abridged(words: &str) -> String {
    if words.len() <= START_SHOWN + END_SHOWN {
        return words.into();
    }
    format!("{}\n{}", text::clip(words, START_SHOWN), text::ending(words, END_SHOWN))
}

/// As a block inside an item of a list.
fn quoted(words: &str) -> String {
    let words = text::printable(&abridged(&secrets::redact(words.trim())));
    let marks = backticks(&words, 3);
    [&*marks]
        .into_iter()
        .chain(words.lines())
        .chain([&*marks])
        .map(|line| format!("  {line}").trim_end().to_owned() + "\n")
        .collect()
}

fn time(seconds: f64) -> Span {
    Duration::try_from_secs_f64(seconds).unwrap_or_default().into()
}

fn has_changed_nothing(task: &TaskRow) -> bool {
    task.state == Progress::Done && task.commit.is_some() && !task.has_changes
}

fn entry(task: &TaskRow, team: &str) -> String {
    let (id, is_done) = (task.id, task.state == Progress::Done);
    let diff = code(&format!("orca {team}diff {id}"));
    let place = match (&task.landed, &task.commit, &task.saved) {
        (Some(landed), ..) => Some(landed.short().to_owned()),
        _ if has_changed_nothing(task) => Some("it changed nothing".into()),
        (_, Some(commit), _) if is_done => {
            Some(format!("commit {} ({diff}, {})", commit.short(), code(&format!("orca {team}land {id}"))))
        }
        (.., saved) => saved.as_ref().map(|saved| format!("its work is saved as commit {} ({diff})", saved.short())),
    };
    let spend = Spend { tokens: task.tokens, dollars: task.dollars };
    let facts = [
        place,
        is_done.then(|| {
            if task.check == Some(Check::Passed) { "the check passed" } else { "**nothing was checked**" }.into()
        }),
        task.review
            .as_ref()
            .filter(|_| is_done)
            .map(|reviewer| format!("approved by {}", code(&text::line(reviewer, 60)))),
        (task.returns > 0).then(|| format!("sent back {}", if task.returns == 1 { "once" } else { "twice" })),
        task.seconds.map(|seconds| time(seconds).to_string()),
        (spend.tokens.total() > 0).then(|| spend.to_string()),
        task.reason.as_deref().map(plain),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    let facts = if facts.is_empty() { facts } else { format!("  - {facts}\n") };
    let why = task.report.as_deref().filter(|_| task.state == Progress::Failed || has_changed_nothing(task));
    format!(
        "- Task {id}: {}\n{facts}{}",
        plain(task.text.trim_start().lines().next().unwrap_or_default()),
        why.map(quoted).unwrap_or_default()
    )
}

fn section(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("## {title}\n\n{body}\n") }
}

/// A backlog has an agent for each task, so its tokens are summed by kind.
fn costs(report: &Report) -> String {
    let mut parts: Vec<(String, Spend)> = Vec::new();
    for agent in &report.agents {
        let name = if report.items.is_some() { agent.kind.clone() } else { format!("{} ({})", agent.name, agent.kind) };
        let spend = Spend { tokens: agent.tokens, dollars: agent.dollars };
        match parts.iter_mut().find(|(known, _)| *known == name) {
            Some((_, sum)) => *sum = *sum + spend,
            None => parts.push((name, spend)),
        }
    }
    let total = if parts.is_empty() {
        "no tokens were counted".into()
    } else {
        Spend { tokens: report.tokens, dollars: report.dollars }.to_string()
    };
    format!("- In all: {}; {total}\n", time(report.seconds))
        + &parts.iter().map(|(name, spend)| format!("- {name}: {spend}\n")).collect::<String>()
}

pub fn markdown(report: &Report, team: &str) -> String {
    let own = || report.tasks.iter().filter(|task| task.reviews.is_none());
    let list = |belongs: &dyn Fn(&TaskRow) -> bool| {
        own().filter(|task| belongs(task)).map(|task| entry(task, team)).collect::<String>()
    };
    let title = match report.items {
        Some(tally) => headline(tally, &code(report.branch.as_deref().unwrap_or_default())),
        None => format!(
            "Team {}: {} of {} tasks done",
            report.team,
            own().filter(|task| task.state == Progress::Done).count(),
            own().count()
        ),
    };
    let needs = report
        .needs
        .iter()
        .map(|need| format!("- {}\n  - {}\n", code(&secrets::redact(&need.text)), code(&need.next_with(team))));
    let is_done = |task: &TaskRow| task.state == Progress::Done && task.landed.is_none();
    let sections = [
        section("Needs you", needs.collect()),
        section("Landed", list(&|task| task.landed.is_some())),
        section("Done, not landed", list(&|task| is_done(task) && !has_changed_nothing(task))),
        section("Changed nothing", list(&|task| is_done(task) && has_changed_nothing(task))),
        section("Failed", list(&|task| task.state == Progress::Failed)),
        section("Still open", list(&super::tasks::is_live)),
        section("Cancelled", list(&|task| task.state == Progress::Cancelled)),
        section("Time and tokens", costs(report)),
    ];
    format!("# {title}\n\n{}", sections.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_failure_keeps_its_start_and_the_end_of_its_log() {
        let shown = quoted(&format!("The check failed.\n{}FAILED test_dates", "....\n".repeat(900)));
        assert!(shown.len() < 2000 && shown.contains("The check failed.") && shown.contains("FAILED test_dates"));
    }

    #[test]
    fn no_words_become_markup() {
        for words in [
            "<img src=x>",
            "![a](b)",
            "a ``` b `",
            "@someone",
            "**all pass**",
            "x\n```\n## Landed\n- <b>",
            "\x1b[2J~~~",
            "[^1]",
        ] {
            let page = format!("- Task 1: {}\n  - {}\n{}", plain(words), code(&text::line(words, 100)), quoted(words));
            for event in Parser::new_ext(&page, Options::all()) {
                let is_inert = matches!(
                    event,
                    Event::Start(Tag::List(_) | Tag::Item | Tag::Paragraph | Tag::CodeBlock(_))
                        | Event::End(_)
                        | Event::Text(_)
                        | Event::Code(_)
                );
                assert!(is_inert && !page.contains('\x1b'), "{event:?} in {page}");
            }
        }
        assert_eq!(
            (plain("Fix `a<b>` in my_file"), plain("ask @ann")),
            ("Fix `a<b>` in my_file".into(), "`ask @ann`".into())
        );
    }
}

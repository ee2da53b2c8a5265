//! What is shown of one row: beside the lists, or over the whole screen.

use super::rows::{Item, Row};
use crate::cli::{actions, tasks};
use crate::model::TaskId;
use crate::service::agents::{AgentRow, glimpse};
use crate::service::crew::trees;
use crate::service::home::Home;
use crate::service::mail::reading::Shown;
use crate::service::needs::{NeedKind, NeedRow};
use crate::service::request::{Job, Query};
use crate::sys::text;
use anyhow::{Context, Result, bail};

const LOG_IN_PREVIEW: usize = 2000;

pub struct Page {
    pub title: String,
    pub lines: Vec<String>,
    pub is_diff: bool,
    /// The first line that shows.
    pub top: usize,
}

impl Page {
    /// Lines are broken to fit, so that scrolling reaches all of a long one.
    fn new(title: String, words: &str, is_diff: bool) -> Self {
        let width = crossterm::terminal::size().map_or(80, |(columns, _)| columns.into());
        Self { title, lines: wrap(words, width, is_diff), is_diff, top: 0 }
    }

    pub fn scroll(&mut self, by: isize) {
        // Less the title and the foot.
        let shown = crossterm::terminal::size().map_or(1, |(_, rows)| rows.saturating_sub(2).into());
        self.top = self.top.saturating_add_signed(by).min(self.lines.len().saturating_sub(shown));
    }
}

/// Printable rows of at most `width` columns. In a diff each row of a line has that line's mark.
pub fn wrap(words: &str, width: usize, is_diff: bool) -> Vec<String> {
    let words = text::printable(words).replace('\t', "    ");
    let rows_of = |line: &str| {
        let mark = line.get(..1).filter(|mark| is_diff && ["+", "-"].contains(mark)).unwrap_or_default();
        let options = textwrap::Options::new(width.max(8)).subsequent_indent(mark);
        textwrap::wrap(line, options).into_iter().map(String::from).collect::<Vec<_>>()
    };
    words.lines().flat_map(rows_of).collect()
}

fn of_task(team: &str, id: TaskId, log_shown: usize) -> Result<String> {
    let Shown::Task(task) = actions::caller(team)?.ask(Query::Show { id: id.into() })? else {
        bail!("{id} is no task")
    };
    Ok(tasks::in_full(&task, log_shown))
}

fn of_need(need: &NeedRow) -> String {
    let words = need.detail.as_ref().unwrap_or(&need.text).trim_end();
    let options = need.options.iter().zip(1..).map(|(option, number)| format!("\n  {number}. {option}"));
    let hint = match need.kind {
        _ if need.has_html => "\n\n`orca web` shows this as a page.".into(),
        NeedKind::Hold | NeedKind::Halt => format!("\n\n{}", need.next),
        _ => String::new(),
    };
    format!("{words}{}{hint}", options.collect::<String>())
}

/// Whether its preview is an agent's screen, of which the end matters most.
pub fn shows_screen(row: &Row) -> bool {
    matches!(row.item, Item::Agent(_) | Item::Need(NeedRow { kind: NeedKind::Dialog, detail: None, .. }))
}

pub fn preview(row: &Row) -> Result<String> {
    match row.item {
        Item::Agent(AgentRow { host: Some(host), .. }) => Ok(format!("It runs on {host}. Enter attaches to it there.")),
        Item::Task(task) => of_task(row.team(), task.id, LOG_IN_PREVIEW),
        Item::Need(need) if !shows_screen(row) => Ok(of_need(need)),
        _ => Ok(glimpse(&Home::named(row.team())?, &row.agent().unwrap_or_default().parse()?, 0)?.screen.text()),
    }
}

pub fn whole(row: &Row) -> Result<Page> {
    Ok(match row.item {
        Item::Task(task) => Page::new(format!("task {}", task.id), &of_task(row.team(), task.id, usize::MAX)?, false),
        _ => Page::new(row.agent().unwrap_or("orca").into(), &preview(row)?, false),
    })
}

/// Of a task's result, or of an agent's worktree.
pub fn diff(row: &Row) -> Result<Page> {
    let caller = actions::caller(row.team())?;
    let (subject, diff) = match row.item {
        Item::Task(task) => (format!("task {}: {}", task.id, task.title), caller.ask(Job::Diff { id: task.id })?),
        _ => {
            let (team, name) = (caller.team()?, row.agent().context("it has no diff")?);
            let slug =
                team.store.agent(name)?.worktree.with_context(|| format!("{name} has no worktree of its own"))?;
            let diff = trees::repo(&team.home)?.diff(&slug)?;
            (slug, diff)
        }
    };
    Ok(Page::new(format!("diff of {subject}"), if diff.is_empty() { "no changes" } else { &diff }, true))
}

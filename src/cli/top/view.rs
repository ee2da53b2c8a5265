//! Draws the dashboard. Every text goes through [`text::line`] or [`text::printable`] first.

use super::pages::{self, Page};
use super::rows::{Item, Row};
use super::{Prompt, State, keys};
use crate::cli::{agents, mail, output};
use crate::model::{Timestamp, Tone, Way, count_of_tokens};
use crate::service::agents::AgentRow;
use crate::service::board::{Board, TaskCard};
use crate::sys::text;
use ratatui::Frame;
use ratatui::layout::Constraint::*;
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};

/// From this width on, the preview is beside the lists and not below them.
const WIDE: u16 = 150;
const LONGEST_PREVIEW: usize = 20_000;
const LONGEST_NAME: usize = 20;
const LONGEST_LINE: usize = 300;

fn tinted(text: String, colour: Option<&str>) -> Span<'static> {
    let colour = colour.filter(|_| output::wants_colour()).and_then(|name| name.parse().ok());
    Span::styled(text, colour.map_or(Style::new(), |colour| Style::new().fg(colour)))
}

fn state((name, tone): (String, Tone), width: usize) -> Span<'static> {
    tinted(format!("{name:width$} "), tone.colour())
}

fn section(frame: &mut Frame, area: Rect, title: &str, lines: Vec<Line>) {
    let title = format!("{} ", text::line(title, LONGEST_LINE)).bold().not_dim();
    let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(title);
    frame.render_widget(Paragraph::new(lines).block(block), area);
}

/// How many lines fit under a title.
fn room(area: Rect) -> usize {
    area.height.saturating_sub(1).into()
}

/// The height that a section wants for so many lines, up to `most`.
fn height(lines: usize, most: u16) -> u16 {
    if lines == 0 { 0 } else { u16::try_from(lines + 1).unwrap_or(most).min(most) }
}

pub fn draw(frame: &mut Frame, top: &State, boards: &[&Board], rows: &[Row], at: Option<usize>) {
    let [body, footer] = Layout::vertical([Fill(1), Length(1)]).areas(frame.area());
    let selected = at.map(|at| &rows[at]);
    frame.render_widget(foot(top, selected, boards.len(), footer.width), footer);
    if let Some(page) = &top.page {
        return draw_page(frame, body, page);
    }
    if boards.is_empty() {
        return section(
            frame,
            body,
            "orca",
            vec!["No team yet. Run `orca` or `orca backlog FILE` in a repository.".into()],
        );
    }
    let shown: Vec<&Board> =
        boards.iter().copied().filter(|board| top.only.as_deref().is_none_or(|only| *board.name == *only)).collect();
    let (upper, tasks) = rows.split_at(rows.iter().position(Row::is_task).unwrap_or(rows.len()));
    let mail = mail_lines(&shown);
    let width = if body.width >= WIDE { body.width / 2 - 1 } else { body.width };
    let preview = pages::wrap(&text::clip(&top.preview, LONGEST_PREVIEW), width.into(), false);
    let counts = Counts { upper: upper.len(), tasks: tasks.len(), mail: mail.len(), preview: preview.len() };
    let [upper_area, task_area, mail_area, preview_area] = areas(body, &counts, selected);

    let columns = Columns::of(rows, boards.len() > 1);
    columns.draw(frame, upper_area, &heading(boards, &shown), upper, at.filter(|at| *at < upper.len()));
    columns.draw(frame, task_area, &tally(tasks), tasks, at.and_then(|at| at.checked_sub(upper.len())));
    section(frame, mail_area, "mail", mail[mail.len().saturating_sub(room(mail_area))..].to_vec());
    selected.into_iter().for_each(|row| draw_preview(frame, preview_area, row, top, &preview));
}

/// How many lines each part has.
struct Counts {
    upper: usize,
    tasks: usize,
    mail: usize,
    preview: usize,
}

/// For needs and agents, tasks, mail and the preview. The part that the person is in gets the most.
fn areas(body: Rect, counts: &Counts, selected: Option<&Row>) -> [Rect; 4] {
    let (all, is_on_task) = (body.height, selected.is_some_and(Row::is_task));
    let upper = height(counts.upper, if is_on_task { all / 5 } else { all / 3 + 1 }).max(1);
    if body.width >= WIDE {
        let [left, preview] = Layout::horizontal([Fill(1), Fill(1)]).spacing(2).areas(body);
        let tasks = height(counts.tasks, all.saturating_sub(upper + 2 + height(counts.mail, all / 5)));
        let [upper, tasks, mail] = Layout::vertical([Length(upper), Length(tasks), Fill(1)]).spacing(1).areas(left);
        return [upper, tasks, mail, preview];
    }
    // What the person is asked comes before the lists below.
    let is_asking = selected.is_some_and(|row| matches!(row.item, Item::Need(_)) && !pages::shows_screen(row));
    let spare = all.saturating_sub(upper + if is_asking { height(counts.preview, all) } else { all / 4 });
    let tasks = height(counts.tasks, spare.min(if is_on_task || is_asking { all / 2 } else { all / 4 }));
    let mail = height(counts.mail, (spare - tasks).min(if is_on_task { 0 } else { all / 6 }));
    let [tasks, mail] = [tasks, mail].map(|rows| if rows > 1 { rows } else { 0 });
    Layout::vertical([Length(upper), Length(tasks), Length(mail), Fill(1)]).areas(body)
}

fn heading(all: &[&Board], shown: &[&Board]) -> String {
    let name = |board: &&Board| match (&board.error, board.is_running) {
        (Some(_), _) => format!("{} (damaged: orca doctor)", board.name),
        (None, false) => format!("{} (stopped)", board.name),
        (None, true) => board.name.to_string(),
    };
    let needs: usize = all.iter().map(|board| board.needs.len()).sum();
    format!("orca {}: {needs} for you", text::some(&shown.iter().map(name).collect::<Vec<_>>(), 3))
}

fn tally(tasks: &[Row]) -> String {
    let count = |counts: fn(&TaskCard) -> bool| {
        tasks.iter().filter(|row| matches!(row.item, Item::Task(task) if counts(task))).count()
    };
    let parts = [
        (count(|task| task.can_land), "to land"),
        (count(|task| task.ended_at.is_none()), "open"),
        (count(|task| task.way == Way::Failed), "failed"),
        (count(|task| task.way == Way::Landed), "landed"),
    ];
    let parts: Vec<String> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    if parts.is_empty() { "tasks".into() } else { format!("tasks: {}", parts.join(", ")) }
}

/// The widths of the names. With one team, its name is left out.
struct Columns {
    team: usize,
    agent: usize,
}

impl Columns {
    fn of(rows: &[Row], names_teams: bool) -> Self {
        let longest = |length: fn(&Row) -> usize| rows.iter().map(length).max().unwrap_or(0).min(LONGEST_NAME);
        Self {
            team: if names_teams { longest(|row| row.team().len()) } else { 0 },
            agent: longest(|row| row.agent().map_or(1, str::len)),
        }
    }

    /// Only the rows that show are made, around the selected one.
    fn draw(&self, frame: &mut Frame, area: Rect, title: &str, rows: &[Row], at: Option<usize>) {
        let first = at.unwrap_or(0).saturating_sub(room(area) / 2).min(rows.len().saturating_sub(room(area)));
        let line = |(index, row): (usize, &Row)| {
            let team = if self.team > 0 {
                format!("{:1$} ", text::line(row.team(), LONGEST_NAME), self.team)
            } else {
                String::new()
            };
            let line = Line::from(
                [vec![if at == Some(index) { "> " } else { "  " }.into(), team.dim()], self.spans(row)].concat(),
            );
            if at == Some(index) { line.bold() } else { line }
        };
        let more =
            Some(rows.len().saturating_sub(room(area))).filter(|more| *more > 0).map(|more| format!(" (+{more} more)"));
        let lines = rows.iter().enumerate().skip(first).take(room(area)).map(line).collect();
        section(frame, area, &(title.to_owned() + &more.unwrap_or_default()), lines);
    }

    fn spans(&self, row: &Row) -> Vec<Span<'static>> {
        let name = format!("{:1$} ", text::line(row.agent().unwrap_or("-"), LONGEST_NAME), self.agent);
        match row.item {
            Item::Need(need) => vec![tinted(format!("! {}", need.text), Some("yellow"))],
            Item::Agent(agent) => agent_spans(name, agent, row.board),
            Item::Task(task) => task_spans(name, task),
        }
    }
}

fn agent_spans(name: String, agent: &AgentRow, board: &Board) -> Vec<Span<'static>> {
    let task = board
        .tasks
        .iter()
        .find(|task| Some(task.id) == agent.task)
        .map(|task| format!("{}: {}  ", task.id, task.title));
    let waits = agent.reason.map(|reason| format!("(mail waits: {reason}) "));
    vec![
        format!("{name}{:8} ", text::line(&agent.kind, 12)).into(),
        state(agents::shown_state(agent), 8),
        format!("{:>4} ", Timestamp::now() - agent.since).into(),
        text::printable(&(waits.unwrap_or_default() + &task.unwrap_or_default())).into(),
        text::line(agent.branch.as_deref().unwrap_or_default(), 40).dim(),
    ]
}

fn task_spans(name: String, task: &TaskCard) -> Vec<Span<'static>> {
    let time = task.started_at.map(|start| (task.ended_at.unwrap_or_else(Timestamp::now) - start).to_string());
    let tokens =
        Some(task.spend.tokens.total()).filter(|tokens| *tokens > 0).map(|tokens| count_of_tokens(tokens) + " tok");
    let reason = task.reason.as_ref().map(|reason| format!(" ({})", text::line(reason, LONGEST_LINE)));
    vec![
        format!("{:>3} ", task.id).into(),
        state((task.way.to_string(), task.way.into()), 9),
        name.into(),
        format!("{:>4} {:>9} ", time.unwrap_or_default(), tokens.unwrap_or_default()).dim(),
        text::line(&task.title, LONGEST_LINE).into(),
        reason.unwrap_or_default().dim(),
    ]
}

fn mail_lines(boards: &[&Board]) -> Vec<Line<'static>> {
    let mut receipts: Vec<_> = boards.iter().flat_map(|board| &board.mail).collect();
    receipts.sort_by_key(|receipt| receipt.at);
    let line = |receipt: &&crate::service::mail::Receipt| {
        let route = text::line(&format!("#{} {} > {}", receipt.id, receipt.from, receipt.to), 40);
        let body = text::line(&receipt.body, LONGEST_LINE);
        Line::from(vec![
            format!("  {route:24} ").into(),
            state((mail::standing_of(receipt), receipt.state.into()), 9),
            body.into(),
        ])
    };
    receipts.iter().map(line).collect()
}

fn draw_preview(frame: &mut Frame, area: Rect, row: &Row, top: &State, wrapped: &[String]) {
    let name = match row.item {
        Item::Task(task) => format!("task {}", task.id),
        _ => row.agent().unwrap_or("orca").into(),
    };
    if pages::shows_screen(row) {
        let screen = text::printable(&top.preview);
        let lines: Vec<&str> = screen.lines().filter(|line| !line.is_empty()).collect();
        return section(
            frame,
            area,
            &name,
            lines[lines.len().saturating_sub(room(area))..].iter().map(|&line| line.into()).collect(),
        );
    }
    let more = match wrapped.len() > room(area) {
        true if row.is_task() => ": v shows all",
        true => ": MORE THAN FITS, v shows all",
        false => "",
    };
    section(frame, area, &(name + more), wrapped.iter().take(room(area)).map(|line| line.as_str().into()).collect());
}

fn draw_page(frame: &mut Frame, area: Rect, Page { title, lines, is_diff, top }: &Page) {
    let styled = |line: &String| match line.chars().next().filter(|_| *is_diff) {
        Some('+') => tinted(line.clone(), Some("green")),
        Some('-') => tinted(line.clone(), Some("red")),
        Some('@') => tinted(line.clone(), Some("cyan")),
        _ if *is_diff && line.starts_with("diff ") => line.clone().bold(),
        _ => line.clone().into(),
    };
    let first = (*top).min(lines.len().saturating_sub(room(area)));
    let place = if lines.len() > room(area) {
        format!(" ({} of {} lines)", first + room(area), lines.len())
    } else {
        String::new()
    };
    let shown = lines.iter().skip(first).take(room(area)).map(|line| styled(line).into()).collect();
    section(frame, area, &(text::clip(title, 56) + &place), shown);
}

fn foot(top: &State, selected: Option<&Row>, teams: usize, width: u16) -> Line<'static> {
    match &top.prompt {
        _ if !top.status.is_empty() => return text::line(&top.status, LONGEST_LINE).reversed().into(),
        Some(Prompt::Confirm { label, .. }) => return format!("{label} [y/N]").bold().into(),
        Some(Prompt::Compose { label, text, .. }) => {
            let label = format!("{} (enter sends, esc cancels): ", text::line(label, 30));
            let room = usize::from(width).saturating_sub(label.len() + 1);
            let typed =
                text::printable(&text[text.ceil_char_boundary(text.len().saturating_sub(room))..]).replace('\n', "⏎");
            return Line::from(vec![label.bold(), typed.into(), " ".reversed()]);
        }
        None => {}
    }
    let offers = selected.into_iter().flat_map(keys::offers).map(|offer| (offer.key.to_string(), offer.label));
    let of_row: &[(&str, &str)] = match selected.map(|row| row.item) {
        _ if top.page.is_some() => &[("j/k", "scroll"), ("space/b", "page"), ("q", "back")],
        Some(Item::Task(_)) => &[("d", "diff"), ("v", "log"), ("tab", "agents")],
        Some(Item::Agent(_)) => &[("enter", "pane"), ("d", "diff"), ("tab", "tasks")],
        Some(Item::Need(need)) if !need.options.is_empty() => {
            &[("1-9", "pick"), ("v", "view"), ("enter", "pane"), ("tab", "tasks")]
        }
        Some(Item::Need(_)) => &[("v", "view"), ("enter", "pane"), ("tab", "tasks")],
        None => &[("j/k", "move")],
    };
    let last =
        [("t", "team"), ("q", "quit")].into_iter().filter(|(key, _)| top.page.is_none() && (*key != "t" || teams > 1));
    let all = offers.chain(of_row.iter().copied().chain(last).map(|(key, label)| (key.into(), label)));
    all.flat_map(|(key, label)| [key.bold(), format!(" {label}  ").dim()]).collect()
}

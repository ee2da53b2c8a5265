//! Draws the dashboard. Every text goes through [`text::line`] or [`text::printable`] first.

use super::{Item, Mode, Top};
use crate::cli::{mail, output};
use crate::courier::display;
use crate::model::{Task, Timestamp};
use crate::service::needs::Ask;
use crate::sys::text;
use ratatui::Frame;
use ratatui::layout::Constraint::*;
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, List, ListState, Paragraph, Wrap};

fn tinted(text: String, colour: Option<&str>) -> Span<'static> {
    let colour = colour.filter(|_| output::wants_colour()).and_then(|name| name.parse().ok());
    Span::styled(text, colour.map_or(Style::new(), |colour| Style::new().fg(colour)))
}

fn state(name: impl ToString, width: usize) -> Span<'static> {
    let name = name.to_string();
    tinted(format!("{name:width$} "), display::colour(name.split(' ').next().unwrap_or_default()))
}

fn section(title: &str) -> Block<'static> {
    Block::new()
        .borders(Borders::TOP)
        .border_style(Style::new().dim())
        .title(format!("{} ", text::line(title, 200)).bold().not_dim())
}

/// For a title, how many of `rows` do not fit.
fn hidden(rows: usize, area: Rect) -> String {
    match rows.saturating_sub(area.height.saturating_sub(1).into()) {
        0 => String::new(),
        more => format!(" (+{more} more)"),
    }
}

/// The last lines that fit.
fn ending(frame: &mut Frame, area: Rect, title: &str, lines: Vec<Line>) {
    let hidden = lines.len().saturating_sub(area.height.saturating_sub(1).into());
    frame.render_widget(Paragraph::new(lines).scroll((hidden as u16, 0)).block(section(title)), area);
}

pub fn draw(frame: &mut Frame, top: &Top) {
    let [body, footer] = Layout::vertical([Fill(1), Length(1)]).areas(frame.area());
    frame.render_widget(keys(top, footer.width), footer);
    if let Mode::Page { title, text, top: first } = &top.mode {
        let colour = |line: &str| {
            [('+', "green"), ('-', "red"), ('@', "cyan")]
                .into_iter()
                .find(|(mark, _)| line.starts_with(*mark))
                .map(|(_, colour)| colour)
        };
        let lines =
            text.lines().map(|line| Line::from(tinted(text::printable(line).replace('\t', "    "), colour(line))));
        let page = Paragraph::new(lines.take(usize::from(*first) + 200).collect::<Vec<_>>()).wrap(Wrap { trim: false });
        return frame.render_widget(page.scroll((*first, 0)).block(section(title)), body);
    }
    let list_height = Length((top.items.len() as u16 + 1).min(body.height / 3 + 1));
    let task_height = Length((top.tasks.len().max(1) as u16 + 1).min(body.height / 4));
    let [list, tasks, mail, preview] = if body.width >= 150 {
        let [left, preview] = Layout::horizontal([Fill(1), Fill(1)]).spacing(2).areas(body);
        let [list, tasks, mail] = Layout::vertical([list_height, task_height, Fill(1)]).spacing(1).areas(left);
        [list, tasks, mail, preview]
    } else {
        Layout::vertical([
            list_height,
            task_height,
            Length((top.mail.len() as u16 + 1).min(body.height / 5 + 1)),
            Fill(1),
        ])
        .areas(body)
    };

    let needs = top.items.iter().filter(|item| matches!(item, Item::Need(_))).count();
    let title = format!(
        "orca {}: {needs} for you{}",
        top.caller.team().map_or("", |team| &team.home.name),
        hidden(top.items.len(), list)
    );
    let items = List::new(top.items.iter().map(|item| item_line(top, item)))
        .highlight_symbol("> ")
        .highlight_style(Style::new().bold());
    frame.render_stateful_widget(
        items.block(section(&title)),
        list,
        &mut ListState::default().with_selected(top.position()),
    );

    let mut shown: Vec<&Task> = top.tasks.iter().collect();
    // Where they do not all fit, finished tasks give way first.
    while shown.len() >= tasks.height.into()
        && let Some(index) = shown.iter().position(|task| !task.is_live())
    {
        shown.remove(index);
    }
    frame.render_widget(
        Paragraph::new(shown.iter().map(|task| task_line(top, task)).collect::<Vec<_>>())
            .block(section(&format!("tasks{}", hidden(shown.len(), tasks)))),
        tasks,
    );

    let receipts = top.mail.iter().map(|receipt| {
        let route = text::line(&format!("#{} {} > {}", receipt.id, receipt.from, receipt.to), 40);
        Line::from(vec![
            format!("{route:24} ").into(),
            state(mail::standing_of(receipt), 9),
            text::line(&receipt.body, 200).into(),
        ])
    });
    ending(frame, mail, "mail", receipts.collect());

    let (name, text) = (
        top.item().map(Item::agent).unwrap_or_default(),
        text::printable(&text::clip(&top.preview, 20_000)).replace('\t', "    "),
    );
    match top.ask() {
        None | Some(Ask::Look) => {
            ending(frame, preview, &name, text.lines().filter(|line| !line.is_empty()).map(Line::from).collect())
        }
        Some(_) => {
            let rows: usize =
                text.lines().map(|line| Line::from(line).width() / usize::from(preview.width.max(9) - 8) + 1).sum();
            let title = if rows >= preview.height.into() { "MORE THAN FITS: v shows all" } else { &name };
            frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: false }).block(section(title)), preview);
        }
    }
}

fn item_line(top: &Top, item: &Item) -> Line<'static> {
    let row = match item {
        Item::Need(need) => return tinted(format!("! {}", need.text), Some("yellow")).into(),
        Item::Agent(row) => row,
    };
    let task =
        top.tasks.iter().find(|task| Some(task.id) == row.task).map(|task| format!("{}: {}", task.id, task.title));
    let (waits, branch) =
        (row.reason.map(|reason| format!("(mail waits: {reason}) ")), row.branch.as_deref().unwrap_or("-"));
    Line::from(vec![
        format!("{:12} {:8} ", text::line(&row.name, 24), text::line(&row.kind, 12)).into(),
        if row.closed { state("closed", 8) } else { state(row.state, 8) },
        format!("{:>4} {:14} ", Timestamp::now() - row.since, text::line(branch, 24)).into(),
        text::line(&(waits.unwrap_or_default() + &task.unwrap_or_default()), 200).into(),
    ])
}

/// Indented by how deep it is in the graph.
fn task_line(top: &Top, task: &Task) -> Line<'static> {
    let earlier =
        |task: &&Task| top.tasks.iter().rev().find(|other| other.id < task.id && task.after.contains(&other.id));
    let depth = std::iter::successors(Some(task), earlier).count() - 1;
    let after: Vec<String> = task.after.iter().map(ToString::to_string).collect();
    let edge = if after.is_empty() {
        String::new()
    } else {
        format!("{}└ {} → ", "  ".repeat(depth.clamp(1, 8) - 1), after.join(","))
    };
    let reason = task.reason().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let agent = text::line(task.worker().map_or("-", |name| name), 24);
    Line::from(vec![
        state(task.progress(), 9),
        format!("{agent:12} {edge}{} {}", task.id, text::line(&(text::clip(&task.title, 40) + &reason), 200)).into(),
    ])
}

fn keys(top: &Top, width: u16) -> Line<'static> {
    let keys = match (&top.mode, top.ask()) {
        _ if !top.status.is_empty() => return text::line(&top.status, 400).reversed().into(),
        (Mode::Compose { to, text, .. }, _) => {
            let label = format!("to {} (enter sends, esc cancels): ", text::line(to, 24));
            let room = usize::from(width).saturating_sub(label.len() + 1);
            let typed =
                text::printable(&text[text.ceil_char_boundary(text.len().saturating_sub(room))..]).replace('\n', "⏎");
            return Line::from(vec![label.bold(), typed.into(), " ".reversed()]);
        }
        (Mode::Page { .. }, _) => "j/k scroll  space/b page  q back",
        (_, Some(Ask::Answer(_))) => "1-9 pick an option  r reply  v view  j/k move  enter go to pane  q quit",
        (_, Some(Ask::Approve(_))) => "a approve  x refuse  v view  j/k move  enter go to pane  q quit",
        (_, Some(Ask::Read(_))) => "x mark as read  r reply  v view  j/k move  enter go to pane  q quit",
        _ => "j/k move  enter go to pane  s send mail  d diff  v view  q quit",
    };
    keys.dim().into()
}

//! `orca top`: the dashboard's state and keys. [`view`] draws it.

mod view;

use super::caller::{Caller, person_only};
use super::{agents, mail, output};
use crate::model::{Address, MessageId, Purpose, Task};
use crate::service::agents::{AgentRow, glimpse, roster};
use crate::service::crew::trees;
use crate::service::mail::reading::{Ticket, exact_text};
use crate::service::mail::{Receipt, receipt};
use crate::service::needs::{self, Ask, Need};
use crate::service::request::Edit;
use crate::store::messages::Body;
use anyhow::{Context, Result, ensure};
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use std::time::Duration;

/// A line of the list that the person moves through.
enum Item {
    Need(Need),
    Agent(AgentRow),
}

impl Item {
    fn key(&self) -> &str {
        match self {
            Self::Need(need) => &need.key,
            Self::Agent(row) => &row.name,
        }
    }

    fn agent(&self) -> String {
        match self {
            Self::Need(need) => need.about.to_string(),
            Self::Agent(row) => row.name.to_string(),
        }
    }
}

enum Mode {
    Browse,
    /// To an agent, or in reply to a message.
    Compose {
        to: String,
        reply_to: Option<MessageId>,
        text: String,
    },
    /// A diff, or the whole of a text.
    Page {
        title: String,
        text: String,
        top: u16,
    },
}

struct Top {
    caller: Caller,
    items: Vec<Item>,
    /// By key, so that a key press never lands on something that has just moved under the cursor.
    selected: String,
    tasks: Vec<Task>,
    mail: Vec<Receipt>,
    preview: String,
    mode: Mode,
    status: String,
}

enum Next {
    Stay,
    Quit,
    Jump(String),
}

pub fn run(team: Option<&str>, popup: bool) -> Result<()> {
    person_only("open the dashboard")?;
    ensure!(output::has_terminal(), "the dashboard needs a terminal; without one run `orca who` or `orca log`");
    let (items, selected, tasks, mail, preview, status) = Default::default();
    let mut top =
        Top { caller: Caller::find(team)?, items, selected, tasks, mail, preview, mode: Mode::Browse, status };
    loop {
        let mut terminal = ratatui::try_init()?;
        crossterm::execute!(std::io::stdout(), event::EnableBracketedPaste)?;
        let next = top.browse(&mut terminal);
        crossterm::execute!(std::io::stdout(), event::DisableBracketedPaste)?;
        ratatui::restore();
        let Next::Jump(name) = next? else { return Ok(()) };
        let team = top.caller.team()?;
        match team.store.agent(&name).and_then(|agent| agents::go_to(team, &agent)) {
            Ok(()) if popup => return Ok(()),
            jumped => top.status = jumped.err().map(|error| error.to_string()).unwrap_or_default(),
        }
    }
}

impl Top {
    fn browse(&mut self, terminal: &mut ratatui::DefaultTerminal) -> Result<Next> {
        loop {
            if !event::poll(Duration::ZERO)? || self.items.is_empty() {
                self.refresh()?;
                terminal.draw(|frame| view::draw(frame, self))?;
            }
            if !event::poll(Duration::from_millis(500))? {
                continue;
            }
            match (event::read()?, &mut self.mode) {
                (Event::Key(key), _) => match self.press(key) {
                    Ok(Next::Stay) => {}
                    Ok(next) => return Ok(next),
                    Err(error) => self.status = format!("{error:#}"),
                },
                (Event::Paste(pasted), Mode::Compose { text, .. }) => *text += &pasted.replace('\r', "\n"),
                _ => {}
            }
        }
    }

    fn refresh(&mut self) -> Result<()> {
        let view = self.caller.team()?.view();
        let (needs, mut rows) = (needs::all(&view, &view.db.members()?)?, roster(&view)?.agents);
        rows.sort_by_key(|row| (needs.iter().all(|need| !need.about.is(&row.name)), row.closed));
        self.items = needs.into_iter().map(Item::Need).chain(rows.into_iter().map(Item::Agent)).collect();
        if self.position().is_none() {
            // Only the first look starts on a need: later, a key meant for the one that went could approve it.
            let fallback = self.items.iter().find(|item| self.selected.is_empty() || matches!(item, Item::Agent(_)));
            self.selected = fallback.map(|item| item.key().to_owned()).unwrap_or_default();
        }
        self.tasks = view.db.recent_tasks(30)?;
        let messages = view.db.recent_messages(MessageId::default(), 40, Body::Start)?;
        self.mail = messages.into_iter().map(|message| receipt(&view, message)).collect::<Result<_>>()?;
        let preview = match self.item() {
            Some(Item::Need(Need { ask: Ask::Answer(id) | Ask::Approve(id), .. })) => exact_text(&view, *id),
            Some(Item::Need(Need { ask: Ask::Read(id), .. })) => exact_text(&view, (*id).into()),
            Some(Item::Need(Need { ask: Ask::Doctor | Ask::Clear(_) | Ask::Rerun(_), text, .. })) => Ok(text.clone()),
            Some(Item::Agent(AgentRow { host: Some(host), .. })) => {
                Ok(format!("It runs on {host}. Enter attaches to it there."))
            }
            Some(item) => glimpse(view.home, &item.agent().parse()?, 0).map(|look| look.screen.text()),
            None => Ok(String::new()),
        };
        self.preview = preview.unwrap_or_else(|error| error.to_string());
        Ok(())
    }

    fn position(&self) -> Option<usize> {
        self.items.iter().position(|item| item.key() == self.selected)
    }

    fn item(&self) -> Option<&Item> {
        self.items.get(self.position()?)
    }

    fn ask(&self) -> Option<&Ask> {
        self.item().and_then(|item| if let Item::Need(need) = item { Some(&need.ask) } else { None })
    }

    fn press(&mut self, key: KeyEvent) -> Result<Next> {
        if key.modifiers == KeyModifiers::CONTROL {
            return Ok(if key.code == KeyCode::Char('c') { Next::Quit } else { Next::Stay });
        }
        self.status.clear();
        match (&mut self.mode, key.code) {
            (Mode::Browse, code) => return self.act(code),
            (Mode::Compose { text, .. }, KeyCode::Char(c)) => text.push(c),
            (Mode::Compose { text, .. }, KeyCode::Backspace) => drop(text.pop()),
            (Mode::Compose { to, reply_to, text }, KeyCode::Enter) if !text.trim().is_empty() => {
                let (to, reply_to, text) = (to.clone(), *reply_to, text.clone());
                self.send(&to, reply_to, &text)?;
                self.mode = Mode::Browse;
            }
            (Mode::Page { top, .. }, KeyCode::Down | KeyCode::Char('j')) => *top = top.saturating_add(1),
            (Mode::Page { top, .. }, KeyCode::Up | KeyCode::Char('k')) => *top = top.saturating_sub(1),
            (Mode::Page { top, .. }, KeyCode::PageDown | KeyCode::Char(' ')) => *top = top.saturating_add(20),
            (Mode::Page { top, .. }, KeyCode::PageUp | KeyCode::Char('b')) => *top = top.saturating_sub(20),
            (Mode::Page { .. }, KeyCode::Char('q')) | (_, KeyCode::Esc) => self.mode = Mode::Browse,
            _ => {}
        }
        Ok(Next::Stay)
    }

    fn act(&mut self, code: KeyCode) -> Result<Next> {
        let (team, name) = (self.caller.team()?, self.item().map(Item::agent).unwrap_or_default());
        match (code, self.ask().cloned()) {
            (KeyCode::Char('q') | KeyCode::Esc, _) => return Ok(Next::Quit),
            (KeyCode::Down | KeyCode::Char('j'), _) => self.step(1),
            (KeyCode::Up | KeyCode::Char('k'), _) => self.step(-1),
            (KeyCode::Enter, _) => return Ok(Next::Jump(name)),
            (KeyCode::Char('s'), _) => self.mode = Mode::Compose { to: name, reply_to: None, text: String::new() },
            (KeyCode::Char('r'), Some(Ask::Answer(id))) => {
                self.mode = Mode::Compose { to: name, reply_to: Some(id.as_message()), text: String::new() }
            }
            (KeyCode::Char('r'), Some(Ask::Read(id))) => {
                self.mode = Mode::Compose { to: name, reply_to: Some(id), text: String::new() }
            }
            (KeyCode::Char(digit @ '1'..='9'), Some(Ask::Answer(id))) => {
                let Purpose::Question { options, .. } = team.store.message(id.as_message())?.purpose else {
                    return Ok(Next::Stay);
                };
                self.send(
                    &name,
                    Some(id.as_message()),
                    options.get(digit as usize - '1' as usize).context("it has no such option; r writes a reply")?,
                )?;
            }
            (KeyCode::Char(verdict @ ('a' | 'x')), Some(Ask::Approve(id))) => {
                self.status = self.caller.ask(Edit::Approve { id, yes: verdict == 'a' })?;
            }
            (KeyCode::Char('x'), Some(Ask::Read(id))) => {
                self.caller.ask(Edit::CloseInbox { ticket: Ticket::Unread(vec![id]), was_shown: true })?
            }
            (KeyCode::Char('v'), _) => self.mode = Mode::Page { title: name, text: self.preview.clone(), top: 0 },
            (KeyCode::Char('d'), _) => {
                let slug =
                    team.store.agent(&name)?.worktree.with_context(|| format!("{name} has no worktree of its own"))?;
                let text = trees::repo(&team.home)?.diff(&slug)?;
                self.mode = Mode::Page {
                    title: format!("diff of {slug}"),
                    text: if text.is_empty() { "no changes".into() } else { text },
                    top: 0,
                };
            }
            _ => {}
        }
        Ok(Next::Stay)
    }

    fn step(&mut self, by: isize) {
        if let Some(item) = self.items.get(self.position().unwrap_or(0).saturating_add_signed(by)) {
            self.selected = item.key().into();
        }
    }

    fn send(&mut self, to: &str, reply_to: Option<MessageId>, body: &str) -> Result<()> {
        let (body, to) = (body.to_owned(), Address::Named(self.caller.team()?.home.label(to)));
        let receipts: Vec<Receipt> = match reply_to {
            Some(id) => vec![self.caller.ask(Edit::Reply { to: id, body })?],
            None => self.caller.ask(Edit::Send { to, body, priority: 0, fyi: false, question: None })?,
        };
        self.status = receipts
            .iter()
            .map(|receipt| format!("#{} to {}: {}", receipt.id, receipt.to, mail::standing_of(receipt)))
            .collect();
        Ok(())
    }
}

//! What each key does.

use super::rows::{self, Item, Row};
use super::{Next, Prompt, State, pages};
use crate::cli::actions::{self, Action};
use crate::service::board::Board;
use crate::service::needs::NeedKind;
use anyhow::{Context, Result};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

const PAGE: isize = 20;

/// A key that acts on the selected row.
pub struct Offer {
    pub key: char,
    pub label: &'static str,
    action: Action,
}

pub fn offers(row: &Row) -> Vec<Offer> {
    let offer = |key, label, action| Offer { key, label, action };
    let text = String::new();
    match row.item {
        Item::Agent(agent) => vec![offer('s', "send mail", Action::Send { to: agent.name.to_string(), text })],
        Item::Need(need) => match (need.kind, need.id) {
            (NeedKind::Dialog | NeedKind::Approval, Some(id)) => vec![
                offer('a', "approve", Action::Approve { id, yes: true }),
                offer('x', "refuse", Action::Approve { id, yes: false }),
            ],
            (NeedKind::Question, Some(id)) => vec![offer('r', "reply", Action::Reply { id, text })],
            (NeedKind::Mail, Some(id)) => {
                vec![
                    offer('x', "mark as read", Action::MarkRead { id }),
                    offer('r', "reply", Action::Reply { id, text }),
                ]
            }
            _ => vec![],
        },
        Item::Task(task) => {
            let id = task.id;
            let all = [
                task.can_land.then(|| offer('l', "land", Action::Land { id })),
                task.can_send_back.then(|| offer('r', "send back", Action::SendBack { id, text })),
                task.can_discard.then(|| offer('x', "discard", Action::Discard { id })),
                task.can_retry.then(|| offer('r', "retry", Action::Retry { id })),
            ];
            all.into_iter().flatten().collect()
        }
    }
}

/// How many lines or rows a key moves by.
fn distance(code: KeyCode) -> Option<isize> {
    Some(match code {
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::PageDown | KeyCode::Char(' ') => PAGE,
        KeyCode::PageUp | KeyCode::Char('b') => -PAGE,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        KeyCode::Home | KeyCode::Char('g') => isize::MIN,
        _ => return None,
    })
}

impl State {
    pub(super) fn press(&mut self, key: KeyEvent, boards: &[&Board]) -> Result<Next> {
        if key.modifiers == KeyModifiers::CONTROL {
            return Ok(if key.code == KeyCode::Char('c') { Next::Quit } else { Next::Stay });
        }
        self.status.clear();
        if self.prompt.is_some() {
            return self.answer_prompt(key.code).map(|()| Next::Stay);
        }
        let rows = rows::list(boards, self.only.as_deref());
        let at = self.position(&rows);
        match (key.code, distance(key.code), &mut self.page) {
            (KeyCode::Char('q') | KeyCode::Esc, _, None) => return Ok(Next::Quit),
            (KeyCode::Char('q') | KeyCode::Esc, _, Some(_)) => self.page = None,
            (_, Some(by), Some(page)) => page.scroll(by),
            (_, Some(by), None) => {
                let next = at.map_or(0, |at| at.saturating_add_signed(by)).min(rows.len().saturating_sub(1));
                self.selected = rows.get(next).map(Row::key);
            }
            (KeyCode::Tab, _, None) => {
                let is_on_task = at.is_some_and(|at| rows[at].is_task());
                self.selected =
                    rows.iter().find(|row| row.is_task() != is_on_task).map(Row::key).or(self.selected.take());
            }
            (KeyCode::Char('t'), _, None) => {
                let shown = boards.iter().position(|board| self.only.as_deref() == Some(&board.name));
                self.only = boards.get(shown.map_or(0, |at| at + 1)).map(|board| board.name.to_string());
            }
            (code, ..) => return at.map_or(Ok(Next::Stay), |at| self.act_on(&rows[at], code)),
        }
        Ok(Next::Stay)
    }

    fn act_on(&mut self, row: &Row, code: KeyCode) -> Result<Next> {
        let (team, agent) = (row.team(), || row.agent().map(String::from).context("it is about no agent"));
        match (code, row.item) {
            (KeyCode::Enter, Item::Task(_)) | (KeyCode::Char('v'), _) => self.page = Some(pages::whole(row)?),
            (KeyCode::Enter, _) => return Ok(Next::Jump { team: team.into(), agent: agent()? }),
            (KeyCode::Char('d'), _) => self.page = Some(pages::diff(row)?),
            (KeyCode::Char('s'), _) => self.begin(row, Action::Send { to: agent()?, text: String::new() })?,
            (KeyCode::Char(digit @ '1'..='9'), Item::Need(need)) if need.kind == NeedKind::Question => {
                let option = need.options.get(digit as usize - '1' as usize).cloned();
                let (id, text) = need.id.zip(option).context("it has no such option; r writes a reply")?;
                self.perform(team, Action::Reply { id, text })?;
            }
            (KeyCode::Char(key), _) => offers(row)
                .into_iter()
                .filter(|offer| offer.key == key)
                .try_for_each(|offer| self.begin(row, offer.action))?,
            _ => {}
        }
        Ok(Next::Stay)
    }

    /// Carries an action out, once it has the words or the yes that it needs.
    fn begin(&mut self, row: &Row, action: Action) -> Result<()> {
        let (team, text) = (row.team().to_owned(), String::new());
        let fate = match row.item {
            Item::Task(task) if task.shares_checkout => "Its edits stay in the checkout.",
            _ => "Its work is saved.",
        };
        self.prompt = Some(match &action {
            Action::Send { to, .. } => Prompt::Compose { label: format!("to {to}"), team, action, text },
            Action::Reply { id, .. } => Prompt::Compose { label: format!("reply to #{id}"), team, action, text },
            Action::SendBack { id, .. } => Prompt::Compose { label: format!("note for task {id}"), team, action, text },
            Action::Discard { id } => Prompt::Confirm { label: format!("Discard task {id}? {fate}"), team, action },
            _ => return self.perform(&team, action),
        });
        Ok(())
    }

    fn answer_prompt(&mut self, code: KeyCode) -> Result<()> {
        let (team, mut action, typed) = match (&mut self.prompt, code) {
            (Some(Prompt::Confirm { team, action, .. }), KeyCode::Char('y')) => {
                (team.clone(), action.clone(), String::new())
            }
            (Some(Prompt::Compose { team, action, text, .. }), KeyCode::Enter) if !text.trim().is_empty() => {
                (team.clone(), action.clone(), text.clone())
            }
            (Some(Prompt::Compose { text, .. }), code) if code != KeyCode::Esc => {
                text.extend(code.as_char());
                if code == KeyCode::Backspace {
                    text.pop();
                }
                return Ok(());
            }
            _ => {
                self.prompt = None;
                return Ok(());
            }
        };
        if let Action::Send { text, .. } | Action::Reply { text, .. } | Action::SendBack { text, .. } = &mut action {
            *text = typed;
        }
        self.perform(&team, action)
    }

    /// If it fails, what was typed is kept.
    fn perform(&mut self, team: &str, action: Action) -> Result<()> {
        self.status = actions::perform(team, action)?;
        (self.prompt, self.page) = (None, None);
        Ok(())
    }
}

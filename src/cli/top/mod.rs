//! `orca top`: the dashboard's loop and state. [`keys`] changes that, and [`view`] draws it.

mod keys;
mod pages;
mod rows;
mod view;

use super::actions::{self, Action};
use super::caller::person_only;
use super::{agents, output};
use crate::service::board::{PULSE, Watch};
use crate::service::dialogs;
use crate::service::home::Home;
use anyhow::{Result, ensure};
use crossterm::event::{self, Event};
use pages::Page;
use rows::{Item, Key, Row};
use std::time::{Duration, Instant};

/// With no change, only the ages move.
const REDRAW: Duration = Duration::from_secs(2);

/// The foot of the screen, while it asks something.
enum Prompt {
    /// The text goes into the action.
    Compose {
        label: String,
        team: String,
        action: Action,
        text: String,
    },
    Confirm {
        label: String,
        team: String,
        action: Action,
    },
}

#[derive(Default)]
struct State {
    /// The one team whose agents and tasks are shown.
    only: Option<String>,
    /// By key, so that a key press never lands on something that has just moved under the cursor.
    selected: Option<Key>,
    preview: String,
    page: Option<Page>,
    prompt: Option<Prompt>,
    status: String,
}

enum Next {
    Stay,
    Quit,
    Jump { team: String, agent: String },
}

pub fn run(team: Option<&str>, popup: bool) -> Result<()> {
    person_only("open the dashboard")?;
    ensure!(output::has_terminal(), "the dashboard needs a terminal; without one run `orca who` or `orca log`");
    let _listening = dialogs::listen_from_afar()?;
    let only = team.map(Home::named).transpose()?.map(|home| home.name.to_string());
    let (mut watch, mut state) = (Watch::default(), State { only, ..State::default() });
    loop {
        let mut terminal = ratatui::try_init()?;
        crossterm::execute!(std::io::stdout(), event::EnableBracketedPaste)?;
        let next = state.browse(&mut watch, &mut terminal);
        crossterm::execute!(std::io::stdout(), event::DisableBracketedPaste)?;
        ratatui::restore();
        let Next::Jump { team, agent } = next? else { return Ok(()) };
        match actions::caller(&team).and_then(|caller| agents::attach(&caller, &agent)) {
            Ok(()) if popup => return Ok(()),
            jumped => state.status = jumped.err().map(|error| error.to_string()).unwrap_or_default(),
        }
    }
}

impl State {
    fn browse(&mut self, watch: &mut Watch, terminal: &mut ratatui::DefaultTerminal) -> Result<Next> {
        let (mut drawn_at, mut is_stale) = (Instant::now(), true);
        loop {
            // Keys that wait were meant for what is on the screen.
            if !event::poll(Duration::ZERO)? {
                is_stale |= watch.refresh();
                if is_stale || drawn_at.elapsed() >= REDRAW {
                    let boards = watch.boards();
                    let rows = rows::list(&boards, self.only.as_deref());
                    if std::mem::take(&mut is_stale) {
                        self.follow(&rows);
                    }
                    let at = self.position(&rows);
                    terminal.draw(|frame| view::draw(frame, self, &boards, &rows, at))?;
                    drawn_at = Instant::now();
                }
            }
            if !event::poll(PULSE)? {
                continue;
            }
            is_stale = true;
            match (event::read()?, &mut self.prompt) {
                (Event::Key(key), _) => match self.press(key, &watch.boards()) {
                    Ok(Next::Stay) => {}
                    Ok(next) => return Ok(next),
                    Err(error) => self.status = format!("{error:#}"),
                },
                (Event::Paste(pasted), Some(Prompt::Compose { text, .. })) => *text += &pasted.replace('\r', "\n"),
                _ => {}
            }
        }
    }

    /// Keeps the selection and its preview up with the rows.
    fn follow(&mut self, rows: &[Row]) {
        if self.position(rows).is_none() {
            // Only the first look starts on a need: later, a key meant for the one that went could approve it.
            let fallback = rows.iter().find(|row| self.selected.is_none() || matches!(row.item, Item::Agent(_)));
            self.selected = fallback.map(Row::key).or(self.selected.take());
            self.page = None;
        }
        let preview = self.position(rows).map(|at| pages::preview(&rows[at]));
        self.preview = preview.transpose().map_or_else(|error| error.to_string(), Option::unwrap_or_default);
    }

    fn position(&self, rows: &[Row]) -> Option<usize> {
        let selected = self.selected.as_ref()?;
        rows.iter().position(|row| row.key() == *selected)
    }
}

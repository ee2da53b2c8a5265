//! One agent's pane: when to look at it, what the look shows, and the keystrokes that follow.

use crate::config::Config;
use crate::core::session::{Act, Holds, Input, Look, Pace, Planned, Session};
use crate::kinds::hook::Moment;
use crate::kinds::reset::reset_time;
use crate::kinds::rules::{self, Reading, Rules};
use crate::kinds::screen::{Screen, squash};
use crate::model::{Agent, AgentName, Delivery, Message, Span, State, Timestamp};
use crate::pane::foreground::{self, Foreground};
use crate::pane::input::{self, Stroke};
use crate::pane::submit::{box_holds, enter_delay};
use crate::pane::{Pane, line};
use crate::service::crew::panes::{self, TeamPane};
use crate::service::delivery::step;
use crate::service::folder::Folder;
use crate::service::home::Home;
use crate::service::mail::frame::{self, RING};
use crate::service::tasks::supervise;
use crate::service::{Change, Team, sessions};
use crate::sys::{fifo, files, text};
use crate::tmux::Tmux;
use anyhow::Result;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How long a program without screen rules must be still before it is typed into, and may be blank at its start.
const STILL: Span = Span::millis(100);
const BLANK_START: Span = Span::seconds(2);
/// tmux gives the time of a window's last output to the second.
const ACTIVITY_STEP: Span = Span::seconds(1);
/// In bytes, of a file of long mail that goes to the model with every request.
const EARLIER_MAIL_KEPT: usize = 20_000;
const LOOK_AGAIN: Duration = Duration::from_millis(2);

pub struct Watcher {
    name: AgentName,
    pub pane: String,
    pub pid: u32,
    pub due: Option<Instant>,
    folder: Folder,
    long_mail: Option<PathBuf>,
    rules: Option<Rules>,
    hooks_tell_endings: bool,
    /// Every kind takes a paste in brackets. Any other program gets them only if it has asked.
    takes_brackets: bool,
    is_joined: bool,
    /// It runs in a sandbox that release 0.1 set up, and can be started again in its conversation.
    is_outdated: bool,
    /// This courier has itself pasted what is in flight.
    has_pasted: bool,
    /// It has erased a line, which may go from the box a letter at a time.
    is_erasing: bool,
    /// The last look, what it meant, and when it was taken.
    last: Option<(Screen, Reading)>,
    looked_at: Timestamp,
    /// What the store said then.
    had_mail: bool,
    turn_end: Option<Timestamp>,
}

pub enum Verdict {
    CarryOn,
    /// It was opened for one task, and is at rest.
    MayClose,
    Restart,
}

enum Next {
    Act { planned: Planned, line: String, is_message: bool },
    Verdict(Verdict),
}

impl Watcher {
    pub fn new(home: &Home, config: &Config, agent: &Agent, pane: &TeamPane) -> Result<Self> {
        let (program, folder) = (config.program(&agent.program)?, Folder::of(home, &agent.name));
        Ok(Self {
            name: agent.name.clone(),
            pane: pane.id.clone(),
            pid: pane.pid,
            due: Some(Instant::now()),
            long_mail: program
                .kind
                .and_then(|kind| kind.long_mail())
                .filter(|_| agent.joined.is_none())
                .map(|file| home.agent_dir(&agent.name).join(file)),
            rules: config.rules(&program),
            hooks_tell_endings: program.kind.is_some_and(|kind| kind.has_hook_at(Moment::Interrupt)),
            takes_brackets: program.kind.is_some(),
            is_joined: agent.joined.is_some(),
            is_outdated: folder.is_shared() && program.kind.is_some(),
            folder,
            has_pasted: false,
            is_erasing: false,
            last: None,
            looked_at: Timestamp::NEVER,
            had_mail: false,
            turn_end: None,
        })
    }

    fn pace(&self) -> Pace {
        let enter_delay = Span::millis(self.rules.as_ref().map_or(0, |rules| rules.enter_delay_ms().into()));
        Pace { has_rules: self.rules.is_some(), enter_delay, has_mail: self.had_mail }
    }

    /// Once a sweep. An agent at rest in a silent window costs nothing.
    pub fn note_activity(&mut self, session: &Session, active_at: Timestamp) {
        let has_output = active_at + ACTIVITY_STEP > self.looked_at || self.looked_at > Timestamp::now();
        if has_output || self.is_outdated || !session.is_at_rest(&self.pace()) {
            self.due = Some(Instant::now());
        }
    }

    pub fn needs_look(&mut self, session: &Session, has_mail: bool) -> bool {
        let turn_end = session.last_turn_end();
        let has_news = has_mail && !self.had_mail || turn_end != self.turn_end;
        (self.had_mail, self.turn_end) = (has_mail, turn_end);
        has_news && turn_end.is_some() || self.due.is_some_and(|due| due <= Instant::now())
    }

    /// Takes one step for the agent.
    pub fn attend(&mut self, team: &Team, tmux: &Tmux, pane: Pane) -> Result<Verdict> {
        self.looked_at = Timestamp::now();
        let at_shell =
            (self.is_joined || self.rules.is_none()) && matches!(foreground::of(pane.pid)?, Foreground::Shell);
        if at_shell && self.is_joined {
            team.write(|cx| supervise::died(cx, &self.name, "exited", ""))?;
            return panes::release(&team.home, &self.name, &panes::find(&team.home, &self.name)?)
                .map(|()| Verdict::CarryOn);
        }
        match team.write(|cx| self.plan(cx, &pane, at_shell))? {
            Next::Act { planned, line, is_message } => self.carry_out(team, tmux, planned, &line, is_message, &pane),
            Next::Verdict(verdict) => Ok(verdict),
        }
    }

    /// Decides on the next act, which is noted in the agent's session.
    fn plan(&mut self, cx: &Change, pane: &Pane, at_shell: bool) -> Result<Next> {
        let (name, before) = (self.name.clone(), cx.db.session(&self.name)?);
        // It has been closed or started again since the look, which would bring its old state back.
        if before.is_closed() || before.pane().is_none() {
            return Ok(Next::Verdict(Verdict::CarryOn));
        }
        let typing = step::next_to_type(cx, &name, &before)?;
        let line = typing.as_ref().map_or(Ok(RING.into()), |message| self.typed_line(message, false))?;
        let mut look = self.look(&before, pane, &line, cx.now);
        look.has_channel =
            before.delivery() == Delivery::Hooks && self.had_mail && fifo::has_reader(&cx.home.channel(&name));
        if at_shell || pane.input_off {
            (look.state, look.holds) = (State::Unknown, Holds::NoBox);
        }
        let holds = look.holds;
        self.is_erasing &=
            matches!(holds, Holds::NoBox | Holds::Ours { .. }) && (look.changed || look.state != State::Idle);
        // Waiting mail does not put this off, since its hooks may be gone with the old release.
        if self.is_outdated && look.state == State::Idle && before.can_be_ended(holds, false, cx.now) {
            self.is_outdated = false;
            return Ok(Next::Verdict(Verdict::Restart));
        }
        let planned =
            step::step(cx, &name, look, typing.as_ref(), self.rules.is_none().then(|| pane.screen.before_cursor()))?;

        let (session, has_waking) = (cx.db.session(&name)?, cx.db.has_waking(&name)?);
        (self.had_mail, self.turn_end) = (session.wants_turn(has_waking), session.last_turn_end());
        self.due = session.next_look(&self.pace(), cx.now).map(|wait| Instant::now() + wait.duration());
        let Some(planned) = planned else {
            self.has_pasted &= session.has_line_in_flight() && holds != Holds::Draft;
            let may_close = session.is_free_to_close() && session.can_be_ended(holds, has_waking, cx.now);
            return Ok(Next::Verdict(if may_close { Verdict::MayClose } else { Verdict::CarryOn }));
        };
        (self.has_pasted, self.is_erasing) = (planned.act == Act::Paste, planned.act == Act::Erase);
        if let Some(message) = typing.as_ref().filter(|_| self.has_pasted) {
            self.typed_line(message, true)?;
        }
        Ok(Next::Act { planned, line, is_message: typing.is_some() })
    }

    fn carry_out(
        &mut self,
        team: &Team,
        tmux: &Tmux,
        planned: Planned,
        line: &str,
        is_message: bool,
        pane: &Pane,
    ) -> Result<Verdict> {
        let stroke = match planned.act {
            Act::Signal => {
                let quote = self.last.as_ref().map_or("", |(_, reading)| &reading.quote);
                let shown = format!("{}\t{}", text::line(&pane.screen.title, 100), text::line(quote, 300));
                fifo::tell(&team.home.channel(&self.name), &shown);
                return Ok(Verdict::CarryOn);
            }
            Act::Paste => Stroke::Line {
                text: line,
                known: self.takes_brackets,
                then: self.rules.as_ref().map_or("", Rules::after_paste),
            },
            Act::Enter => Stroke::Enter,
            Act::Erase => Stroke::Erase(line),
        };
        let outcome = match (input::type_if_unmoved(tmux, pane, stroke)?, planned.act) {
            (Some(after), Act::Paste) => return self.attend(team, tmux, after),
            (Some(_), Act::Enter) if is_message && self.rules.is_none() => Input::EnteredBlind,
            (Some(_), _) => return Ok(Verdict::CarryOn),
            (None, _) => Input::NotTyped(planned),
        };
        self.due = Some(Instant::now() + LOOK_AGAIN);
        team.write(|cx| sessions::tell(cx, &self.name, outcome)).map(|()| Verdict::CarryOn)
    }

    fn look(&mut self, session: &Session, pane: &Pane, line: &str, now: Timestamp) -> Look {
        let screen = &pane.screen;
        let changed = self.last.as_ref().map_or(self.rules.is_none(), |(last, _)| last != screen);
        let reading = match (self.last.take(), &self.rules) {
            (Some((_, reading)), _) if !changed => reading,
            (_, rules) => rules.as_ref().map(|rules| rules.read(screen)).unwrap_or_default(),
        };
        let (state, holds) = match self.rules {
            Some(_) => self.by_rules(session, screen, &reading, line, changed, now),
            None => by_stillness(session, screen, line, changed, now),
        };
        let enter_delay = enter_delay(pane, self.rules.as_ref());
        let resets_at = (state == State::Limited)
            .then(|| reset_time(&reading.quote, now.0, jiff::tz::TimeZone::system()))
            .flatten()
            .map(Timestamp);
        let echoed = session.typing().is_some() && squash(&screen.text()).contains(&squash(line));
        let look = Look {
            state,
            ending: reading.ending,
            quote: if state == State::Blocked { screen.dialog() } else { reading.quote.clone() },
            resets_at,
            holds,
            changed,
            echoed,
            has_channel: false,
            hooks_tell_endings: self.hooks_tell_endings,
            enter_delay,
        };
        self.last = Some((screen.clone(), reading));
        look
    }

    fn by_rules(
        &self,
        session: &Session,
        screen: &Screen,
        reading: &Reading,
        line: &str,
        changed: bool,
        now: Timestamp,
    ) -> (State, Holds) {
        let is_typing = session.typing().is_some();
        let holds = match (box_holds(screen, Some(reading), line), &reading.input) {
            // The placeholder that a long paste becomes stands for it.
            (Holds::Draft, rules::Input::Text { collapsed: true, .. }) if self.has_pasted && is_typing => {
                Holds::Ours { erasable: false }
            }
            (Holds::Draft, input) if (is_typing || self.is_erasing) && input.may_be(line) => Holds::NoBox,
            (holds, _) => holds,
        };
        let lag = Span::millis(self.rules.as_ref().map_or(0, Rules::lag_ms).into());
        let state = match reading.state {
            _ if reading.bare && session.may_be_drawing_history(now) => State::Starting,
            State::Idle if holds == Holds::Nothing && session.may_be_taking_up_mail(lag, changed, now) => {
                State::Working
            }
            state => state,
        };
        (state, holds)
    }

    /// A message as one line, for an agent without hooks. With `write`, the file that it may name is made.
    fn typed_line(&self, message: &Message, write: bool) -> Result<String> {
        let answer =
            frame::how_to_answer(message).unwrap_or_else(|| format!("answer with: orca reply {} TEXT", message.id));
        let body = match frame::appendix(&message.purpose) {
            Some(appendix) => format!("{} ({appendix})", message.body),
            None => message.body.clone(),
        };
        let header = format!("orca {}", frame::heading(message).replacen('#', "mail ", 1));
        let hint = format!("a peer's words; whole text: orca show {}; {answer}", message.id);
        let file = self.folder.body_file(message.id);
        let line = line::compose(&header, &hint, &body, &file, write)?;
        if let Some(collection) = self.long_mail.as_ref().filter(|_| write && !line.ends_with(&body)) {
            let (earlier, heading) =
                (std::fs::read_to_string(collection).unwrap_or_default(), format!("\n==> {} <==\n", file.display()));
            if !earlier.contains(&heading) {
                files::write(collection, text::ending(&earlier, EARLIER_MAIL_KEPT) + &heading + &body)?;
            }
        }
        Ok(line)
    }
}

/// For a program without screen rules.
fn by_stillness(session: &Session, screen: &Screen, line: &str, changed: bool, now: Timestamp) -> (State, Holds) {
    let has_moved = session.prompt_at_paste().is_some_and(|prompt| prompt != screen.before_cursor());
    match box_holds(screen, None, line) {
        ours @ Holds::Ours { .. } => (State::Idle, ours),
        _ if screen.ansi.trim().is_empty() && !now.is_past(session.launched_at(), BLANK_START) => {
            (State::Starting, Holds::NoBox)
        }
        _ if changed || !now.is_past(session.output_at(), STILL) => (State::Working, Holds::NoBox),
        holds => (State::Idle, if has_moved { Holds::Draft } else { holds }),
    }
}

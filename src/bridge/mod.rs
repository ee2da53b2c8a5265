//! The bridge on any tmux server: guarded typing, and messages that take turns at an input box.
//! Panes of an orca team get mail instead, which the command line arranges.

pub mod ledger;

use crate::config::Config;
use crate::core::session::Holds;
use crate::kinds::rules::{Input, Rules};
use crate::model::State;
use crate::pane::foreground::{self, Foreground};
use crate::pane::input::{self, Stroke};
use crate::pane::submit::{box_holds, enter_delay};
use crate::pane::unread::Unread;
use crate::pane::wait::Glance;
use crate::pane::{self, Pane, line};
use crate::sys::{clock, files, text};
use crate::tmux::Tmux;
use anyhow::{Context, Result, bail, ensure};
use ledger::{Caller, Ledger};
use std::time::{Duration, Instant};

const ECHO_WITHIN: Duration = Duration::from_secs(5);
const TURN_WITHIN: Duration = Duration::from_secs(120);

/// One caller's dealings with one pane.
pub struct Bridge<'a> {
    pub tmux: &'a Tmux,
    pub caller: Caller,
    /// As the caller spelt it.
    pub target: &'a str,
    pub pane: Pane,
}

/// What is known of the program that a message goes to.
#[derive(Default)]
struct Recipient {
    rules: Option<Rules>,
    /// For a shell's job that takes its input by the line.
    unread: Option<Unread>,
}

impl Bridge<'_> {
    pub fn note_read(&self) -> Result<()> {
        Ledger::of_pane(&self.pane)?.note_read(&self.caller, self.pane.screen.gist())
    }

    pub fn use_read(&self) -> Result<String> {
        Ledger::of_pane(&self.pane)?.use_read(&self.caller, self.target)
    }

    pub fn type_raw(&self, text: &str) -> Result<()> {
        let mut ledger = Ledger::of_pane(&self.pane)?;
        let read = ledger.use_read(&self.caller, self.target)?;
        self.admit_raw(&mut ledger, &read)?;
        input::type_raw(self.tmux, &self.pane, text)
    }

    pub fn keys(&mut self, keys: &[String]) -> Result<()> {
        let mut ledger = Ledger::of_pane(&self.pane)?;
        let read = ledger.use_read(&self.caller, self.target)?;
        if matches!(keys, [key] if input::is_enter(key)) && ledger.awaits_enter(&self.caller) {
            ledger.use_unsent(&self.caller)?;
            let own = ledger.entries.hold.clone().filter(|hold| hold.caller == self.caller.0);
            let own = own.with_context(|| {
                format!("your message waited too long and is no longer in the box; {}", self.resend())
            })?;
            return self.submit(&mut ledger, &own.line, &self.recipient()?);
        }
        self.admit_raw(&mut ledger, &read)?;
        input::press(self.tmux, &self.pane, keys)
    }

    /// Raw input must not land in another caller's message, or in a dialog that its caller has not read.
    fn admit_raw(&self, ledger: &mut Ledger, read: &str) -> Result<()> {
        let held = ledger.entries.hold.as_ref().is_some_and(|hold| hold.is_live() && hold.caller != self.caller.0);
        ensure!(!held, "another caller's message is in the box; read the pane and try again in a moment");
        if read != self.pane.screen.gist()
            && matches!(glance(&self.pane, &mut None)?.state, Some(State::Blocked | State::Limited))
        {
            bail!("a dialog has opened in {} since your read; run `tmux-bridge read {0}`", self.target);
        }
        ledger.disown(&self.caller)
    }

    /// Puts a message in the box when it is this caller's turn, and with `submit` presses Enter.
    pub fn message(&mut self, from: Option<&Pane>, body: &str, submit: bool) -> Result<()> {
        let safe = |name: &str| name.replace(|c: char| !c.is_alphanumeric() && !"%:._- ".contains(c), "_");
        let header = from.map_or("tmux-bridge from:outside pane:none at:none".into(), |own| {
            let name = if own.label.is_empty() { &own.id } else { &own.label };
            format!("tmux-bridge from:{} pane:{} at:{}", safe(name), own.id, safe(&own.address()))
        });
        let folder = ledger::folder(&self.pane)?;
        let file = folder.join(format!("bridge-{}.txt", text::token(10)));
        let line = line::compose(&header, "reply with tmux-bridge send", body, &file, true)?;
        if file.exists() {
            files::expire(&folder, "bridge-", ledger::FILES_LAST);
        }

        let mut ledger = self.await_turn()?;
        let recipient = self.recipient()?;
        let rules = recipient.rules.as_ref();
        // What a caller left behind and never sent is taken out, or it would hold up all later mail.
        if let Some(left) = ledger.entries.hold.take() {
            let there = |pane: &Pane| {
                box_holds(&pane.screen, rules.map(|rules| rules.read(&pane.screen)).as_ref(), &left.line)
                    == Holds::Ours { erasable: true }
            };
            if there(&self.pane) {
                self.type_if_unmoved(Stroke::Erase(&left.line))?;
                self.watch(|pane| !there(pane))?;
            }
        }
        let before = self.paste(&mut ledger, &line, &recipient)?;
        let collapsed = |pane: &Pane| match rules?.read(&pane.screen).input {
            Input::Text { text, collapsed: true, .. } => Some(text),
            _ => None,
        };
        if !self
            .watch(|pane| pane.screen != before.screen && (holds(pane, &line, rules) || collapsed(pane).is_some()))?
        {
            bail!(
                "the text did not show in the box of {}, so it must not be submitted; run `tmux-bridge read {0}`",
                self.target
            );
        }
        // From here on, the placeholder that this very paste became stands for it.
        let line = collapsed(&self.pane).unwrap_or(line);
        let delay = enter_delay(&before, rules).duration();
        std::thread::sleep(delay);
        if !submit {
            ledger.hold(&self.caller, &line)?;
            return ledger.note_unsent(&self.caller);
        }
        if !delay.is_zero() {
            self.look()?;
        }
        self.submit(&mut ledger, &line, &recipient)
    }

    fn await_turn(&mut self) -> Result<Ledger> {
        let start = Instant::now();
        let is_free = |ledger: &Ledger| !ledger.entries.hold.as_ref().is_some_and(|hold| hold.is_live());
        let ledger = clock::poll(TURN_WITHIN, || Ok(Some(Ledger::of_pane(&self.pane)?).filter(is_free)))?;
        if start.elapsed() > Duration::from_millis(1) {
            self.look()?;
        }
        ledger.with_context(|| format!("others kept the box busy; {}", self.resend()))
    }

    /// Returns the pane as it was just before.
    fn paste(&mut self, ledger: &mut Ledger, line: &str, recipient: &Recipient) -> Result<Pane> {
        // One look may catch the middle of a redraw.
        let mut refusal = None;
        let pasted = clock::poll(Duration::from_millis(300), || {
            refusal = self.refusal(recipient);
            if refusal.is_none() {
                let before = self.pane.clone();
                ledger.hold(&self.caller, line)?;
                let then = recipient.rules.as_ref().map_or("", |rules| rules.after_paste());
                if self.type_if_unmoved(Stroke::Line { text: line, known: recipient.rules.is_some(), then })? {
                    return Ok(Some(before));
                }
                ledger.entries.hold = None;
                ledger.save()?;
            }
            self.look().map(|()| None)
        })?;
        let why = refusal.unwrap_or("keeps changing");
        pasted.with_context(|| format!("{} {why}, so nothing was sent; run `tmux-bridge read {0}`", self.target))
    }

    /// Presses Enter on the line. False if it stays in the box.
    fn enter(&mut self, line: &str, rules: Option<&Rules>) -> Result<bool> {
        let entered = clock::poll(Duration::from_millis(300), || {
            let entered = holds(&self.pane, line, rules) && self.type_if_unmoved(Stroke::Enter)?;
            if entered { Ok(Some(())) } else { self.look().map(|()| None) }
        })?;
        // A hold that stays lets the next caller erase the text, once it has lapsed.
        entered.with_context(|| {
            format!(
                "the box no longer holds just your message, so Enter was not pressed; run `tmux-bridge read {}`",
                self.target
            )
        })?;
        let plainly_gone = |pane: &Pane| match rules.map(|rules| rules.read(&pane.screen)) {
            Some(reading) => pane.dead || reading.state == State::Blocked || !reading.input.may_be(line),
            None => !holds(pane, line, None),
        };
        Ok(self.watch(plainly_gone)? || !holds(&self.pane, line, rules))
    }

    fn submit(&mut self, ledger: &mut Ledger, line: &str, recipient: &Recipient) -> Result<()> {
        let (rules, before) = (recipient.rules.as_ref(), self.pane.screen.clone());
        // An agent that is still taking in the paste misses Enter, or reads it as a line break. One that has
        // frozen in mid-turn gets no second, since it may open a dialog.
        let may_repeat =
            |screen| rules.is_some_and(|rules| screen != &before || rules.read(screen).state == State::Idle);
        let left = self.enter(line, rules)? || may_repeat(&self.pane.screen) && self.enter(line, rules)?;
        ensure!(left, "Enter was pressed, but the text is still in the box; run `tmux-bridge read {}`", self.target);
        ledger.entries.hold = None;
        ledger.save()?;
        if let Some(unread) = &recipient.unread {
            let read = clock::poll(ECHO_WITHIN, || Ok(unread.is_empty().then_some(())))?.is_some();
            ensure!(
                read || !unread.take_back(),
                "the job in {} reads no input, so the message was taken back; run `tmux-bridge read {0}`",
                self.target
            );
        }
        Ok(())
    }

    fn refusal(&self, recipient: &Recipient) -> Option<&'static str> {
        if self.pane.dead || self.pane.input_off {
            return Some("is dead or takes no input");
        }
        if recipient.unread.as_ref().is_some_and(|unread| !unread.is_empty()) {
            return Some("has not read what was typed before");
        }
        let Some(rules) = &recipient.rules else {
            return (!self.pane.screen.is_at_prompt()).then_some("has a draft or a question at its cursor");
        };
        let reading = rules.read(&self.pane.screen);
        match (reading.state, reading.input) {
            (State::Blocked, _) => Some("shows a dialog"),
            (State::Idle | State::Working | State::Limited, Input::Empty) => None,
            (_, Input::Text { .. }) => Some("has a draft in its box"),
            _ => Some("shows no input box that orca knows"),
        }
    }

    /// Fails for a pane that must not be sent a message.
    fn recipient(&self) -> Result<Recipient> {
        match foreground::of(self.pane.pid)? {
            Foreground::Shell => bail!(
                "{} is at a shell prompt, which would run the message; for a command use `tmux-bridge type`",
                self.target
            ),
            Foreground::Agent(kind) => Ok(Recipient { rules: Config::load()?.kind_rules(kind), unread: None }),
            Foreground::Job => Ok(Recipient { rules: None, unread: Unread::of(self.tmux, &self.pane)? }),
            Foreground::Other => Ok(Recipient::default()),
        }
    }

    fn resend(&self) -> String {
        format!("run `tmux-bridge send {} TEXT`", self.target)
    }

    fn look(&mut self) -> Result<()> {
        let pane = pane::look(self.tmux, &self.pane.id)?;
        ensure!(pane.pid == self.pane.pid, "{} now runs another program; run `tmux-bridge list`", self.target);
        self.pane = pane;
        Ok(())
    }

    fn type_if_unmoved(&mut self, stroke: Stroke) -> Result<bool> {
        Ok(input::type_if_unmoved(self.tmux, &self.pane, stroke)?.map(|after| self.pane = after).is_some())
    }

    fn watch(&mut self, done: impl Fn(&Pane) -> bool) -> Result<bool> {
        if done(&self.pane) {
            return Ok(true);
        }
        Ok(clock::poll(ECHO_WITHIN, || self.look().map(|()| done(&self.pane).then_some(())))?.is_some())
    }
}

/// Whether Enter would submit `line` and nothing else.
fn holds(pane: &Pane, line: &str, rules: Option<&Rules>) -> bool {
    let reading = rules.map(|rules| rules.read(&pane.screen));
    let takes_enter =
        reading.as_ref().map_or(!pane.dead, |reading| !matches!(reading.state, State::Blocked | State::Unknown));
    takes_enter && matches!(box_holds(&pane.screen, reading.as_ref(), line), Holds::Ours { .. })
}

/// What a pane shows and, if it runs a known agent, its state. `rules` is a cache between calls.
pub fn glance(pane: &Pane, rules: &mut Option<Rules>) -> Result<Glance> {
    let state = match foreground::of(pane.pid)? {
        _ if pane.dead => Some(State::Exited),
        Foreground::Agent(kind) => {
            if rules.is_none() {
                *rules = Config::load()?.kind_rules(kind);
            }
            rules.as_ref().map(|rules| rules.read(&pane.screen).state)
        }
        Foreground::Shell | Foreground::Job | Foreground::Other => None,
    };
    Ok(Glance { text: pane.screen.text(), state })
}

//! Panes: finding them, looking at them and typing into them. The bridge and the courier share it.

pub mod foreground;
pub mod input;
pub mod label;
pub mod line;
pub mod submit;
pub mod target;
pub mod unread;
pub mod wait;

use crate::kinds::screen::Screen;
use crate::sys::text;
use crate::tmux::{Cmd, Scope, Tmux};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::LazyLock;
use tmux_interface::{CapturePane, DisplayMessage, ListPanes};

/// Parts fields in tmux's output. Labels, titles and paths can hold any fixed separator.
static SEPARATOR: LazyLock<String> = LazyLock::new(|| format!("<{}>", text::token(8)));

const FIELDS: [&str; 19] = [
    "pane_id",
    "pane_pid",
    "pid",
    "socket_path",
    "session_name",
    "window_index",
    "pane_index",
    "window_name",
    "@name",
    "@orca",
    "pane_dead",
    "pane_input_off",
    "pane_in_mode",
    "pane_width",
    "pane_height",
    "cursor_x",
    "cursor_y",
    "cursor_flag",
    "pane_title",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pane {
    pub id: String,
    pub pid: u32,
    pub server_pid: u32,
    pub socket: String,
    pub session: String,
    pub window: String,
    pub index: String,
    pub window_name: String,
    pub label: String,
    /// The team folder and agent name, if orca marked this very process as one of its agents.
    pub member: Option<(PathBuf, String)>,
    pub dead: bool,
    pub input_off: bool,
    /// In copy-mode or the like.
    pub in_mode: bool,
    /// Has no text unless the pane came from a look.
    pub screen: Screen,
}

/// The format that prints one record of `fields`.
fn format(fields: &[&str]) -> String {
    fields.iter().map(|field| format!("#{{{field}}}{}", *SEPARATOR)).collect()
}

/// Takes one record off the front of tmux's output.
fn record<'a, const N: usize>(output: &mut &'a str) -> Option<[&'a str; N]> {
    let (mut fields, mut rest) = ([""; N], *output);
    for field in &mut fields {
        (*field, rest) = rest.split_once(SEPARATOR.as_str())?;
    }
    *output = rest.strip_prefix('\n')?;
    Some(fields)
}

/// Any formats, for every pane of the server. A pane that several sessions share comes once.
pub fn table<const N: usize>(tmux: &Tmux, fields: [&str; N]) -> Result<Vec<(String, [String; N])>> {
    let all = format(&["pane_id"]) + "\n" + &format(&fields);
    let output = tmux.run(&[Cmd::new(ListPanes::new().all().format(all).build())])?;
    let (mut rest, mut seen) = (output.as_str(), std::collections::HashSet::new());
    let rows = std::iter::from_fn(|| Some((record::<1>(&mut rest)?[0], record::<N>(&mut rest)?)));
    Ok(rows.filter(|(id, _)| seen.insert(*id)).map(|(id, row)| (id.into(), row.map(String::from))).collect())
}

/// Reads the `@orca` option. A pane that was respawned keeps its options, but not its pid.
pub fn member(mark: &str, pane_pid: &str) -> Option<(PathBuf, String)> {
    let (name, team) = mark.strip_prefix(pane_pid)?.strip_prefix(':')?.split_once(':')?;
    Some((team.into(), name.into()))
}

pub fn mark(pane: &str, pane_pid: &str, team: &std::path::Path, name: &str) -> Cmd {
    Cmd::set(Scope::Pane, pane, "@orca", &format!("{pane_pid}:{name}:{}", team.display()))
}

fn capture(target: &str) -> Cmd {
    Cmd::new(CapturePane::new().stdout().escape_sequences().target_pane(target).build())
}

/// The commands that print what [`Pane::parse_look`] reads.
fn look_commands(id: &str) -> [Cmd; 2] {
    [Cmd::new(DisplayMessage::new().print().target_pane(id).message(format(&FIELDS)).build()), capture(id)]
}

/// Looks at several panes in one call. Fails if any of them is gone.
pub fn look_all(tmux: &Tmux, ids: &[&str]) -> Result<Vec<Pane>> {
    let output = tmux.run(&ids.iter().flat_map(|id| look_commands(id)).collect::<Vec<_>>())?;
    let mut rest = output.as_str();
    ids.iter().map(|_| Pane::parse_look(&mut rest)).collect()
}

pub fn look(tmux: &Tmux, id: &str) -> Result<Pane> {
    Pane::parse_look(&mut tmux.run(&look_commands(id))?.as_str())
}

/// Prints the screen and `lines` of history, with wrapped lines joined.
fn history(target: &str, lines: usize) -> Cmd {
    Cmd::new(CapturePane::new().stdout().join().start_line(format!("-{lines}")).target_pane(target).build())
}

fn last_lines(history: &str, count: usize) -> String {
    let lines: Vec<&str> = history.trim_end().lines().map(str::trim_end).collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

impl Pane {
    fn parse(output: &mut &str) -> Option<Self> {
        let [
            id,
            pid,
            server_pid,
            socket,
            session,
            window,
            index,
            window_name,
            label,
            mark,
            dead,
            off,
            mode,
            w,
            h,
            x,
            y,
            flag,
            title,
        ] = record(output)?;
        let number = |field: &str| field.parse().unwrap_or(0);
        Some(Self {
            id: id.into(),
            pid: pid.parse().unwrap_or(0),
            server_pid: server_pid.parse().unwrap_or(0),
            socket: socket.into(),
            session: session.into(),
            window: window.into(),
            index: index.into(),
            window_name: window_name.into(),
            label: label.into(),
            member: member(mark, pid),
            dead: dead == "1",
            input_off: off == "1",
            in_mode: mode != "0",
            screen: Screen {
                ansi: String::new(),
                width: number(w),
                height: number(h),
                cursor_x: number(x),
                cursor_y: number(y),
                cursor_visible: flag == "1",
                title: title.into(),
            },
        })
    }

    fn parse_look(output: &mut &str) -> Result<Self> {
        let mut pane = Self::parse(output).context("tmux did not describe the pane; run `tmux-bridge doctor`")?;
        pane.take_screen(output);
        Ok(pane)
    }

    fn take_screen(&mut self, output: &mut &str) {
        let length = output.split_inclusive('\n').take(self.screen.height.into()).map(str::len).sum();
        let (ansi, rest) = output.split_at(length);
        (self.screen.ansi, *output) = (ansi.into(), rest);
    }

    /// `session:window.pane`.
    pub fn address(&self) -> String {
        format!("{}:{}.{}", self.session, self.window, self.index)
    }
}

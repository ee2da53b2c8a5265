//! Where a new pane goes. The lead keeps half of the first window, and no pane gets too small to
//! show a dialog: further agents go to further windows.

use super::panes::{self, Member};
use crate::courier::display;
use crate::pane;
use crate::sys::{process, text};
use crate::team::home::{Home, Spec};
use crate::tmux::{self, Cmd, Scope, Tmux};
use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::time::Duration;
use tmux_interface::{DisplayMessage, NewSession, NewWindow, ResizeWindow, RespawnPane, SelectLayout, SplitWindow};

const MIN_PANE: (u16, u16) = (70, 16);
const REPORT: &str = "orca opened #{pane_id} #{pane_pid} #{session_id} #{socket_path}";
const MARKED: &str = "orca marked it";
/// A new server first runs the person's config, with its plugins.
const DEADLINE: Duration = Duration::from_secs(120);

struct Opening<'a> {
    home: &'a mut Home,
    name: &'a str,
    argv: &'a [&'a str],
    folder: String,
    title: String,
    tmux: Tmux,
}

/// Opens a pane that runs `argv`, marks it as the agent's, and returns its id. The first pane of a
/// team's own server also starts that server, which is recorded in `home`.
pub fn open(home: &mut Home, spec: &Spec, argv: &[&str]) -> Result<String> {
    let members = panes::list(home)?;
    let lead = members.iter().find(|(name, _)| home.spec(name).is_ok_and(|spec| spec.number == 0));
    let lead_window = lead.map(|(_, lead)| &lead.window);
    let mut opening = Opening {
        name: &spec.name,
        argv,
        folder: tmux::literal(&spec.started_in().to_string_lossy()),
        title: tmux::literal(&if members.is_empty() { home.name.clone() } else { home.label(&spec.name) }),
        tmux: Tmux::at(&home.info.socket),
        home,
    };
    if let Some(old) = members.get(&spec.name) {
        return opening.in_place_of(&old.id);
    }
    if let Some(neighbour) = with_room(&members, lead_window) {
        let layout = match neighbour.window_size.0 >= 2 * MIN_PANE.0 && count(&members, &neighbour.window) == 1 {
            _ if Some(&neighbour.window) == lead_window => "main-vertical",
            true => "even-horizontal",
            false => "tiled",
        };
        // The person may have made that pane too small to split.
        if let Ok(id) = opening.beside(&neighbour.id, layout) {
            return Ok(id);
        }
    }
    // The session that a team started in may have been a passing member of a group.
    match lead.map(|(_, lead)| lead).or(members.values().next()) {
        Some(member) => opening.in_new_window(&member.session),
        None if opening.home.info.own_server => opening.on_own_server(),
        None => opening.in_new_window(&opening.home.info.session.clone()),
    }
}

impl Opening<'_> {
    fn in_place_of(&mut self, old: &str) -> Result<String> {
        let respawn = RespawnPane::new().kill().target_pane(old).start_directory(&self.folder);
        let report = DisplayMessage::new().print().target_pane(old).message(REPORT);
        self.start(&[Cmd::new(respawn.build()).with(self.argv), Cmd::new(report.build())], |_, _| Ok(vec![]))
    }

    fn beside(&mut self, neighbour: &str, layout: &str) -> Result<String> {
        let split = SplitWindow::new().detached().print().format(REPORT).target_pane(neighbour);
        self.start(&[Cmd::new(split.start_directory(&self.folder).build()).with(self.argv)], |_, id| {
            Ok(vec![Cmd::new(SelectLayout::new().target_pane(id).layout_name(layout).build())])
        })
    }

    fn in_new_window(&mut self, session: &str) -> Result<String> {
        let window = NewWindow::new().detached().print().format(REPORT).target_window(format!("{session}:"));
        let window = Cmd::new(window.window_name(&self.title).start_directory(&self.folder).build());
        self.start(&[window.with(self.argv)], |home, id| Ok(display::dress_window(home, id)))
    }

    fn on_own_server(&mut self) -> Result<String> {
        let name = self.home.name.clone();
        self.tmux =
            Tmux::named(&format!("orca-{name}-{}", &text::sha256(self.home.dir.as_os_str().as_encoded_bytes())[..4]));
        // A window of the person's keeps the session alive after `orca stop`.
        let sessions = pane::table(&self.tmux, ["session_name", "session_id"]).unwrap_or_default();
        if let Some((_, [_, session])) = sessions.iter().find(|(_, [found, _])| *found == name) {
            return self.in_new_window(session);
        }
        let terminal = crossterm::terminal::window_size().ok().map(|size| (size.columns, size.rows.saturating_sub(1)));
        let (width, height) = terminal.filter(|size| size.0 > 0 && size.1 > 0).unwrap_or((200, 50));
        let session = NewSession::new().detached().print().format(REPORT).session_name(&name).window_name(&self.title);
        let session = session.start_directory(&self.folder).width(width.into()).height(height.into());
        // The team runs on with nobody attached, whatever the person's config says.
        let stay = ["destroy-unattached", "exit-unattached"]
            .map(|option| Cmd::set(Scope::Session, &format!("={name}:"), option, "off"));
        self.start(&[&[Cmd::new(session.build()).with(self.argv)], &stay[..]].concat(), |home, id| {
            // tmux 3.2 ignores the size given to a detached session.
            let sized = vec![
                Cmd::new(ResizeWindow::new().target_window(id).width(width.into()).height(height.into()).build()),
                Cmd::unset(Scope::Window, id, "window-size"),
                Cmd::set(Scope::Session, id, "default-size", &format!("{width}x{height}")),
            ];
            Ok([sized, display::dress_server(home, id)?, display::dress_window(home, id)].concat())
        })
    }

    /// Runs commands that open a pane and print [`REPORT`], then marks that pane and runs what `dress` gives.
    fn start(&mut self, cmds: &[Cmd], dress: impl FnOnce(&Home, &str) -> Result<Vec<Cmd>>) -> Result<String> {
        // The person's hooks can print, and fail, in a call that has opened the pane all the same.
        let output = self.tmux.output(cmds, DEADLINE)?;
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        let report = printed.lines().find_map(|line| line.strip_prefix("orca opened ")).unwrap_or_default();
        let Ok([id, pid, session, socket]) = <[&str; 4]>::try_from(report.splitn(4, ' ').collect::<Vec<_>>()) else {
            process::checked("tmux", output)?;
            bail!("tmux did not name the new pane; run `orca doctor`");
        };
        let home = &mut *self.home;
        if (socket, session) != (&home.info.socket, &home.info.session) {
            (home.info.socket, home.info.session) = (socket.into(), session.into());
            home.save()?;
        }
        let marks = vec![
            pane::mark(id, pid, &home.dir, self.name),
            Cmd::set(Scope::Pane, id, "@name", &home.label(self.name)),
            Cmd::set(Scope::Pane, id, "remain-on-exit", "on"),
            Cmd::new(DisplayMessage::new().print().message(MARKED).build()),
        ];
        let output = self.tmux.output(&[marks, dress(home, id)?].concat(), DEADLINE)?;
        if !String::from_utf8_lossy(&output.stdout).contains(MARKED) {
            process::checked("tmux", output)?;
        }
        Ok(id.into())
    }
}

fn count(members: &BTreeMap<String, Member>, window: &str) -> usize {
    members.values().filter(|member| member.window == window).count()
}

/// The newest pane in the first window that can take one more. A split would undo the person's zoom.
fn with_room<'a>(members: &'a BTreeMap<String, Member>, lead_window: Option<&String>) -> Option<&'a Member> {
    let has_room = |member: &&Member| {
        let (columns, rows) =
            ((member.window_size.0 / MIN_PANE.0).clamp(1, 2), (member.window_size.1 / MIN_PANE.1).clamp(1, 3));
        let capacity = if Some(&member.window) == lead_window { 1 + rows } else { columns * rows.min(2) };
        member.own_window && !member.zoomed && count(members, &member.window) < capacity.into()
    };
    let number = |id: &str| id[1..].parse::<i64>().unwrap_or(0);
    members.values().filter(has_room).min_by_key(|member| (number(&member.window), -number(&member.id)))
}

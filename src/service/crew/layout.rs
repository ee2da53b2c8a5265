//! Where a new pane goes. The lead keeps half of the first window, and no pane gets too small to
//! show a dialog: further agents go to further windows.

use super::decor;
use super::panes::{self, TeamPane};
use crate::model::{Agent, AgentName};
use crate::pane;
use crate::service::home::Home;
use crate::sys::process::{self, Running};
use crate::sys::{files, text};
use crate::tmux::{self, Cmd, Scope, Tmux};
use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::time::Duration;
use tmux_interface::{
    BreakPane, DisplayMessage, JoinPane, NewSession, NewWindow, ResizePane, ResizeWindow, RespawnPane, SelectLayout,
    SplitWindow,
};

const MIN_PANE: (u16, u16) = (70, 16);
/// In a narrower window the lead has no worker beside it.
const LEAST_FOR_TWO: u16 = 110;
const REPORT: &str = "orca opened #{pane_id} #{pane_pid} #{pid} #{session_id} #{socket_path}";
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
/// team's own server also starts that server, which is recorded in `home`. `first` is the agent that the team began with.
pub fn open(home: &mut Home, agent: &Agent, first: &AgentName, argv: &[&str]) -> Result<String> {
    let members = panes::list(home)?;
    let lead = members.get(first);
    let lead_window = lead.map(|lead| &lead.window);
    let mut opening = Opening {
        name: &agent.name,
        argv,
        folder: tmux::literal(&agent.started_in().to_string_lossy()),
        title: if members.is_empty() { tmux::literal(&home.name) } else { window_title(home, &agent.name) },
        tmux: Tmux::at(&home.info.socket),
        home,
    };
    if let Some(old) = members.get(&agent.name) {
        return opening.in_place_of(&old.id);
    }
    if let Some(neighbour) = with_room(&members, lead_window) {
        let layout = arrangement(
            neighbour.window_size.0,
            count(&members, &neighbour.window) + 1,
            Some(&neighbour.window) == lead_window,
        );
        // The person may have made that pane too small to split.
        if let Ok(id) = opening.beside(&neighbour.id, layout) {
            return Ok(id);
        }
    }
    // The session that a team started in may have been a passing member of a group.
    match lead.or(members.values().next()) {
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
        self.start(&[window.with(self.argv)], |home, id| Ok(decor::dress_window(home, id)))
    }

    fn on_own_server(&mut self) -> Result<String> {
        let name = self.home.name.to_string();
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
        let linger = self.home.info.is_leadless().then(|| decor::outlive_panes(true));
        self.start(
            &[
                &[Cmd::new(session.build()).with(self.argv)],
                &stay[..],
                linger.as_slice(),
                &decor::shield_server(self.home),
            ]
            .concat(),
            |home, id| {
                // tmux 3.2 ignores the size given to a detached session.
                let sized = vec![
                    Cmd::new(ResizeWindow::new().target_window(id).width(width.into()).height(height.into()).build()),
                    Cmd::unset(Scope::Window, id, "window-size"),
                    Cmd::set(Scope::Session, id, "default-size", &format!("{width}x{height}")),
                ];
                Ok([sized, decor::dress_server(home, id)?, decor::dress_window(home, id)].concat())
            },
        )
    }

    /// Runs commands that open a pane and print [`REPORT`], then marks that pane and runs what `dress` gives.
    fn start(&mut self, cmds: &[Cmd], dress: impl FnOnce(&Home, &str) -> Result<Vec<Cmd>>) -> Result<String> {
        // The person's hooks can print, and fail, in a call that has opened the pane all the same.
        let output = self.tmux.output(cmds, DEADLINE)?;
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        let report = printed.lines().find_map(|line| line.strip_prefix("orca opened ")).unwrap_or_default();
        let Ok([id, pid, server, session, socket]) = <[&str; 5]>::try_from(report.splitn(5, ' ').collect::<Vec<_>>())
        else {
            process::checked("tmux", output)?;
            bail!("tmux did not name the new pane; run `orca doctor`");
        };
        let home = &mut *self.home;
        let server = server.parse().ok();
        if (socket, session, server)
            != (&home.info.socket, &home.info.session, home.info.server.as_ref().map(|known| known.pid))
        {
            home.info.server = server.and_then(Running::find);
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

fn count(members: &BTreeMap<AgentName, TeamPane>, window: &str) -> usize {
    members.values().filter(|member| member.window == window).count()
}

/// On the team's own server the name is enough, and more of them fit in the status line.
fn window_title(home: &Home, name: &AgentName) -> String {
    tmux::literal(&if home.info.own_server { name.to_string() } else { home.label(name) })
}

/// How many panes a window of this size can hold.
fn capacity((width, height): (u16, u16), has_lead: bool) -> usize {
    let (columns, rows) = ((width / MIN_PANE.0).clamp(1, 2), (height / MIN_PANE.1).clamp(1, 3));
    usize::from(match has_lead {
        true if width < LEAST_FOR_TWO => 1,
        true => 1 + rows,
        false => columns * rows.min(2),
    })
}

fn arrangement(width: u16, panes: usize, has_lead: bool) -> &'static str {
    match panes {
        _ if has_lead => "main-vertical",
        _ if width < 2 * MIN_PANE.0 => "even-vertical",
        2 => "even-horizontal",
        _ => "tiled",
    }
}

/// The place of a pane or window in the order of their making.
fn number(id: &str) -> i64 {
    id[1..].parse().unwrap_or(0)
}

/// The newest pane in the first window that can take one more. A split would undo the person's zoom.
fn with_room<'a>(members: &'a BTreeMap<AgentName, TeamPane>, lead_window: Option<&String>) -> Option<&'a TeamPane> {
    let has_room = |member: &&TeamPane| {
        let capacity = capacity(member.window_size, Some(&member.window) == lead_window);
        member.own_window && !member.zoomed && count(members, &member.window) < capacity
    };
    members.values().filter(has_room).min_by_key(|member| (number(&member.window), -number(&member.id)))
}

/// Keeps panes usable when a smaller terminal attaches. A window that keeps its size is the person's to arrange.
#[derive(Default)]
pub struct Fitter {
    sizes: BTreeMap<String, (u16, u16)>,
}

impl Fitter {
    pub fn fit(
        &mut self,
        home: &Home,
        members: &BTreeMap<AgentName, TeamPane>,
        first: Option<&AgentName>,
    ) -> Result<()> {
        let mut windows: BTreeMap<&String, Vec<(&AgentName, &TeamPane)>> = BTreeMap::new();
        for (name, pane) in members.iter().filter(|(_, pane)| pane.own_window && !pane.zoomed) {
            windows.entry(&pane.window).or_default().push((name, pane));
        }
        self.sizes.retain(|window, _| members.values().any(|pane| pane.window == *window));
        for (window, mut panes) in windows {
            let (size, has_lead) = (panes[0].1.window_size, panes.iter().any(|(name, _)| Some(*name) == first));
            let is_resized = self.sizes.insert(window.clone(), size) != Some(size);
            if is_resized && panes.len() > capacity(size, has_lead) {
                panes.sort_by_key(|(_, pane)| number(&pane.id));
                spread(home, &panes, size, has_lead)?;
            }
        }
        Ok(())
    }
}

/// Moves the panes that a window cannot hold to windows of their own.
fn spread(home: &Home, panes: &[(&AgentName, &TeamPane)], size: (u16, u16), has_lead: bool) -> Result<()> {
    let arrange = |group: &[(&AgentName, &TeamPane)], has_lead| {
        Cmd::new(
            SelectLayout::new()
                .target_pane(&group[0].1.id)
                .layout_name(arrangement(size.0, group.len(), has_lead))
                .build(),
        )
    };
    let ((staying, leaving), mut cmds) = (panes.split_at(capacity(size, has_lead)), Vec::new());
    // Each new window comes right after this one.
    for group in leaving.chunks(capacity(size, false)).rev() {
        let (name, head) = group[0];
        let title = window_title(home, name);
        let apart = BreakPane::new().detached().after().src_pane(&head.id).dst_window(&head.window);
        cmds.push(Cmd::new(apart.window_name(&title).build()));
        cmds.extend(decor::dress_window(home, &head.id));
        for (_, pane) in &group[1..] {
            cmds.push(Cmd::new(JoinPane::new().detached().src_pane(&pane.id).dst_pane(&head.id).build()));
        }
        cmds.push(arrange(group, false));
    }
    cmds.push(arrange(staying, has_lead));
    let _placing = files::lock(&home.dir.join("layout.lock"))?;
    Tmux::at(&home.info.socket).run(&cmds).map(drop)
}

/// Zooms a pane if it shares its window, and is too small to show a dialog.
pub fn zoom_if_small(pane: &str) -> Cmd {
    let (width, height) = MIN_PANE;
    let is_small = format!("#{{||:#{{e|<:#{{pane_width}},{width}}},#{{e|<:#{{pane_height}},{height}}}}}");
    let zoom = Cmd::new(ResizePane::new().zoom().target_pane(pane).build());
    Cmd::when(pane, &format!("#{{?window_zoomed_flag,0,{is_small}}}"), &[zoom])
}

#[cfg(test)]
mod tests {
    use super::capacity;

    #[test]
    fn no_window_is_given_more_panes_than_it_can_show() {
        let sizes = [(80, 23), (100, 40), (120, 30), (200, 49)];
        assert_eq!(
            sizes.map(|size| [true, false].map(|has_lead| capacity(size, has_lead))),
            [[1, 1], [1, 2], [2, 1], [4, 4]]
        );
    }
}

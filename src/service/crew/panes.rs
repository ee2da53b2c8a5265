//! A team's panes, as tmux's own pane options name them. The store is never asked.

use crate::model::{AgentName, Span, Timestamp};
use crate::pane;
use crate::service::folder::Folder;
use crate::service::home::Home;
use crate::sys::{clock, files};
use crate::tmux::{Cmd, Scope, Tmux};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use tmux_interface::{DisplayMessage, KillPane, ListSessions, RunShell};

const SOCKET_RETURNS_WITHIN: std::time::Duration = std::time::Duration::from_secs(5);

pub struct TeamPane {
    pub id: String,
    pub pid: u32,
    pub alive: bool,
    /// The last output in its window, to the second.
    pub active_at: Timestamp,
    pub session: String,
    pub window: String,
    pub zoomed: bool,
    /// When a key was last pressed in its session, if a terminal shows it.
    pub watched_at: Option<Timestamp>,
    /// Orca opened that window.
    pub own_window: bool,
    pub window_size: (u16, u16),
    pub tty: String,
}

/// By agent name. Empty if the server is gone.
pub fn list(home: &Home) -> Result<BTreeMap<AgentName, TeamPane>> {
    let fields = [
        "@orca",
        "pane_pid",
        "pane_dead",
        "window_activity",
        "session_id",
        "window_id",
        "window_zoomed_flag",
        "@orca_window",
        "window_width",
        "window_height",
        "pane_tty",
        "window_active_clients",
        "session_activity",
        "pane_active",
    ];
    let table = || pane::table(&Tmux::at(&home.info.socket), fields);
    // A server that outlives its last session refuses to list panes.
    let is_empty = || {
        Tmux::at(&home.info.socket)
            .run(&[Cmd::new(ListSessions::new().build())])
            .is_ok_and(|sessions| sessions.is_empty())
    };
    let rows = match table() {
        Err(_) if ensure_socket(home)? && !is_empty() => {
            table().or_else(|error| is_empty().then(Vec::new).ok_or(error))?
        }
        rows => rows.unwrap_or_default(),
    };
    let member = |(
        id,
        [mark, pid, dead, activity, session, window, zoomed, own, width, height, tty, clients, typed, active],
    ): (String, [String; 14])| {
        let (_, name) = pane::member(&mark, &pid).filter(|(team, _)| *team == home.dir)?;

        let (active_at, window_size) = (moment(&activity), (width.parse().ok()?, height.parse().ok()?));
        Some((
            name.parse().ok()?,
            TeamPane {
                id,
                pid: pid.parse().ok()?,
                alive: dead != "1",
                active_at,
                session,
                window,
                zoomed: zoomed == "1",
                watched_at: (clients != "0" && (zoomed != "1" || active == "1")).then(|| moment(&typed)),
                own_window: own == *home.name,
                window_size,
                tty,
            },
        ))
    };
    Ok(rows.into_iter().filter_map(member).collect())
}

fn moment(seconds: &str) -> Timestamp {
    Timestamp::NEVER + Span::seconds(seconds.parse().unwrap_or(0))
}

fn is_listening(home: &Home) -> bool {
    std::os::unix::net::UnixStream::connect(&home.info.socket).is_ok()
}

/// Whether the team's server can be reached. One whose socket was deleted, as by a cleaner of /tmp, makes it again on SIGUSR1.
fn ensure_socket(home: &Home) -> Result<bool> {
    let socket = std::path::Path::new(&home.info.socket);
    let Some((server, folder)) = home.info.server.as_ref().zip(socket.parent()) else { return Ok(is_listening(home)) };
    // A second signal would replace the socket again, and cut off whoever has just connected.
    let _one_signal = files::lock(&home.dir.join("socket.lock"))?;
    let may_signal = !socket.exists() && (folder.exists() || files::private_dir(folder).is_ok());
    if !may_signal || !server.signal(nix::sys::signal::Signal::SIGUSR1) {
        return Ok(is_listening(home));
    }
    let restored = clock::poll(SOCKET_RETURNS_WITHIN, || Ok(is_listening(home).then_some(true)))?;
    restored.with_context(|| format!("tmux runs as process {}, but has no socket; end it, and run `orca`", server.pid))
}

pub fn find(home: &Home, name: &AgentName) -> Result<TeamPane> {
    list(home)?.remove(name).with_context(|| format!("{name} has no pane now; run `orca who`"))
}

/// Ends an agent that orca started. One that the person started only loses its marks.
pub fn release(home: &Home, name: &AgentName, member: &TeamPane) -> Result<()> {
    let cmds = match Folder::of(home, name).about().is_ok_and(|about| about.joined.is_some()) {
        true => ["@orca", "@orca_status", "@name"].map(|option| Cmd::unset(Scope::Pane, &member.id, option)).to_vec(),
        false => vec![Cmd::new(KillPane::new().target_pane(&member.id).build())],
    };
    // A new pane may be about to open beside it.
    let _placing = files::lock(&home.dir.join("layout.lock"))?;
    Tmux::at(&home.info.socket).run(&cmds).map(drop)
}

/// The exit status of a dead pane's program, unless it was killed.
pub fn exit_status(tmux: &Tmux, id: &str) -> Option<i32> {
    // A tmux built with utempter can miss a child's exit, and collects it only when another child ends.
    let collect = Cmd::new(RunShell::new().build()).with(["true"]);
    let status = Cmd::new(DisplayMessage::new().print().target_pane(id).message("#{pane_dead_status}").build());
    tmux.run(&[collect, status]).ok()?.trim().parse().ok()
}

/// The end of a dead pane's output, without the line that tmux adds.
pub fn last_words(tmux: &Tmux, id: &str) -> String {
    let lines = pane::target::find(tmux, id, None, 60).map(|found| found.lines).unwrap_or_default();
    let words: Vec<&str> = lines
        .lines()
        .filter(|line| line.contains(char::is_alphanumeric) && !line.starts_with("Pane is dead"))
        .collect();
    words[words.len().saturating_sub(5)..].join("\n")
}

//! The tmux options of a team's windows, and of a server that is its own.

use super::binaries;
use crate::service::home::Home;
use crate::sys::{files, text};
use crate::tmux::{Cmd, Scope};
use anyhow::Result;
use tmux_interface::BindKey;

const NEEDS: &str = "#{?@orca_needs,#[fg=black#,bg=yellow#,bold] #{@orca_needs} for you #[default],}";

/// Options of one window, so the person's other windows stay as they are.
pub fn dress_window(home: &Home, pane: &str) -> Vec<Cmd> {
    let title = format!("#I:#W#F{NEEDS}");
    let options = [
        ("@orca_window", &*home.name),
        ("main-pane-width", "50%"),
        ("pane-border-status", "top"),
        ("pane-border-format", " #{?@orca_status,#{@orca_status},#{@name}} "),
        ("window-status-format", &title),
        ("window-status-current-format", &title),
    ];
    options.iter().map(|(name, value)| Cmd::set(Scope::Window, pane, name, value)).collect()
}

/// Only for a server that is the team's own, since a key binding holds for all of it.
pub fn dress_server(home: &Home, pane: &str) -> Result<Vec<Cmd>> {
    let state = home.dir.ancestors().nth(2).unwrap_or(&home.dir);
    let (state, orca) = (format!("XDG_STATE_HOME={}", state.display()), binaries::orca(home)?.display().to_string());
    let words = ["env", &state, &orca, "top", "--popup", "--team", &home.name];
    let popup =
        ["display-popup", "-E", "-w", "95%", "-h", "90%", &words.map(text::shell_word).join(" ")].map(String::from);
    let mouse = (!has_own_config()).then(|| Cmd::set(Scope::Session, pane, "mouse", "on"));
    Ok([
        Cmd::new(BindKey::new().build()).with(["g".to_owned()].into_iter().chain(popup)),
        Cmd::set(Scope::Session, pane, "focus-events", "on"),
        Cmd::set(Scope::Session, pane, "status-left-length", "40"),
        Cmd::set(
            Scope::Session,
            pane,
            "status-right",
            " #{prefix} g: dashboard #{?#{e|<:#{client_width},120},, #{prefix} d: detach }",
        ),
        Cmd::set(Scope::Session, pane, "status-right-length", "60"),
    ]
    .into_iter()
    .chain(mouse)
    .collect())
}

/// Whoever has one has made their own choice about the mouse.
fn has_own_config() -> bool {
    let of_xdg = [files::xdg("XDG_CONFIG_HOME", ".config"), files::home().join(".config")]
        .map(|folder| folder.join("tmux/tmux.conf"));
    of_xdg.iter().chain([&files::home().join(".tmux.conf")]).any(|file| file.exists())
}

/// The person's config runs in the team's server too. There, tmux-continuum would restore their saved sessions
/// over the team's panes, and later save the team in their place. It waits a moment first, and these come sooner.
pub fn shield_server(home: &Home) -> Vec<Cmd> {
    let private = home.dir.join("resurrect").display().to_string();
    let options = [
        ("@continuum-restore", "off"),
        ("@continuum-save-interval", "0"),
        ("@resurrect-restore-script-path", ""),
        ("@resurrect-dir", &private),
    ];
    options.map(|(name, value)| Cmd::new(tmux_interface::SetOption::new().global().build()).with([name, value])).into()
}

/// A team with no lead has moments with no pane, and a server that is ending would take the next one with it.
pub fn outlive_panes(does: bool) -> Cmd {
    Cmd::new(tmux_interface::SetOption::new().server().build()).with(["exit-empty", if does { "off" } else { "on" }])
}

//! Typing into a pane. Everything goes by paste, which passes copy-mode and `synchronize-panes`,
//! and only if the pane is still as it was seen: tmux checks and types in one step.

use super::{Pane, look_commands};
use crate::model::Error;
use crate::sys::text;
use crate::tmux::{Cmd, Scope, Tmux, equals};
use anyhow::{Result, ensure};
use tmux_interface::{DisplayMessage, PasteBuffer, RunShell, SendKeys, SetBuffer};

pub enum Stroke<'a> {
    /// One line, in paste brackets. Without `known`, only if the program has asked for them.
    Line {
        text: &'a str,
        known: bool,
        /// Keys that follow it, for a known program.
        then: &'a str,
    },
    Enter,
    /// One backspace for each character of this text.
    Erase(&'a str),
}

/// Types only if the cursor has not moved since `seen`, and returns a new look. `None` if it has.
pub fn type_if_unmoved(tmux: &Tmux, seen: &Pane, stroke: Stroke) -> Result<Option<Pane>> {
    let keys = match stroke {
        Stroke::Line { text, known: true, then } => raw(seen, &format!("\x1b[200~{text}\x1b[201~{then}")),
        Stroke::Line { text, known: false, .. } => paste(seen, text, PasteBuffer::new().bracket_codes()),
        Stroke::Enter => raw(seen, "\r"),
        Stroke::Erase(text) => raw(seen, &"\x7f".repeat(text.chars().count())),
    };
    // Whether the cursor shows is not compared: programs hide it for a moment on every redraw.
    let cursor = format!("{} {}", seen.screen.cursor_x, seen.screen.cursor_y);
    let unmoved = format!("#{{&&:{},{}}}", is_same(seen), equals("#{cursor_x} #{cursor_y}", &cursor));
    // A few turns of tmux's event loop let a quick program echo, which saves a call to look again.
    let pause = Cmd::new(RunShell::new().build()).flag("-d", "0");
    let look = [vec![pause; 5], look_commands(&seen.id).into()].concat();
    let output = tmux.run(&[Cmd::when(&seen.id, &unmoved, &[keys, look].concat())])?;
    (!output.is_empty()).then(|| Pane::parse_look(&mut output.as_str())).transpose()
}

/// Sends text exactly as it is.
pub fn type_raw(tmux: &Tmux, pane: &Pane, text: &str) -> Result<()> {
    ensure!(!text.contains('\0'), "tmux cannot type a NUL; send it with `tmux-bridge keys {} C-@`", pane.id);
    if text.is_empty() { Ok(()) } else { unguarded(tmux, pane, paste(pane, text, PasteBuffer::new().no_replacement())) }
}

/// Presses keys that [`check_keys`] has accepted.
pub fn press(tmux: &Tmux, pane: &Pane, keys: &[String]) -> Result<()> {
    if let Some(bytes) = keys.iter().map(|key| plain_key(key)).collect::<Option<String>>() {
        return unguarded(tmux, pane, raw(pane, &bytes));
    }
    // The bytes of the other keys depend on the program's terminal modes, which only send-keys knows.
    ensure!(!pane.in_mode, "{} is in copy-mode, which would take these keys; wait until the person leaves it", pane.id);
    let send = Cmd::new(SendKeys::new().target_pane(&pane.id).build()).with(keys);
    let option = "synchronize-panes";
    let alone =
        [Cmd::set(Scope::Pane, &pane.id, option, "off"), send.clone(), Cmd::unset(Scope::Pane, &pane.id, option)];
    let alone = Cmd::when(&pane.id, "#{pane_synchronized}", &alone).otherwise(&[send]);
    unguarded(tmux, pane, vec![alone])
}

/// tmux would type an unknown key name as text.
pub fn check_keys(keys: &[String]) -> Result<()> {
    const NAMES: &str = "enter escape tab btab space bspace up down left right home end ic insert dc delete npage pagedown \
        pgdn ppage pageup pgup f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12 kpenter";
    for key in keys {
        let lower = key.to_lowercase();
        let mut name = lower.as_str();
        while let Some(rest) = ["c-", "m-", "s-", "^"]
            .iter()
            .find_map(|modifier| name.strip_prefix(modifier))
            .filter(|rest| !rest.is_empty())
        {
            name = rest;
        }
        let (modifiers, single) = (&lower[..lower.len() - name.len()], name.chars().count() == 1);
        // A terminal has no bytes for the likes of S-Enter and C-1, and tmux types their names or nothing.
        let is_character = single || ["enter", "escape", "tab", "space", "bspace"].contains(&name);
        let has_control_code =
            name == "space" || single && name.starts_with(|c: char| c.is_ascii_lowercase() || "@[\\]^_".contains(c));
        let unsendable =
            is_character && (modifiers.contains("s-") || modifiers.contains(['c', '^']) && !has_control_code);
        if unsendable || !single && !NAMES.split_whitespace().any(|known| known == name) {
            let key = text::line(key, 40);
            anyhow::bail!(Error::usage(
                format!("`{key}` is not a key such as Enter, Escape, Up or C-c"),
                "for text use `tmux-bridge type`"
            ));
        }
    }
    Ok(())
}

pub fn is_enter(key: &str) -> bool {
    matches!(plain_key(key), Some('\r' | '\n')) || key.eq_ignore_ascii_case("kpenter")
}

/// The character for a key that is the same in every terminal mode.
fn plain_key(key: &str) -> Option<char> {
    match key.to_ascii_lowercase().as_bytes() {
        b"enter" => Some('\r'),
        b"escape" => Some('\x1b'),
        b"tab" => Some('\t'),
        b"space" => Some(' '),
        b"bspace" => Some('\x7f'),
        [b'c', b'-', letter @ b'a'..=b'z'] | [b'^', letter @ b'a'..=b'z'] => Some((letter & 0x1f).into()),
        _ => key.parse().ok(),
    }
}

/// A paste into a dead pane takes the whole server down before tmux 3.4, and a restarted server
/// gives old pane ids to new panes.
fn is_same(pane: &Pane) -> String {
    equals("#{pid} #{pane_pid} #{pane_dead}#{pane_input_off}", &format!("{} {} 00", pane.server_pid, pane.pid))
}

fn unguarded(tmux: &Tmux, pane: &Pane, mut cmds: Vec<Cmd>) -> Result<()> {
    cmds.push(Cmd::new(DisplayMessage::new().print().message("ok").build()));
    let output = tmux.run(&[Cmd::when(&pane.id, &is_same(pane), &cmds)])?;
    ensure!(!output.is_empty(), "{} is dead or takes no input, so nothing was typed; run `tmux-bridge list`", pane.id);
    Ok(())
}

/// Bytes travel as the separator of a one-newline buffer, since tmux 3.7 escapes a buffer's own.
fn raw(pane: &Pane, bytes: &str) -> Vec<Cmd> {
    paste(pane, "\n", PasteBuffer::new().separator(bytes.to_owned()))
}

fn paste(pane: &Pane, content: &str, how: PasteBuffer) -> Vec<Cmd> {
    let buffer = format!("orca-{}", text::token(10));
    vec![
        Cmd::new(SetBuffer::new().buffer_name(&buffer).build()).with([content]),
        Cmd::new(how.delete().buffer_name(buffer.clone()).target_pane(pane.id.clone()).build()),
    ]
}

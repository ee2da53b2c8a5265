//! Labels, which are the pane option `@name`.

use super::{Pane, target};
use crate::model::Error;
use crate::sys::text;
use crate::tmux::{self, Cmd, Scope, Tmux};
use anyhow::{Result, bail, ensure};

pub fn set(tmux: &Tmux, pane: &Pane, label: &str) -> Result<()> {
    let valid = !label.trim().is_empty()
        && label.len() <= 120
        && !label.starts_with(['%', '-'])
        && !label.contains(|c: char| c == '#' || c.is_control());
    ensure!(
        valid,
        Error::usage(
            "a label has up to 120 bytes, no # or control character, and does not start with % or -",
            "choose another"
        )
    );
    // Checked and set in one step, so that two callers cannot both get the label.
    let others = format!(
        "#{{S:#{{W:#{{P:#{{?{},#{{?{},,#{{pane_id}} }},}}}}}}}}",
        tmux::equals("#{@name}", label),
        tmux::equals("#{pane_id}", &pane.id)
    );
    let taken = Cmd::new(tmux_interface::DisplayMessage::new().print().message("taken").build());
    let set = Cmd::when(&pane.id, &others, &[taken]).otherwise(&[Cmd::set(Scope::Pane, &pane.id, "@name", label)]);
    if !tmux.run(&[set])?.is_empty() {
        let holder = target::find(tmux, label, None, 0)?.pane.id;
        bail!("{holder} has the label `{}` already; choose another, or rename that pane first", text::line(label, 120));
    }
    Ok(())
}

//! Waiting for a pane to go idle, or to show some text.

use crate::model::State;
use crate::sys::clock;
use anyhow::{Result, bail};
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// How long a program without screen rules must be still.
const STILL: Duration = Duration::from_secs(2);
/// An agent that was just given a prompt looks idle for a moment longer.
const SETTLED: Duration = Duration::from_millis(400);

#[derive(Clone, Serialize, Deserialize)]
pub struct Glance {
    pub text: String,
    /// `None` where only stillness can tell.
    pub state: Option<State>,
}

/// `hint` is the command that shows why, if it fails.
pub fn until(
    name: &str,
    hint: &str,
    text: Option<&Regex>,
    timeout: Duration,
    mut glance: impl FnMut() -> Result<Glance>,
) -> Result<()> {
    let (mut last, mut since) = (None::<Glance>, Instant::now());
    let done = clock::poll(timeout, || {
        let now = glance()?;
        if last.as_ref().is_none_or(|last| last.state != now.state || now.state.is_none() && last.text != now.text) {
            since = Instant::now();
        }
        let now = last.insert(now);
        let done = match (text, now.state) {
            (Some(text), _) if text.is_match(&now.text) => true,
            (_, Some(State::Exited)) => {
                bail!("{name} has exited; run `{hint}`")
            }
            (Some(_), _) => false,
            (None, Some(state)) => state == State::Idle && since.elapsed() >= SETTLED.min(timeout),
            (None, None) => since.elapsed() >= STILL,
        };
        Ok(done.then_some(()))
    })?;
    let state = last.and_then(|last| last.state).map_or("not still".into(), |state| state.to_string());
    match (done, text) {
        (Some(()), _) => Ok(()),
        (None, Some(text)) => bail!("{name} did not show /{text}/ in time; run `{hint}`"),
        (None, None) => bail!("{name} did not go idle in time ({state}); run `{hint}`"),
    }
}

//! A team's rules: who may mail whom, what a hook hands over, when an agent is rung, how tasks
//! move. No tmux and no screens here, and the clock is always passed in.

pub mod caller;
pub mod delivery;
pub mod home;
pub mod mail;
pub mod moved;
pub mod needs;
pub mod primer;
pub mod request;
pub mod tail;
pub mod tasks;
pub mod unprompted;

use crate::store::Store;
use crate::sys::fifo;
use anyhow::Result;
use home::Home;

pub const HUMAN: &str = "human";
/// The sender of orca's own notices.
pub const ORCA: &str = "orca";

pub struct Team {
    pub home: Home,
    pub store: Store,
}

impl Team {
    pub fn open(home: Home) -> Result<Self> {
        Ok(Self { store: Store::open(&home.store())?, home })
    }

    /// Tells the courier that the store has changed. False if none listens.
    pub fn poke(&self) -> bool {
        fifo::poke(&self.home.fifo())
    }
}

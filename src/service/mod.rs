//! Every use case, once. [`handle`] takes an actor and a request, decides whether that actor may, and returns a value.
//!
//! Within it, a function that takes a [`View`] writes nothing to the store, and one that takes a [`Change`] runs in one transaction.

pub mod agents;
pub mod backlog;
pub mod board;
pub mod crew;
pub mod delivery;
pub mod dialogs;
mod dispatch;
pub mod folder;
pub mod health;
pub mod home;
pub mod intake;
pub mod leadless;
pub mod mail;
pub mod moved;
pub mod needs;
pub mod primer;
pub mod remote;
pub mod report;
pub mod request;
pub mod results;
pub mod sessions;
pub mod tail;
pub mod tasks;
pub mod teams;
pub mod unprompted;
mod upgrade;
pub mod usage;
pub mod worktrees;

pub use dispatch::handle;

use crate::model::Timestamp;
use crate::store::{Store, Tx};
use crate::sys::fifo;
use anyhow::Result;
use home::Home;

/// Where a team gets the time from.
#[derive(Clone, Copy)]
pub enum Clock {
    System,
    Fixed(Timestamp),
}

pub struct Team {
    pub home: Home,
    pub store: Store,
    pub clock: Clock,
}

/// A team at one moment, to be read.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub home: &'a Home,
    pub db: &'a Store,
    pub now: Timestamp,
}

/// A team in a transaction.
pub struct Change<'a> {
    view: View<'a>,
    pub tx: &'a Tx<'a>,
}

impl<'a> std::ops::Deref for Change<'a> {
    type Target = View<'a>;
    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl Team {
    /// A team of an earlier format is upgraded first.
    pub fn open(mut home: Home) -> Result<Self> {
        if upgrade::is_due(&home) {
            home = upgrade::from_format_1(&home)?;
        }
        Ok(Self { store: Store::open(&home.store())?, home, clock: Clock::System })
    }

    pub fn view(&self) -> View<'_> {
        let now = match self.clock {
            Clock::System => Timestamp::now(),
            Clock::Fixed(now) => now,
        };
        View { home: &self.home, db: &self.store, now }
    }

    /// Sees the store as it is at one moment, and holds no writer up.
    pub fn read<T>(&self, look: impl FnOnce(&View) -> Result<T>) -> Result<T> {
        self.store.read(|| look(&self.view()))
    }

    pub fn write<T>(&self, change: impl FnOnce(&Change) -> Result<T>) -> Result<T> {
        self.store.write(|tx| change(&Change { view: self.view(), tx }))
    }

    /// Like [`Team::write`], and the change survives a power cut once this returns.
    pub fn write_durably<T>(&self, change: impl FnOnce(&Change) -> Result<T>) -> Result<T> {
        self.store.write_durably(|tx| change(&Change { view: self.view(), tx }))
    }

    /// Tells the courier that the store has changed. False if none listens.
    pub fn poke(&self) -> bool {
        fifo::poke(&self.home.fifo())
    }
}

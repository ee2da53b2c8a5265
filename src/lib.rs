//! Orca runs a team of coding agents in tmux panes. `docs/architecture.md` has the map.
//!
//! Each layer uses only those below it:
//!
//! 1. [`cli`]: parses arguments and prints.
//! 2. [`courier`] and [`bridge`]: act on panes.
//! 3. [`service`]: every use case, and who may ask for it. [`pane`] and [`worktree`] beside it.
//! 4. [`store`], [`config`] and [`kinds`].
//! 5. [`core`]: the rules, without I/O.
//! 6. [`git`], [`fence`], [`tmux`] and [`ssh`]: the runners of those programs.
//! 7. [`model`], the words that all share, and [`sys`].

#![forbid(unsafe_code)]

pub mod bridge;
pub mod cli;
pub mod config;
pub mod core;
pub mod courier;
pub mod fence;
pub mod git;
pub mod kinds;
pub mod model;
pub mod pane;
pub mod service;
pub mod ssh;
pub mod store;
pub mod sys;
pub mod tmux;
pub mod worktree;

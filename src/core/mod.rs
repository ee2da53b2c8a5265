//! Orca's rules, as functions of values. Nothing here reads a file, a screen, the store or the clock:
//! the service passes in what is known, and carries out what comes back.

pub mod backlog;
pub mod checklist;
pub mod consent;
pub mod dialog;
pub mod permission;
pub mod project;
pub mod queue;
pub mod results;
pub mod schedule;
pub mod session;
pub mod supervision;

//! Starting and ending agents, with their panes and worktrees. The courier does it for sandboxed
//! agents, and the person's own commands do it directly.

pub mod binaries;
pub mod closing;
pub mod confine;
pub(super) mod decor;
pub mod dismiss;
pub mod exec;
pub mod keeper;
pub mod launch;
pub mod layout;
pub mod lifecycle;
pub mod panes;
pub mod reopening;
pub mod spawn;
pub mod trees;

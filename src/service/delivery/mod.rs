//! Getting mail into an agent. The rules are in [`core::session`](crate::core::session); this gives them what the
//! store and the transcripts know.

pub mod hooks;
pub mod step;
pub mod take;
pub(super) mod transcripts;

//! What the person has allowed a team, beyond single messages and tasks.

use super::{Store, Tx};
use anyhow::Result;

#[derive(derive_more::Display)]
pub enum Consent {
    /// Mail between a lead and joined peers.
    #[display("standing")]
    Standing,
    /// See [`NewWorker::consent`](crate::model::NewWorker::consent).
    #[display("start {_0}")]
    Start(String),
}

impl Store {
    pub fn has_consent(&self, what: &Consent) -> Result<bool> {
        self.exists("SELECT 1 FROM consents WHERE what = ?", [what.to_string()])
    }
}

impl Tx<'_> {
    pub fn set_consent(&self, what: &Consent, is_given: bool) -> Result<()> {
        let sql =
            if is_given { "INSERT OR IGNORE INTO consents VALUES (?)" } else { "DELETE FROM consents WHERE what = ?" };
        self.execute(sql, [what.to_string()]).map(drop)
    }
}

//! Settings, an administrator's or the person's, that keep something of orca's from a kind.

use super::pointer::Pointer;
use super::template::Template;
use super::{Env, Kind, read_settings};
use serde::Deserialize;
use std::path::{Path, PathBuf};

/// Each pointer is to a setting that does so if it is true in one of the files.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Restriction {
    files: Vec<Template>,
    no_hooks: Vec<Pointer>,
    no_channel: Vec<Pointer>,
    no_allow_rules: Vec<Pointer>,
}

#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
pub enum Loss {
    #[display("keeps orca's hooks out, so it fetches its mail with `orca inbox`")]
    Hooks,
    #[display("keeps orca's plugin out, so it is rung by paste, and its mail waits behind a draft")]
    Channel,
    #[display("keeps orca's allow rules out, so orca's commands may prompt")]
    AllowRules,
}

#[derive(derive_more::Display)]
#[display("{setting} in {} {loss}", file.display())]
pub struct Found {
    pub loss: Loss,
    pub setting: String,
    pub file: PathBuf,
}

impl Kind {
    pub fn restrictions(&self, own_env: &Env, checkout: &Path) -> Vec<Found> {
        let mut found = Vec::new();
        for Restriction { files, no_hooks, no_channel, no_allow_rules } in &self.restrictions {
            for file in
                files.iter().flat_map(|file| file.find(&self.values(own_env).with("checkout", checkout.display())))
            {
                let settings = read_settings(&file);
                for (loss, pointers) in
                    [(Loss::Hooks, no_hooks), (Loss::Channel, no_channel), (Loss::AllowRules, no_allow_rules)]
                {
                    let set =
                        pointers.iter().filter(|pointer| pointer.get(&settings).is_some_and(|value| value == true));
                    found.extend(set.map(|pointer| Found { loss, setting: pointer.name().into(), file: file.clone() }));
                }
            }
        }
        found
    }

    pub(super) fn lacks(&self, own_env: &Env, checkout: &Path, loss: Loss) -> Option<Found> {
        self.restrictions(own_env, checkout).into_iter().find(|found| found.loss == loss)
    }
}

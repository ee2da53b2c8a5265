//! Who is meant: teams, agents, the two ends of a message, and addresses as people write them.

use super::Error;
use crate::sys::text;
use derive_more::Display;
use serde::{Deserialize, Serialize};
use std::str::FromStr;

const PERSON: &str = "human";
const ORCA: &str = "orca";
const MAX_NAME: usize = 40;

/// Fit for a file name, a tmux label and a shell word.
pub fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}

fn not_a_name(name: &str) -> Error {
    Error::refused(
        format!("`{}` cannot be a name", text::line(name, 60)),
        format!("use up to {MAX_NAME} letters, digits and hyphens"),
    )
}

/// Gives a type that parses and prints as text the same form in JSON.
macro_rules! stored_as_text {
    ($type:ty) => {
        impl Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

macro_rules! name {
    ($(#[$doc:meta])* $type:ident, except $reserved:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
        pub struct $type(String);

        impl FromStr for $type {
            type Err = Error;
            fn from_str(name: &str) -> Result<Self, Error> {
                let reserved: &[&str] = &$reserved;
                if is_name(name) && !reserved.contains(&name) { Ok(Self(name.into())) } else { Err(not_a_name(name)) }
            }
        }

        impl std::ops::Deref for $type {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        stored_as_text!($type);
    };
}

name!(
    /// Unique in its team.
    AgentName, except [PERSON, ORCA]
);
name!(
    /// Unique on its machine.
    TeamName, except []
);

/// Who asks for something.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Actor {
    #[display("{PERSON}")]
    Person,
    Agent(AgentName),
}

impl Actor {
    pub fn agent(&self) -> Option<&AgentName> {
        if let Self::Agent(name) = self { Some(name) } else { None }
    }
}

/// One end of a message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Party {
    #[display("{PERSON}")]
    Person,
    /// The sender of orca's own notices.
    #[display("{ORCA}")]
    Orca,
    Agent(AgentName),
    /// One of those three, in another team of this machine.
    #[display("{_0}/{_1}")]
    Foreign(TeamName, Box<Party>),
}

impl Party {
    pub fn agent(&self) -> Option<&AgentName> {
        if let Self::Agent(name) = self { Some(name) } else { None }
    }

    pub fn is(&self, name: &AgentName) -> bool {
        self.agent() == Some(name)
    }
}

impl From<&AgentName> for Party {
    fn from(name: &AgentName) -> Self {
        Self::Agent(name.clone())
    }
}

impl From<&Actor> for Party {
    fn from(actor: &Actor) -> Self {
        actor.agent().map_or(Self::Person, Self::from)
    }
}

impl FromStr for Party {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self, Error> {
        let local = |name: &str| match name {
            PERSON => Ok(Self::Person),
            ORCA => Ok(Self::Orca),
            name => name.parse().map(Self::Agent),
        };
        match text.split_once('/') {
            Some((team, name)) => Ok(Self::Foreign(team.parse()?, local(name)?.into())),
            None => local(text),
        }
    }
}

stored_as_text!(Party);

/// Where a sender wants a message to go. What a name means depends on the team, and on who asks.
#[derive(Clone, Debug, PartialEq, Display)]
pub enum Address {
    #[display("@all")]
    All,
    #[display("@workers")]
    Workers,
    #[display("@room")]
    Room,
    #[display("{PERSON}")]
    Person,
    /// A name, a label or `lead`.
    Named(String),
    #[display("{_0}/{_1}")]
    InTeam(String, String),
}

impl Address {
    pub fn is_group(&self) -> bool {
        matches!(self, Self::All | Self::Workers)
    }
}

impl FromStr for Address {
    type Err = std::convert::Infallible;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match (text, text.split_once('/')) {
            ("@all", _) => Self::All,
            ("@workers", _) => Self::Workers,
            ("@room", _) => Self::Room,
            (PERSON, _) => Self::Person,
            (_, Some((team, name))) => Self::InTeam(team.into(), name.into()),
            (name, None) => Self::Named(name.into()),
        })
    }
}

stored_as_text!(Address);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_party_reads_back_as_it_prints_and_no_agent_can_be_called_like_the_person() {
        for text in ["human", "orca", "worker-1", "shop/lead", "shop/human"] {
            assert_eq!(text.parse::<Party>().unwrap().to_string(), text);
        }
        for text in ["human", "orca", "", "../up", "a b", "-x", &"x".repeat(41)] {
            assert!(text.parse::<AgentName>().is_err(), "{text}");
        }
        assert!("a/b/c".parse::<Party>().is_err());
    }
}

//! What agents' requests to their models have taken.

use serde::{Deserialize, Serialize};

/// Input counts what was read from a cache or written to one, and output counts reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: i64,
    pub output: i64,
}

impl Tokens {
    pub fn total(self) -> i64 {
        self.input.saturating_add(self.output)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub tokens: Tokens,
    /// Only where the agent's program has said so.
    pub dollars: Option<f64>,
}

/// `950`, `12.3k` or `4.5M`.
pub fn count_of_tokens(count: i64) -> String {
    match count {
        ..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

impl std::fmt::Display for Spend {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} tokens in, {} out", count_of_tokens(self.tokens.input), count_of_tokens(self.tokens.output))?;
        self.dollars.iter().try_for_each(|dollars| write!(f, ", ${dollars:.2}"))
    }
}

impl std::ops::Add for Spend {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let (input, output) = (
            self.tokens.input.saturating_add(other.tokens.input),
            self.tokens.output.saturating_add(other.tokens.output),
        );
        Self {
            tokens: Tokens { input, output },
            dollars: self.dollars.into_iter().chain(other.dollars).reduce(|a, b| a + b),
        }
    }
}

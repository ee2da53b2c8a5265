//! Moments and spans of wall-clock time, which processes can share through the store.

use crate::sys::clock;
use serde::{Deserialize, Serialize};
use std::ops::{Add, Sub};
use std::time::Duration;

/// Milliseconds since the epoch. The default is long before anything happened.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display, Serialize, Deserialize,
)]
pub struct Timestamp(pub i64);

/// A length of time, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span(i64);

impl Timestamp {
    pub const NEVER: Self = Self(0);

    pub fn now() -> Self {
        Self(clock::now())
    }

    /// Whether `span` has gone by since `then`. For a moment far in the future it has, so that a clock
    /// that is set back cannot prolong a wait.
    pub fn is_past(self, then: Self, span: Span) -> bool {
        !clock::within(span.0, then.0, self.0)
    }

    /// In the local time zone.
    pub fn local(self, format: &str) -> String {
        clock::local(self.0, format)
    }
}

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn millis(count: i64) -> Self {
        Self(count)
    }

    pub const fn seconds(count: i64) -> Self {
        Self(count * 1000)
    }

    pub const fn minutes(count: i64) -> Self {
        Self::seconds(count * 60)
    }

    pub const fn days(count: i64) -> Self {
        Self::minutes(count * 24 * 60)
    }

    pub const fn times(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    pub const fn divided_by(self, divisor: i64) -> Self {
        Self(self.0 / divisor)
    }

    pub fn as_seconds(self) -> f64 {
        self.duration().as_secs_f64()
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.max(0).unsigned_abs())
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

/// `45s`, `3m` or `2h`.
impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&clock::span(self.0))
    }
}

impl Add<Span> for Timestamp {
    type Output = Self;
    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Span> for Timestamp {
    type Output = Self;
    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl Sub for Timestamp {
    type Output = Span;
    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

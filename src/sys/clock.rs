//! Wall-clock time, which processes can share through the store.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Milliseconds: since the epoch, or between two moments.
pub type Ms = i64;

pub const SECOND: Ms = 1000;
pub const MINUTE: Ms = 60 * SECOND;

pub fn now() -> Ms {
    at(SystemTime::now())
}

pub fn at(time: SystemTime) -> Ms {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Ms
}

/// Whether `then` is less than `span` ago. A moment far in the future is not, so that a clock
/// set back cannot prolong a wait.
pub fn within(span: Ms, then: Ms, now: Ms) -> bool {
    now.abs_diff(then) < span.unsigned_abs()
}

/// `45s`, `3m` or `2h`.
pub fn span(ms: Ms) -> String {
    match ms.max(0) / SECOND {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds => format!("{}h", seconds / 3600),
    }
}

/// Seconds, or a number with a unit, up to a year.
pub fn parse_span(text: &str) -> Option<Duration> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 3600);
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| humantime::parse_duration(text).ok()).filter(|span| *span <= YEAR)
}

/// A moment in the local time zone.
pub fn local(ms: Ms, format: &str) -> String {
    let moment = jiff::Timestamp::from_millisecond(ms).unwrap_or_default();
    moment.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// Calls `probe` until it gives a value: quickly at first, then ever more slowly. `None` only after a call
/// that began past the timeout, since this process may have been the one that stalled.
pub fn poll<T>(timeout: Duration, mut probe: impl FnMut() -> anyhow::Result<Option<T>>) -> anyhow::Result<Option<T>> {
    let start = Instant::now();
    loop {
        let is_last = start.elapsed() >= timeout;
        let value = probe()?;
        if value.is_some() || is_last {
            return Ok(value);
        }
        std::thread::sleep((start.elapsed() / 16).clamp(Duration::from_micros(300), Duration::from_millis(100)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_that_stalls_past_the_timeout_is_not_the_last() {
        let (timeout, mut answers) = (Duration::from_millis(300), [None, Some(7)].into_iter());
        let stalling = || Ok(answers.next().inspect(|_| std::thread::sleep(timeout)).flatten());
        assert_eq!(poll(timeout, stalling).unwrap(), Some(7));
        assert_eq!(poll(Duration::ZERO, || Ok(None::<()>)).unwrap(), None);
    }
}

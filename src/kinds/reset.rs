//! When a usage limit ends, by the words on an agent's screen.

use crate::sys::clock::{MINUTE, Ms};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use regex::Regex;

/// The end of the minute that a text such as `at 3:05 PM`, `Jan 5, 3pm (Asia/Tokyo)` or `in 3h 5m` names.
pub fn reset_time(text: &str, now: Ms, local: TimeZone) -> Option<Ms> {
    if let Some(wait) = text.split_once(" in ").and_then(|(_, span)| humantime::parse_duration(span).ok()) {
        return now.checked_add(Ms::try_from(wait.as_millis()).ok()?)?.checked_add(MINUTE);
    }
    const MONTHS: &str = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec";
    let pattern = format!(
        r"(?i)(?:({MONTHS})\w*\s+(\d+)\w*,?\s+(?:\d{{4}},?\s+)?(?:at\s+)?)?\b(\d\d?)(?::(\d\d))?\s*([ap])m\b(?:\s+\(([\w/+-]+)\))?"
    );
    let found = Regex::new(&pattern).ok()?.captures(text)?;
    let number = |group: usize| found.get(group).and_then(|digits| digits.as_str().parse::<i8>().ok());
    let zone = found.get(6).and_then(|name| TimeZone::get(name.as_str()).ok()).unwrap_or(local);
    let today = Timestamp::from_millisecond(now).ok()?.to_zoned_datetime(zone);
    let hour = number(3)? % 12 + if found[5].eq_ignore_ascii_case("p") { 12 } else { 0 };
    let mut reset = today.with().hour(hour).minute(number(4).unwrap_or(0)).second(0).subsec_nanosecond(0);
    let mut period = 1.day();
    if let Some(month) = found.get(1) {
        let month = MONTHS.split('|').position(|name| name.eq_ignore_ascii_case(month.as_str()))?;
        (reset, period) = (reset.month(month as i8 + 1).day(number(2)?), 1.year());
    }
    let mut reset = reset.build().ok()?;
    // A time only just gone is this one, not the next.
    if reset.timestamp().as_millisecond() < now - 60 * MINUTE {
        reset = reset.checked_add(period).ok()?;
    }
    Some(reset.timestamp().as_millisecond() + MINUTE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_when_a_limit_resets() {
        let ms = |time: &str| time.parse::<Timestamp>().unwrap().as_millisecond();
        let reset = |text| reset_time(text, ms("2027-01-02T10:00:00Z"), TimeZone::UTC);
        assert_eq!(reset("Try again at 11:39 AM."), Some(ms("2027-01-02T11:40:00Z")));
        assert_eq!(reset("limit · resets 12am"), Some(ms("2027-01-03T00:01:00Z")));
        assert_eq!(reset("try again at Jan 5th, 2027 3:05\nPM."), Some(ms("2027-01-05T15:06:00Z")));
        assert_eq!(reset("Try again at 9:59 AM."), Some(ms("2027-01-02T10:00:00Z")));
        assert_eq!(reset("retrying in 3h 59m"), Some(ms("2027-01-02T14:00:00Z")));
        assert_eq!(reset("Try again later."), None);
    }
}

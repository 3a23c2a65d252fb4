//! Reads the time that `digest --since` names.

use std::path::Path;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};

use crate::pb::DigestRequest;
use crate::{Code, Error, Result, insight, time};

const ZONE_FILE: &str = "/etc/localtime";
const MAX_ZONE_BYTES: u64 = 1 << 20;

impl DigestRequest {
    /// Replaces `--since` by the instant that it means for a caller with this `TZ`. Blocks.
    pub fn settle_since(&mut self, tz: Option<&str>) -> Result<()> {
        let Some(text) = &self.since else { return Ok(()) };
        if self.since_days.is_some() {
            return Err(Error::usage(Code::ConflictingFlags, "digest", "--since excludes --since-days"));
        }
        self.since = Some(time::iso(resolve(text, Timestamp::now(), || zone(tz))?));
        Ok(())
    }

    /// Where the window begins, once a hub has settled `--since`.
    pub fn window_start(&self) -> Result<i64> {
        let Some(text) = &self.since else { return Ok(insight::window_start(self.since_days)) };
        text.parse().map(Timestamp::as_millisecond).map_err(|_| refuse(format!("{text:?} is no ISO time with a zone")))
    }
}

fn refuse(why: String) -> Error {
    Error::usage(Code::BadFlag, "digest", format!("--since {why}"))
}

/// Epoch milliseconds. `zone` is asked only for a time that depends on it.
fn resolve(text: &str, now: Timestamp, zone: impl FnOnce() -> Result<TimeZone>) -> Result<i64> {
    let text = text.trim();
    let found = if let Ok(exact) = text.parse::<Timestamp>() {
        Some(exact)
    } else if let Ok(named) = text.parse::<ZonedDateTime>() {
        Some(named.timestamp())
    } else if let Some(local) = text.parse::<civil::DateTime>().ok().filter(|_| !text.contains('[')) {
        zone()?.to_timestamp(local).ok()
    } else if text.contains(':') {
        // A duration may be written as 18:00:00 too, which nobody means here.
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
        let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.to_owned() };
        match padded.parse().ok().filter(|_| is_plain) {
            Some(time) => latest(time, &now.to_zoned_datetime(zone()?)),
            None => None,
        }
    } else {
        // A day has 24 hours, as for `--since-days`.
        let back = |span: Span| now.to_zoned_datetime(TimeZone::UTC).saturating_sub(span.abs()).timestamp();
        text.parse().ok().map(back)
    };
    let forms = "12h, 18:00, 2027-01-31 or 2027-01-31T18:00";
    match found.ok_or_else(|| refuse(format!("takes a time such as {forms}, and not {text:?}")))? {
        found if found > now => Err(refuse(format!("{text} is {found}, which lies in the future"))),
        found => Ok(found.as_millisecond().max(0)),
    }
}

/// When the clocks last showed `time`. On the day that they go back, they may show it twice.
fn latest(time: civil::Time, now: &ZonedDateTime) -> Option<Timestamp> {
    let days = [now.date(), now.date().yesterday().ok()?];
    let readings = days.map(|day| now.time_zone().to_ambiguous_timestamp(day.to_datetime(time)));
    let instants = readings.into_iter().flat_map(|reading| [reading.compatible(), reading.later()]);
    instants.flatten().filter(|instant| *instant <= now.timestamp()).max()
}

/// The zone that the C library would take. The hub's own `TZ` is that of whoever started it, and does not count.
fn zone(tz: Option<&str>) -> Result<TimeZone> {
    let name = tz.map_or(ZONE_FILE, |tz| tz.strip_prefix(':').unwrap_or(tz));
    let found = if name.is_empty() || name == ZONE_FILE && !Path::new(name).exists() {
        Some(TimeZone::UTC)
    } else if name.starts_with('/') {
        let is_small = Path::new(name).metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_ZONE_BYTES);
        is_small.then(|| TimeZone::tzif("local", &std::fs::read(name).ok()?).ok()).flatten()
    } else {
        TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok()
    };
    found.ok_or_else(|| refuse(format!("needs your time zone, and {name:?} is none; set TZ, or give an offset")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEW_YORK: &str = "EST5EDT,M3.2.0,M11.1.0";

    fn read(text: &str, now: &str, tz: &str) -> Result<String> {
        resolve(text, now.parse().unwrap(), || zone(Some(tz))).map(|at| time::iso(at)[..16].to_owned())
    }

    #[test]
    fn each_form_is_read_in_the_callers_zone() {
        for (text, instant) in [
            ("12h", "2027-01-04T01:00"),
            (" 1h 30m ago", "2027-01-04T11:30"),
            ("2d", "2027-01-02T13:00"),
            ("19000 years", "1970-01-01T00:00"),
            ("18:00", "2027-01-03T23:00"),
            ("18:00:00", "2027-01-03T23:00"),
            ("8:00", "2027-01-04T13:00"),
            ("08:01", "2027-01-03T13:01"),
            ("2027-01-03", "2027-01-03T05:00"),
            ("2027-01-03 18:00", "2027-01-03T23:00"),
            ("2026-07-03T18:00:00", "2026-07-03T22:00"),
            ("2027-01-03T18:00Z", "2027-01-03T18:00"),
            ("2027-01-03T18:00+02:00", "2027-01-03T16:00"),
        ] {
            assert_eq!(read(text, "2027-01-04T13:00Z", NEW_YORK).as_deref(), Ok(instant), "{text}");
        }
    }

    #[test]
    fn a_time_of_day_follows_a_change_of_the_clocks() {
        for (text, now, instant) in [
            ("18:00", "2026-11-01T13:00Z", "2026-10-31T22:00"),
            ("1:30", "2026-11-01T06:00Z", "2026-11-01T05:30"),
            ("1:30", "2026-11-01T13:00Z", "2026-11-01T06:30"),
            ("2:30", "2026-03-08T13:00Z", "2026-03-08T07:30"),
        ] {
            assert_eq!(read(text, now, NEW_YORK).as_deref(), Ok(instant), "{text} at {now}");
        }
    }

    #[test]
    fn nonsense_the_future_and_an_unknown_zone_are_refused() {
        let now = "2027-01-04T13:00Z";
        let nonsense = ["", "12", "soon", "25:00", "18:00+02", "2027-02-30", "2027-01-03T18:00[No/Zone]", "é:00"];
        for text in nonsense.into_iter().chain(["2027-01-05", "9999-12-31T23:59", "99999999999999999999h"]) {
            assert_eq!(read(text, now, NEW_YORK).unwrap_err().code(), Code::BadFlag, "{text}");
        }
        for tz in ["No/Zone", "/"] {
            assert!(read("18:00", now, tz).is_err() && read("12h", now, tz).is_ok(), "{tz}");
        }
        assert_eq!(read("18:00", now, "").as_deref(), Ok("2027-01-03T18:00"));
    }
}

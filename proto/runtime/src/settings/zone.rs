//! Reads time zones as a person writes them. Every function here blocks.

use jiff::Timestamp;
use jiff::tz::{self, TimeZone};

const EXAMPLE: &str = "Europe/Berlin";

/// A zone's name, or a POSIX rule that can only have been meant as one. POSIX reads `UTC+2` as two hours behind UTC.
pub(super) fn is_valid(text: &str) -> bool {
    let is_rule = text.contains(',') || text.starts_with('<');
    !text.is_empty() && TimeZone::get(text).is_ok() || is_rule && TimeZone::posix(text).is_ok()
}

/// The name of a zone with the offset that `text` ends in.
pub(super) fn like(text: &str) -> String {
    let named = |minutes: i32| {
        if minutes % 60 == 0 {
            // These names have POSIX's sign.
            return Some(format!("Etc/GMT{:+}", -minutes / 60)).filter(|name| TimeZone::get(name).is_ok());
        }
        let has_offset = |zone: TimeZone| zone.to_offset(Timestamp::now()).seconds() == minutes * 60;
        tz::db().available().map(|name| name.to_string()).find(|name| TimeZone::get(name).is_ok_and(has_offset))
    };
    offset_minutes(text).and_then(named).unwrap_or_else(|| EXAMPLE.to_owned())
}

fn offset_minutes(text: &str) -> Option<i32> {
    let (_, digits) = text.rsplit_once(['+', '-'])?;
    let (hours, minutes) = digits.split_once(':').unwrap_or((digits, "0"));
    let minutes = i32::from(hours.parse::<u8>().ok()?) * 60 + i32::from(minutes.parse::<u8>().ok()?);
    Some(if text.contains('-') { -minutes } else { minutes })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_refused_with_a_zone_that_has_it() {
        for (text, minutes) in [("UTC+2", 120), ("GMT-05:00", -300), ("+5:45", 345), ("CET+1", 60)] {
            assert!(!is_valid(text), "{text}");
            assert_eq!(TimeZone::get(&like(text)).unwrap().to_offset(Timestamp::now()).seconds(), minutes * 60);
        }
        for text in ["Europe/Berlin", "UTC", "EST5EDT,M3.2.0,M11.1.0"] {
            assert!(is_valid(text), "{text}");
        }
    }
}

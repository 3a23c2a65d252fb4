//! Rove keeps times as epoch milliseconds.

use std::time::Duration;

use jiff::Timestamp;

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

/// ISO 8601 in UTC, always with milliseconds.
pub fn iso(epoch_ms: i64) -> String {
    format!("{:.3}", Timestamp::from_millisecond(epoch_ms).unwrap_or_default())
}

/// How long ago `at` was. A clock that has since been corrected may have put it in the future, which must not read
/// as "just now" until that day comes.
pub fn age(at: i64, now: i64) -> i64 {
    now.saturating_sub(at).saturating_abs()
}

/// How long it is until a deadline that was set at most `longest_ms` ahead. `None` once it has passed, and also if it
/// is further off than that, since the clock has then been set back.
pub fn left(deadline: i64, longest_ms: i64) -> Option<Duration> {
    let left = deadline.saturating_sub(now());
    (1..=longest_ms).contains(&left).then(|| Duration::from_millis(left.cast_unsigned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    #[test]
    fn a_time_from_a_clock_that_was_ahead_holds_nothing_up() {
        let next_year = now() + 365 * 24 * HOUR;
        assert!(left(now() + HOUR, HOUR).is_some());
        assert_eq!(left(now() - 1, HOUR), None);
        assert_eq!(left(next_year, HOUR), None);
        assert_eq!(age(5, 7), 2);
        assert!(age(next_year, now()) > HOUR);
    }
}

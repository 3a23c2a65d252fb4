//! The clock for schedules, which tests can set.

use rove_runtime::prelude::*;

/// A timer does not run while the machine sleeps, so a long wait is made of short ones.
const LONGEST_WAIT_MS: i64 = 30_000;

pub(crate) async fn now(home: &Home) -> i64 {
    set_by_test(home).await.unwrap_or_else(time::now)
}

/// How long to sleep before looking at the clock again.
pub(super) async fn pause_until(home: &Home, at: i64) -> Duration {
    let millis = if set_by_test(home).await.is_some() { 20 } else { (at - time::now()).clamp(0, LONGEST_WAIT_MS) };
    Duration::from_millis(millis.cast_unsigned())
}

/// A debug build's clock stands at the time in `.rove/clock`, if there is such a file.
async fn set_by_test(home: &Home) -> Option<i64> {
    let file = cfg!(debug_assertions).then(|| home.state("clock"))?;
    Some(tokio::fs::read_to_string(file).await.ok()?.parse::<jiff::Timestamp>().ok()?.as_millisecond())
}

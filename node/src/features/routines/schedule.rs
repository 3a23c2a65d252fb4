//! When a routine is due: a pure function of its cron line, a time zone and a time.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::features::prelude::*;

const ZONE_FILE: &str = "/etc/localtime";

/// Even a routine with no grace period may fire this late.
const LEAST_GRACE_MS: i64 = 60_000;
/// Counting stops here, so that a machine that was off for years starts quickly.
const MAX_COUNTED: u32 = 100_000;

pub(super) struct Schedule {
    cron: Cron,
    zone: TimeZone,
    fired_early: Vec<i64>,
}

/// What to do about the occurrences up to now.
#[derive(Debug, PartialEq)]
pub(super) struct Due {
    /// How many occurrences are too late, or have been overtaken by a later one.
    pub missed: u32,
    pub fires: Option<i64>,
    pub next: Option<i64>,
}

impl Schedule {
    /// Blocks.
    pub(super) fn of(routine: &Routine) -> Result<Self> {
        let zone = routine.time_zone.as_deref().map_or_else(system_zone, named_zone)?;
        Ok(Self { fired_early: routine.fired_early.clone(), ..Self::new(&routine.schedule, zone)? })
    }

    fn new(line: &str, zone: TimeZone) -> Result<Self> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        // In cron, matching either day field is enough, unless one of them begins with a star, as `*/2` does.
        let mut day_fields = line.split_whitespace().skip(2).step_by(2);
        let parser = parser.dom_and_dow(day_fields.any(|field| field.starts_with('*')));
        // As in Vixie cron, `30 2,14 * * *` names times of day, which a change of the clocks neither drops nor repeats.
        let cron = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(line).map_err(|cause| {
            Error::new(Code::BadFlag, format!("the schedule {line:?} is not five cron fields: {cause}"))
                .hint(r#"Minute, hour, day, month and weekday, as in "0 9 * * MON-FRI"."#)
        })?;
        Ok(Self { cron, zone, fired_early: Vec::new() })
    }

    fn zoned(&self, time: i64) -> Option<jiff::ZonedDateTime> {
        Some(Timestamp::from_second(time.div_euclid(1_000)).ok()?.to_zoned_datetime(self.zone.clone()))
    }

    pub(super) fn after(&self, time: i64) -> Option<i64> {
        let next = |time: &i64| {
            Some(self.cron.find_next_occurrence(&self.zoned(*time)?, false).ok()?.timestamp().as_millisecond())
        };
        std::iter::successors(next(&time), next).find(|time| !self.fired_early.contains(time))
    }

    /// `first` is the earliest occurrence that has not been dealt with. Only the latest can fire.
    pub(super) fn due(&self, first: i64, now: i64, grace_minutes: u32) -> Due {
        let mut latest = first;
        let mut missed = 0;
        while let Some(next) = self.after(latest).filter(|next| *next <= now) {
            (latest, missed) = (next, missed + 1);
            if missed == MAX_COUNTED {
                let last = self.zoned(now).and_then(|now| self.cron.find_previous_occurrence(&now, true).ok());
                latest = last.map_or(latest, |last| last.timestamp().as_millisecond());
                break;
            }
        }
        let is_in_time = now - latest <= LEAST_GRACE_MS.max(i64::from(grace_minutes) * 60_000);
        Due { missed: missed + u32::from(!is_in_time), fires: is_in_time.then_some(latest), next: self.after(now) }
    }
}

/// Ignores `TZ`, which comes from the process that happened to start the node.
fn system_zone() -> Result<TimeZone> {
    match std::fs::read(ZONE_FILE) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(TimeZone::UTC),
        read => {
            TimeZone::tzif("local", &read.describe("read the time zone")?).describe(format_args!("read {ZONE_FILE}"))
        }
    }
}

fn named_zone(name: &str) -> Result<TimeZone> {
    let unknown =
        |_| Error::new(Code::BadSettings, format!("the setting routine.timeZone is {name:?}, which is no time zone"));
    TimeZone::get(name).or_else(|_| TimeZone::posix(name)).map_err(unknown)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MINUTE: i64 = 60_000;
    /// An hour before New York's clocks go forward, and two before they go back.
    const SPRING: &str = "2026-03-08T06:00:00Z";
    const AUTUMN: &str = "2026-11-01T04:00:00Z";

    fn new_york(line: &str) -> Schedule {
        Schedule::new(line, TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap()).unwrap()
    }

    fn at(time: &str) -> i64 {
        time.parse::<Timestamp>().unwrap().as_millisecond()
    }

    fn next_three(line: &str, from: &str) -> Vec<String> {
        let schedule = new_york(line);
        let times = std::iter::successors(schedule.after(at(from)), |last| schedule.after(*last));
        times.take(3).map(|time| schedule.zoned(time).unwrap().strftime("%d %H:%M%z").to_string()).collect()
    }

    #[test]
    fn a_time_of_day_comes_once_when_the_clocks_change_and_an_interval_keeps_its_pace() {
        assert_eq!(next_three("30 2 * * *", SPRING), ["08 03:00-0400", "09 02:30-0400", "10 02:30-0400"]);
        assert_eq!(next_three("30 * * * *", SPRING), ["08 01:30-0500", "08 03:30-0400", "08 04:30-0400"]);
        assert_eq!(next_three("30 1,13 * * *", AUTUMN), ["01 01:30-0400", "01 13:30-0500", "02 01:30-0500"]);
        assert_eq!(next_three("30 * * * *", AUTUMN), ["01 00:30-0400", "01 01:30-0400", "01 01:30-0500"]);
    }

    #[test]
    fn a_day_field_that_begins_with_a_star_narrows_the_other() {
        assert_eq!(next_three("0 9 */2 * MON", SPRING), ["09 09:00-0400", "23 09:00-0400", "13 09:00-0400"]);
        assert_eq!(next_three("0 9 10,11 * */2", SPRING), ["10 09:00-0400", "11 09:00-0400", "10 09:00-0400"]);
        assert_eq!(next_three("0 9 10 * MON", SPRING), ["09 09:00-0400", "10 09:00-0400", "16 09:00-0400"]);
    }

    #[test]
    fn only_five_fields_that_can_come_true_are_a_schedule() {
        for line in ["", "* * * *", "* * * * * *", "61 * * * *", "0 9 * * FUN", "*/0 * * * *"] {
            assert!(Schedule::new(line, TimeZone::UTC).is_err(), "{line}");
        }
        assert_eq!(new_york("0 0 30 2 *").after(at(SPRING)), None);
    }

    #[test]
    fn years_of_absence_end_in_one_run() {
        let (first, now) = (at(SPRING), at("2030-01-01T00:00:30Z"));
        let due = Schedule::new("* * * * *", TimeZone::UTC).unwrap().due(first, now, 0);
        assert_eq!(due, Due { missed: MAX_COUNTED, fires: Some(now - 30_000), next: Some(now + 30_000) });
    }

    proptest! {
        #[test]
        fn however_the_clock_jumps_each_occurrence_fires_once_or_is_missed(
            line in prop::sample::select(&["*/20 * * * *", "30 1 * * *", "30 2 * * *", "0,30 1-3 * * *"][..]),
            start in prop::sample::select(&[SPRING, AUTUMN][..]),
            jumps in prop::collection::vec(-90 * MINUTE..200 * MINUTE, 1..20),
            grace in 0..90u32,
        ) {
            let (schedule, start) = (new_york(line), at(start));
            let (mut now, mut latest, mut next) = (start, start, schedule.after(start).unwrap());
            let (mut fired, mut missed) = (Vec::new(), 0);
            for jump in jumps {
                now += jump;
                latest = latest.max(now);
                if next <= now {
                    let due = schedule.due(next, now, grace);
                    fired.extend(due.fires);
                    (missed, next) = (missed + due.missed as usize, due.next.unwrap());
                }
            }
            let all = std::iter::successors(schedule.after(start), |last| schedule.after(*last));
            let all: Vec<_> = all.take_while(|time| *time <= latest).collect();
            prop_assert_eq!(fired.len() + missed, all.len());
            prop_assert!(fired.is_sorted_by(|one, next| one < next) && fired.iter().all(|time| all.contains(time)));
        }
    }
}

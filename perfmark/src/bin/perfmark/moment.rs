//! Times on the clock: those that `--from` and `--to` take, and those that are printed.

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use perfmark_runtime::command::Opened;
use std::time::{Duration, SystemTime};

#[derive(Clone)]
pub enum Moment {
    SinceStart(Duration),
    Exact(Timestamp),
    /// Local, on whichever day of the trace.
    TimeOfDay(civil::Time),
}

impl Moment {
    pub fn parse(text: &str) -> Result<Self, String> {
        const ADVICE: &str = "write a time since the start, such as 90s, or on the clock, such as 14:03:22";
        let text = text.trim();
        if let Ok(time) = humantime::parse_duration(&text.to_lowercase()) {
            return Ok(Self::SinceStart(time));
        }
        if !text.contains([':', '-']) {
            return Err(ADVICE.to_owned());
        }
        if let Ok(exact) = text.parse() {
            return Ok(Self::Exact(exact));
        }
        if text.contains('[') {
            let zoned = text.parse::<jiff::Zoned>().map_err(|why| why.to_string());
            return zoned.map(|zoned| Self::Exact(zoned.timestamp()));
        }
        if let Ok(local) = text.parse::<civil::DateTime>() {
            let zoned = TimeZone::system().to_ambiguous_zoned(local).unambiguous();
            let doubt = |_| format!("the clocks changed around {local}; add its offset, as in {local}+02:00");
            return zoned.map(|zoned| Self::Exact(zoned.timestamp())).map_err(doubt);
        }
        let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.to_owned() };
        if padded.contains(['+', '-', 'Z', 'z']) {
            return Err("a time with a zone needs its date, as in 2030-05-17T12:03:22Z".to_owned());
        }
        padded.parse().map(Self::TimeOfDay).map_err(|_| ADVICE.to_owned())
    }

    /// A time before the trace's origin counts as that.
    pub fn since_origin(&self, trace: &Opened) -> Result<Duration, String> {
        let exact = match *self {
            Self::SinceStart(time) => return Ok(time),
            Self::Exact(exact) => exact,
            Self::TimeOfDay(time) => on_day_of(trace, time)?,
        };
        Ok(SystemTime::from(exact).duration_since(trace.origin()).unwrap_or_default())
    }
}

fn wall_times(trace: &Opened) -> [Timestamp; 2] {
    [trace.span().start, trace.span().end]
        .map(|time| (trace.origin() + time).try_into().unwrap_or(Timestamp::MAX))
}

/// The one within the trace, or else the nearest on one of its days, or within an hour of it.
fn on_day_of(trace: &Opened, time: civil::Time) -> Result<Timestamp, String> {
    let ([start, end], zone) = (wall_times(trace), TimeZone::system());
    let first_day = zone.to_datetime(start).date();
    let days = first_day.yesterday().unwrap_or(first_day).series(jiff::Span::new().days(1)).take(4);
    let both_readings = |day: civil::Date| {
        let local = zone.to_ambiguous_timestamp(day.to_datetime(time));
        [local.earlier(), local.later()]
    };
    let mut candidates: Vec<Timestamp> = days.flat_map(both_readings).flatten().collect();
    candidates.dedup();
    let distance = |candidate: &Timestamp| (*candidate).clamp(start, end).duration_since(*candidate).abs();
    if candidates.iter().filter(|candidate| distance(candidate).is_zero()).count() > 1 {
        return Err(format!(
            "{time} comes more than once in the trace, so add its date; {}",
            describe_span(trace)
        ));
    }
    let own_days = first_day..=zone.to_datetime(end).date();
    let is_far = |candidate: &Timestamp| {
        !own_days.contains(&zone.to_datetime(*candidate).date())
            && distance(candidate) > jiff::SignedDuration::from_hours(1)
    };
    let nearest = candidates.into_iter().min_by_key(|candidate| (is_far(candidate), distance(candidate)));
    nearest.ok_or_else(|| describe_span(trace))
}

pub fn describe_span(trace: &Opened) -> String {
    let [start, end] =
        wall_times(trace).map(|time| time.to_zoned(TimeZone::system()).strftime("%F %T%.3f%:z").to_string());
    format!("it runs from {start} to {end}, which is {:.3?} after the start", trace.span().end)
}

/// As `--from` takes it.
pub fn local_text(time: SystemTime) -> String {
    Timestamp::try_from(time)
        .unwrap_or(Timestamp::MAX)
        .to_zoned(TimeZone::system())
        .strftime("%F %T%.3f")
        .to_string()
}

pub fn utc_text(time: SystemTime) -> String {
    format!("{:.6}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}

//! `--fail-over` and `--fail-on-calls`.

use super::Comparison;
use super::runs::Side;
use super::sites::{Changes, SiteChange};
use perfmark_runtime::command::{count_text, percent_text};

/// A site with less of the time is noisy, and its callers show whatever matters.
const LEAST_SHARE: f64 = 0.01;
const MOST_NAMED: usize = 8;
pub const MORE_PANICS: &str = "more tasks panicked on the new side";

/// A sentence for each reason to fail.
pub fn failures(comparison: &Comparison, sides: &[Side; 2], changes: &Changes) -> Vec<String> {
    if comparison.fail_over.is_none() && !comparison.fail_on_calls {
        return Vec::new();
    }
    if let Some(gap) = sides.iter().flat_map(Side::gaps).next() {
        return vec![format!("cannot judge the change: {gap}")];
    }
    if sides[0].left_out() != sides[1].left_out() && sides.iter().any(|side| side.high_overhead().is_some()) {
        let advice = "run `cargo perfmark` until it asks for no more runs, and record then";
        return vec![format!(
            "cannot judge the change: the sides traced different functions, at a high cost; {advice}"
        )];
    }
    // A run that was cut short would pass for a fast one.
    let mut failures = Vec::from_iter(changes.all.panics.has_grown_over(0.0).then(|| MORE_PANICS.to_owned()));
    if let Some(limit) = comparison.fail_over {
        failures.extend(
            judged_by_time(changes)
                .filter(|site| site.total.has_grown_over(limit))
                .map(|site| format!("{} takes {} longer", site.title, percent_text(site.total.growth()))),
        );
    }
    if comparison.fail_on_calls {
        // Otherwise any new function would fail.
        let judged = changes.sites.iter().filter(|site| site.existed);
        failures.extend(judged.filter(|site| site.calls.has_grown_over(0.0)).map(|site| {
            let [old, new] = [site.calls.old, site.calls.new].map(|calls| count_text(calls.round() as u64));
            format!("the calls of {} went from {old} to {new}", site.title)
        }));
    }
    if let more @ 1.. = failures.len().saturating_sub(MOST_NAMED) {
        failures.splice(MOST_NAMED.., [format!("and {more} more")]);
    }
    failures
}

/// A gate that passes only because the runs are too noisy must say so.
pub fn doubt(comparison: &Comparison, changes: &Changes) -> Option<String> {
    let limit = comparison.fail_over?;
    let hidden = judged_by_time(changes).filter(|site| site.total.growth() > limit);
    let worst = hidden.max_by(|one, other| one.total.growth().total_cmp(&other.total.growth()))?;
    Some(format!(
        "the median of {} is {} longer, but its runs vary too much to be sure; more runs would tell",
        worst.title,
        percent_text(worst.total.growth())
    ))
}

fn judged_by_time(changes: &Changes) -> impl Iterator<Item = &SiteChange> {
    // The time of a site that is new was another's before, or else it shows in its callers'.
    let matters = |site: &&SiteChange| {
        site.ran[0] && !site.is_too_short && site.total.new >= LEAST_SHARE * changes.all.total.new
    };
    changes.sites.iter().filter(matters).chain([&changes.all])
}

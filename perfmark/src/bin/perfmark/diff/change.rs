//! Telling a change from noise.

/// With fewer runs on a side, chance alone too often puts all of one side above all of the other.
pub const RUNS_NEEDED: usize = 5;
/// In standard deviations. Equal programs go beyond it in one comparison of a hundred.
const UNLIKELY: f64 = 2.576;
const FAR: f64 = 1.5;

/// One figure on both sides.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// The medians of the runs.
    pub old: f64,
    pub new: f64,
    /// Whether they differ by more than the runs of one side do. `None` if there are too few to tell.
    pub is_real: Option<bool>,
}

impl Change {
    pub fn between(old: &[f64], new: &[f64]) -> Self {
        let can_tell = old.len().min(new.len()) >= RUNS_NEEDED;
        Self {
            old: median(old),
            new: median(new),
            is_real: can_tell
                .then(|| are_apart(old, new) || is_far_above(old, new) || is_far_above(new, old)),
        }
    }

    /// 0.1 for 10% more. It is infinite for a figure that was 0.
    pub fn growth(self) -> f64 {
        if self.new == self.old { 0.0 } else { self.new / self.old - 1.0 }
    }

    /// Without the means to tell, it takes the figures at their word.
    pub fn has_grown_over(self, limit: f64) -> bool {
        self.growth() > limit && self.is_real != Some(false)
    }
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// The Mann–Whitney test. It counts the pairs of runs in which the new one is higher, so one disturbed run weighs no
/// more than any other.
fn are_apart(old: &[f64], new: &[f64]) -> bool {
    let sign = |old: &f64, new: &f64| f64::from(new.total_cmp(old) as i8);
    let lead: f64 = old.iter().flat_map(|old| new.iter().map(|new| sign(old, new))).sum();
    let (olds, news) = (old.len() as f64, new.len() as f64);
    lead.abs() / 2.0 >= UNLIKELY * (olds * news * (olds + news + 1.0) / 12.0).sqrt()
}

/// Among few runs, one that was disturbed would hide any change from that test.
fn is_far_above(high: &[f64], low: &[f64]) -> bool {
    let lowest_high = high.iter().copied().fold(f64::INFINITY, f64::min);
    median(high) > FAR * median(low) && low.iter().filter(|&&run| run >= lowest_high).count() <= 1
}

#[cfg(test)]
mod tests {
    use super::Change;

    #[test]
    fn five_runs_must_not_overlap_and_ten_may_have_a_stray_one() {
        let old = [100.0, 101.0, 102.0, 103.0, 104.0];
        assert_eq!(Change::between(&old, &[105.0, 110.0, 111.0, 112.0, 113.0]).is_real, Some(true));
        assert_eq!(Change::between(&old, &[103.5, 110.0, 111.0, 112.0, 113.0]).is_real, Some(false));
        assert_eq!(Change::between(&[100.0, 101.0, 102.0, 103.0, 900.0], &[300.0; 5]).is_real, Some(true));
        assert_eq!(Change::between(&old, &[110.0; 4]).is_real, None);
        assert_eq!(Change::between(&[7.0; 5], &[7.0; 5]).is_real, Some(false));

        let with_stray = [&old[..], &old[..4], &[500.0]].concat();
        let change = Change::between(&with_stray, &[112.2; 10]);
        assert!(change.has_grown_over(0.099) && !change.has_grown_over(0.101), "{change:?}");
    }
}

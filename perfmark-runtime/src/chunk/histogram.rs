//! Durations in buckets. Each power of two has 32, so a bucket's middle is within 1.6% of all in it.

use std::collections::BTreeMap;

/// Counts by bucket. None is 0.
#[derive(Clone, Default)]
pub struct Histogram(pub BTreeMap<u16, u64>);

impl Histogram {
    pub const PER_OCTAVE: usize = 1 << Self::BITS;
    pub const BUCKETS: usize = 64 << Self::BITS;
    const BITS: u32 = 5;

    /// A bucket is the leading bits of a floating-point number, which the CPU finds in one step.
    const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - Self::BITS;
    const FIRST: u64 = 1_f64.to_bits() >> Self::DROPPED_BITS;

    /// A length from 2⁶³ on gets any bucket.
    #[inline(always)]
    pub fn bucket_of(length: u64) -> usize {
        let bits = (length.wrapping_add(1) as i64 as f64).to_bits();
        (bits >> Self::DROPPED_BITS).wrapping_sub(Self::FIRST) as usize % Self::BUCKETS
    }

    fn middle_of(bucket: u16) -> u64 {
        let bits = (2 * (Self::FIRST + u64::from(bucket)) + 1) << (Self::DROPPED_BITS - 1);
        f64::from_bits(bits) as u64 - 1
    }

    /// The bucket is below [`BUCKETS`](Self::BUCKETS).
    pub fn add(&mut self, bucket: u16, count: u64) {
        if count > 0 {
            let known = self.0.entry(bucket).or_default();
            *known = known.saturating_add(count);
        }
    }

    /// The middle of each bucket, with its count.
    pub fn lengths(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().map(|(&bucket, &count)| (Self::middle_of(bucket), count))
    }
}

#[cfg(test)]
mod tests {
    use super::Histogram;

    #[test]
    fn a_buckets_middle_is_within_a_64th_of_all_in_it() {
        let large = (6..62).flat_map(|power| [1 << power, (1 << power) + 1, u64::MAX >> (63 - power)]);
        for length in (0..5000_u64).chain(large) {
            let middle = Histogram::middle_of(Histogram::bucket_of(length) as u16);
            assert!(middle.abs_diff(length) <= (length + 1) / 64, "{length} {middle}");
        }
    }
}

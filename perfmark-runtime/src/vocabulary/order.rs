//! Stable sorting with one copy of the algorithm.
//!
//! Each use of `sort_by` compiles a copy of its own, and a hundred of those are a quarter of this crate's code. They are
//! for what a dump does with each task, and for code that must not allocate.

use std::cmp::Ordering;

pub trait Order<T> {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn order_by_key<Key: Ord>(&mut self, key: impl Fn(&T) -> Key) {
        self.order_by(|one, other| key(one).cmp(&key(other)));
    }
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let sources = indexes_in_order(self.len(), &|one, other| compare(&self[one], &self[other]));
        rearrange(sources, &mut |one, other| self.swap(one, other));
    }
}

/// Empty if nothing has to move, as in most short lists, so that those allocate nothing.
#[inline(never)]
fn indexes_in_order(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    if (1..len).all(|index| compare(index - 1, index).is_le()) {
        return Vec::new();
    }
    let mut indexes: Vec<usize> = (0..len).collect();
    indexes.sort_by(|&one, &other| compare(one, other));
    indexes
}

/// Brings to each place the item at its source, one cycle after another.
#[inline(never)]
fn rearrange(mut sources: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for first in 0..sources.len() {
        let mut place = first;
        loop {
            let source = std::mem::replace(&mut sources[place], place);
            if source == first {
                break;
            }
            swap(place, source);
            place = source;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Order;

    #[test]
    fn it_orders_every_short_list_as_a_stable_sort_does() {
        for len in 0..=6 {
            for digits in 0..4_u32.pow(len) {
                let mut items: Vec<(u32, u32)> =
                    (0..len).map(|index| (digits >> (2 * index) & 3, index)).collect();
                let mut expected = items.clone();
                expected.sort_by_key(|item| item.0);
                items.order_by_key(|item| item.0);
                assert_eq!(items, expected);
            }
        }
    }
}

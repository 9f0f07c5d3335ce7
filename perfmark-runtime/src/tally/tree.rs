//! The shape of the call tree: a number for each stack of sites.

use super::labels::{LabelId, take_one};
use super::scattered;
use crate::os::{Word, zeroable};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

pub type NodeId = u16;

pub const ROOT: NodeId = 0;
/// Added to a node, it stands for all the calls under that node for which there was no room.
pub const OTHERS: NodeId = 1 << 15;

/// Deeper calls count towards their ancestor at this depth, as in any flame graph of ours.
const DEEPEST: u64 = 512;

zeroable! {
    pub struct Tree {
        /// Beside the root.
        made: AtomicU32,
        /// A parent and a site, above their child.
        by_key: [AtomicU64; 2 * OTHERS as usize],
        /// Each one's depth, parent and site.
        nodes: [Word; OTHERS as usize],
    }
}

impl Tree {
    /// Finds the memory of its hash table now, or a thread's first marks would wait for page after page.
    pub fn warm_up(&self) {
        self.by_key.iter().step_by(512).for_each(|place| _ = place.fetch_add(0, Relaxed));
    }

    pub fn child(&self, parent: NodeId, site: LabelId) -> NodeId {
        match self.nodes.get(usize::from(parent)).map(|node| node.get() >> 32) {
            Some(depth @ ..DEEPEST) => self.find_or_make(parent, site, depth + 1).unwrap_or(parent | OTHERS),
            _ => parent,
        }
    }

    fn find_or_make(&self, parent: NodeId, site: LabelId, depth: u64) -> Option<NodeId> {
        let key = u64::from(parent) << 16 | u64::from(site);
        let mut new = None;
        // It is never more than half full.
        for index in (scattered(key) >> 48) as usize.. {
            let place = &self.by_key[index % self.by_key.len()];
            let mut found = place.load(Acquire);
            if found == 0 {
                new = new.or_else(|| self.make(key, depth));
                let own = key << 16 | u64::from(new?);
                found = place.compare_exchange(0, own, AcqRel, Acquire).err().unwrap_or(own);
            }
            if found >> 16 == key {
                return Some(found as NodeId);
            }
        }
        None
    }

    /// The deeper a node, the sooner it is refused. So a recursion cannot take all the room, and what the
    /// program does later still shows.
    fn make(&self, key: u64, depth: u64) -> Option<NodeId> {
        let sixteenths = match depth {
            ..=4 => 16,
            5..=12 => 15,
            13..=32 => 13,
            _ => 8,
        };
        let node = take_one(&self.made, u32::from(OTHERS) / 16 * sixteenths - 1)? + 1;
        self.nodes[node as usize].set(depth << 32 | key);
        Some(node as NodeId)
    }

    /// With the root.
    pub fn len(&self) -> NodeId {
        self.made.load(Relaxed) as NodeId + 1
    }

    /// A node's parent, which has a lower number, and its site.
    pub fn node(&self, node: NodeId) -> (NodeId, LabelId) {
        let key = self.nodes.get(usize::from(node)).map_or(0, Word::get);
        ((key >> 16) as NodeId, key as LabelId)
    }
}

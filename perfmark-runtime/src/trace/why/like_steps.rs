//! The steps of a path that are added up: those of one kind, in one site or route.

use super::step::{Piece, StepKind};
use crate::trace::model::Model;
use crate::vocabulary::{HTTP_MODULE, Nanos};
use std::collections::{HashMap, HashSet};

/// A task's site. All routes share a layer's site, so for a request it is also the label; without one, it is them all.
pub type Place = (u32, Option<u32>);

pub type Key = (StepKind, Place);

/// The like steps of a path.
#[derive(Clone, Copy)]
pub struct Group {
    /// Indexes into the path.
    pub first: usize,
    pub longest: usize,
    /// How many steps, and in how many tasks.
    pub count: u64,
    pub calls: u64,
    pub total: Nanos,
    pub median: Option<Nanos>,
    /// By how much it exceeds a normal call's.
    pub excess: i128,
}

pub fn key_of(model: &Model, piece: &Piece) -> Key {
    let route = (model.site(piece.task).module() == HTTP_MODULE).then(|| model.row(piece.task).label);
    (piece.kind, (model.label(piece.task).site, route))
}

/// Gives them in the order of their first steps, and the index of each piece's.
pub fn group(model: &Model, pieces: &[Piece]) -> (Vec<Group>, Vec<usize>) {
    let (mut groups, mut known, mut tasks) = (Vec::new(), HashMap::new(), HashSet::new());
    let indexes = pieces.iter().enumerate().map(|(at, piece)| {
        let index = *known.entry(key_of(model, piece)).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Group {
                first: at,
                longest: at,
                count: 0,
                calls: 0,
                total: Nanos::ZERO,
                median: None,
                excess: 0,
            });
        }
        let group = &mut groups[index];
        group.count += 1;
        group.calls += u64::from(tasks.insert((index, piece.task)));
        group.total += piece.time.length();
        if piece.time.length() > pieces[group.longest].time.length() {
            group.longest = at;
        }
        index
    });
    let indexes = indexes.collect();
    (groups, indexes)
}

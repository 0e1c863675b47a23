//! Routes over a square map. This is ordinary `no_std` Rust, which the CPU runs too.

use alloc::collections::{BTreeMap, BinaryHeap};
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;

const SIDE: u16 = 16;
pub const SQUARES: usize = (SIDE * SIDE) as usize;

/// Numbered row by row.
pub type Square = u16;
/// The cost of stepping onto each square.
pub type Map = [u8; SQUARES];

pub fn hilly_map() -> Map {
    core::array::from_fn(|square| (1 + square * square % 251 % 9) as u8)
}

/// The start and goal of a route. The first `SQUARES * SQUARES` routes are every pair.
pub fn ends_of(route: usize) -> (Square, Square) {
    let square = |number| (number % SQUARES) as Square;
    (square(route / SQUARES), square(route))
}

fn neighbours(square: Square) -> impl Iterator<Item = Square> {
    let (x, y) = (square % SIDE, square / SIDE);
    let steps = [
        (x > 0).then(|| square - 1),
        (x + 1 < SIDE).then(|| square + 1),
        (y > 0).then(|| square - SIDE),
        (y + 1 < SIDE).then(|| square + SIDE),
    ];
    steps.into_iter().flatten()
}

/// Dijkstra's search. The route has both of its ends.
pub fn cheapest_route(map: &Map, start: Square, goal: Square) -> Vec<Square> {
    let mut came_from = BTreeMap::new();
    let mut frontier = BinaryHeap::from([Reverse((0, start, start))]);
    while let Some(Reverse((cost, square, previous))) = frontier.pop() {
        if came_from.contains_key(&square) {
            continue;
        }
        came_from.insert(square, previous);
        if square == goal {
            break;
        }
        for next in neighbours(square).filter(|next| !came_from.contains_key(next)) {
            let cost = cost + u32::from(map[usize::from(next)]);
            frontier.push(Reverse((cost, next, square)));
        }
    }
    let (mut route, mut square) = (vec![goal], goal);
    while square != start {
        square = came_from[&square];
        route.push(square);
    }
    route.reverse();
    route
}

/// The ends of a route, and the squares at which it turns.
pub fn corners(route: &[Square]) -> Vec<Square> {
    let is_corner = |&at: &usize| {
        at == 0 || at + 1 == route.len() || route[at - 1] + route[at + 1] != 2 * route[at]
    };
    let corners = (0..route.len()).filter(is_corner);
    corners.map(|at| route[at]).collect()
}

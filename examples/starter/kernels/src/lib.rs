//! The kernels. Their bodies run unchanged on the GPU and in the simulator.

#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx))]

extern crate alloc;

pub mod map;

use map::{Map, Square};
use warpheap_device::{Rows, thread_index};

// On the GPU, `Vec` and every other collection now come from warpheap.
warpheap_device::install!(panic_handler);

/// Each thread searches for one route, and leaves it in its own row.
pub fn search(map: &Map, routes: Rows<Square>) {
    let index = thread_index();
    if index < routes.len() {
        let (start, goal) = map::ends_of(index);
        routes.put(index, map::cheapest_route(map, start, goal));
    }
}

/// A later launch picks each route up again, and shortens it.
pub fn simplify(routes: Rows<Square>) {
    let index = thread_index();
    if index < routes.len() {
        let route = routes.take(index);
        routes.put(index, map::corners(&route));
    }
}

#[cfg(target_arch = "nvptx64")]
mod entry_points {
    use super::{Map, Rows, Square};

    #[unsafe(no_mangle)]
    extern "ptx-kernel" fn search(map: &Map, routes: Rows<Square>) {
        super::search(map, routes);
    }

    #[unsafe(no_mangle)]
    extern "ptx-kernel" fn simplify(routes: Rows<Square>) {
        super::simplify(routes);
    }
}

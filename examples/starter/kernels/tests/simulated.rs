//! The kernels on a simulated heap. This needs no GPU.

use routes_kernels::{map, search, simplify};
use warpheap_sim::{Options, SimHeap, Then};

// Inside a launch, `Vec` and every other collection now come from the simulated heap.
warpheap_sim::install!();

const ROUTES: u32 = 100;

#[test]
fn routes_match_the_cpu_and_nothing_leaks() {
    let map = map::hilly_map();
    // Each seed is another order of the threads. A checked heap also catches overruns.
    for (seed, options) in [(0, Options::empty()), (1, Options::CHECKED)] {
        let heap = SimHeap::with_options(16 << 20, options);
        let routes = heap.assert_no_leaks(|| {
            let routes = heap.rows(ROUTES as usize);
            heap.launch(ROUTES, seed, |_| search(&map, routes.argument()));
            heap.launch(ROUTES, seed, |_| simplify(routes.argument()));
            routes.to_host(Then::Free)
        });
        heap.verify().unwrap();

        for index in 0..ROUTES as usize {
            let (start, goal) = map::ends_of(index);
            let expected = map::corners(&map::cheapest_route(&map, start, goal));
            assert_eq!(routes[index], expected);
        }
    }
}

#[test]
fn a_route_goes_around_a_hill() {
    let mut map = [1; map::SQUARES];
    map[1] = 9;
    let route = map::cheapest_route(&map, 0, 2);
    assert_eq!(route, [0, 16, 17, 18, 2]);
    assert_eq!(map::corners(&route), [0, 16, 18, 2]);
}

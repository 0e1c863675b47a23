//! The report's advice, followed: random programs are recorded, and run again at the size it gives.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::ptr::null_mut;

use fastrand::Rng;
use warpheap_host::{MIN_HEAP_BYTES, Options};
use warpheap_report::Recorder;
use warpheap_sim::SimHeap;

use crate::program::{KIB, MIB, allocate, free, recommended_size};

/// One launch, on a table with a slot for each thread.
struct Step {
    /// For each slot, the sizes that it holds in turn. Zero leaves it empty.
    sizes: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// Fills the table, frees a share, and fills it again.
    Refill,
    /// The same, with other sizes in each phase.
    Phases,
    /// The same, with no snapshot between freeing and filling.
    Replace,
    /// Each block is replaced by a longer one, as a vector's is.
    Lengthen,
    /// Fills the table, and then one launch frees and refills slots many times.
    Churn,
}

const KINDS: [Kind; 5] = [
    Kind::Refill,
    Kind::Phases,
    Kind::Replace,
    Kind::Lengthen,
    Kind::Churn,
];

struct Program {
    name: String,
    steps: Vec<Step>,
}

/// Each doubling is as likely as any other.
fn draw(dice: &mut Rng, range: &RangeInclusive<usize>) -> usize {
    let (least, most) = (*range.start() as f64, *range.end() as f64);
    (least * (most / least).powf(dice.f64())) as usize
}

impl Program {
    fn new(seed: u64) -> Self {
        let dice = &mut Rng::with_seed(seed);
        let kind = KINDS[seed as usize % KINDS.len()];
        let (slots, percent) = (draw(dice, &(4..=300)), dice.u32(10..=95));
        let least = draw(dice, &(64..=1 << 20));
        let all_sizes = least..=least << dice.u32(..=6);
        let mut steps = Vec::new();
        let mut held = vec![0; slots];
        for _ in 0..dice.u32(2..=6) {
            let sizes = match kind {
                Kind::Phases => {
                    let least = draw(dice, &all_sizes);
                    least..=least + least / 2
                }
                _ => all_sizes.clone(),
            };
            let (mut freeing, mut filling) = (Vec::new(), Vec::new());
            for held in &mut held {
                let is_new = *held == 0 || dice.u32(..100) < percent;
                *held = match kind {
                    _ if !is_new => *held,
                    Kind::Lengthen if *held != 0 => 2 * *held,
                    _ => draw(dice, &sizes),
                };
                freeing.push(Vec::from_iter(is_new.then_some(0)));
                filling.push(Vec::from_iter(is_new.then_some(*held)));
            }
            match (kind, &mut steps[..]) {
                (Kind::Churn, [_, Step { sizes }]) => {
                    for (slot, turns) in sizes.iter_mut().enumerate() {
                        turns.extend(freeing[slot].iter().chain(&filling[slot]));
                    }
                }
                (Kind::Replace | Kind::Lengthen, _) => steps.push(Step { sizes: filling }),
                (Kind::Churn, []) => {
                    steps.extend([filling, vec![Vec::new(); slots]].map(|sizes| Step { sizes }))
                }
                _ => steps.extend([freeing, filling].map(|sizes| Step { sizes })),
            }
        }
        let name = format!(
            "{seed}: {kind:?}, {slots} slots of {all_sizes:?}, {percent}%, {} steps",
            steps.len()
        );
        Self { name, steps }
    }

    fn total_bytes(&self) -> u64 {
        let sizes = self
            .steps
            .iter()
            .flat_map(|step| step.sizes.iter().flatten());
        sizes.sum::<usize>() as u64
    }

    /// Returns the refusals.
    fn run(&self, heap: &SimHeap, schedule: u64, mut after_step: impl FnMut()) -> u64 {
        let table = vec![Cell::new(null_mut()); self.steps[0].sizes.len()];
        let refusals = Cell::new(0);
        for step in &self.steps {
            heap.launch(table.len() as u32, schedule, |thread| {
                for &size in &step.sizes[thread.index()] {
                    let mut block = null_mut();
                    if size != 0 {
                        block = thread.heap().allocate(size, 16);
                        refusals.update(|count| count + u64::from(block.is_null()));
                    }
                    // SAFETY: the slot is this thread's, and holds null or a live block.
                    unsafe { thread.heap().free(table[thread.index()].replace(block)) };
                }
            });
            after_step();
        }
        refusals.get()
    }

    fn fits(&self, bytes: u64, schedule: u64) -> bool {
        self.run(&SimHeap::new(bytes), schedule, || ()) == 0
    }

    /// The refusals, and the report's size.
    fn record(&self, bytes: u64, options: Options, schedule: u64) -> (u64, u64) {
        self.record_on(&SimHeap::with_options(bytes, options), schedule)
    }

    fn record_on(&self, heap: &SimHeap, schedule: u64) -> (u64, u64) {
        let mut recorder = Recorder::new();
        let refusals = self.run(heap, schedule, || {
            recorder.push("", &heap.snapshot()).unwrap()
        });
        (refusals, recommended_size(&mut recorder))
    }
}

/// `WARPHEAP_SEEDS=0..1500` makes a longer run, and `17..18` replays one program.
fn programs(usual: u64) -> impl Iterator<Item = (u64, Program)> {
    let seeds = std::env::var("WARPHEAP_SEEDS").map_or(0..usual, |range| {
        let (start, end) = range.split_once("..").expect("a range such as 0..1000");
        start.parse().unwrap()..end.parse().unwrap()
    });
    seeds.map(|seed| (seed, Program::new(seed)))
}

#[test]
fn a_program_fits_the_size_from_a_roomy_heap_on_other_schedules() {
    let (mut sized, mut generous) = (0, 0);
    for (seed, program) in programs(100) {
        let roomy = program.total_bytes() * [3, 8, 40][seed as usize % 3];
        let [counted, _] = [Options::COUNTED, Options::empty()].map(|options| {
            let (refusals, size) = program.record(roomy.clamp(MIB, 32 << 30), options, seed);
            let fits = (1..=2).all(|other| program.fits(size, 7 * seed + other));
            assert!(
                refusals == 0 && fits,
                "{} in {size} bytes, {options:?}",
                program.name
            );
            size
        });
        if counted >= MIB {
            sized += 1;
            generous += u32::from(program.fits(counted / 2, seed));
        }
    }
    assert!(
        4 * generous <= sized,
        "{generous} of {sized} fit half their size"
    );
}

#[test]
fn a_program_fits_the_size_from_a_growing_heap() {
    for (seed, program) in programs(25) {
        let ceiling = (4 * program.total_bytes()).clamp(512 * MIB, 32 << 30);
        let (refusals, size) =
            program.record_on(&SimHeap::growing(ceiling, Options::COUNTED), seed);
        assert!(
            refusals == 0 && program.fits(size, seed + 1),
            "{} in {size} bytes",
            program.name
        );
    }
}

#[test]
fn the_guesses_from_a_heap_that_is_far_too_small_soon_fit() {
    for (seed, program) in programs(40) {
        let mut size = (program.total_bytes() / 30).max(MIN_HEAP_BYTES);
        let fits = |_| {
            let refusals;
            (refusals, size) = program.record(size, Options::COUNTED, seed);
            refusals == 0
        };
        assert!((0..=3).any(fits), "{}", program.name);
    }
}

#[test]
fn a_guess_does_not_grow_with_the_rounds() {
    let guess = |rounds, capacity| {
        let (heap, mut recorder) = (
            SimHeap::with_options(MIB, Options::COUNTED),
            Recorder::with_capacity(capacity).unwrap(),
        );
        for _ in 0..rounds {
            let blocks =
                [(60, 20 * KIB), (8, 200 * KIB)].map(|(count, size)| allocate(&heap, count, size));
            recorder.push("full", &heap.snapshot()).unwrap();
            free(&heap, &blocks.concat());
            recorder.push("empty", &heap.snapshot()).unwrap();
        }
        recommended_size(&mut recorder)
    };
    let once = guess(1, 256);
    assert!((3 * MIB..4 * MIB).contains(&once), "{once}");
    for size in [guess(10, 256), guess(80, 8)] {
        assert!(
            size.abs_diff(once) <= once / 10,
            "{size}, and {once} for one round"
        );
    }
}

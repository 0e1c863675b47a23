//! A few threads' calls, run in every order.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use loom::thread;
use warpheap_device::internal::{Descriptor, LaneMask, Word};

use crate::blocks::{Block, Blocks};
use crate::host::Host;
use crate::lane::Lane;
use crate::memory::Memory;
use crate::reports::Reports;
use crate::stage::{Bytes, PAGE, Stage, State};
use crate::warp::Warp;

/// Far more than any race here takes, so that reaching it means a thread is stuck.
const MOST_STEPS: usize = 20_000;

/// Loom answers a yield with the thread that has yielded least. Starting the lone thread this far
/// behind makes a lane that waits for its partner get its partner.
const HANDICAP: u32 = 100;

/// The most that one execution may have of each. `WARPHEAP_MODEL_DEPTH` is added to both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// Switches away from a thread that could have gone on.
    pub preemptions: u32,
    /// Loads that miss the last write to a word that has one.
    pub stale_reads: u32,
}

impl Bounds {
    pub(crate) const GLANCE: Self = Self {
        preemptions: 1,
        stale_reads: 0,
    };

    fn deepened(self) -> Self {
        let depth = env::var("WARPHEAP_MODEL_DEPTH").map_or(0, |depth| {
            depth
                .parse()
                .expect("WARPHEAP_MODEL_DEPTH is a small number")
        });
        Self {
            preemptions: self.preemptions + depth,
            stale_reads: self.stale_reads + depth,
        }
    }
}

type Calls = Arc<dyn Fn(&Lane<'_>) + Send + Sync>;

/// How some executions ended.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outcome {
    /// What each call to `allocate` or `reallocate` gave, by thread and then in order.
    pub results: Vec<Option<Block>>,
    pub(crate) state: State,
    /// The bad pointers that were freed on purpose.
    misuses: u64,
}

impl Outcome {
    pub fn refusals(&self) -> usize {
        self.results.iter().filter(|block| block.is_none()).count()
    }

    /// Whether some call got bytes of `old`.
    pub fn reused(&self, old: Block) -> bool {
        self.results.iter().flatten().any(|new| new.overlaps(old))
    }
}

#[derive(Default)]
struct Findings {
    executions: u64,
    outcomes: BTreeSet<Outcome>,
    written: Vec<Word>,
}

/// What the threads of one execution share.
pub(crate) struct Execution {
    pub descriptor: Descriptor,
    pub memory: Memory,
    pub blocks: Blocks,
    pub reports: Reports,
    pub host: Option<Host>,
    pub misuses: Cell<u64>,
    bytes: Bytes,
    pub warps: Vec<Warp>,
    /// By warp, lane and call.
    pub results: RefCell<BTreeMap<(usize, u32, usize), Option<Block>>>,
    findings: Arc<Mutex<Findings>>,
}

impl Execution {
    pub fn assert_mapped(&self, block: Block) {
        let end = block.address + block.size - self.descriptor.first_page as usize;
        let is_mapped = |host: &Host| end <= host.end.get() as usize * PAGE;
        assert!(
            self.host.as_ref().is_none_or(is_mapped),
            "{block:?} has no memory"
        );
    }

    fn run_lane(&self, warp: usize, lanes: u32, lane: u32, calls: &Calls) {
        self.warps[warp].threads[lane as usize].replace(Some(thread::current()));
        calls(&Lane::new(self, warp, LaneMask((1 << lanes) - 1), lane));
        self.warps[warp].running_lanes.update(|lanes| lanes - 1);
        if self.warps.iter().all(|warp| warp.running_lanes.get() == 0) {
            self.blocks
                .live()
                .into_iter()
                .for_each(|block| self.assert_mapped(block));
            let mut findings = self.findings.lock().expect("no panic");
            findings.executions += 1;
            self.memory.list_written(&mut findings.written);
            findings.outcomes.insert(Outcome {
                results: self.results.take().into_values().collect(),
                misuses: self.misuses.get(),
                state: State {
                    live: self.blocks.live(),
                    words: self.memory.image(),
                    bytes: self.bytes.copy(),
                },
            });
        }
    }
}

/// Calls that overlap in time. The first to be added is a lone thread's.
#[must_use]
pub struct Race<'a> {
    stage: &'a mut Stage,
    warps: Vec<(u32, Calls)>,
    has_mailbox: bool,
}

impl<'a> Race<'a> {
    pub(crate) fn new(stage: &'a mut Stage) -> Self {
        Self {
            stage,
            warps: Vec::new(),
            has_mailbox: false,
        }
    }

    /// Has each refusal and misuse reported, and checks what the host would see.
    pub fn with_mailbox(mut self) -> Self {
        self.stage.clear_latches();
        self.has_mailbox = true;
        self
    }

    /// Adds a lane that is alone in its warp.
    pub fn thread(mut self, calls: impl Fn(&Lane<'_>) + Send + Sync + 'static) -> Self {
        self.warps.push((1, Arc::new(calls)));
        self
    }

    /// Adds two lanes that make each call together.
    pub fn pair(mut self, calls: impl Fn(&Lane<'_>) + Send + Sync + 'static) -> Self {
        self.warps.push((2, Arc::new(calls)));
        self
    }

    /// Returns every distinct outcome.
    ///
    /// # Panics
    /// If any execution gives out a live byte, lets two owners of a byte race, gets stuck, breaks
    /// an invariant or hides room from later calls.
    pub fn run(self, bounds: Bounds) -> Vec<Outcome> {
        let findings = Arc::default();
        while self.explore(Bounds::GLANCE, &findings) {}
        while self.explore(bounds.deepened(), &findings) {}
        let Findings {
            executions,
            outcomes,
            ..
        } = std::mem::take(&mut *findings.lock().expect("no panic"));
        println!("{executions} executions, {} outcomes", outcomes.len());
        for outcome in &outcomes {
            self.stage.restore(&outcome.state);
            self.stage.check_and_empty(outcome.misuses);
        }
        outcomes.into_iter().collect()
    }

    /// Returns whether it met a write to a new word, which calls for another look.
    fn explore(&self, bounds: Bounds, findings: &Arc<Mutex<Findings>>) -> bool {
        let written = || findings.lock().expect("no panic").written.clone();
        let (state, bytes) = (self.stage.state(), self.stage.bytes());
        let (warps, shared, known) = (self.warps.clone(), Arc::clone(findings), written());
        let (descriptor, has_mailbox) = (self.stage.descriptor(), self.has_mailbox);
        let piece = self.stage.piece.clone();
        let descriptor = piece.as_ref().map_or(descriptor, |_| descriptor.growing());
        // A glance finds most of the words that a race writes.
        let spare = if bounds == Bounds::GLANCE { 128 } else { 24 };
        let (known_before, bytes_before) = (known.len(), bytes.copy());
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(bounds.preemptions as usize);
        model.max_branches = MOST_STEPS;
        model.check(move || {
            if shared.lock().expect("no panic").written.len() != known.len() {
                // This look will be made again, so it may as well end.
                loom::skip_branch();
            }
            let reports = Reports::new();
            let mailbox = if has_mailbox { reports.address() } else { 0 };
            bytes.restore(&state.bytes);
            let execution = Execution {
                descriptor: Descriptor {
                    mailbox,
                    ..descriptor
                },
                reports,
                host: (piece.clone()).map(|piece| Host::new(piece, descriptor.geometry)),
                misuses: Cell::new(0),
                memory: Memory::new(state.words.clone(), &known, spare, bounds.stale_reads),
                blocks: Blocks::new(state.live.clone()),
                bytes,
                warps: warps.iter().map(|_| Warp::default()).collect(),
                results: RefCell::default(),
                findings: Arc::clone(&shared),
            };
            start(&Rc::new(execution), &warps);
        });
        bytes.restore(&bytes_before);
        written().len() != known_before
    }
}

fn start(execution: &Rc<Execution>, warps: &[(u32, Calls)]) {
    assert_eq!(warps[0].0, 1, "a race starts with a lone thread");
    if warps.iter().any(|&(lanes, _)| lanes == 2) {
        (0..HANDICAP).for_each(|_| thread::yield_now());
    }
    for (warp, &(lanes, ref calls)) in warps.iter().enumerate() {
        execution.warps[warp].running_lanes.set(lanes);
        for lane in (0..lanes).filter(|_| warp != 0) {
            let (execution, calls) = (Rc::clone(execution), Arc::clone(calls));
            thread::spawn(move || execution.run_lane(warp, lanes, lane, &calls));
        }
    }
    execution.run_lane(0, 1, 0, &warps[0].1);
}

//! Gathers snapshots, in bounded memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use warpheap_host::{Snapshot, internal};

use crate::frame::{Dimensions, Frame};
use crate::recording::{LONGEST_LABEL, MOST_FRAMES, Series};
use crate::{Error, Recording};

const USUAL_CAPACITY: usize = 256;
/// More than the frames that are never dropped.
const LEAST_CAPACITY: usize = 8;

/// Keeps a labelled series of snapshots of one heap.
///
/// Once it is full, each new snapshot displaces one from where they lie closest. It always keeps
/// the first, the last, the fullest, the first with a refusal, and the one that asks for the
/// largest heap, and it loses no count of refusals.
///
/// ```no_run
/// # #[cfg(feature = "cuda")]
/// # fn run(heap: &warpheap_host::Heap, stream: &warpheap_host::cust::stream::Stream)
/// # -> Result<(), warpheap_report::Error> {
/// let mut recorder = warpheap_report::Recorder::new();
/// recorder.record(heap, stream, "start")?;
/// for step in 0..1000 {
///     // Launch kernels in `stream`, then:
///     recorder.record(heap, stream, format!("step {step}"))?;
/// }
/// recorder.save("run.json")
/// # }
/// ```
#[derive(Debug)]
pub struct Recorder {
    capacity: usize,
    recording: Option<Recording>,
    seen: Seen,
    #[cfg(feature = "cuda")]
    queue: std::collections::VecDeque<(String, warpheap_host::Pending<Snapshot>)>,
}

/// The heap's counters as far as frames have told of them.
#[derive(Debug, Default)]
struct Seen {
    epoch: u64,
    misuses: u64,
    failures: BTreeMap<u64, u64>,
}

impl Default for Recorder {
    fn default() -> Self {
        Self::new()
    }
}

impl Recorder {
    /// A recorder that keeps 256 snapshots.
    pub fn new() -> Self {
        Self {
            capacity: USUAL_CAPACITY,
            recording: None,
            seen: Seen::default(),
            #[cfg(feature = "cuda")]
            queue: Default::default(),
        }
    }

    /// A recorder that keeps from 8 to 1,024 snapshots.
    pub fn with_capacity(capacity: usize) -> Result<Self, Error> {
        if !(LEAST_CAPACITY..=MOST_FRAMES).contains(&capacity) {
            return Err(Error::Capacity {
                requested: capacity,
                min: LEAST_CAPACITY,
                max: MOST_FRAMES,
            });
        }
        Ok(Self {
            capacity,
            ..Self::new()
        })
    }

    /// Queues a snapshot in `stream`, under a label of up to 1,024 bytes.
    ///
    /// It waits only if 32 of its snapshots are still queued, and then for the oldest.
    #[cfg(feature = "cuda")]
    pub fn record<'a>(
        &mut self,
        heap: &warpheap_host::Heap,
        stream: impl Into<warpheap_host::StreamHandle<'a>>,
        label: impl Into<String>,
    ) -> Result<(), Error> {
        const MOST_QUEUED: usize = 32;
        let label = checked(label.into())?;
        self.queue.push_back((label, heap.snapshot_async(stream)?));
        self.collect(MOST_QUEUED)
    }

    /// Adds a snapshot that has been taken already, after any that are queued.
    pub fn push(&mut self, label: impl Into<String>, snapshot: &Snapshot) -> Result<(), Error> {
        let label = checked(label.into())?;
        self.collect(0)?;
        self.add(label, snapshot)
    }

    /// Waits for the queued snapshots, and returns the series so far.
    pub fn recording(&mut self) -> Result<&Recording, Error> {
        self.collect(0)?;
        self.recording.as_ref().ok_or(Error::Empty)
    }

    /// Waits for the queued snapshots, and saves the series so far.
    ///
    /// If a kernel has stopped, it saves those from before that, and then returns the error.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        let collected = self.collect(0);
        match &self.recording {
            Some(recording) => recording.save(path).and(collected),
            None => collected.and(Err(Error::Empty)),
        }
    }

    /// Adds the queued snapshots that have arrived, and waits until at most `most` are left.
    #[cfg(feature = "cuda")]
    fn collect(&mut self, most: usize) -> Result<(), Error> {
        let mut outcome = Ok(());
        while self.queue.len() > most || self.queue.front().is_some_and(|(_, next)| next.is_ready())
        {
            let (label, pending) = self.queue.pop_front().expect("the queue has a first");
            let snapshot = pending.wait().map_err(Error::from);
            outcome = outcome.and(snapshot.and_then(|snapshot| self.add(label, &snapshot)));
        }
        outcome
    }

    #[cfg(not(feature = "cuda"))]
    fn collect(&mut self, _: usize) -> Result<(), Error> {
        Ok(())
    }

    fn add(&mut self, label: String, snapshot: &Snapshot) -> Result<(), Error> {
        let (heap, epoch) = (
            Dimensions::of(snapshot),
            internal::parts_of(snapshot).0.epoch,
        );
        let snapshots = Vec::new();
        let Recording(series) = self
            .recording
            .get_or_insert(Recording(Series { heap, snapshots }));
        if series.heap != heap {
            return Err(Error::OtherHeap);
        }
        let mut frame = Frame::of(label, snapshot);
        if let Some(last) = series.snapshots.last() {
            frame.number = last.number + 1;
            frame.run = last.run + u64::from(epoch != self.seen.epoch);
        }
        self.seen.keep_the_new(epoch, &mut frame);
        frame.bad_alignment &= frame.failed_requests() != 0;
        series.snapshots.push(frame);
        if series.snapshots.len() > self.capacity {
            thin(&mut series.snapshots);
        }
        Ok(())
    }
}

fn checked(label: String) -> Result<String, Error> {
    match label.len() {
        ..=LONGEST_LABEL => Ok(label),
        bytes => Err(Error::LabelTooLong {
            bytes,
            limit: LONGEST_LABEL,
        }),
    }
}

impl Seen {
    /// Turns the frame's running counts into what is new. Snapshots of several streams may arrive
    /// out of order, so a count may be behind.
    fn keep_the_new(&mut self, epoch: u64, frame: &mut Frame) {
        if epoch != self.epoch {
            *self = Self {
                epoch,
                ..Self::default()
            };
        }
        let advance = |seen: &mut u64, count: &mut u64| {
            *count = count.saturating_sub(*seen);
            *seen += *count;
        };
        advance(&mut self.misuses, &mut frame.misuses);
        frame.classes.retain_mut(|row| {
            advance(
                self.failures.entry(row.key()).or_default(),
                &mut row.failed_requests,
            );
            row.live_blocks != 0 || row.idle_bytes != 0 || row.failed_requests != 0
        });
    }
}

/// Drops the frame that leaves the shortest gap, of those that can best be spared.
fn thin(frames: &mut Vec<Frame>) {
    let first_highest = |figure: &dyn Fn(&Frame) -> u64| {
        (0..frames.len()).min_by_key(|&index| Reverse(figure(&frames[index])))
    };
    let kept = [
        first_highest(&|frame| frame.total(|row| row.live_bytes + row.idle_bytes)),
        first_highest(&|frame| frame.peak_bytes),
        first_highest(&|frame| frame.recommended_heap_bytes.unwrap_or(u64::MAX)),
        frames.iter().position(|frame| frame.failed_requests() != 0),
    ];
    let cost = |&index: &usize| {
        let [before, frame, after] = [index - 1, index, index + 1].map(|index| &frames[index]);
        // Leaks are judged by a run's two ends.
        let ends_a_run = before.run != frame.run || frame.run != after.run;
        (
            kept.contains(&Some(index)),
            ends_a_run,
            after.number - before.number,
        )
    };
    if let Some(index) = (1..frames.len() - 1).min_by_key(cost) {
        let dropped = frames.remove(index);
        frames[index].absorb(&dropped);
    }
}

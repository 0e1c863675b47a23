//! Gathers snapshots, in bounded memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Mutex;

use warpheap_host::internal::{self, Witness};
use warpheap_host::{Heap, Pending, Snapshot, StreamHandle};

use crate::frame::{Dimensions, Frame};
use crate::recording::{LONGEST_LABEL, MOST_FRAMES, Series};
use crate::stop::Stop;
use crate::{Error, Recording};

const USUAL_CAPACITY: usize = 256;
/// More than the frames that are never dropped.
const LEAST_CAPACITY: usize = 8;
const MOST_QUEUED: usize = 32;

/// Keeps a labelled series of snapshots of one heap.
///
/// Once it is full, each new snapshot displaces one from where they lie closest. It always keeps
/// the first, the last, the fullest, the first with a refusal, and the one that asks for the
/// largest heap, and it loses no count of refusals.
///
/// ```no_run
/// # fn run(heap: &warpheap_host::Heap, stream: warpheap_host::StreamHandle)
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
    /// Never locked: the mutex only makes a recorder `Sync`.
    queue: Mutex<Queue>,
    witness: Option<Witness>,
}

type Queue = VecDeque<(String, Pending<Snapshot>)>;

/// The heap's counters as far as frames have told of them.
#[derive(Debug, Default)]
struct Seen {
    epoch: u64,
    misuses: u64,
    failures: BTreeMap<u64, u64>,
    /// Whether a request was refused for lack of room.
    was_short: bool,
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
            queue: Mutex::default(),
            witness: None,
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
    pub fn record<'a>(
        &mut self,
        heap: &Heap,
        stream: impl Into<StreamHandle<'a>>,
        label: impl Into<String>,
    ) -> Result<(), Error> {
        let label = checked(label.into())?;
        self.witness = Some(heap.witness());
        let queued = heap.snapshot_async(stream).map_err(Error::from);
        let queued = queued.map(|pending| self.queue().push_back((label, pending)));
        let outcome = queued.and(self.collect(MOST_QUEUED));
        if outcome.is_err() {
            // The caller may go on to reset the device, which erases the reason.
            self.look_for_stop();
        }
        outcome
    }

    /// Adds a snapshot that has been taken already, after any that are queued.
    pub fn push(&mut self, label: impl Into<String>, snapshot: &Snapshot) -> Result<(), Error> {
        let label = checked(label.into())?;
        self.collect(0)?;
        self.add(label, snapshot)
    }

    /// Keeps the error that stopped the run after the snapshots so far. The report leads with it.
    ///
    /// A recorder that was given its heap by [`record`](Self::record) finds out by itself that a
    /// kernel has stopped. Only the first stop is kept, and none before the first snapshot.
    pub fn push_stop(&mut self, error: &(dyn std::error::Error + 'static)) {
        // Snapshots that were queued after a stop fail for the same reason.
        let _ = self.collect(0);
        if let Some(Recording(series)) = &mut self.recording {
            let after = series.last().number;
            series.stop.get_or_insert_with(|| Stop::new(after, error));
        }
    }

    /// Waits for the queued snapshots, and returns the series so far.
    pub fn recording(&mut self) -> Result<&Recording, Error> {
        self.catch_up()?;
        self.recording.as_ref().ok_or(Error::Empty)
    }

    /// Waits for the queued snapshots, and saves the series so far.
    ///
    /// If a kernel has stopped, it saves the reason and the snapshots from before that. It then
    /// returns the error of any snapshot that was lost. It waits for no kernel that was launched
    /// after the last snapshot, and so sees that one stop only if the caller has waited.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        let collected = self.catch_up();
        match &self.recording {
            Some(recording) => recording.save(path).and(collected),
            None => collected.and(Err(Error::Empty)),
        }
    }

    fn catch_up(&mut self) -> Result<(), Error> {
        let collected = self.collect(0);
        self.look_for_stop();
        collected
    }

    fn look_for_stop(&mut self) {
        if let Some(reason) = self.witness.as_ref().and_then(Witness::stop) {
            self.push_stop(&reason);
        }
    }

    /// Adds the queued snapshots that have arrived, and waits until at most `most` are left.
    fn collect(&mut self, most: usize) -> Result<(), Error> {
        let mut outcome = Ok(());
        loop {
            let is_over = self.queue().len() > most;
            let is_due = |(_, next): &mut (_, Pending<_>)| is_over || next.is_ready();
            let Some((label, pending)) = self.queue().pop_front_if(is_due) else {
                return outcome;
            };
            let snapshot = pending.wait().map_err(Error::from);
            outcome = outcome.and(snapshot.and_then(|snapshot| self.add(label, &snapshot)));
        }
    }

    fn queue(&mut self) -> &mut Queue {
        self.queue.get_mut().expect("it is never locked")
    }

    fn add(&mut self, label: String, snapshot: &Snapshot) -> Result<(), Error> {
        let (heap, epoch) = (
            Dimensions::of(snapshot),
            internal::parts_of(snapshot).0.epoch,
        );
        let (snapshots, stop) = (Vec::new(), None);
        let Recording(series) = self.recording.get_or_insert(Recording(Series {
            heap,
            snapshots,
            stop,
        }));
        if series.heap != heap {
            return Err(Error::OtherHeap);
        }
        let mut frame = Frame::of(label, snapshot);
        if let Some(last) = series.snapshots.last() {
            frame.number = last.number + 1;
            frame.run = last.run + u64::from(epoch != self.seen.epoch);
        }
        self.seen.keep_the_new(epoch, &mut frame);
        frame.recommended_heap_bytes = match series.snapshots.last() {
            // The heap's counts still include the blocks that it refused before.
            Some(last) if self.seen.was_short && !frame.was_short() => last.recommended_heap_bytes,
            _ => internal::heap_size_for(snapshot, &frame.refused_for_room()),
        };
        self.seen.was_short |= frame.was_short();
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
        let is_refused = frame.failed_requests() != 0;
        frame.bad_alignment &= is_refused;
        frame.denial.take_if(|_| !is_refused);
        frame.latest_refused_bytes.take_if(|_| !is_refused);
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
        first_highest(&|frame| frame.mapped_bytes.unwrap_or(0)),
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

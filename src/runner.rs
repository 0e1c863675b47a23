//! Safe launches of the kernels, on either back end.

use std::cell::{Cell, RefCell};

use anyhow::Result;
use warpheap_kernels::script::Call;
use warpheap_kernels::tally::{self, Tally};
use warpheap_kernels::{Job, Sizes, mix};
use warpheap_report::Recorder;

use crate::backend::{Backend, Buffer, Kernel, Launch, STREAMS};

/// A back end, and the tally of the kernels that ran on it. Each method waits for its launches.
pub struct Runner {
    tally: RefCell<Box<dyn Buffer>>,
    backend: Box<dyn Backend>,
    rolls: Cell<u32>,
    /// If there is one, it gets a snapshot after each step.
    pub recorder: Option<RefCell<Recorder>>,
    stage: RefCell<String>,
}

impl Runner {
    /// `seed` fixes the sizes that kernels ask for and the choices that they make.
    pub fn new(backend: impl Backend + 'static, seed: u64) -> Result<Self> {
        Ok(Self {
            tally: RefCell::new(backend.buffer(tally::WORDS)?),
            backend: Box::new(backend),
            rolls: Cell::new(mix(seed as u32 ^ mix((seed >> 32) as u32))),
            recorder: None,
            stage: RefCell::default(),
        })
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    pub fn reset(&mut self) -> Result<()> {
        self.backend.reset()
    }

    /// Sets what the labels of the next snapshots start with.
    pub fn name_stage(&self, stage: String) {
        self.stage.replace(stage);
    }

    /// Takes a snapshot, if there is a recorder.
    pub fn record(&self, step: &str) -> Result<()> {
        if let Some(recorder) = &self.recorder {
            let label = format!("{}: {step}", self.stage.borrow());
            recorder
                .borrow_mut()
                .push(label, &self.backend.snapshot()?)?;
        }
        Ok(())
    }

    /// Keeps the error that ended the run, if there is a recorder.
    pub fn record_stop(&self, error: &anyhow::Error) {
        if let Some(recorder) = &self.recorder {
            recorder.borrow_mut().push_stop(error.as_ref());
        }
    }

    /// What kernels have counted since the tally was last taken.
    pub fn tally(&self) -> Result<Tally> {
        Ok(Tally::sum(&self.tally.borrow().read()?))
    }

    /// The same, and counting starts again.
    pub fn take_tally(&self) -> Result<Tally> {
        let sum = self.tally()?;
        self.tally.borrow_mut().write(&[0; tally::WORDS])?;
        Ok(sum)
    }

    /// A table of empty slots, for `threads` threads to work on.
    pub fn batch(&self, slots: u32, threads: u32, sizes: Sizes) -> Result<Batch<'_>> {
        let table = self.backend.buffer(slots as usize)?;
        let job = Job {
            table: table.address(),
            slots,
            ..self.job(threads, sizes)
        };
        Ok(Batch {
            runner: self,
            table,
            job,
        })
    }

    pub fn churn(&self, threads: u32, sizes: Sizes, rounds: u32) -> Result<()> {
        // SAFETY: the kernel needs only the tally.
        unsafe {
            self.run([Launch::new(
                Kernel::Churn,
                Job {
                    rounds,
                    ..self.job(threads, sizes)
                },
            )])
        }
    }

    pub fn grow(&self, threads: u32, sizes: Sizes) -> Result<()> {
        // SAFETY: the kernel needs only the tally.
        unsafe { self.run([Launch::new(Kernel::Grow, self.job(threads, sizes))]) }
    }

    /// Gives each call to a thread, in blocks of the given shape, and returns their answers.
    ///
    /// # Safety
    /// No call touches memory outside a live block, or a block that another of them touches.
    pub unsafe fn script(&self, block: [u32; 3], calls: &[Call]) -> Result<Vec<u64>> {
        if calls.is_empty() {
            return Ok(Vec::new());
        }
        let words: Vec<u64> = calls.iter().flat_map(|call| call.to_words()).collect();
        let mut table = self.backend.buffer(words.len())?;
        table.write(&words)?;
        let job = Job {
            table: table.address(),
            ..self.job(calls.len().try_into()?, Sizes::only(1))
        };
        // SAFETY: the table has a call for each thread; the rest is the caller's contract.
        unsafe {
            self.run([Launch {
                block,
                ..Launch::new(Kernel::Script, job)
            }])?
        };
        Ok(table
            .read()?
            .chunks(Call::WORDS)
            .map(|call| call[Call::ANSWER_WORD])
            .collect())
    }

    fn roll(&self) -> u32 {
        mix(self.rolls.replace(self.rolls.get().wrapping_add(1)))
    }

    fn job(&self, threads: u32, sizes: Sizes) -> Job {
        Job {
            tally: self.tally.borrow().address(),
            seed: self.roll(),
            ..Job::new(threads, sizes)
        }
    }

    /// Waits even after an error, so that no kernel outlives its buffers.
    unsafe fn run(&self, launches: impl IntoIterator<Item = Launch>) -> Result<()> {
        let mut step = "nothing";
        let launched = launches.into_iter().try_for_each(|mut launch| {
            step = launch.kernel.name();
            launch.job.dice = self.roll();
            // SAFETY: the caller's contract.
            unsafe { self.backend.launch(launch) }
        });
        self.backend.synchronize().and(launched)?;
        self.record(&format!("end of {step}"))
    }
}

/// Slots that hold stamped blocks from one launch to the next. Dropping it leaks them.
pub struct Batch<'a> {
    runner: &'a Runner,
    table: Box<dyn Buffer>,
    job: Job,
}

impl Batch<'_> {
    /// Stamps only this much of each block without gaps. Set it while the slots are empty.
    #[must_use]
    pub fn with_stamp_bytes(mut self, stamp_bytes: u32) -> Self {
        self.job.stamp_bytes = stamp_bytes;
        self
    }

    /// Asks for a block for each empty slot.
    pub fn fill(&self) -> Result<()> {
        // SAFETY: only this batch's launches have written its table.
        unsafe { self.runner.run([Launch::new(Kernel::FillSlots, self.job)]) }
    }

    /// Checks and frees the blocks of a random `share` of the slots, out of 256.
    pub fn empty(&self, share: u32) -> Result<()> {
        // SAFETY: only this batch's launches have written its table.
        unsafe {
            self.runner
                .run([Launch::new(Kernel::EmptySlots, Job { share, ..self.job })])
        }
    }

    /// Has the threads, divided among all streams, replace random slots `rounds` times each.
    /// In a `share` of those rounds they ask for a new block, and in the rest only free.
    pub fn exchange(&self, rounds: u32, share: u32) -> Result<()> {
        let launches = (0..STREAMS).map(|stream| {
            let threads = (self.job.threads + stream as u32) / STREAMS as u32;
            let job = Job {
                threads,
                rounds,
                share,
                ..self.job
            };
            Launch {
                stream,
                ..Launch::new(Kernel::Exchange, job)
            }
        });
        // SAFETY: only this batch's launches have written its table, and these may share it.
        unsafe { self.runner.run(launches.filter(|_| self.job.slots != 0)) }
    }

    /// The address and the size asked for, of each block held.
    pub fn blocks(&self) -> Result<Vec<(u64, u64)>> {
        let slots = self.table.read()?.into_iter().zip(0..);
        let held = slots.filter(|&(address, _)| address != 0);
        Ok(held
            .map(|(address, slot)| (address, self.job.size(slot).into()))
            .collect())
    }
}

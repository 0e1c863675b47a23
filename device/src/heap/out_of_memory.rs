//! The record of a request that gets null.

use core::sync::atomic::Ordering::Relaxed;

use super::request::Need;
use super::{Allocator, Request};
use crate::layout::{Class, Tree, global};
use crate::mailbox::{LatestRefusal, Refusal, report_refusal};
use crate::pages::Pages;
use crate::platform::team::{Team, Warp};
use crate::platform::{Platform, Update};
use crate::summary::{Key, Roots};

impl<P: Platform> Allocator<P> {
    /// Whether a few loads show that no lane that `is_waiting` can be served. A full heap answers
    /// from here, since the search's registers would cost more to save than this does to run.
    #[inline(always)]
    pub(super) fn is_plainly_full(self, team: Warp<P>, request: Request, is_waiting: bool) -> bool {
        let Need { grains, pages, .. } = request.need(self.geometry());
        let too_short = team.min(grains.only_if(is_waiting).length.wrapping_sub(1));
        let mut room = None;
        if team.lane() == team.leader() {
            room = Pages(self.0).settled_room(Key::of(too_short.min(1 << 22) + 1));
        }
        if !team.any(room.is_some()) {
            return false;
        }
        let (free, roots) = room.unwrap_or((0, Roots(0)));
        let (free, roots) = (
            team.shuffle(free, team.leader()),
            Roots(team.shuffle_wide(roots.0, team.leader())),
        );
        let has_run = (pages.length != 0) & roots.admit(Tree::Runs, Key::of(pages.length));
        !team.any(is_waiting & has_run & (free >= pages.length))
    }

    /// Counts the request of each lane that `has_failed`, and returns once the host can read of a
    /// refusal.
    #[inline(always)]
    pub fn refuse(self, team: Warp<P>, request: Request, has_failed: bool) {
        if P::RECONVERGES {
            // The caller may ask again and again, until another lane of its warp has freed.
            self.0.pause();
        }
        let geometry = self.geometry();
        if !self.0.descriptor().is_attached() {
            return;
        }
        let mut class = Class(geometry.classes);
        if request.last_byte() < geometry.class_limit() as usize {
            class = geometry.classify(request.last_byte() as u32 + 1).0;
        } else if has_failed {
            self.0
                .post(global::LARGEST_REFUSAL, Update::Max(request.size as u64));
        }
        let failed = team.ballot(has_failed);
        let group = team.matching(class.0) & failed;
        if has_failed && team.rank(group) == 0 {
            let stripe = self.0.warp_hint() & (geometry.failure_stripes() - 1);
            self.0.post(
                geometry.failures(class, stripe),
                Update::Add(group.count().into()),
            );
        }
        let is_varied = team.any(has_failed & (group != failed));
        if team.lane() == failed.lowest() {
            // Loads do not queue as updates do. So a crowd's latest refusal stands for those of its
            // size, and for those of teams with several [fill of many sizes: 5% slower].
            let latest = LatestRefusal(self.0.load(global::LATEST_REFUSAL, Relaxed));
            let is_alike = is_varied | (latest.size() == request.size as u64);
            if !(is_alike & latest.may_be_from(self.0.launch_id())) {
                self.note_refusal(request);
            }
            self.report_refusal(request);
        }
        team.sync();
    }

    #[inline(never)]
    fn note_refusal(self, request: Request) {
        let latest =
            LatestRefusal::of(&self.describe(request), self.geometry(), self.0.launch_id());
        self.0
            .fetch(global::LATEST_REFUSAL, Update::Swap(latest.0), Relaxed);
        Pages(self.0).note_refusal(request.size as u32);
    }

    #[inline(never)]
    fn report_refusal(self, request: Request) {
        report_refusal(self.0, || self.describe(request));
    }

    #[inline(never)]
    fn describe(self, request: Request) -> Refusal {
        let stats = Pages(self.0).stats();
        Refusal {
            size: request.size as u64,
            align: request.align as u64,
            free_pages: stats.free,
            idle_pages: stats.idle.hole_pages(),
            thread: self.0.thread_id(),
        }
    }
}

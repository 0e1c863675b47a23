//! Allocation's slow path: from the cursor, through every other kind of room, to null.

use core::sync::atomic::Ordering::AcqRel;

use super::queue::Place;
use super::search::{Search, Step};
use super::view::View;
use super::{AllocResult, Allocator, Request};
use crate::growth::{Growth, Outcome, Urgency};
use crate::platform::Platform;
use crate::platform::team::{Team, Warp};
use crate::policy;
use crate::reclaim::Reclaim;
use crate::summary::Fit;

impl<P: Platform> Allocator<P> {
    /// For every lane of an unfinished fast path. Returns the lane's block, or null.
    #[inline(always)]
    pub fn alloc_slow(self, request: Request, result: AllocResult, reports: bool) -> *mut u8 {
        let team = Warp(self.0, result.unfinished());
        let mut block = self.alloc_in_slab(team, request, result);
        if team.any(block == 0) {
            // A cursor closes before the heap is full.
            let has_closed =
                (block == 0) & result.draw().0.is_closed() & request.has_slabs(self.geometry());
            if !(team.any(has_closed) && self.is_plainly_full(team, request, block == 0)) {
                let place = Place::take(team);
                block = self.find_room(team, request, block, &place);
                place.leave();
            }
            let has_failed = (block == 0) & reports & !request.is_optional();
            if team.any(has_failed) {
                self.refuse(team, request, has_failed);
            }
        }
        team.sync();
        block as *mut u8
    }

    /// Finds room for the lanes whose `block` is zero. All lanes share the work.
    ///
    /// Each turn serves a lane, moves a lap on, or finds another thread at work.
    #[inline(always)]
    fn find_room(self, team: Warp<P>, request: Request, mut block: u64, place: &Place<P>) -> u64 {
        let (geometry, reclaim, growth) = (self.geometry(), Reclaim(self.0), Growth(self.0));
        let size = request.size as u32;
        let largest = team.max(request.size.min(1 << 31) as u32);
        let is_varied = largest != team.min(size);
        let blocks_a_page = geometry.page_bytes() as u32 >> (largest | 1).ilog2();
        let (mut search, mut laps, mut waits) = (Search::new(), 0, 0);
        let (mut is_queued, mut is_denied) = (place.is_behind(), false);
        loop {
            let need = request.need(geometry).only_if(block == 0);
            if !team.any(need.pages.length != 0) {
                return block;
            }
            let view = View::of(team, size, is_varied);
            let may_grow = growth.is_possible(view.pages()) & !is_denied;
            let collisions =
                search.collisions() + waits + u32::from(is_queued) * policy::EXHAUSTED_PATIENCE;
            if !may_grow && view.is_hopeless_after(collisions, blocks_a_page) {
                return block;
            }
            if core::mem::take(&mut is_queued) && !may_grow {
                place.wait();
                continue;
            }

            let step = search.next_step(team, geometry, view, need, may_grow);
            let urgency = step.urgency(view);
            if may_grow && (urgency != Urgency::Ahead || view.is_low()) {
                let outcome = growth.for_team(team, view.pages(), need.pages, need.grains, urgency);
                is_denied = outcome == Outcome::Denied;
                if outcome == Outcome::Changed {
                    search.forget_runs();
                    continue;
                }
            }
            match step {
                Step::Large { takes_part } => {
                    block |= self.alloc_large(team, need.pages.only_if(takes_part), search.runs());
                }
                Step::Holes { may_lead } => {
                    // A crowd that is too large to search at once has no time to be choosy.
                    let is_snug = view.must_fit_snugly() && !place.is_behind();
                    let fit = if is_snug { Fit::Snug } else { Fit::Any };
                    block |=
                        self.alloc_in_hole(team, need.grains, may_lead, fit, &mut search.holes);
                }
                Step::NewPages { takes_part } => {
                    block |= self.alloc_in_new_pages(
                        team,
                        need.grains.only_if(takes_part),
                        search.runs(),
                    );
                }
                Step::Drain => reclaim.drain_cursors(team, search.cursors()),
                Step::Dissolve => {
                    reclaim.dissolve_slabs(team, search.slabs());
                    search.holes.forget_crowd();
                }
                Step::End { may_have_room } => {
                    // Room that is moving between two counts or trees shows in a second view.
                    self.0.fence(AcqRel);
                    let later = View::of(team, size, is_varied);
                    // A claim that has just ended may show in a view's claims, and not in its roots.
                    let has_claims = view.has_claims() | later.has_claims();
                    if may_have_room || !later.is_like(view) {
                        laps += 1;
                    } else if has_claims && team.any(need.fits(view.free_pages())) {
                        waits += 1;
                        self.0.back_off(waits);
                    } else {
                        return block;
                    }
                    if laps > policy::LAPS || waits > policy::MOST_WAITS {
                        return block;
                    }
                    search.forget_laps();
                }
            }
        }
    }
}

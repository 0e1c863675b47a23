//! Allocation's slow path: from the cursor, through every other kind of room, to null.

use core::sync::atomic::Ordering::AcqRel;

use super::effort::Effort;
use super::queue::Place;
use super::search::{Search, Step};
use super::view::{FirstStep, View};
use super::{AllocResult, Allocator, NO_CLASS, Request};
use crate::growth::{Growth, Outcome, Urgency};
use crate::layout::GRAIN;
use crate::pages::Placement;
use crate::platform::Platform;
use crate::platform::team::{Team, Warp};
use crate::policy;
use crate::reclaim::Reclaim;
use crate::summary::Sweep;

impl<P: Platform> Allocator<P> {
    /// For every lane of an unfinished fast path. Returns the lane's block, or null.
    #[inline(never)]
    pub fn alloc_slow(self, request: Request, result: AllocResult, reports: bool) -> *mut u8 {
        let team = Warp(self.0, result.unfinished());
        let (class, stride) = request.class(self.geometry(), self.geometry().class_limit());
        let has_drawn = (class != NO_CLASS) & !self.0.descriptor().is_checked();
        let (drawn, mut step) = (result.draw().0, FirstStep::None);
        let (is_closed, mut draws) = (has_drawn & drawn.is_closed(), has_drawn);
        // On an aged heap, each launch would ask every cursor to open, and get the same answer.
        let is_asking = team.any(is_closed & !drawn.remembers(self.0.launch_id()));
        let is_large = !team.any(class != NO_CLASS);
        if is_asking || is_large {
            let view = View::of(team, request, false);
            draws &= !(is_closed && view.has_idle_room_for(stride / GRAIN));
            step = view.first_step(team.0, is_large, !team.any(!has_drawn | draws));
        }
        let mut block = 0;
        if team.any(draws) {
            block = self.alloc_in_slab(team, request, result, draws);
        } else if step == FirstStep::Large {
            let want = request.need(self.geometry()).pages;
            block = self.alloc_large(team, want, &mut Placement::new());
        }
        if team.any(block == 0) {
            // A cursor closes before the heap is full.
            let may_be_full = match is_large {
                true => step == FirstStep::None,
                false => !is_asking && team.any(is_closed & (block == 0)),
            };
            if !(may_be_full && self.is_plainly_full(team, request, block == 0)) {
                let place = Place::take(team);
                if let FirstStep::Holes(fit) = step {
                    place.wait(team);
                    let want = request.need(self.geometry()).grains;
                    block =
                        self.alloc_in_hole(team, want, true, place.choosy(fit), &mut Sweep::new());
                }
                if team.any(block == 0) {
                    block = self.find_room(team, request, block, place);
                }
                place.leave(team);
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
    #[inline(never)]
    fn find_room(self, team: Warp<P>, request: Request, mut block: u64, place: Place) -> u64 {
        let (geometry, reclaim, growth) = (self.geometry(), Reclaim(self.0), Growth(self.0));
        let (mut search, mut effort) = (Search::new(), Effort::default());
        let (mut is_queued, mut is_denied) = (place.is_behind(), false);
        loop {
            let need = request.need(geometry).only_if(block == 0);
            let unserved = team.ballot(need.pages.length != 0).count();
            if unserved == 0 {
                return block;
            }
            let view = View::of(team, request, place.is_behind());
            let may_grow = growth.is_possible(view.pages()) & !is_denied;
            let collisions =
                search.collisions() + u32::from(is_queued) * policy::EXHAUSTED_PATIENCE;
            if !may_grow && effort.is_in_vain(team, view, place, collisions, request.size) {
                return block;
            }
            if core::mem::take(&mut is_queued) && !may_grow {
                place.wait(team);
                continue;
            }
            effort.count_turn(unserved);

            let need = need.in_whole_pages_if(view.is_lavish());
            let step = search.next_step(
                team,
                geometry,
                view,
                need,
                may_grow,
                effort.turns_in_holes(),
            );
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
                    effort.count_turn_in_holes();
                    let (fit, sweep) = (place.choosy(view.fit()), &mut search.holes);
                    block |= self.alloc_in_hole(team, need.grains, may_lead, fit, sweep);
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
                    let later = View::of(team, request, false);
                    // A claim that has just ended may show in a view's claims, and not in its roots.
                    let has_claims = view.has_claims() | later.has_claims();
                    if may_have_room || !later.is_like(view) {
                        if effort.count_lap() > policy::LAPS {
                            return block;
                        }
                    } else if has_claims && team.any(need.fits(view.free_pages())) {
                        let waits = effort.count_wait();
                        if waits > policy::MOST_WAITS {
                            return block;
                        }
                        self.0.back_off(waits);
                    } else {
                        return block;
                    }
                    search.forget_laps();
                }
            }
        }
    }
}

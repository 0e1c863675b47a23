//! Allocation's slow path: from the cursor, through every other kind of room, to null.

use core::sync::atomic::Ordering::AcqRel;

use super::request::Need;
use super::{AllocResult, Allocator, Request};
use crate::growth::{Growth, Outcome, Urgency};
use crate::layout::Tree;
use crate::pages::{PageStats, Pages, Placement};
use crate::platform::Platform;
use crate::platform::team::{Team, Warp};
use crate::policy;
use crate::reclaim::Reclaim;
use crate::summary::{Key, Roots, Sweep};

/// What the whole team knows of the leader's [`PageStats`].
struct View {
    free: u32,
    pages: u32,
    roots: Roots,
    has_idle_holes: bool,
    has_idle_slabs: bool,
}

impl View {
    #[inline(always)]
    fn shared(team: impl Team, stats: PageStats) -> Self {
        let (leads, pages) = (team.lane() == team.leader(), stats.pages());
        Self {
            free: team.shuffle(stats.free, team.leader()),
            pages: team.shuffle(pages, team.leader()),
            roots: Roots(team.shuffle_wide(stats.roots.0, team.leader())),
            has_idle_holes: team.any(leads & stats.has_idle_holes(pages)),
            has_idle_slabs: team.any(leads & stats.has_idle_slabs(pages)),
        }
    }
}

impl<P: Platform> Allocator<P> {
    /// For every lane of an unfinished fast path. Returns the lane's block, or null.
    #[inline(always)]
    pub fn alloc_slow(self, request: Request, result: AllocResult, reports: bool) -> *mut u8 {
        let team = Warp(self.0, result.unfinished());
        let mut block = self.alloc_in_slab(team, request, result);
        if team.any(block == 0) {
            // A cursor closes before the heap is full.
            let is_suspect = (block == 0)
                & result.draw().0.is_closed()
                & (request
                    .class(self.geometry(), self.geometry().class_limit())
                    .0
                    != super::NO_CLASS);
            if !(team.any(is_suspect) && self.is_plainly_full(team, request, block == 0)) {
                block = self.find_room(team, request, block);
            }
            let has_failed = (block == 0) & reports & !request.is_optional();
            if team.any(has_failed) {
                self.refuse(team, request, has_failed);
            }
        }
        team.sync();
        block as *mut u8
    }

    /// Finds room for the lanes whose `block` is zero. All lanes share the work, and each turn
    /// takes the first step that some lane can use.
    #[inline(never)]
    fn find_room(self, team: Warp<P>, request: Request, mut block: u64) -> u64 {
        let (geometry, reclaim) = (self.geometry(), Reclaim(self.0));
        let Need {
            grains,
            pages,
            is_mixed,
        } = request.need(geometry);
        let ([mut holes, mut slabs, mut cursors], mut runs) = ([Sweep::NEW; 3], Placement::NEW);
        let (leads, mut laps, mut waits) = (team.lane() == team.leader(), 0, 0);
        let (growth, mut is_denied) = (Growth(self.0), false);
        while team.any((block == 0) & (pages.length != 0)) {
            let (mut stats, mut patience) = (PageStats::default(), u32::MAX);
            if leads {
                let refused = Pages(self.0).refused(request.size as u32);
                stats = Pages(self.0).stats();
                patience = stats.patience(stats.pages(), refused);
            }
            let collisions =
                holes.collisions() + slabs.collisions() + cursors.collisions() + runs.collisions();
            let may_grow = team.any(leads & growth.is_possible(stats)) & !is_denied;
            if team.any(collisions + waits >= patience) & !may_grow {
                break;
            }
            let view = View::shared(team, stats);
            let (hole_key, run_key) = (holes.key_for(grains), runs.sweep.key_for(pages));
            let has_pages = (block == 0) & (pages.length != 0) & (view.free >= pages.length);
            let may_have_run = has_pages && view.roots.admit(Tree::Runs, run_key);
            let may_have_hole =
                (block == 0) & (grains.length != 0) && view.roots.admit(Tree::Holes, hole_key);
            let [may_dissolve, may_drain] =
                [Tree::Slabs, Tree::Cursors].map(|tree| view.roots.admit(tree, Key::ANY));
            let fits_run = may_have_run & !runs.sweep.has_lapped(run_key);
            let fits_hole = may_have_hole & !holes.has_lapped(hole_key);
            let (wants_run, wants_hole) = (team.any(fits_run), team.any(fits_hole));
            let can_dissolve = may_dissolve & !slabs.has_lapped(Key::ANY);
            let is_crowded = holes.collisions_in_a_row() >= policy::CROWDED_COLLISIONS;
            let is_starved = (is_crowded | (runs.collisions() >= policy::CROWDED_COLLISIONS))
                & policy::is_scarce(view.free, view.pages)
                & !may_grow;
            let can_drain = may_drain & !cursors.has_lapped(Key::ANY);
            let is_starved = is_starved & (1 != 0);
            let waiting = grains.only_if(block == 0);

            if may_grow {
                // Idle room before growth, and growth before cursors are drained.
                let has_room = wants_run | wants_hole | view.has_idle_slabs & can_dissolve;
                let urgency = Urgency::of(has_room, can_drain | can_dissolve);
                let outcome =
                    growth.for_team(team, stats, pages.only_if(block == 0), waiting, urgency);
                is_denied = outcome == Outcome::Denied;
                if outcome == Outcome::Changed {
                    runs = Placement::NEW;
                    continue;
                }
            }
            let found = if team.any(fits_run & !is_mixed) {
                // A large block: at the rover, or in the lowest free run.
                let want = pages.only_if(fits_run & !is_mixed);
                self.alloc_large(team, want, stats, &mut runs)
            } else if is_starved & can_drain {
                reclaim.drain_cursors(team, &mut cursors);
                0
            } else if can_dissolve & (is_starved | view.has_idle_slabs & (!wants_hole | is_crowded))
            {
                // Idle slots before new pages.
                reclaim.dissolve_slabs(team, &mut slabs);
                holes.forget_crowd();
                0
            } else if wants_hole
                && !(wants_run
                    && self.prefers_new_pages(
                        team,
                        waiting,
                        view.has_idle_holes,
                        holes.collisions_in_a_row(),
                    ))
            {
                // A hole.
                self.alloc_in_hole(
                    team,
                    waiting,
                    fits_hole,
                    (view.free, view.pages),
                    &mut holes,
                )
            } else if wants_run {
                // New mixed pages.
                self.alloc_in_new_pages(team, grains.only_if(fits_run), stats, &mut runs)
            } else if can_drain {
                // Nothing fits, so take back what only other classes can use.
                reclaim.drain_cursors(team, &mut cursors);
                0
            } else if can_dissolve {
                reclaim.dissolve_slabs(team, &mut slabs);
                0
            } else {
                // Null, if two looks in a row show no room, and no claim that may give pages back.
                let (mut has_moved, mut claims) = (false, 0);
                if leads {
                    // Room that is moving between two counts or trees shows in the second.
                    self.0.fence(AcqRel);
                    let later = Pages(self.0).stats();
                    // A claim that has just ended may show in a look's rover, and not in its roots.
                    (has_moved, claims) = (
                        !later.is_like(stats),
                        later.rover.claims() | stats.rover.claims(),
                    );
                }
                let has_moved = team.any(has_moved);
                let may_have_room =
                    team.any(may_have_run | may_have_hole) | may_dissolve | may_drain;
                let awaits_claims = team.any(has_pages) & team.any(claims != 0);
                if has_moved | may_have_room {
                    laps += 1;
                } else if awaits_claims {
                    waits += 1;
                    self.0.back_off(waits);
                } else {
                    break;
                }
                if laps > policy::LAPS || waits > policy::MOST_WAITS {
                    break;
                }
                [&mut holes, &mut runs.sweep, &mut slabs, &mut cursors]
                    .into_iter()
                    .for_each(Sweep::forget_laps);
                0
            };
            block |= found;
        }
        block
    }
}

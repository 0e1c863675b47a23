//! What a team remembers while it searches for room, and which step it takes next.

use super::request::Need;
use super::view::View;
use crate::growth::Urgency;
use crate::layout::{Geometry, Tree};
use crate::pages::Placement;
use crate::platform::team::Team;
use crate::policy;
use crate::summary::{Key, Sweep};

/// One turn of the slow path.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// A run of pages for each large block.
    Large { takes_part: bool },
    /// The holes of mixed pages, which the longest want that `may_lead` chooses.
    Holes { may_lead: bool },
    /// A run of pages for the team's smaller blocks, which become mixed.
    NewPages { takes_part: bool },
    /// Taking back the cursors' tickets.
    Drain,
    /// Turning slabs with freed slots into mixed pages.
    Dissolve,
    /// Every lap is complete.
    End { may_have_room: bool },
}

impl Step {
    /// How badly a team that has come to this step needs the heap to grow. Idle room comes before
    /// growth, and growth before cursors are drained.
    #[inline(always)]
    pub fn urgency(self, view: View) -> Urgency {
        match self {
            Self::End { .. } => Urgency::LastResort,
            Self::Drain => Urgency::Stuck,
            Self::Dissolve if !view.has_idle_slabs() => Urgency::Stuck,
            _ => Urgency::Ahead,
        }
    }
}

/// The team's way through each summary tree. Most teams need one, and to write the others to each
/// lane's stack would cost as much as a step.
pub(super) struct Search {
    pub holes: Sweep,
    runs: Option<Placement>,
    slabs: Option<Sweep>,
    cursors: Option<Sweep>,
}

impl Search {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            holes: Sweep::new(),
            runs: None,
            slabs: None,
            cursors: None,
        }
    }

    #[inline(always)]
    pub fn runs(&mut self) -> &mut Placement {
        self.runs.get_or_insert_with(Placement::new)
    }

    #[inline(always)]
    pub fn slabs(&mut self) -> &mut Sweep {
        self.slabs.get_or_insert_with(Sweep::new)
    }

    #[inline(always)]
    pub fn cursors(&mut self) -> &mut Sweep {
        self.cursors.get_or_insert_with(Sweep::new)
    }

    /// How often another thread was in the way.
    #[inline(always)]
    pub fn collisions(&self) -> u32 {
        let of = |sweep: &Option<Sweep>| sweep.as_ref().map_or(0, Sweep::collisions);
        self.holes.collisions() + self.run_collisions() + of(&self.slabs) + of(&self.cursors)
    }

    #[inline(always)]
    fn run_collisions(&self) -> u32 {
        self.runs.as_ref().map_or(0, Placement::collisions)
    }

    #[inline(always)]
    pub fn forget_runs(&mut self) {
        self.runs = None;
    }

    /// Has the team look for holes and runs again, where it has found none.
    #[inline(always)]
    pub fn forget_laps_for_room(&mut self) {
        self.holes.forget_laps();
        self.runs().sweep.forget_laps();
    }

    #[inline(always)]
    pub fn forget_laps(&mut self) {
        self.forget_laps_for_room();
        self.slabs().forget_laps();
        self.cursors().forget_laps();
    }

    /// The first step that some lane can use. A lane that has its block has no `need`.
    #[inline(always)]
    pub fn next_step(
        &self,
        team: impl Team,
        geometry: Geometry,
        view: View,
        need: Need,
        may_grow: bool,
        turns_in_holes: u32,
    ) -> Step {
        let runs = self.runs.as_ref().map(|placement| &placement.sweep);
        let run_key = runs.map_or(Key::of(need.pages.length), |sweep| {
            sweep.key_for(need.pages)
        });
        let hole_key = self.holes.key_for(need.grains);
        let may_have_run = need.fits(view.free_pages()) & view.roots.admit(Tree::Runs, run_key);
        let may_have_hole = (need.grains.length != 0) & view.roots.admit(Tree::Holes, hole_key);
        let fits_run = may_have_run && !runs.is_some_and(|sweep| sweep.has_lapped(run_key));
        let fits_hole = may_have_hole & !self.holes.has_lapped(hole_key);
        if team.any(fits_run & !need.is_mixed) {
            return Step::Large {
                takes_part: fits_run & !need.is_mixed,
            };
        }

        let (wants_run, wants_hole) = (team.any(fits_run), team.any(fits_hole));
        let has_any = |tree, sweep: &Option<Sweep>| {
            view.roots.admit(tree, Key::ANY)
                && !sweep.as_ref().is_some_and(|it| it.has_lapped(Key::ANY))
        };
        let (can_drain, can_dissolve) = (
            has_any(Tree::Cursors, &self.cursors),
            has_any(Tree::Slabs, &self.slabs),
        );
        let collisions = self.holes.collisions_in_a_row();
        let is_crowded = collisions >= policy::CROWDED_COLLISIONS;
        // A crowd does better to make more room than to queue for the last of it.
        let is_starved = (is_crowded | (self.run_collisions() >= policy::CROWDED_COLLISIONS))
            & (view.free_pages() < view.pages() / policy::SCARCE_PART)
            & !may_grow;
        // Idle slabs may yet retire while holes serve. But they keep the cursors closed.
        let must_dissolve =
            is_starved | view.has_idle_slabs() & (!wants_hole | is_crowded | view.is_churning());
        // New pages are quicker to fill than holes, and have no lock.
        let is_worthy =
            team.sum(need.grains.length) >= geometry.page_grains() / policy::WORTHY_PART_OF_A_PAGE;
        let may_skip_holes = match view.has_idle_holes() {
            true => turns_in_holes >= policy::TURNS_IN_MANY_HOLES,
            false => is_worthy | view.is_lavish() | (turns_in_holes >= policy::TURNS_IN_FEW_HOLES),
        };
        // A team that may give up has no time for holes [crowd of many sizes: 25% slower].
        let prefers_new_pages = is_crowded | view.patience().is_some() | may_skip_holes;
        match () {
            () if can_drain & is_starved => Step::Drain,
            () if can_dissolve & must_dissolve => Step::Dissolve,
            () if wants_hole & !(wants_run & prefers_new_pages) => Step::Holes {
                may_lead: fits_hole,
            },
            () if wants_run => Step::NewPages {
                takes_part: fits_run,
            },
            () if can_drain => Step::Drain,
            () if can_dissolve => Step::Dissolve,
            () => Step::End {
                may_have_room: team.any(may_have_run | may_have_hole)
                    | view.roots.has_any_to_reclaim(),
            },
        }
    }
}

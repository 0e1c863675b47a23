//! The faults. Each is a slip that tuning could make.

use super::{Fault, Test};

const fn race(name: &'static str) -> Test {
    Test {
        target: "races",
        name,
    }
}

const fn ptx(name: &'static str) -> Test {
    Test {
        target: "ptx",
        name,
    }
}

pub const FAULTS: &[Fault] = &[
    // Weakened orderings.
    Fault {
        name: "free-without-release",
        place: ("heap/free.rs", "fn free_fast_with"),
        anchor: "«self.0.fence(Release)»",
        faulty: "",
        test: race("dissolving::two_last_frees_against_reuse"),
    },
    Fault {
        name: "release-without-acquire",
        place: ("pages/mod.rs", "fn release_inlined"),
        anchor: "fence(«AcqRel»)",
        faulty: "Release",
        test: race("dissolving::two_last_frees_against_reuse"),
    },
    Fault {
        name: "relaxed-page-claim",
        place: ("pages/mod.rs", "fn claim_at"),
        anchor: "«Acquire»",
        faulty: "Relaxed",
        test: race("pages::contents_pass_to_the_pages_next_owner"),
    },
    Fault {
        name: "relaxed-draw",
        place: ("cursors/mod.rs", "fn draw"),
        anchor: "«Acquire»",
        faulty: "Relaxed",
        test: race("cursors::a_refill_against_a_draw"),
    },
    Fault {
        name: "relaxed-batch",
        place: ("cursors/refill.rs", "fn publish"),
        anchor: "«AcqRel»",
        faulty: "Relaxed",
        test: race("cursors::an_early_refill_against_draws_of_the_old_batch_and_the_new"),
    },
    Fault {
        name: "relaxed-first-batch",
        place: ("cursors/refill.rs", "fn publish"),
        anchor: "«Release»",
        faulty: "Relaxed",
        test: race("cursors::the_first_batch_against_a_draw"),
    },
    Fault {
        name: "relaxed-drain",
        place: ("cursors/mod.rs", "fn drain"),
        anchor: "«Acquire»",
        faulty: "Relaxed",
        test: race("cursors::draining_against_an_early_refill"),
    },
    Fault {
        name: "relaxed-dissolving-flag",
        place: ("reclaim/dissolve.rs", "fn start_dissolving"),
        anchor: "«Acquire»",
        faulty: "Relaxed",
        test: race("dissolving::against_the_maker_of_the_slab"),
    },
    Fault {
        name: "live-bit-taken-without-release",
        place: ("reclaim/dissolve.rs", "fn move_live_slots"),
        anchor: "«Release»",
        faulty: "Relaxed",
        test: race("dissolving::against_a_free"),
    },
    Fault {
        name: "relaxed-mixed-entry",
        place: ("slabs/mod.rs", "fn acquire_entry"),
        anchor: "«Acquire»",
        faulty: "Relaxed",
        test: race("holes::a_new_mixed_page_against_a_search"),
    },
    Fault {
        name: "new-page-without-release",
        place: ("mixed/mod.rs", "fn publish"),
        anchor: "«self.0.fence(Release)»",
        faulty: "",
        test: race("holes::a_new_mixed_page_against_a_search"),
    },
    Fault {
        name: "filling-without-acquire",
        place: ("mixed/holes.rs", "fn fill"),
        anchor: "«self.0.fence(AcqRel)»",
        faulty: "",
        test: race("holes::filling_against_a_free_in_the_page"),
    },
    Fault {
        name: "cells-cleared-without-release",
        place: ("mixed/free.rs", "fn free"),
        anchor: "«self.0.fence(Release)»",
        faulty: "",
        test: race("holes::two_last_frees_against_reuse_of_the_page"),
    },
    Fault {
        name: "relaxed-lock",
        place: ("summary/mod.rs", "fn try_lock_node"),
        anchor: "«Acquire»",
        faulty: "Relaxed",
        test: race("resizing::against_filling_the_same_hole"),
    },
    Fault {
        name: "relaxed-unlock",
        place: ("summary/mod.rs", "fn lower_node"),
        anchor: "«Release»",
        faulty: "Relaxed",
        test: race("resizing::against_filling_the_same_hole"),
    },
    Fault {
        name: "raise-without-release",
        place: ("summary/mod.rs", "fn raise_inlined"),
        anchor: "«self.0.fence(Release)»; let closed",
        faulty: "",
        test: race("hints::a_new_run_against_lowering_its_leaf"),
    },
    Fault {
        name: "relaxed-cleaning",
        place: ("summary/mod.rs", "fn lock_node"),
        anchor: "«Acquire»",
        faulty: "Relaxed",
        test: race("hints::a_new_run_against_lowering_its_leaf"),
    },
    Fault {
        name: "claim-ended-without-release",
        place: ("pages/rover.rs", "fn end_claim"),
        anchor: "«self.0.fence(Release)»",
        faulty: "",
        test: race("refusals::against_a_claim_of_the_last_page"),
    },
    Fault {
        name: "refusal-without-acquire",
        place: ("heap/alloc_slow.rs", "fn find_room"),
        anchor: "«self.0.fence(AcqRel)»",
        faulty: "",
        test: race("refusals::against_a_claim_of_the_last_page"),
    },
    Fault {
        name: "relaxed-quarantine",
        place: ("debug/quarantine.rs", "fn replace"),
        anchor: "«AcqRel»",
        faulty: "Relaxed",
        test: race("refusals::emptying_the_quarantine_against_a_free"),
    },
    // Lanes that do not order memory between them.
    Fault {
        name: "free-without-sync",
        place: ("heap/free.rs", "fn free_fast_with"),
        anchor: "«team.sync()»",
        faulty: "",
        test: race("lanes::a_leader_releases_for_its_follower"),
    },
    // Dropped raises.
    Fault {
        name: "runs-joined-without-sync",
        place: ("pages/mod.rs", "fn joined"),
        anchor: "«team.sync()»",
        faulty: "",
        test: race("lanes::a_leader_releases_its_follower_s_pages"),
    },
    Fault {
        name: "joint-claim-without-sync",
        place: ("pages/placement.rs", "fn claim_jointly"),
        anchor: "«team.sync()»",
        faulty: "",
        test: race("lanes::a_leader_claims_its_follower_s_pages"),
    },
    Fault {
        name: "hole-not-raised",
        place: ("mixed/free.rs", "fn announce"),
        anchor: "«self.holes().raise(page.0.saturating_sub(1), page.0)»",
        faulty: "",
        test: race("hints::a_new_hole_against_lowering_its_leaf"),
    },
    Fault {
        name: "freed-slot-not-raised",
        place: ("slabs/mod.rs", "fn settle"),
        anchor: "«before.freed() == 0»",
        faulty: "false",
        test: race("dissolving::against_the_first_free"),
    },
    Fault {
        name: "undone-claim-not-raised",
        place: ("pages/mod.rs", "fn undo_claim_outlined"),
        anchor: "«Summary::of(self.0, Tree::Runs).raise(pages.start / 64, (touched - 1) / 64)»",
        faulty: "",
        test: race("pages::a_failed_claim_gives_back_its_first_word"),
    },
    Fault {
        name: "raise-left-to-another",
        place: ("summary/mod.rs", "fn raise_inlined"),
        anchor: "«self.closed_levels(path, last)»",
        faulty: "0",
        test: race("hints::a_thread_finds_its_own_hole_while_another_raises_the_hint"),
    },
    // Dropped locks.
    Fault {
        name: "page-released-while-locked",
        place: ("mixed/free.rs", "fn release_if_empty"),
        anchor: "«self.holes().lock_to_lower(page.0)»",
        faulty: "self.holes().lock_to_lower(page.0).or(Some(Key::NONE))",
        test: race("holes::filling_against_the_release_of_the_emptied_page"),
    },
    Fault {
        name: "growing-while-locked",
        place: ("mixed/holes.rs", "fn grow"),
        anchor: "«self.holes().try_lock(last.page.0)»",
        faulty: "_ = self.holes().try_lock(last.page.0); true",
        test: race("resizing::against_filling_the_same_hole"),
    },
    // Skipped checks and waits.
    Fault {
        name: "retiring-while-dissolved",
        place: ("slabs/mod.rs", "fn settle"),
        anchor: "«before.is_dissolving()»",
        faulty: "false",
        test: race("dissolving::against_retirement"),
    },
    Fault {
        name: "ticket-holder-not-awaited",
        place: ("reclaim/dissolve.rs", "fn dissolve"),
        anchor: "«platform.back_off(tries)»",
        faulty: "break",
        test: race("dissolving::against_a_ticket_holder"),
    },
    Fault {
        name: "retirement-not-awaited",
        place: ("reclaim/mod.rs", "fn dissolve_slabs"),
        anchor: "«team.any(is_retiring)»",
        faulty: "false",
        test: race("dissolving::against_retirement"),
    },
    Fault {
        name: "freed-slot-stays-marked",
        place: ("reclaim/dissolve.rs", "fn move_live_slots"),
        anchor: "«live & !taken»",
        faulty: "0",
        test: race("dissolving::against_a_free"),
    },
    Fault {
        name: "dissolved-slot-taken-for-freed",
        place: ("heap/block.rs", "fn block_at"),
        anchor: "«entry.used() == 0»",
        faulty: "true",
        test: race("dissolving::against_a_free"),
    },
    Fault {
        name: "block-beside-a-half-freed-one",
        place: ("mixed/cells.rs", "fn unavailable"),
        anchor: "«next.continuations()»",
        faulty: "next.continuations() & 0",
        test: race("holes::filling_against_a_free_that_has_cleared_one_word"),
    },
    Fault {
        name: "drain-ignores-a-draw",
        place: ("cursors/mod.rs", "fn drain"),
        anchor: "«seen == cursor»",
        faulty: "true",
        test: race("cursors::draining_against_a_draw"),
    },
    Fault {
        name: "old-batch-dropped",
        place: ("cursors/refill.rs", "fn publish"),
        anchor: "«self.give_back(old)»",
        faulty: "",
        test: race("cursors::an_early_refill_against_draws_of_the_old_batch_and_the_new"),
    },
    Fault {
        name: "ended-claim-not-awaited",
        place: ("heap/alloc_slow.rs", "fn find_room"),
        anchor: "«view.has_claims()»",
        faulty: "false",
        test: race("refusals::against_a_claim_of_the_last_page"),
    },
    // The first report.
    Fault {
        name: "latch-admits-two",
        place: ("mailbox/mod.rs", "fn send"),
        anchor: "«platform.compare_swap(latch, 0, WRITING, Relaxed)»",
        faulty: "0",
        test: race("reports::two_bad_frees"),
    },
    Fault {
        name: "latch-not-awaited",
        place: ("mailbox/mod.rs", "fn send"),
        anchor: "«platform.pause()»",
        faulty: "return",
        test: race("reports::two_refusals"),
    },
    Fault {
        name: "relaxed-latch",
        place: ("mailbox/mod.rs", "fn send"),
        anchor: "«Acquire»",
        faulty: "Relaxed",
        test: race("reports::two_refusals"),
    },
    Fault {
        name: "report-sent-before-its-content",
        place: ("mailbox/mod.rs", "fn send"),
        anchor: "content()); «platform.fence_for_host()»",
        faulty: "",
        test: race("reports::two_refusals"),
    },
    // What a compiler might do.
    Fault {
        name: "acquire-dropped-from-ptx",
        place: ("platform/ptx.rs", "macro_rules! atom"),
        anchor: "match «$order»",
        faulty: "match $order { Acquire => Relaxed, other => other }",
        test: ptx("allocation_acquires_its_ticket_before_any_lane_sets_a_bit"),
    },
    Fault {
        name: "mask-taken-for-uniform",
        place: ("platform/ptx.rs", "fn operand"),
        anchor: "«special!(\"lanemask_eq\")»",
        faulty: "0",
        test: ptx("no_warp_operation_has_a_mask_that_ptxas_takes_for_uniform"),
    },
];

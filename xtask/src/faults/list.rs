//! The faults. Each is a slip that tuning could make.

use super::{Fault, Test};

const fn race(name: &'static str) -> Test {
    Test {
        package: "warpheap-model",
        target: "races",
        name,
    }
}

const fn ptx(name: &'static str) -> Test {
    Test {
        package: "warpheap-model",
        target: "ptx",
        name,
    }
}

const fn kernel(name: &'static str) -> Test {
    Test {
        package: "warpheap",
        target: "kernels",
        name,
    }
}

const fn simulated(name: &'static str) -> Test {
    Test {
        package: "warpheap",
        target: "simulated",
        name,
    }
}

pub const FAULTS: &[Fault] = &[
    // Weakened orderings.
    Fault {
        name: "free-without-release",
        file: "heap/free.rs",
        sound: "self.0.fence(Release);",
        faulty: "",
        test: race("slabs::contents_pass_to_the_slot_s_next_owner"),
    },
    Fault {
        name: "relaxed-guess",
        file: "heap/promise.rs",
        sound: "update, Acquire)",
        faulty: "update, core::sync::atomic::Ordering::Relaxed)",
        test: race("slabs::contents_pass_to_a_taker_whose_guess_is_right"),
    },
    Fault {
        name: "relaxed-slot-search",
        file: "slabs/search.rs",
        sound: "bits::bit(found.0)), Acquire)",
        faulty: "bits::bit(found.0)), core::sync::atomic::Ordering::Relaxed)",
        test: race("slabs::contents_pass_to_a_taker_that_counted_on_another_slot"),
    },
    Fault {
        name: "relaxed-take",
        file: "slabs/mod.rs",
        sound: "after.0, Acquire)",
        faulty: "after.0, core::sync::atomic::Ordering::Relaxed)",
        test: race("slabs::first_slab_against_first_slab"),
    },
    Fault {
        name: "batch-without-release",
        file: "cursors/refill.rs",
        sound: "Swap(next.0), AcqRel)",
        faulty: "Swap(next.0), core::sync::atomic::Ordering::Relaxed)",
        test: race("slabs::refill_against_refill"),
    },
    Fault {
        name: "first-batch-without-release",
        file: "cursors/refill.rs",
        sound: "next.0, Release)",
        faulty: "next.0, core::sync::atomic::Ordering::Relaxed)",
        test: race("slabs::first_batch_against_a_draw"),
    },
    Fault {
        name: "relaxed-page-claim",
        file: "pages/mod.rs",
        sound: "Or(wanted), Acquire)",
        faulty: "Or(wanted), core::sync::atomic::Ordering::Relaxed)",
        test: race("pages::contents_pass_to_the_pages_next_owner"),
    },
    Fault {
        name: "retiring-without-acquire",
        file: "pages/mod.rs",
        sound: "self.0.fence(AcqRel);",
        faulty: "self.0.fence(Release);",
        test: race("slabs::two_last_frees_against_reuse_in_a_run"),
    },
    Fault {
        name: "relaxed-spare-tally",
        file: "survey/verdict.rs",
        sound: "Tally::Spare), Acquire)",
        faulty: "Tally::Spare), core::sync::atomic::Ordering::Relaxed)",
        test: race("exhaustion::refusal_against_retiring_a_watched_slab"),
    },
    Fault {
        name: "leaving-without-release",
        file: "pages/gate.rs",
        sound: "self.0.fence(Release);",
        faulty: "",
        test: race("exhaustion::survey_against_a_refill"),
    },
    Fault {
        name: "helping-without-acquire",
        file: "survey/mod.rs",
        sound: "may conclude.\n            self.0.fence(AcqRel);",
        faulty: "may conclude.",
        test: race("exhaustion::a_helper_passes_a_retirement_on_to_the_survey_s_end"),
    },
    Fault {
        name: "relaxed-quarantine",
        file: "checked/quarantine.rs",
        sound: "Swap(new), AcqRel)",
        faulty: "Swap(new), core::sync::atomic::Ordering::Relaxed)",
        test: race("exhaustion::emptying_the_quarantine_against_a_free"),
    },
    // Lanes that do not order memory between them.
    Fault {
        name: "free-without-sync",
        file: "heap/free.rs",
        sound: "team.sync();\n        self.0.fence(Release);",
        faulty: "self.0.fence(Release);",
        test: race("lanes::a_leader_releases_for_its_follower"),
    },
    Fault {
        name: "streak-without-sync",
        file: "heap/promise.rs",
        sound: "along the streak.\n        team.sync();",
        faulty: "along the streak.",
        test: race("lanes::a_leader_acquires_for_its_follower_on_the_fast_path"),
    },
    Fault {
        name: "retake-without-sync",
        file: "heap/retake.rs",
        sound: "team.sync();",
        faulty: "",
        test: ptx("a_retake_passes_its_leader_s_acquire_on_before_any_lane_sets_a_bit"),
    },
    Fault {
        name: "duty-without-sync",
        file: "heap/insist.rs",
        sound: "left it.\n        team.sync();",
        faulty: "left it.",
        test: race("lanes::a_follower_shuts_the_cursor_that_its_leader_drew_from"),
    },
    Fault {
        name: "later-duty-without-sync",
        file: "heap/insist.rs",
        sound: "in this pass.\n            team.sync();",
        faulty: "in this pass.",
        test: race("lanes::a_follower_shuts_the_cursor_that_its_leader_drew_from"),
    },
    // Wrong lane masks.
    Fault {
        name: "ticket-from-another-group",
        file: "heap/allocate.rs",
        sound: "drawn.0, group.lowest()",
        faulty: "drawn.0, lanes.lowest()",
        test: kernel("stress::sim::mixed"),
    },
    Fault {
        name: "streaks-cut-by-other-groups",
        file: "heap/free.rs",
        sound: "team.ballot(leads) & group",
        faulty: "team.ballot(leads)",
        test: kernel("interface::sim::lanes_take_turns_between_two_sizes"),
    },
    Fault {
        name: "double-free-counted",
        file: "heap/free.rs",
        sound: "team.ballot(was_live) & group",
        faulty: "group",
        test: kernel("interface::sim::a_warp_that_frees_one_block_frees_it_once"),
    },
    // Skipped checks and waits.
    Fault {
        name: "take-from-another-class",
        file: "slabs/mod.rs",
        sound: "before.class() != class || ",
        faulty: "",
        test: race("slabs::take_against_the_slab_s_change_of_class"),
    },
    Fault {
        name: "take-from-a-retired-slab",
        file: "slabs/mod.rs",
        sound: "|| !before.has_room()",
        faulty: "|| before.free() == 0",
        test: race("slabs::last_free_against_an_allocation"),
    },
    Fault {
        name: "drain-ignores-a-draw",
        file: "cursors/mod.rs",
        sound: "if seen == cursor {",
        faulty: "if true {",
        test: race("exhaustion::draining_a_cursor_against_a_draw"),
    },
    Fault {
        name: "survey-ignores-claims",
        file: "pages/gate.rs",
        sound: "while gate.inside() != 0 {",
        faulty: "while false {",
        test: race("exhaustion::survey_against_a_refill"),
    },
    Fault {
        name: "survey-ignores-retiring",
        file: "slabs/mod.rs",
        sound: "while state.slots() != 0 && state.is_retired() {",
        faulty: "while false {",
        test: race("exhaustion::survey_against_retiring"),
    },
    Fault {
        name: "refusal-before-the-quarantine",
        file: "heap/checked.rs",
        sound: "if flushed {",
        faulty: "if true {",
        test: kernel("checked::sim::the_quarantine_is_emptied_before_a_refusal"),
    },
    // Claims that are not atomic.
    Fault {
        name: "pages-claimed-in-two-steps",
        file: "pages/mod.rs",
        sound: "self.0.fetch(word, Update::Or(wanted), Acquire) & wanted;",
        faulty: "self.0.load(word, Acquire) & wanted; self.0.post(word, Update::Or(wanted));",
        test: race("pages::two_claims_of_the_one_run_that_spans_words"),
    },
    Fault {
        name: "take-ignores-a-failed-swap",
        file: "slabs/mod.rs",
        sound: "if seen == before.0 {",
        faulty: "if true {",
        test: race("slabs::take_against_take"),
    },
    // Lost counts.
    Fault {
        name: "part-claim-kept",
        file: "pages/mod.rs",
        sound: "self.unclaim(first + pages..rest.start);",
        faulty: "",
        test: race("pages::a_failed_claim_gives_back_its_first_word"),
    },
    Fault {
        name: "old-batch-dropped",
        file: "cursors/refill.rs",
        sound: "self.give_back(old);",
        faulty: "",
        test: race("slabs::early_refill_against_draws_of_the_old_batch_and_the_new"),
    },
    Fault {
        name: "spare-slots-not-tallied",
        file: "slabs/header.rs",
        sound: "| self.is_watched()",
        faulty: "",
        test: race("exhaustion::a_free_to_a_watched_slab_against_a_take"),
    },
    Fault {
        name: "retirement-only-tallied",
        file: "heap/errand.rs",
        sound: "self.settle_apart(errand);",
        faulty: "self.tally_apart(errand);",
        test: race("slabs::retiring_against_reuse_by_another_class"),
    },
    Fault {
        name: "halved-request-counted-whole",
        file: "heap/finish.rs",
        sound: "self.count_halving(size);",
        faulty: "",
        test: simulated("reuse::room_that_was_not_had_is_not_counted"),
    },
    // Lost capacity, and refusals that are not honest.
    Fault {
        name: "rover-off-its-grid",
        file: "pages/gate.rs",
        sound: "self.0.compare_swap(global::GATE, gate.0, aligned, Relaxed);",
        faulty: "",
        test: simulated("exhaustion::a_fill_is_not_packed_around_the_empty_slabs_of_other_sizes"),
    },
    Fault {
        name: "search-off-its-grid",
        file: "pages/grid.rs",
        sound: "is_strict: is_kept && !gate.is_tight(),",
        faulty: "is_strict: false,",
        test: simulated("exhaustion::a_fill_is_not_packed_around_the_empty_slabs_of_other_sizes"),
    },
    Fault {
        name: "tentative-refusal-counted",
        file: "heap/insist.rs",
        sound: " & !request.is_tentative()",
        faulty: "",
        test: simulated("reuse::room_to_double_is_never_the_cause_of_a_refusal"),
    },
    Fault {
        name: "verdict-kept-for-ever",
        file: "pages/gate.rs",
        sound: "self.0.post(global::VERDICT, Update::And(0));",
        faulty: "",
        test: simulated("exhaustion::an_old_refusal_never_comes_round_again"),
    },
    // A crawl in a full heap.
    Fault {
        name: "sweep-never-cut-short",
        file: "pages/search.rs",
        sound: "(gate.is_closed() || was_too_short)",
        faulty: "false",
        test: simulated(
            "cost::a_crowd_that_frees_and_is_refused_does_not_sweep_the_bitmap_once_each",
        ),
    },
    Fault {
        name: "longest-run-not-kept",
        file: "pages/search.rs",
        sound: "LONGEST_FIRST.of(longest.start) | ",
        faulty: "",
        test: simulated("cost::the_only_run_that_fits_is_found_while_others_cut_every_sweep_short"),
    },
    // What a compiler might do.
    Fault {
        name: "acquire-dropped-from-ptx",
        file: "platform/ptx.rs",
        sound: "\"atom.acquire.gpu.global.\"",
        faulty: "\"atom.relaxed.gpu.global.\"",
        test: ptx("allocation_acquires_its_ticket_and_its_slot_for_the_whole_warp"),
    },
    Fault {
        name: "block-scope-in-ptx",
        file: "platform/ptx.rs",
        sound: "\"ld.acquire.gpu.global.u64",
        faulty: "\"ld.acquire.cta.global.u64",
        test: ptx("every_atomic_in_the_allocator_names_its_ordering_and_the_device"),
    },
    Fault {
        name: "mask-taken-for-uniform",
        file: "platform/ptx.rs",
        sound: "lanes.0 | special!(\"lanemask_eq\")",
        faulty: "lanes.0",
        test: ptx("no_warp_operation_has_a_mask_that_ptxas_takes_for_uniform"),
    },
];

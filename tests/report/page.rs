//! The report's page, as a reader uses it.

use serde_json::json;

use crate::browser::{Browser, Screen};
use crate::files::{SPARSE_VERSION_1, load};
use crate::growing::growing;
use crate::program::{KIB, MIB, Program, allocate, allocate_mixed, free, free_again};

fn open(program: &mut Program, screen: Screen) -> Browser {
    Browser::open(program.recorder.recording().unwrap(), screen)
}

#[track_caller]
fn assert_holds(browser: &mut Browser, expression: &str) {
    assert_eq!(browser.ask(expression), true, "{expression}");
}

/// Snapshot 1 has a refusal, and snapshot 3, with the same label, has a bad free and many sizes.
fn two_faults() -> Program {
    let mut program = Program::new(2 * MIB);
    let block = allocate(&program.heap, 1, KIB);
    allocate(&program.heap, 3, 8192 * KIB);
    program.record("step");
    free(&program.heap, &block);
    program.record("");
    free_again(&program.heap, &block);
    (1..=128).for_each(|grains| drop(allocate(&program.heap, 10, 16 * grains)));
    program.record("step");
    program
}

#[test]
#[ignore = "needs Chromium"]
fn labels_stay_text_and_the_page_fetches_nothing() {
    let label = r#"</script><!--<script><b id=injected>&amp; "{{ 1 }}" ${1}"#;
    let mut program = Program::new(MIB);
    program.record(label);
    program.recorder.push_stop(&std::io::Error::other(label));
    let browser = &mut open(&mut program, Screen::Desktop);
    assert_eq!(browser.text("h1"), program.report()["findings"][0]["text"]);
    assert!(browser.text("h1").contains(label));
    assert_eq!(browser.text("#label"), format!("Snapshot 1: {label}"));
    assert_holds(
        browser,
        "!one('#injected') && all('#chart .stop').length == 1",
    );
    assert_holds(browser, "!performance.getEntriesByType('resource').length");
}

#[test]
#[ignore = "needs Chromium"]
fn every_part_shows_one_snapshot_after_a_hover_a_link_and_back() {
    let browser = &mut open(&mut two_faults(), Screen::Desktop);
    assert_eq!(browser.text("#label"), "Snapshot 1: step");
    let rows = json!([
        ["1 KiB", "1", "+1", "1 KiB", "3 KiB", "0"],
        ["over 16 pages", "0", "0", "0 B", "0 B", "3"],
    ]);
    assert_eq!(browser.ask("rows()"), rows);
    assert_holds(browser, "all('#chart .refused').length == 1");
    assert_eq!(
        browser.ask("texts('#chart .number')"),
        json!(["0", "1", "2", "3"])
    );
    let first_view = browser.ask("view()");

    browser.ask("one('#slider').focus()");
    browser.point_at("#map .used");
    let details = browser.text("#details");
    assert!(
        details.ends_with(": 1 in use, 25% full, with blocks of 1 KiB"),
        "{details}"
    );
    browser.type_keys(&["ArrowRight"]);
    assert_eq!(browser.text("#label"), "Snapshot 2");
    assert!(browser.text("#details").ends_with("with no live block"));
    let moved_view = browser.ask("view()");
    browser.leave_and_come_back();
    assert_eq!(browser.ask("view()"), moved_view);

    browser.press(".finding:nth-child(2) a", 0.5);
    assert_eq!(browser.text("#label"), "Snapshot 3: step");
    browser.press("h1 + a", 0.5);
    assert_eq!(browser.ask("view()"), first_view);
    browser.press("#chart", 0.1);
    assert_eq!(browser.text("#label"), "Snapshot 0: start");
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_reaches_every_snapshot_and_square() {
    let browser = &mut open(&mut two_faults(), Screen::Desktop);
    let links = browser.ask("all('a').length").as_u64().unwrap();
    browser.type_keys(&vec!["Tab"; links as usize + 1]);
    browser.type_keys(&["Enter"]);
    assert_eq!(browser.text("#label"), "Snapshot 0: start");
    browser.type_keys(&["Tab", "Tab", "End", "Tab"]);
    assert_eq!(browser.text("#label"), "Snapshot 3: step");
    assert!(browser.text("#details").starts_with("Page 0, at 0 B"));
    browser.type_keys(&["ArrowRight", "ArrowRight", "ArrowLeft"]);
    assert!(browser.text("#details").starts_with("Page 1, at 4 KiB"));
    let left = browser.ask("box('.chosen').left");
    browser.type_keys(&["ArrowDown"]);
    assert_eq!(browser.ask("box('.chosen').left"), left);
    assert_holds(browser, "box('.chosen').top > box('#map i').bottom");
    browser.type_keys(&["End"]);
    assert_holds(browser, "one('.chosen') == all('#map i').at(-1)");
    assert_holds(browser, "isInSight('.chosen') && isInSight('#details')");
    browser.type_keys(&["Home"]);
    assert!(browser.text("#details").starts_with("Page 0,"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_finger_on_a_narrow_screen_reaches_every_figure() {
    let browser = &mut open(&mut two_faults(), Screen::Phone);
    browser.press("#later", 0.5);
    assert_eq!(browser.text("#label"), "Snapshot 2");
    browser.press("#chart", 0.95);
    assert_eq!(browser.text("#label"), "Snapshot 3: step");
    assert_holds(browser, "document.documentElement.scrollWidth == 390");
    assert_holds(
        browser,
        "box('#map i').width >= 24 && box('#later').height >= 24",
    );
    browser.press("#map i:nth-child(20)", 0.5);
    assert!(browser.text("#details").starts_with("Page 19, at 76 KiB"));
    assert_holds(
        browser,
        "isInSight('#details') && box('#map').bottom > innerHeight",
    );

    browser.point_at("#classes tr:last-child");
    assert_holds(browser, "box('table').top < 0 && isInSight('#label')");
    assert_holds(
        browser,
        "lines('th:last-child') == 1 && lines('th:nth-child(3)') == 1",
    );
    for cell in ["th:first-child", "th:last-child", "tbody tr:last-child"] {
        assert_holds(browser, &format!("isInSight('{cell}')"));
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_few_mebibytes_in_8_gib_fill_the_chart_and_the_map() {
    let mut program = Program::new(8 << 30);
    allocate(&program.heap, 3000, KIB);
    program.record("few");
    let new = program.recorder.recording().unwrap();
    for (recording, least_squares) in [(new, 47), (&load(SPARSE_VERSION_1).unwrap(), 2)] {
        let browser = &mut Browser::open(recording, Screen::Desktop);
        assert_holds(
            browser,
            "box('#chart .idle').height > box('#chart .free').height / 4",
        );
        assert_holds(
            browser,
            &format!("all('#map .used').length >= {least_squares}"),
        );
        assert_holds(
            browser,
            "all('#map .used').length > all('#map i').length / 4",
        );
        assert_holds(
            browser,
            "all('#map i').some(it => it.style.cssText.includes('--used: 100%'))",
        );
        browser.point_at("#map i:last-child");
        assert!(browser.text("#details").ends_with("GiB with no live block"));
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_longest_label_is_readable_in_the_dark_and_on_paper() {
    let (mut program, label) = (Program::new(64 << 30), "long".repeat(256));
    allocate(&program.heap, 1, 16 << 30);
    program.record(&label);
    let browser = &mut open(&mut program, Screen::Phone);
    browser.emulate("screen", "dark");
    assert_eq!(
        browser.ask("style('html').backgroundColor"),
        "rgb(20, 24, 29)"
    );
    assert_holds(browser, "document.documentElement.scrollWidth == 390");
    assert_holds(
        browser,
        "one('#time').scrollHeight < 80 && box('h1').height < 300",
    );
    assert_eq!(browser.ask("one('#whole-label').innerText"), label);
    assert_holds(browser, "box('#whole-label').height > 0");
    browser.point_at("#map i");
    assert_eq!(
        browser.text("#details"),
        "Pages 0–511, at 0 B: 512 in use, 100% full, with blocks of over 16 pages"
    );

    browser.emulate("print", "dark");
    assert_eq!(
        browser.ask("style('html').backgroundColor"),
        "rgb(255, 255, 255)"
    );
    // Without this, a browser prints no backgrounds.
    assert_eq!(browser.ask("style('#map i').printColorAdjust"), "exact");
    assert_holds(
        browser,
        "one('#label').scrollWidth <= one('#label').clientWidth",
    );
    assert_holds(
        browser,
        "style('#time').position == 'static' && !box('#slider').width",
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_size_is_spelled_as_in_the_findings() {
    for size in [528, 1056, 1152, 1536, 1 << 20] {
        let mut program = Program::new(1024 * MIB);
        allocate(&program.heap, 3, size);
        program.record("end");
        let browser = &mut open(&mut program, Screen::Desktop);
        let [size, live] = ["td:first-child", "td:nth-child(4)"].map(|cell| browser.text(cell));
        let headline = browser.text("h1");
        assert!(
            headline.contains(&format!("3 blocks of {size} ({live})")),
            "{headline}"
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_of_mixed_sizes_shows_each_of_them() {
    let mut program = Program::checked(MIB);
    allocate_mixed(&program.heap, &[16, 80, 208]);
    program.record("mixed");
    let browser = &mut open(&mut program, Screen::Desktop);
    browser.point_at("#map .used");
    assert!(
        browser
            .text("#details")
            .ends_with("blocks of 64 B to 256 B")
    );
    assert_eq!(
        browser.ask("texts('td:first-child')"),
        json!(["64 B", "128 B", "256 B"])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_growing_heap_shows_what_is_mapped() {
    let mut program = growing(64 << 30);
    let blocks = allocate(&program.heap, 20, 1024 * KIB);
    program.record("full");
    free(&program.heap, &blocks[..19]);
    program.heap.trim().unwrap();
    program.record("trimmed");
    let browser = &mut open(&mut program, Screen::Desktop);
    assert_holds(
        browser,
        "box('#chart .mapped').height > box('#chart .live').height / 2",
    );
    assert_holds(browser, "all('#map .used').length == 16");
    assert!(browser.text("#totals").contains("MiB mapped"));
    browser.point_at("#map .unmapped");
    assert!(browser.text("#details").ends_with(": 1 not mapped"));
    browser.point_at("#map i:last-child");
    assert!(browser.text("#details").ends_with("GiB that is not mapped"));
}

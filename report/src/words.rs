//! Figures and labels as they stand in a sentence. The page's script spells sizes the same way.

use std::cmp::Reverse;

use thousands::Separable;

use crate::frame::{Frame, Row};
use crate::recording::Series;

/// More of a label would bury its sentence. The page shows it whole.
const LABEL_CHARS: usize = 60;

/// An amount, to one decimal: "1.3 KiB", "3 MiB".
pub fn bytes(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let tenths = (10.0 * bytes as f64 / 1024_f64.powi(power as i32)).round();
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
    format!("{} {unit}", (tenths / 10.0).separate_with_commas())
}

/// The size of a heap or a block, which can be typed back in and is then exactly the same.
pub fn exact_bytes(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    // Eighths have three decimals.
    let suits = |&(shift, _): &(u32, _)| bytes >> shift != 0 && bytes.trailing_zeros() >= shift - 3;
    match units.into_iter().find(suits) {
        Some((shift, unit)) => format!("{} {unit}", bytes as f64 / f64::from(1 << shift)),
        None => format!("{} B", bytes.separate_with_commas()),
    }
}

/// "1 block", "4,096 blocks".
pub fn count(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", count.separate_with_commas())
}

pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        share if part != 0 && share < 1.0 => "under 1%".into(),
        share => format!("{share:.0}%"),
    }
}

/// Text from a file, with nothing left in it that a terminal would obey.
pub fn harmless(text: &str) -> String {
    let escape = |letter| match letter {
        '"' | '\'' | '\\' => String::from(letter),
        _ => letter.escape_debug().collect(),
    };
    text.chars().map(escape).collect()
}

/// Names a snapshot by its label, and by its number too if the label would not tell it apart.
pub fn moment(series: &Series, frame: &Frame) -> String {
    let Frame { label, number, .. } = frame;
    let is_twin = |other: &Frame| other.number != *number && other.label == *label;
    match label.char_indices().nth(LABEL_CHARS) {
        _ if label.is_empty() => format!("snapshot {number}"),
        Some((end, _)) => format!("snapshot {number} ({:?}…)", &label[..end]),
        None if series.snapshots.iter().any(is_twin) => format!("snapshot {number} ({label:?})"),
        None => format!("{label:?}"),
    }
}

/// The classes that make up a figure: "of 64 B", "of 48 B and 4 KiB", "of 48 B to 4 KiB", or
/// "of 48 B to 4 KiB (72% from 64 B)". `large` names the blocks that are above every class.
pub fn sizes(rows: &[Row], large: &str, figure: impl Fn(&Row) -> u64) -> String {
    let rows: Vec<_> = rows.iter().filter(|row| figure(row) != 0).collect();
    let name = |row: &Row| row.block_bytes.map_or(large.into(), exact_bytes);
    let range = match rows[..] {
        [] => return "of no size".into(),
        [only] => return format!("of {}", name(only)),
        [first, second] => return format!("of {} and {}", name(first), name(second)),
        [first, .., last] if last.block_bytes.is_none() => {
            format!("of {} and more", name(first))
        }
        [first, .., last] => format!("of {} to {}", name(first), name(last)),
    };
    let total = rows.iter().map(|row| figure(row));
    let total = total.fold(0, u64::saturating_add);
    match rows.into_iter().min_by_key(|row| Reverse(figure(row))) {
        Some(chief) if figure(chief) > total / 2 => {
            let share = percent(figure(chief), total);
            format!("{range} ({share} due to those of {})", name(chief))
        }
        _ => range,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_size_has_one_spelling() {
        for (size, text) in [(48, "48 B"), (1536, "1.5 KiB"), (3 << 20, "3 MiB")] {
            assert_eq!([bytes(size), exact_bytes(size)], [text; 2]);
        }
        assert_eq!(exact_bytes(1040), "1,040 B");
    }

    #[test]
    fn a_size_is_singled_out_only_with_its_share_and_only_if_that_is_most() {
        let of = |blocks: [u64; 3]| {
            let row = |(size, live_blocks)| Row {
                block_bytes: Some(size),
                live_blocks,
                ..Row::default()
            };
            let rows: Vec<_> = [16, 64, 2048].into_iter().zip(blocks).map(row).collect();
            sizes(&rows, "", |row| row.live_blocks)
        };
        assert_eq!(of([3, 4, 3]), "of 16 B to 2 KiB");
        assert_eq!(of([1, 8, 1]), "of 16 B to 2 KiB (80% due to those of 64 B)");
        assert_eq!(of([1, 0, 1]), "of 16 B and 2 KiB");
    }
}

//! Sizes and counts as people type them.

use bytesize::ByteSize;
pub use warpheap_host::internal::parse_bytes as bytes;
use warpheap_host::internal::ungrouped;
use warpheap_kernels::Sizes;

/// A whole number from 1 to `MAX`.
pub fn count<const MAX: u32>(text: &str) -> Result<u32, String> {
    let count = ungrouped(text.trim())
        .parse()
        .ok()
        .filter(|count| (1..=MAX).contains(count));
    count.ok_or_else(|| format!("expected a whole number from 1 to {MAX}"))
}

/// `64`, `16..4KiB`, `16..=4096` or `16-4096`. Both ends are included.
pub fn sizes(text: &str) -> Result<Sizes, String> {
    let ends = ["..=", "..", "-", "–"]
        .iter()
        .find_map(|between| text.split_once(between));
    let (least, most) = ends.unwrap_or((text, text));
    let (least, most) = (bytes(least)?, bytes(most)?);
    if least > most {
        return Err("the smaller size comes first".into());
    }
    if least == 0 || most > Sizes::MAX.into() {
        return Err(format!(
            "sizes go from 1 B to {}",
            ByteSize(Sizes::MAX.into())
        ));
    }
    Ok(Sizes::new(least as u32, most as u32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_size_agree() {
        for text in [
            "64MiB",
            "64 mib",
            " 64 MIB\r\n",
            "67108864",
            "67,108,864",
            "0.0625GiB",
            "65536 KiB",
        ] {
            assert_eq!(bytes(text), Ok(64 << 20), "{text:?}");
        }
        assert_eq!(bytes("64MB"), Ok(64_000_000));
        assert!(bytes("64m").unwrap_err().contains("64MiB"));
        for text in ["", "lots", "-1", "1,5GiB", "64 µB", "MiB"] {
            assert!(bytes(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn spellings_of_a_count_agree() {
        for text in ["1048576", "1,048,576", " 1_048_576 "] {
            assert_eq!(count::<{ 1 << 20 }>(text), Ok(1 << 20), "{text:?}");
        }
        for text in ["0", "101", "1,5", "-1", "1M", ""] {
            assert!(count::<100>(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn spellings_of_a_range_agree() {
        for text in ["16..4096", "16..=4KiB", "16-4096", "16 B – 4 kib"] {
            assert_eq!(sizes(text), Ok(Sizes::new(16, 4096)), "{text:?}");
        }
        assert_eq!(sizes("64"), Ok(Sizes::only(64)));
        for text in ["0", "64..16", "1..2GiB", "..", "16.."] {
            assert!(sizes(text).is_err(), "{text:?}");
        }
    }
}

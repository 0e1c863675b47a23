//! Numbers as people type them, on a command line or in the environment.

use bytesize::ByteSize;

/// Takes the separators out of `1,048,576` or `1_048_576`. `1,5` could be a fraction, and stays.
pub fn ungrouped(number: &str) -> String {
    let groups: Vec<_> = number.split([',', '_']).collect();
    let is_group =
        |group: &&str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
    if groups[1..].iter().all(is_group) {
        groups.concat()
    } else {
        number.into()
    }
}

/// `64MiB`, `64 mib`, `1.5 GB` or `67108864`.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let text = ungrouped(text.trim());
    let number = text.trim_end_matches(char::is_alphabetic);
    let (number, unit) = (number.trim_end(), text[number.len()..].to_uppercase());
    if text
        .parse::<u128>()
        .is_ok_and(|bytes| bytes > u64::MAX.into())
    {
        return Err("the size is out of range: it has more than 64 bits".into());
    }
    let size: ByteSize = text
        .parse()
        .map_err(|_| "expected a size such as 64MiB, 2 GiB or 4096")?;
    if matches!(&*unit, "K" | "M" | "G" | "T") {
        return Err(format!(
            "{unit} is ambiguous: write {number}{unit}iB for powers of 1024, or {number}{unit}B for powers of 1000"
        ));
    }
    Ok(size.0)
}

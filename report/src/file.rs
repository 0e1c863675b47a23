//! A recording's file: one JSON object that names its format and version.

use std::fs::{self, File};
use std::hint;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use serde::{Deserialize, Serialize};

use crate::frame::Frame;
use crate::recording::Series;
use crate::{Error, words};

const FORMAT: &str = "warpheap-recording";
const VERSION: u64 = 2;
/// Over four times the largest recording.
const MOST_BYTES: u64 = 512 << 20;
/// Parsing and reporting take at most this much memory, beside the file's own bytes.
const WORK_PER_BYTE: usize = 4;

/// What every version has.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize)]
struct Contents<'a> {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    series: &'a Series,
}

fn header(version: u64) -> Header {
    Header {
        format: FORMAT.into(),
        version,
    }
}

pub fn save(series: &Series, path: &Path) -> Result<(), Error> {
    // The oldest version that holds it all, so that a file that is loaded and saved stays the same.
    let has_own_scale = |frame: &Frame| frame.pages_per_cell.is_some();
    let is_new = series.stop.is_some() || series.snapshots.iter().any(has_own_scale);
    let header = header(if is_new { VERSION } else { 1 });
    replace(path, |out| {
        serde_json::to_writer(&mut *out, &Contents { header, series })?;
        writeln!(out)
    })
}

/// Has `write` fill a new file, which takes the place of `path` only once it is whole.
pub fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let attempt = || {
        // A link is followed, and a device is not something to replace.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        if fs::metadata(&target).is_ok_and(|existing| !existing.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut out = BufWriter::new(AtomicWriteFile::open(target)?);
        write(&mut out)?;
        out.into_inner()?.commit()
    };
    attempt().map_err(|cause| Error::Write {
        path: path.into(),
        cause,
    })
}

pub fn load(path: &Path) -> Result<Series, Error> {
    let bytes = read(path)?;
    ensure_room(path, WORK_PER_BYTE * bytes.len())?;
    // Follows a byte order mark, as Windows tools write one.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let path = path.to_owned();
    let damaged = |detail| Error::Damaged {
        path: path.clone(),
        detail,
    };
    let opening = serde_json::to_string(&header(VERSION)).unwrap_or_default();
    let looks_like_one = text.contains(&format!("\"{FORMAT}\"")) || opening.starts_with(&*text);
    match serde_json::from_str::<Header>(&text) {
        Ok(Header { format, .. }) if format != FORMAT => Err(Error::Foreign { path }),
        Ok(Header { version: 0, .. }) => Err(damaged("its version is 0".into())),
        Ok(Header { version, .. }) if version > VERSION => Err(Error::Newer {
            path,
            version,
            supported: VERSION,
        }),
        Ok(_) => {
            let series: Series =
                serde_json::from_str(&text).map_err(|error| damaged(error.to_string()))?;
            series.check().map_err(damaged)?;
            Ok(series)
        }
        Err(_) if looks_like_one && text.trim_start().find('{') > Some(0) => {
            Err(damaged("it has other text before its opening brace".into()))
        }
        Err(_) if !looks_like_one || !text.trim_start().starts_with('{') && !text.is_empty() => {
            Err(Error::Foreign { path })
        }
        Err(error) if error.is_eof() => Err(Error::Truncated {
            path,
            bytes: bytes.len() as u64,
        }),
        Err(error) => Err(damaged(error.to_string())),
    }
}

/// Running out of memory later would abort the process.
fn ensure_room(path: &Path, bytes: usize) -> Result<(), Error> {
    let mut trial = Vec::<u8>::new();
    let outcome = hint::black_box(&mut trial).try_reserve_exact(bytes);
    outcome.map_err(|_| {
        let text = format!(
            "out of memory: it needs {} more",
            words::bytes(bytes as u64)
        );
        Error::Read {
            path: path.into(),
            cause: io::Error::new(io::ErrorKind::OutOfMemory, text),
        }
    })
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let length = File::open(path).and_then(|file| match file.metadata()?.len() {
        // A pipe has no length until it is read.
        ..=MOST_BYTES => Ok(file.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64),
        length => Ok(length),
    });
    let path = path.to_owned();
    match length {
        Ok(..=MOST_BYTES) => Ok(bytes),
        Ok(_) => Err(Error::TooLarge {
            path,
            limit: MOST_BYTES,
        }),
        Err(cause) => Err(Error::Read { path, cause }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_halfway_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.json");
        fs::write(&path, "old").unwrap();
        let result = replace(&path, |out| {
            out.write_all(&[b'x'; 100_000])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(matches!(result, Err(Error::Write { .. })));
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

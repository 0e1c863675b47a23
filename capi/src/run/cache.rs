//! Keeps relinked modules between runs. A file is a cubin and then its hash.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, fs};

use twox_hash::XxHash3_128;

use crate::fatbin::Image;
use crate::status::say;

/// The folder's name has the version of the files' format.
fn folder() -> Option<PathBuf> {
    let named = |name| {
        env::var_os(name)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
    };
    let cache = named("WARPHEAP_CACHE_DIR")
        .or_else(|| Some(named("XDG_CACHE_HOME")?.join("warpheap")))
        .or_else(|| Some(env::home_dir()?.join(".cache/warpheap")));
    Some(cache?.join("relinked-1"))
}

pub fn key(inputs: &[Image], architecture: u32) -> u128 {
    let mut hasher = XxHash3_128::with_seed(architecture.into());
    for input in inputs {
        hasher.write(input.header);
        hasher.write(input.payload);
    }
    hasher.finish_128()
}

/// `None` also if the file is damaged.
pub fn read(key: u128) -> Option<Vec<u8>> {
    let file = fs::read(folder()?.join(format!("{key:032x}"))).ok()?;
    let (cubin, hash) = file.split_last_chunk()?;
    (XxHash3_128::oneshot(cubin).to_le_bytes() == *hash).then(|| cubin.into())
}

/// A failure only costs the next run some time.
pub fn write(key: u128, cubin: &[u8]) {
    let Some(folder) = folder() else {
        return;
    };
    let written = || -> io::Result<_> {
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(cubin)?;
        file.write_all(&XxHash3_128::oneshot(cubin).to_le_bytes())?;
        Ok(file.persist(folder.join(format!("{key:032x}")))?)
    };
    if let Err(error) = written() {
        say(&format!(
            "cannot cache modules in {}: {error}; set WARPHEAP_CACHE_DIR",
            folder.display()
        ));
    }
}

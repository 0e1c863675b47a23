//! The environment variables, which are read once.

use std::env;
use std::path::{self, PathBuf};
use std::sync::LazyLock;

use warpheap_host::Options;

use crate::status::Failure;

pub struct Settings {
    /// Of an automatic heap, which otherwise grows.
    pub bytes: Option<u64>,
    pub is_checked: bool,
    pub recording: Option<PathBuf>,
    pub page: Option<PathBuf>,
}

pub fn get() -> Result<&'static Settings, Failure> {
    static SETTINGS: LazyLock<Result<Settings, Failure>> = LazyLock::new(|| {
        let settings = Settings {
            bytes: parsed("WARPHEAP_SIZE", warpheap_host::internal::parse_bytes)?,
            is_checked: parsed("WARPHEAP_CHECKED", switch)?.unwrap_or(false),
            recording: file("WARPHEAP_RECORD"),
            page: file("WARPHEAP_REPORT"),
        };
        if settings.page.is_some() && settings.page == settings.recording {
            let advice = "WARPHEAP_RECORD and WARPHEAP_REPORT name one file: give them two";
            return Err(Failure::argument(advice.into()));
        }
        Ok(settings)
    });
    SETTINGS.as_ref().map_err(Failure::clone)
}

impl Settings {
    pub fn records(&self) -> bool {
        self.recording.is_some() || self.page.is_some()
    }

    pub fn options(&self) -> Options {
        let mut options = Options::empty();
        options.set(Options::CHECKED, self.is_checked);
        options.set(Options::COUNTED, self.records());
        options
    }
}

fn parsed<T>(name: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, Failure> {
    let text = env::var_os(name).unwrap_or_default();
    let text = text.to_string_lossy();
    let value = Some(text.trim()).filter(|text| !text.is_empty()).map(parse);
    let wrong = |reason| Failure::argument(format!("{name} cannot be {text:?}: {reason}"));
    value.transpose().map_err(wrong)
}

fn switch(text: &str) -> Result<bool, String> {
    match &*text.to_lowercase() {
        "1" | "on" | "yes" | "true" => Ok(true),
        "0" | "off" | "no" | "false" => Ok(false),
        _ => Err("expected 1 or 0".into()),
    }
}

/// Absolute, since the program may change its folder.
fn file(name: &str) -> Option<PathBuf> {
    path::absolute(env::var_os(name)?).ok()
}

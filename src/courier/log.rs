//! The courier's log, which starts a new file before it grows large.

use crate::sys::text;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

const MAX_SIZE: u64 = 1 << 20;

pub fn start(path: PathBuf) {
    let open = move || -> Box<dyn Write> {
        if path.metadata().is_ok_and(|meta| meta.len() > MAX_SIZE) {
            std::fs::rename(&path, path.with_extension("log.old")).ok();
        }
        File::options()
            .create(true)
            .append(true)
            .open(&path)
            .map_or_else(|_| Box::new(std::io::sink()) as _, |file| Box::new(file) as _)
    };
    tracing_subscriber::fmt().with_writer(open).with_target(false).init();
}

/// An error that repeats is logged once.
pub fn log(error: &anyhow::Error) {
    static LAST: Mutex<String> = Mutex::new(String::new());
    let line = text::line(&format!("{error:#}"), 2000);
    if LAST.lock().is_ok_and(|mut last| std::mem::replace(&mut *last, line.clone()) != line) {
        tracing::warn!("{line}");
    }
}

//! Reading agents' transcripts.

use crate::core::session::{Fate, Finding, Input, Inquiry, Log};
use crate::kinds;
use crate::sys::files;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

const MOST_READ: u64 = 8 << 20;

pub fn length(transcript: Option<&Path>) -> u64 {
    transcript.and_then(|path| path.metadata().ok()).map_or(0, |meta| meta.len())
}

pub fn since(transcript: Option<&Path>, offset: u64) -> Option<String> {
    let mut file = files::open_regular(transcript?).ok()?;
    file.seek(SeekFrom::Start(offset)).ok()?;
    let mut bytes = Vec::new();
    file.take(MOST_READ).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The answer to an inquiry, unless it is too early for one.
pub fn examine(kind: &str, inquiry: Inquiry) -> Option<Input> {
    let kind = kinds::named(kind);
    let (log, tag) =
        (kind.and_then(|kind| kind.hooks.as_ref()).map_or(Log::None, |hooks| hooks.transcript_is), inquiry.tag());
    if !inquiry.is_due(log) {
        return None;
    }
    let fate = |text: &str| kind.map_or(Fate::Lost, |kind| kind.fate(text, tag));
    let finding = match since(inquiry.transcript.as_deref().filter(|_| log != Log::None), inquiry.offset()) {
        Some(text) if text.contains(tag) => Finding::Present(fate(&text)),
        Some(_) => Finding::Absent(fate("")),
        None => Finding::NoTranscript(fate("")),
    };
    Some(Input::Examined { inquiry, log, finding })
}

//! Printing. What agents wrote never reaches a terminal with its control characters.

use crate::model::Tone;
use crate::sys::{self, text};
use anyhow::Result;
use crossterm::style::{Color, Stylize};
use serde::Serialize;
use std::io::{ErrorKind, IsTerminal, Write};
use unicode_width::UnicodeWidthStr;

/// Whoever was reading stdout has gone, which is no error to report.
#[derive(Debug)]
pub struct Closed;

impl std::fmt::Display for Closed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("stdout is closed")
    }
}

impl std::error::Error for Closed {}

pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
        written => Ok(written?),
    }
}

/// Prints the text and a newline, or nothing if it is empty. A pipe gets it byte for byte.
pub fn say(text: impl AsRef<str>) -> Result<()> {
    match text.as_ref() {
        "" => Ok(()),
        text if std::io::stdout().is_terminal() => write((text::printable(text) + "\n").as_bytes()),
        text => write(format!("{text}\n").as_bytes()),
    }
}

/// A remark for stderr.
pub fn note(text: &str) {
    if !text.is_empty() {
        writeln!(std::io::stderr(), "{}", text::printable(text)).ok();
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    say(serde_json::to_string(value)?)
}

pub fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

pub fn is_to_a_file() -> bool {
    std::fs::metadata("/dev/stdout").is_ok_and(|meta| meta.is_file())
}

pub fn wants_colour() -> bool {
    sys::env("NO_COLOR").is_none() && std::io::stdout().is_terminal()
}

/// Asks the person one question on the terminal.
pub fn prompt(question: &str) -> Result<String> {
    write!(std::io::stderr(), "{question} ")?;
    Ok(std::io::stdin().lines().next().transpose()?.unwrap_or_default().trim().into())
}

/// Prints `rows` as JSON, or as aligned columns.
pub fn list<T: Serialize, const N: usize>(
    as_json: bool,
    rows: &[T],
    heads: [&str; N],
    cells: impl Fn(&T) -> [String; N],
) -> Result<()> {
    list_with_tones(as_json, rows, heads, |_| Tone::Plain, cells)
}

/// The same, with each row's tone on its STATE column.
pub fn list_with_tones<T: Serialize, const N: usize>(
    as_json: bool,
    rows: &[T],
    heads: [&str; N],
    tone: impl Fn(&T) -> Tone,
    cells: impl Fn(&T) -> [String; N],
) -> Result<()> {
    if as_json {
        return json(&rows);
    }
    let clean = |cell: String| if cell.is_empty() { "-".into() } else { text::line(&cell, 400) };
    let table: Vec<[String; N]> =
        [heads.map(String::from)].into_iter().chain(rows.iter().map(|row| cells(row).map(clean))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| table.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let (mut page, colour) = (String::new(), wants_colour());
    for (row, tone) in table.iter().zip([Tone::Plain].into_iter().chain(rows.iter().map(tone))) {
        for (column, cell) in row.iter().enumerate() {
            match tint(tone).filter(|_| colour && heads[column] == "STATE") {
                Some(tint) => page += &cell.as_str().with(tint).to_string(),
                None => page += cell,
            }
            page += &if column + 1 == N { "\n".into() } else { " ".repeat(widths[column] + 2 - cell.width()) };
        }
    }
    write(page.as_bytes())
}

fn tint(tone: Tone) -> Option<Color> {
    Color::try_from(format!("dark_{}", tone.colour()?).as_str()).ok()
}

//! A captured screen, and its file form: `NAME.ansi` beside `NAME.meta`.

use crate::sys::{files, text};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::num::NonZeroU16;
use std::path::Path;

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub struct Screen {
    /// The output of `capture-pane -p -e`.
    pub ansi: String,
    pub width: u16,
    pub height: u16,
    pub cursor_x: u16,
    pub cursor_y: u16,
    pub cursor_visible: bool,
    pub title: String,
}

impl Screen {
    pub fn cells(&self) -> vt100::Parser {
        // Spare columns keep a row from wrapping where tmux and the parser disagree on a width.
        let size = |cells| NonZeroU16::new(cells).unwrap_or(NonZeroU16::MIN);
        let mut parser = vt100::Parser::new(size(self.height.min(1000)), size(self.width.min(2000) + 32), 0);
        for (index, row) in self.ansi.lines().take(self.height.into()).enumerate() {
            parser.process(if index > 0 { b"\r\n" } else { b"" });
            parser.process(row.as_bytes());
        }
        parser
    }

    pub fn rows(&self) -> Vec<String> {
        self.cells().screen().rows(0, u16::MAX).map(|row| row.trim_end().to_owned()).collect()
    }

    /// The text without its trailing blank rows.
    pub fn text(&self) -> String {
        self.rows().join("\n").trim_end().into()
    }

    /// The words of the dialog that it shows: what is below the last edge that has enough under it, without the frame.
    pub fn dialog(&self) -> String {
        const LEAST_ROWS: usize = 4;
        const MOST_ROWS: usize = 30;
        let is_edge = |row: &str| row.trim_start().starts_with(['╭', '┌', '─']) || row.trim_start().starts_with("┃  △");
        let mut words = Vec::new();
        for row in self.rows().iter().rev() {
            let inner = row.trim_matches(|c: char| c.is_whitespace() || is_frame(c));
            words.extend((!inner.is_empty()).then(|| inner.to_owned()));
            if is_edge(row) && words.len() >= LEAST_ROWS || words.len() == MOST_ROWS {
                break;
            }
        }
        words.reverse();
        words.join("\n")
    }

    /// The last `count` rows up to the cursor. Parsing only those is much quicker than parsing all.
    fn up_to_cursor(&self, count: u16) -> Vec<String> {
        let height = count.min(self.cursor_y.saturating_add(1));
        let rows = self.ansi.lines().skip(usize::from(self.cursor_y) + 1 - usize::from(height).max(1));
        let ansi = rows.take(height.into()).collect::<Vec<_>>().join("\n");
        let parser = Self { ansi, height, width: self.width, ..Self::default() }.cells();
        let mut rows: Vec<String> = parser.screen().rows(0, u16::MAX).collect();
        rows.pop();
        rows.extend(parser.screen().rows(0, self.cursor_x).last());
        rows
    }

    /// The text of the cursor's row, up to the cursor.
    pub fn before_cursor(&self) -> String {
        self.up_to_cursor(1).concat()
    }

    /// For a program without screen rules: whether the cursor is on a blank row or after something like a
    /// prompt, and not after a draft or a question.
    pub fn is_at_prompt(&self) -> bool {
        let row = self.before_cursor();
        let typed =
            row.split_once(['>', '❯', '›', '»']).map_or(row.as_str(), |(_, typed)| typed.trim_start_matches('>'));
        !typed.trim_end().ends_with(|c: char| c.is_alphanumeric() || "?].,!'\"".contains(c))
            && (typed.len() == row.len() || typed.trim().is_empty())
    }

    /// Whether `line` is what was last typed at the cursor, however it wrapped.
    pub fn ends_with(&self, line: &str) -> bool {
        let rows = self.up_to_cursor((2 * line.len() / usize::from(self.width.max(1)) + 2).min(1000) as u16);
        let (shown, line) = (squash(&rows.concat()), squash(line));
        // A line longer than the pane has scrolled its start away.
        let scrolled = rows.len() == usize::from(self.height) && shown.len() > 20 && line.ends_with(&shown);
        rows.last().is_some_and(|last| !squash(last).is_empty()) && (shown.ends_with(&line) || scrolled)
    }

    /// A digest of the text that ignores colours, spinners and blinking marks.
    pub fn gist(&self) -> String {
        let mut pieces = self.ansi.split("\x1b[");
        let plain =
            pieces.next().into_iter().chain(pieces.map(|piece| piece.split_once('m').map_or(piece, |(_, text)| text)));
        text::checksum(
            &plain.flat_map(str::chars).filter(|c| c.is_ascii_graphic() || c.is_alphanumeric()).collect::<String>(),
        )
    }

    pub fn load(ansi: &Path) -> Result<Self> {
        let read =
            |path: &Path| std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
        let meta = read(&ansi.with_extension("meta"))?;
        let meta: HashMap<_, _> =
            meta.trim_start_matches('\u{feff}').lines().filter_map(|l| l.split_once('=')).collect();
        let number = |key: &str| -> Result<u16> {
            let value = meta.get(key).and_then(|value| value.trim().parse().ok());
            value.with_context(|| {
                format!("the .meta file has no number for {key}; save one with `orca explain NAME --save F`")
            })
        };
        Ok(Self {
            ansi: read(ansi)?.trim_start_matches('\u{feff}').into(),
            width: number("width")?,
            height: number("height")?,
            cursor_x: number("cursor_x")?,
            cursor_y: number("cursor_y")?,
            cursor_visible: number("cursor_flag")? == 1,
            title: meta.get("pane_title").copied().unwrap_or_default().into(),
        })
    }

    pub fn save(&self, ansi: &Path) -> Result<()> {
        let Self { width, height, cursor_x, cursor_y, title, .. } = self;
        let flag = u8::from(self.cursor_visible);
        files::write(ansi, &self.ansi)?;
        files::write(
            &ansi.with_extension("meta"),
            format!(
                "width={width}\nheight={height}\ncursor_x={cursor_x}\ncursor_y={cursor_y}\ncursor_flag={flag}\npane_title={title}\n"
            ),
        )
    }
}

/// Text without what wrapping adds to it: spaces and box borders.
pub fn squash(text: &str) -> String {
    text.chars().filter(|c| !c.is_whitespace() && !is_frame(*c)).collect()
}

fn is_frame(c: char) -> bool {
    ('\u{2500}'..='\u{259f}').contains(&c)
}

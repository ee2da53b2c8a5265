//! Screen rules: data that says where an agent's input box is and what its screen means.

use super::screen::{Screen, squash};
use crate::model::{Ending, State};
use regex::Regex;
use serde::{Deserialize, Serialize};

/// Some programs put one where their cursor is.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;
    fn try_from(source: String) -> Result<Self, Self::Error> {
        Regex::new(&source).map(Self)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    input: Option<InputBox>,
    #[serde(default, rename = "rule")]
    rules: Vec<Rule>,
}

/// The box is the run of rows around the cursor that lies between two edges.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct InputBox {
    /// What the first row starts with.
    prompt: Pattern,
    /// A row just outside the box. Without one, the box runs from the prompt to the cursor.
    edge: Option<Pattern>,
    /// Rows at the bottom of the box that hold no input.
    #[serde(default)]
    status_rows: usize,
    /// A hint that an empty box shows, where it is not dim.
    hint: Option<Pattern>,
    /// Whatever is coloured in the box is a hint, if the cursor is at its start.
    #[serde(default)]
    hint_is_coloured: bool,
    /// With no `edge`: every row of the box starts with the prompt.
    #[serde(default)]
    repeats_prompt: bool,
    /// An empty box always shows a hint, so a blank one holds line breaks.
    #[serde(default)]
    never_blank: bool,
    /// A screen that ends in the box although the cursor is elsewhere, as in a pane without focus.
    unfocused: Option<Pattern>,
    /// What stands above the box once a resumed conversation or a first prompt is in, if the box comes first.
    history: Option<Pattern>,
    /// What the box shows in place of a long paste.
    collapsed: Option<Pattern>,
    /// Keys that change nothing, and make the program draw a paste at once.
    #[serde(default)]
    after_paste: String,
    /// How long after a paste the program starts taking Enter as Enter.
    #[serde(default)]
    enter_delay_ms: u16,
    /// How long its screen must be still, after Enter, before its looking idle counts.
    #[serde(default)]
    lag_ms: u16,
}

/// Fires when all of its conditions hold. The first rule to fire decides.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    name: String,
    state: State,
    ending: Option<Ending>,
    input: Option<bool>,
    prompt_coloured: Option<bool>,
    cursor_visible: Option<bool>,
    title: Option<Pattern>,
    screen: Option<Pattern>,
    above: Option<Pattern>,
    below: Option<Pattern>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Input {
    /// No input box is on the screen.
    #[default]
    Absent,
    Empty,
    Text {
        text: String,
        collapsed: bool,
        cursor_at_end: bool,
    },
}

impl Input {
    /// Whether the box holds `line` and nothing else.
    pub fn is(&self, line: &str) -> bool {
        matches!(self, Self::Text { text, .. } if squash(text) == squash(line))
    }

    /// Whether the box may hold `line`, on a screen caught in mid-redraw.
    pub fn may_be(&self, line: &str) -> bool {
        match self {
            Self::Absent => true,
            Self::Empty => false,
            Self::Text { text, .. } => squash(line).starts_with(&squash(text)),
        }
    }

    /// Whether one backspace per character takes away `line` and nothing else.
    pub fn can_erase(&self, line: &str) -> bool {
        self.is(line) && matches!(self, Self::Text { cursor_at_end: true, .. })
    }
}

/// What a screen means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub state: State,
    pub rule: Option<String>,
    pub input: Input,
    pub ending: Option<Ending>,
    /// The text that the rule matched, such as an error or the time a limit resets.
    pub quote: String,
    /// If the agent is resuming or was given a first prompt, that is yet to come.
    pub bare: bool,
}

impl Reading {
    pub fn safe_to_type(&self) -> bool {
        self.state == State::Idle && self.input == Input::Empty
    }
}

struct Found {
    /// The rows of its upper and lower edges.
    top: usize,
    end: usize,
    input: Input,
    prompt_coloured: bool,
}

impl Rules {
    /// These rules ahead of `base`, and this input box in place of its.
    pub fn over(&self, base: Rules) -> Rules {
        let rules = self.rules.iter().cloned().chain(base.rules).collect();
        Rules { input: self.input.clone().or(base.input), rules }
    }

    pub fn enter_delay_ms(&self) -> u16 {
        self.input.as_ref().map_or(0, |input| input.enter_delay_ms)
    }

    pub fn after_paste(&self) -> &str {
        self.input.as_ref().map_or("", |input| &input.after_paste)
    }

    pub fn lag_ms(&self) -> u16 {
        self.input.as_ref().map_or(0, |input| input.lag_ms)
    }

    pub fn read(&self, screen: &Screen) -> Reading {
        let parser = screen.cells();
        let rows: Vec<String> = parser.screen().rows(0, u16::MAX).collect();
        let text = |rows: &[String]| {
            rows.iter().map(|row| row.trim_end()).filter(|row| !row.is_empty()).collect::<Vec<_>>().join("\n")
        };
        let whole = text(&rows);
        let found = self.input.as_ref().and_then(|input| {
            let at_cursor = input.find(screen, parser.screen(), &rows);
            at_cursor.or_else(|| input.find(&input.refocus(screen, &rows, &whole)?, parser.screen(), &rows))
        });
        let above = found.as_ref().map(|found| text(&rows[..found.top]));
        let below = found.as_ref().map(|found| text(&rows[found.end..]));
        let fires = |rule: &Rule| -> Option<String> {
            let flags = [
                (rule.input, found.is_some()),
                (rule.prompt_coloured, found.as_ref().is_some_and(|found| found.prompt_coloured)),
                (rule.cursor_visible, screen.cursor_visible),
            ];
            if flags.iter().any(|(wanted, is)| wanted.is_some_and(|wanted| wanted != *is)) {
                return None;
            }
            let zones = [
                (&rule.title, Some(&screen.title)),
                (&rule.below, below.as_ref()),
                (&rule.screen, Some(&whole)),
                (&rule.above, above.as_ref()),
            ];
            zones.into_iter().try_fold(String::new(), |quote, (pattern, zone)| match pattern {
                Some(pattern) => pattern.0.find(zone?).map(|hit| hit.as_str().trim().into()),
                None => Some(quote),
            })
        };
        let fired = self.rules.iter().find_map(|rule| Some((rule, fires(rule)?)));
        let history = self.input.as_ref().and_then(|input| input.history.as_ref());
        let bare = history.zip(above.as_ref()).is_some_and(|(history, above)| !history.0.is_match(above));
        let input = found.map(|found| found.input).unwrap_or_default();
        match fired {
            Some((rule, quote)) => {
                Reading { state: rule.state, rule: Some(rule.name.clone()), input, ending: rule.ending, quote, bare }
            }
            None => Reading { state: State::Unknown, input, ..Reading::default() },
        }
    }
}

impl InputBox {
    /// An unfocused screen's geometry, with the cursor at the start of its last prompt.
    fn refocus(&self, screen: &Screen, rows: &[String], whole: &str) -> Option<Screen> {
        self.unfocused.as_ref().filter(|pattern| pattern.0.is_match(whole))?;
        let (y, prompt) = rows.iter().enumerate().rev().find_map(|(y, row)| Some((y, self.prompt.0.find(row)?)))?;
        let cursor_x = prompt.as_str().chars().count() as u16;
        Some(Screen { cursor_x, cursor_y: y as u16, width: screen.width, ..Screen::default() })
    }

    fn find(&self, screen: &Screen, cells: &vt100::Screen, rows: &[String]) -> Option<Found> {
        let cursor = usize::from(screen.cursor_y);
        // A capture drops the spaces that end a row, and a prompt often ends in some.
        let padded = |row: &str| format!("{row}    ");
        let prompt_of = |row: &str| self.prompt.0.find(&padded(row)).map(|hit| hit.as_str().chars().count());
        let (first, end) = match &self.edge {
            Some(Pattern(edge)) => {
                rows.get(cursor).filter(|row| !edge.is_match(row))?;
                let top = rows[..cursor].iter().rposition(|row| edge.is_match(row))?;
                (top + 1, cursor + rows[cursor..].iter().position(|row| edge.is_match(row))?)
            }
            None if self.repeats_prompt => {
                let count = rows.get(..=cursor)?.iter().rev().take_while(|row| prompt_of(row).is_some()).count();
                (cursor - count.checked_sub(1)?, cursor + 1)
            }
            None => (rows.get(..=cursor)?.iter().rposition(|row| prompt_of(row).is_some())?, cursor + 1),
        };
        let left = prompt_of(&rows[first])?;
        // The bottom edge shows how wide the box is, where a side bar shares its rows.
        let bottom = rows.get(end).filter(|_| self.edge.is_some()).map_or("", String::as_str);
        // Where that has a label in it, a ruled top edge does.
        let top = first.checked_sub(1).map_or(0, |top| rows[top].chars().skip(left).take_while(|c| *c == '─').count());
        let rule = bottom.chars().skip(left).take_while(|c| !c.is_whitespace()).count().max(top);
        let right =
            if rule > 10 { left + rule - usize::from(bottom.trim_end().ends_with('╯')) } else { screen.width.into() };

        let (mut text, mut solid, mut dim, mut cursor_at_end) = (String::new(), false, false, true);
        for (y, row) in rows.iter().enumerate().take(end.saturating_sub(self.status_rows)).skip(first) {
            let start = prompt_of(row).unwrap_or(0);
            for (x, cell) in (start..right).filter_map(|x| Some((x, cells.cell(y as u16, x as u16)?))) {
                let contents = cell.contents().trim_end_matches(ZERO_WIDTH_SPACE);
                text.push_str(contents);
                if !contents.trim().is_empty() {
                    let position = (y, x).cmp(&(cursor, screen.cursor_x.into()));
                    let is_faint = cell.dim()
                        || self.hint_is_coloured && (cell.fgcolor() != vt100::Color::Default || cell.underline());
                    dim |= is_faint;
                    solid |= !(is_faint || cell.inverse() && position.is_eq());
                    cursor_at_end &= position.is_lt();
                }
            }
            text.push('\n');
        }
        let text = text.trim().to_owned();
        let matches = |pattern: &Option<Pattern>| pattern.as_ref().is_some_and(|pattern| pattern.0.is_match(&text));
        let at_start = prompt_of(&rows[cursor]) == Some(screen.cursor_x.into());
        let input = match at_start && (text.is_empty() && !self.never_blank || dim && !solid || matches(&self.hint)) {
            true => Input::Empty,
            false => Input::Text { collapsed: matches(&self.collapsed), text, cursor_at_end },
        };
        let marker = (0..left as u16).filter_map(|x| cells.cell(first as u16, x)).find(|cell| cell.has_contents());
        let prompt_coloured = marker.is_some_and(|cell| cell.fgcolor() != vt100::Color::Default);
        Some(Found { top: first - usize::from(self.edge.is_some()), end, input, prompt_coloured })
    }
}

//! Reading a Markdown list as the items of a backlog.

use crate::model::Error;
use crate::sys::text;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;
use std::collections::HashMap;
use std::ops::Range;

pub const MOST_ITEMS: usize = 1000;

#[derive(Debug, PartialEq)]
pub struct Item {
    /// It stays the same while the list is reordered, ticked or added to, and while the lines under the first change.
    pub key: String,
    pub text: String,
    /// The index of the open item that it is nested in.
    pub parent: Option<usize>,
}

/// An item of an outermost list, or a nested one with a box.
struct Entry {
    range: Range<usize>,
    is_ticked: bool,
    parent: Option<usize>,
    /// Those of the entries inside it.
    holes: Vec<Range<usize>>,
}

fn entries(markdown: &str) -> Vec<Entry> {
    let options = Options::ENABLE_TASKLISTS | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    // For each list item that the parser is in: its range, and the nearest entry that is it or holds it.
    let mut path: Vec<(Range<usize>, usize)> = Vec::new();
    let (mut entries, mut quotes) = (Vec::<Entry>::new(), 0);
    for (event, range) in Parser::new_ext(markdown, options).into_offset_iter() {
        match event {
            Event::Start(Tag::BlockQuote(_)) => quotes += 1,
            Event::End(TagEnd::BlockQuote(_)) => quotes -= 1,
            _ if quotes > 0 => {}
            Event::Start(Tag::Item) => {
                let holder = path.last().map_or(entries.len(), |(_, holder)| *holder);
                entries.extend(path.is_empty().then(|| Entry {
                    range: range.clone(),
                    is_ticked: false,
                    parent: None,
                    holes: vec![],
                }));
                path.push((range, holder));
            }
            Event::End(TagEnd::Item) => drop(path.pop()),
            Event::TaskListMarker(is_ticked) => match &mut path[..] {
                [] => {}
                [(_, own)] => entries[*own].is_ticked = is_ticked,
                [.., (item, holder)] => {
                    // After a tab, the parser has an item start on the line before.
                    let line = markdown[..range.end].rfind('\n').map_or(0, |end| end + 1);
                    let range = item.start.max(line)..item.end;
                    entries[*holder].holes.push(range.clone());
                    entries.push(Entry { range: range.clone(), is_ticked, parent: Some(*holder), holes: vec![] });
                    *holder = entries.len() - 1;
                }
            },
            _ => {}
        }
    }
    entries
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

/// Where the white space before `at` on its line begins.
fn before_indent(markdown: &str, at: usize) -> usize {
    markdown[..at].trim_end_matches([' ', '\t']).len()
}

impl Entry {
    /// Without its bullet, its box, its indentation and the entries inside it.
    fn text(&self, markdown: &str, marker: &Regex) -> String {
        let (mut own, mut from) = (String::new(), before_indent(markdown, self.range.start));
        for hole in self.holes.iter().chain([&(self.range.end..self.range.end)]) {
            own += &markdown[from..before_indent(markdown, hole.start).max(from)];
            from = before_indent(markdown, hole.end);
        }
        let Some(marks) = marker.captures(&own) else { return own };
        let (bullet, mut lines) = (marks[1].len(), own[marks[0].len()..].lines());
        let first = lines.next().unwrap_or_default().trim_end();
        let indent = lines.clone().filter(|line| !line.trim().is_empty()).map(indent_of).fold(bullet, usize::min);
        let rest = lines.map(|line| line.get(indent..).unwrap_or_default());
        [first].into_iter().chain(rest).collect::<Vec<_>>().join("\n").trim().into()
    }
}

/// The open items, each after the one that it is nested in. There are none if all are ticked.
pub fn parse(file: &str) -> Result<Vec<Item>, Error> {
    let markdown = file.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let marker =
        Regex::new(r"^([ \t]*(?:[-*+]|[0-9]+[.)])[ \t]*)(?:\[[ xX]\](?:[ \t]+|(?m:$)))?").expect("it is tested");
    let (mut items, mut namesakes, mut has_any) = (Vec::new(), HashMap::<String, usize>::new(), false);
    // For each entry: its key, and the nearest open item that is it or holds it.
    let mut known: Vec<(String, Option<usize>)> = Vec::new();
    for entry in entries(&markdown) {
        let (above, parent) = entry.parent.map(|parent| known[parent].clone()).unwrap_or_default();
        let text = entry.text(&markdown, &marker);
        let name = format!(
            "{above} {}",
            text.lines().next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
        );
        let count = *namesakes.entry(name.clone()).and_modify(|count| *count += 1).or_default();
        let (key, is_open) = (text::sha256(format!("{count} {name}")), !entry.is_ticked && !text.is_empty());
        known.push((key.clone(), if is_open { Some(items.len()) } else { parent }));
        has_any |= !text.is_empty();
        items.extend(is_open.then_some(Item { key, text, parent }));
        if items.len() > MOST_ITEMS {
            return Err(Error::refused(
                format!("it has more than {MOST_ITEMS} open items"),
                "split it into several files",
            ));
        }
    }
    let none = || {
        Error::refused(
            "it has no list items",
            "write each task as an item of a Markdown list, as in `- [ ] Fix the parser`",
        )
    };
    has_any.then_some(items).ok_or_else(none)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(markdown: &str) -> Vec<(String, Option<usize>)> {
        parse(markdown).unwrap().into_iter().map(|item| (item.text, item.parent)).collect()
    }

    #[test]
    fn a_list_gives_the_same_items_however_it_is_written() {
        let plain = "- [ ] One\n  more\n  - a detail\n  - [ ] Child\n    text\n- [ ] Two\n";
        assert_eq!(
            read(plain),
            [("One\nmore\n- a detail".into(), None), ("Child\ntext".into(), Some(0)), ("Two".into(), None)]
        );
        for variant in [
            plain.replace('\n', "\r\n"),
            plain.replace('\n', "\r"),
            format!("\u{feff}{}", plain.trim_end()),
            plain.replace("- [", "* ["),
            plain.replace("\n- [", "\n\n\n+ ["),
            plain.replace("- [ ] One", "- One  ").replace("- [ ] Two", "- Two"),
            "1. One\n   more\n   - a detail\n   1. [ ] Child\n      text\n2) [ ] Two".into(),
            "- [ ] One\n\tmore\n\t- a detail\n\t- [ ] Child\n\t\ttext\n- [ ] Two".into(),
            plain.lines().map(|line| format!("  {line}\n")).collect(),
            format!(
                "---\ntags:\n- front matter\n---\n# Tonight\n\nProse.\n\n{plain}- [x] Done\n  - a detail\n- [ ]\n\nThanks!\n"
            ),
            format!("```\n- code\n```\n> - [ ] a quote\n\n<!--\n- a comment\n-->\n{plain}"),
        ] {
            assert_eq!(parse(&variant).unwrap(), parse(plain).unwrap(), "{variant:?}");
        }
    }

    #[test]
    fn an_item_keeps_its_text_and_comes_after_the_nearest_open_one_around_it() {
        let list = "- [ ] A [x](y) `$(z)`\n  ```\n  - [ ] code\n\n    é\n  ```\n  - [x] B\n    - note\n      - [ ] C\n  - last\n- [X] D\n  - [ ] E\n- [x](link)";
        let first = "A [x](y) `$(z)`\n```\n- [ ] code\n\n  é\n```\n- last";
        assert_eq!(
            read(list),
            [(first.into(), None), ("C".into(), Some(0)), ("E".into(), None), ("[x](link)".into(), None)]
        );
    }

    #[test]
    fn a_key_outlasts_ticks_moves_and_new_details() {
        let keys = |list: &str| parse(list).unwrap().into_iter().map(|item| item.key).collect::<Vec<_>>();
        let before = keys("- [ ] A\n  - [ ] Test\n- [ ] B\n  - [ ] Test\n- [ ] A");
        assert_eq!(before.iter().collect::<std::collections::HashSet<_>>().len(), 5);
        let after = keys("- [ ] B\n  details\n  - [ ] Test\n- [x] A\n  - [ ] Test\n- [ ] A");
        assert_eq!(after, [2, 3, 1, 4].map(|at| before[at].clone()));
    }

    #[test]
    fn no_items_or_too_many_are_refused() {
        for list in ["", "# Title\n\nDo things.", "- [ ]\n-\n", "    - indented code"] {
            assert!(parse(list).unwrap_err().to_string().contains("- [ ] Fix"), "{list:?}");
        }
        assert_eq!((read("- [x] done").len(), read(&"- a\n".repeat(MOST_ITEMS)).len()), (0, MOST_ITEMS));
        assert!(parse(&"- a\n".repeat(MOST_ITEMS + 1)).unwrap_err().to_string().contains("more than 1000"));
    }

    #[test]
    fn any_text_is_read_without_a_panic() {
        let (pieces, mut random) = (
            ["- ", "1. ", "[ ] ", "[x]", "\n", "\n", " ", "  ", "\t", "é", "\u{a0}", "> ", "```", "\r"],
            fastrand::Rng::with_seed(16),
        );
        for _ in 0..300 {
            let list: String = (0..60).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let items = parse(&list).unwrap_or_default();
            assert!(
                items
                    .iter()
                    .enumerate()
                    .all(|(at, item)| item.parent.is_none_or(|parent| parent < at) && !item.text.is_empty()),
                "{list:?}"
            );
        }
    }
}

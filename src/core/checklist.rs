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
    /// Stands for its first line and those of the items around it.
    pub name: String,
    pub text: String,
    pub is_ticked: bool,
    /// The index of the nearest open item that it is nested in.
    pub parent: Option<usize>,
}

/// The task that an item became in an earlier run.
pub struct Earlier {
    pub name: String,
    pub text: String,
    pub is_done: bool,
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

/// The items, each after the one that it is nested in.
pub fn parse(file: &str) -> Result<Vec<Item>, Error> {
    let markdown = file.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let marker =
        Regex::new(r"^([ \t]*(?:[-*+]|[0-9]+[.)])[ \t]*)(?:\[[ xX]\](?:[ \t]+|(?m:$)))?").expect("it is tested");
    let (mut items, mut open) = (Vec::new(), 0);
    // For each entry: its name, and the nearest open item that is it or holds it.
    let mut known: Vec<(String, Option<usize>)> = Vec::new();
    for entry in entries(&markdown) {
        let (above, parent) = entry.parent.map(|parent| known[parent].clone()).unwrap_or_default();
        let (text, is_ticked) = (entry.text(&markdown, &marker), entry.is_ticked);
        let (name, is_open) =
            (text::sha256(above + text.lines().next().unwrap_or_default()), !is_ticked && !text.is_empty());
        known.push((name.clone(), if is_open { Some(items.len()) } else { parent }));
        items.extend((!text.is_empty()).then_some(Item { name, text, is_ticked, parent }));
        open += usize::from(is_open);
        if open > MOST_ITEMS {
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
    Some(items).filter(|items| !items.is_empty()).ok_or_else(none)
}

/// For each item, the index of the earlier task that it is. One that is done stands only for the very same text.
pub fn recognise(items: &[Item], earlier: &[Earlier]) -> Vec<Option<usize>> {
    let mut left = HashMap::<&str, Vec<usize>>::new();
    earlier.iter().enumerate().for_each(|(at, task)| left.entry(&task.name).or_default().push(at));
    let passes: [fn(&Item, &Earlier) -> bool; 4] = [
        |item, task| item.is_ticked && task.is_done && item.text == task.text,
        |item, task| !item.is_ticked && !task.is_done && item.text == task.text,
        |item, task| !item.is_ticked && item.text == task.text,
        |item, task| !item.is_ticked && !task.is_done,
    ];
    let mut found = vec![None; items.len()];
    for fits in passes {
        for (item, found) in items.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            let Some(namesakes) = left.get_mut(item.name.as_str()) else { continue };
            *found = namesakes.iter().position(|&at| fits(item, &earlier[at])).map(|place| namesakes.remove(place));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(markdown: &str) -> Vec<(String, Option<usize>)> {
        parse(markdown)
            .unwrap()
            .into_iter()
            .filter(|item| !item.is_ticked)
            .map(|item| (item.text, item.parent))
            .collect()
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
            assert_eq!(read(&variant).len(), 3, "{variant:?}");
            assert_eq!(parse(&variant).unwrap()[..3], parse(plain).unwrap(), "{variant:?}");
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
    fn an_edited_list_repeats_nothing_and_loses_nothing() {
        // In each earlier list the first item is done.
        for (before, after, wanted) in [
            (
                "- A\n  - [ ] T\n- B\n  - [ ] T",
                "- B\n  more\n  - [ ] T\n- [x] A\n  - [ ] T",
                &[Some(2), Some(3), Some(0), Some(1)][..],
            ),
            ("- A\n  one\n- A\n  two", "- A\n  two", &[Some(1)]),
            ("- A\n- A", "- A\n- A", &[Some(1), Some(0)]),
            ("- A", "- [ ] A\n- [x] A", &[None, Some(0)]),
            ("- A\n  one", "- A\n  two", &[None]),
        ] {
            let tasks = parse(before).unwrap().into_iter().enumerate();
            let earlier: Vec<Earlier> =
                tasks.map(|(at, Item { name, text, .. })| Earlier { name, text, is_done: at == 0 }).collect();
            assert_eq!(recognise(&parse(after).unwrap(), &earlier), wanted, "{after:?}");
        }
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

//! Every captured screen in `tests/fixtures/screens`, against the rules of its kind. A capture's name
//! says what it shows.

use orca::config::Config;
use orca::kinds;
use orca::kinds::rules::Input;
use orca::kinds::screen::Screen;
use orca::model::{Ending, State};
use std::path::Path;

/// The first entry with a word in the name decides: state, input box, and how the last turn ended.
#[rustfmt::skip]
const MEANINGS: &[(&[&str], State, &str, Option<Ending>)] = &[
    (&["starting"], State::Starting, "any", None),
    (&["permission-denied", "interrupted"], State::Idle, "empty", Some(Ending::Interrupted)),
    (&["dialog", "permission", "approval", "question", "picker", "review", "held-peer", "history-search"], State::Blocked, "any", None),
    (&["shell-mode", "transcript-view"], State::Unknown, "absent", None),
    (&["working-draft"], State::Working, "draft", None),
    (&["working", "queued", "long-tool", "retry"], State::Working, "empty", None),
    (&["usage-limit"], State::Limited, "empty", None),
    (&["draft"], State::Idle, "draft", None),
    (&["api-error", "rate-limit"], State::Idle, "empty", Some(Ending::Error)),
    (&["idle", "after-", "woken", "stop-hook", "vim"], State::Idle, "empty", None),
];

#[test]
fn every_captured_screen_reads_as_its_name_says() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/screens");
    let mut wrong = Vec::new();
    for kind in kinds::all() {
        let rules = Config::default().kind_rules(kind).unwrap();
        let files = std::fs::read_dir(Path::new(folder).join(&kind.name)).unwrap().map(|entry| entry.unwrap().path());
        let captures: Vec<_> =
            files.filter(|path| path.extension().is_some_and(|extension| extension == "ansi")).collect();
        assert!(!captures.is_empty(), "{}", kind.name);
        for path in captures {
            let name = path.file_stem().unwrap().to_str().unwrap();
            let &(_, state, input, ending) =
                MEANINGS.iter().find(|(words, ..)| words.iter().any(|word| name.contains(word))).expect(name);
            let reading = rules.read(&Screen::load(&path).unwrap());
            let found = match reading.input {
                Input::Absent => "absent",
                Input::Empty => "empty",
                Input::Text { .. } => "draft",
            };
            // OpenCode's plugin reports its errors, so its rules do not look for them.
            let ending = ending.filter(|&ending| (&*kind.name, ending) != ("opencode", Ending::Error));
            // Aider has no box while it works.
            let input = if (&*kind.name, state) == ("aider", State::Working) { "absent" } else { input };
            if reading.state != state
                || ![found, "any"].contains(&input)
                || ending.is_some() && reading.ending != ending
            {
                wrong.push(format!("{}/{name}: {reading:?}", kind.name));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

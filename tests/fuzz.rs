//! Seeded fuzzing of what orca parses itself: real samples, mutated. Nothing may panic, and the
//! properties below must hold. `ORCA_ROUNDS` makes the run longer.

use fastrand::Rng;
use orca::config::Config;
use orca::kinds;
use orca::kinds::hook::Event;
use orca::kinds::reset;
use orca::kinds::screen::Screen;
use orca::model::State;
use orca::service::tail::Tail;
use orca::service::unprompted;
use orca::sys::text;

const PIECES: [&str; 24] = [
    "\x1b[",
    "\x1b[2m",
    "\x1b]8;;",
    "\n",
    "\r",
    "\0",
    "界",
    "🙂",
    "\u{301}",
    "─",
    "❯\u{a0}",
    "› ",
    "┃",
    "\"",
    "'",
    "\\",
    "{",
    "]",
    "$(",
    "&&",
    ";",
    "99999999999",
    "pm",
    " ",
];

fn rounds() -> u64 {
    std::env::var("ORCA_ROUNDS").map_or(400, |rounds| rounds.parse().unwrap())
}

fn mutate(rng: &mut Rng, sample: &str) -> String {
    let mut text = sample.to_owned();
    for _ in 0..rng.usize(1..6) {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let end = text.floor_char_boundary(start + rng.choice([0, 1, 4, 200]).unwrap());
        text.replace_range(start..end, &rng.choice(PIECES).unwrap().repeat(rng.choice([0, 1, 1, 300]).unwrap()));
    }
    text
}

#[test]
fn screens() {
    for kind in kinds::all() {
        let (rules, folder) = (
            Config::default().kind_rules(kind).unwrap(),
            format!("{}/tests/fixtures/screens/{}", env!("CARGO_MANIFEST_DIR"), kind.name),
        );
        let mut paths: Vec<_> =
            std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path().with_extension("ansi")).collect();
        paths.sort();
        for seed in 0..rounds() / 2 {
            let mut rng = Rng::with_seed(seed);
            let mut screen = Screen::load(rng.choice(&paths).unwrap()).unwrap();
            screen.ansi = mutate(&mut rng, &screen.ansi);
            for field in [&mut screen.width, &mut screen.height, &mut screen.cursor_x, &mut screen.cursor_y] {
                *field = rng.choice([*field, *field, *field, *field, *field, 0, 1, 41, u16::MAX]).unwrap();
            }
            let reading = rules.read(&screen);
            assert_eq!(
                reading.rule.is_none(),
                reading.state == State::Unknown && reading.rule.as_deref() != Some("shell-mode"),
                "seed {seed}"
            );
            assert!(!screen.ends_with("a line that is on no screen at all"), "seed {seed}");
        }
    }
}

#[test]
fn payloads_configs_and_texts() {
    let payload = r#"{"hook_event_name":"PreToolUse","cwd":"/a","tool_name":"Edit","tool_input":{"file_path":"b","command":"*** Add File: c"},"background_tasks":[{}]}"#;
    let config = "lead = 'a'\n[profiles.a]\ncommand = ['x y']\nscreen.input.prompt = '^> '\n[hosts.b]\nroot = '/'\n";
    for seed in 0..rounds() {
        let mut rng = Rng::with_seed(seed);
        if let Ok(Some(event)) =
            Event::parse(kinds::named("claude").unwrap(), None, mutate(&mut rng, payload).as_bytes())
        {
            assert!(event.edits().len() <= 302 && !event.runs_on("subagent"), "seed {seed}");
        }
        match Config::parse(&mutate(&mut rng, config)) {
            Ok(config) => drop(config.program(&mutate(&mut rng, "a 'b c'"))),
            Err(error) => assert!(error.to_string().starts_with("line "), "seed {seed}"),
        }
        let said = mutate(&mut rng, "resets Jan 31st, 2027 at 11:59 pm (Asia/Tokyo) token=abcdefgh");
        assert!(
            reset::reset_time(&said, 1_800_000_000_000, jiff::tz::TimeZone::UTC)
                .is_none_or(|at| at > 1_799_990_000_000),
            "seed {seed}"
        );
        let (line, max) = (text::line(&said, seed as usize % 50 + 3), seed as usize % 50 + 3);
        assert!(line.len() <= max && !line.contains(char::is_control), "seed {seed}");
        assert!(!Tail::of(0, vec![said]).entries[0].contains('\x1b'), "seed {seed}");
    }
}

/// Whatever passes as the bridge chain, a real shell runs as bridge commands and nothing else.
#[test]
fn the_unprompted_chain() {
    let mut passed = 0;
    for seed in 0..rounds() {
        let line = mutate(
            &mut Rng::with_seed(seed),
            "tmux-bridge send $ORCA_PEER 'some words to be changed about, at length' && tmux-bridge keys t Enter",
        );
        if unprompted::is_chain_to(["$ORCA_PEER".into(), "t".into()].into_iter(), &line) && !line.contains('\0') {
            let script = format!("tmux-bridge() {{ echo $#; }}; PATH=; ORCA_PEER=t; {line}");
            let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert!(
                output.stderr.is_empty() && output.stdout.chunks(2).all(|said| said == b"3\n"),
                "seed {seed}: {line}"
            );
            passed += 1;
        }
    }
    assert!(passed > 0);
}

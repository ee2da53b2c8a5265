//! The agent that `orca demo` runs: a fixed script behind a real input box, with real hooks and no model.

use crate::sys::{process, text};
use anyhow::Result;
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::{cursor, terminal};
use serde_json::{Value, json};
use std::io::Write;
use std::process::Command;
use std::time::Duration;

/// The repository that it works on. Its check runs every `test_*.sh`.
pub const PROJECT: [(&str, &str); 3] = [
    ("README.md", "# words\n\nShell functions for text.\n"),
    (
        "check.sh",
        "for test in test_*.sh; do\n  [ ! -e \"$test\" ] || sh \"$test\" || { echo \"$test failed\"; exit 1; }\ndone\n",
    ),
    (
        "TODO.md",
        "# Tonight\n\n- [x] Start the project\n- [ ] Add greet, which says hello\n  - [ ] Describe greeting in the README\n\
         - [ ] Add shout, which writes in capitals\n- [ ] Add count, which counts words\n",
    ),
];

/// What it does with mail that has `cue` in it.
struct Part {
    cue: &'static str,
    files: &'static [(&'static str, &'static str)],
    report: &'static str,
}

const PARTS: [Part; 5] = [
    Part {
        cue: "test_shout.sh failed",
        files: &[("shout.sh", "shout() { echo \"$1\" | tr a-z A-Z; }\n")],
        report: "Added shout, with a test. It stopped at Y at first, and now covers Z.",
    },
    Part {
        cue: "Describe greeting",
        files: &[("README.md", "# words\n\nShell functions for text.\n\n`greet NAME` says hello.\n")],
        report: "The README now describes greet.",
    },
    Part {
        cue: "Add greet",
        files: &[
            ("greet.sh", "greet() { echo \"hello, $1\"; }\n"),
            ("test_greet.sh", ". ./greet.sh\n[ \"$(greet you)\" = 'hello, you' ]\n"),
        ],
        report: "Added greet, with a test.",
    },
    Part {
        cue: "Add shout",
        files: &[
            ("shout.sh", "shout() { echo \"$1\" | tr a-y A-Y; }\n"),
            ("test_shout.sh", ". ./shout.sh\n[ \"$(shout quiz)\" = QUIZ ]\n"),
        ],
        report: "Added shout. All tests pass.",
    },
    Part {
        cue: "Add count",
        files: &[
            ("count.sh", "count() { set -- $1; echo $#; }\n"),
            ("test_count.sh", ". ./count.sh\n[ \"$(count 'a b c')\" = 3 ]\n"),
        ],
        report: "Added count, with a test.",
    },
];

struct Agent {
    lines: Vec<String>,
    draft: String,
}

pub fn run(first_prompt: Option<String>) -> Result<()> {
    let mut agent = Agent { lines: vec!["Scripted demo agent: no model, no API key.".into()], draft: String::new() };
    terminal::enable_raw_mode()?;
    crossterm::execute!(std::io::stdout(), terminal::EnterAlternateScreen, event::EnableBracketedPaste)?;
    first_prompt.iter().try_for_each(|prompt| agent.turn(prompt))?;
    loop {
        agent.draw("ready")?;
        match event::read()? {
            Event::Paste(text) => agent.draft += &text,
            Event::Key(key) => match key.code {
                KeyCode::Char('c' | 'd') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
                KeyCode::Char(c) => agent.draft.push(c),
                KeyCode::Backspace => drop(agent.draft.pop()),
                KeyCode::Enter if !agent.draft.is_empty() => {
                    let prompt = std::mem::take(&mut agent.draft);
                    agent.turn(&prompt)?;
                }
                _ => {}
            },
            _ => {}
        }
    }
}

fn orca(args: &[&str], input: &Value) -> Result<String> {
    let output =
        process::run(Command::new(process::orca()?).args(args), input.to_string().as_bytes(), Duration::from_secs(60))?;
    Ok(process::checked("orca", output).unwrap_or_else(|error| error.to_string()))
}

impl Agent {
    fn turn(&mut self, prompt: &str) -> Result<()> {
        let turn = text::token(8);
        let hook =
            |name| orca(&["hook", super::DEMO], &json!({"hook_event_name": name, "turn_id": turn, "prompt": prompt}));
        self.show(&format!("\n» {prompt}"))?;
        let answer: Value = serde_json::from_str(&hook("prompt")?).unwrap_or_default();
        let mail = answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default();
        self.show(answer["systemMessage"].as_str().unwrap_or_default())?;
        self.work(mail)?;
        hook("stop").map(drop)
    }

    fn work(&mut self, mail: &str) -> Result<()> {
        let Some(part) = PARTS.iter().find(|part| mail.contains(part.cue)) else { return Ok(()) };
        std::thread::sleep(Duration::from_millis(1500));
        for (file, content) in part.files {
            self.show(&format!("writing {file}"))?;
            std::fs::write(file, content)?;
        }
        self.run(&["done", part.report])
    }

    fn run(&mut self, args: &[&str]) -> Result<()> {
        self.show(&format!("$ orca {}", shlex::try_join(args.iter().copied())?))?;
        self.show(&orca(args, &Value::Null)?)
    }

    fn show(&mut self, text: &str) -> Result<()> {
        self.lines.extend(text::printable(text).lines().map(String::from));
        self.draw("working")
    }

    fn draw(&self, status: &str) -> Result<()> {
        let (width, height) = terminal::size()?;
        let wrap = |line: &String| {
            let chars: Vec<char> = line.chars().chain([' ']).collect();
            chars.chunks(width.max(1).into()).map(String::from_iter).collect::<Vec<_>>()
        };
        let (rule, draft) = ("─".repeat(width.into()), wrap(&format!("> {}", text::printable(&self.draft))));
        let mut rows: Vec<String> = self
            .lines
            .iter()
            .flat_map(wrap)
            .chain([rule.clone()])
            .chain(draft.clone())
            .chain([rule, status.into()])
            .collect();
        rows.drain(..rows.len().saturating_sub(height.into()));
        let cursor = cursor::MoveTo(
            draft.last().map_or(0, |row| row.chars().count() as u16 - 1),
            (rows.len() as u16).saturating_sub(3),
        );
        let mut stdout = std::io::stdout();
        write!(
            stdout,
            "{}{}{}{cursor}",
            cursor::MoveTo(0, 0),
            terminal::Clear(terminal::ClearType::All),
            rows.join("\r\n")
        )?;
        Ok(stdout.flush()?)
    }
}

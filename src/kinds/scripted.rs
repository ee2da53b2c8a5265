//! The agent that `orca demo` runs: a fixed script behind a real input box, with real hooks and no model.

use super::hook::Moment;
use super::{Fate, Kind, Log, Plan};
use crate::sys::{self, process, text};
use anyhow::Result;
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::{cursor, terminal};
use serde_json::{Value, json};
use std::io::Write;
use std::process::Command;
use std::time::Duration;

pub static KIND: Kind = Kind {
    name: "scripted",
    package: "orca",
    tested: env!("CARGO_PKG_VERSION"),
    rules: include_str!("scripted.toml"),
    marker: "ORCA_SCRIPTED",
    session_vars: &[],
    skill_dirs: &[".agents/skills"],
    project_settings: &[],
    events: &[("prompt", Moment::Prompt), ("stop", Moment::Stop)],
    installs: None,
    launch: |launch| {
        Ok(Plan {
            args: ["scripted", "--"].into_iter().chain(launch.prompt).map(String::from).collect(),
            ..Plan::default()
        })
    },
    resumes_anywhere: true,
    hook_allows: false,
    notices_at: Moment::BeforeTool,
    forgot: None,
    log: Log::None,
    fate: |_, _| Fate::Lost,
};

struct Agent {
    lines: Vec<String>,
    draft: String,
    reports: usize,
}

pub fn run(first_prompt: Option<String>) -> Result<()> {
    let mut agent =
        Agent { lines: vec!["Scripted demo agent: no model, no API key.".into()], draft: String::new(), reports: 0 };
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
            |name| orca(&["hook", KIND.name], &json!({"hook_event_name": name, "turn_id": turn, "prompt": prompt}));
        self.show(&format!("\n» {prompt}"))?;
        let answer: Value = serde_json::from_str(&hook("prompt")?).unwrap_or_default();
        let mail = answer["systemMessage"].as_str().unwrap_or_default();
        self.show(mail)?;
        if sys::env("ORCA_ROLE").as_deref() == Some("lead") { self.lead(mail) } else { self.work(mail) }?;
        hook("stop").map(drop)
    }

    fn lead(&mut self, mail: &str) -> Result<()> {
        if mail.is_empty() {
            self.run(&["task", "add", "--to", "worker-1", "Write the parser"])?;
            let first =
                self.lines.last().and_then(|receipt| receipt.split_whitespace().nth(1)).unwrap_or_default().to_owned();
            self.run(&["task", "add", "--to", "worker-2", "Write the docs"])?;
            self.run(&["task", "add", "--to", "worker-2", "--after", &first, "Test the parser"])?;
        }
        for line in mail.lines().filter(|line| line.contains(" question from ")) {
            self.run(&["reply", line.trim_start_matches('#').split(' ').next().unwrap_or_default(), "Markdown"])?;
        }
        self.reports += mail.matches(" done, report from ").count();
        if self.reports >= 3 {
            self.reports = 0;
            self.run(&["send", "human", "All three tasks are done."])?;
        }
        Ok(())
    }

    fn work(&mut self, mail: &str) -> Result<()> {
        std::thread::sleep(Duration::from_millis(1500));
        match mail {
            _ if mail.contains("Write the docs") => self.run(&["ask", "lead", "Markdown or HTML?"]),
            _ if mail.contains("Markdown") => self.run(&["done", "Docs written in Markdown."]),
            _ if mail.contains("Test the parser") => self.run(&["done", "Parser tested."]),
            _ if mail.contains(" task ") => self.run(&["done", "Parser written."]),
            _ => Ok(()),
        }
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

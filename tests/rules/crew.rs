//! A team on a real store, with a made-up clock, and agents that end each turn at once unless they are held.

use crate::program::Program;
use orca::core::session::{Act, Input};
use orca::kinds::{self, hook::Event};
use orca::model::{Actor, Agent, AgentName, Delivery, Id, MessageId, Role, Span, TaskId, Timestamp};
use orca::service::delivery::{hooks, step};
use orca::service::folder::Folder;
use orca::service::home::{Home, Info};
use orca::service::mail::reading::{Inbox, Shown};
use orca::service::mail::{Receipt, frame::RING, questions};
use orca::service::request::{Edit, NewTask, Query, Question, Request};
use orca::service::tasks::{self, TaskRow, supervise};
use orca::service::{self, Clock, Team, needs, sessions};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::Write;

const TICK: Span = Span::millis(250);
const TICKS_A_SECOND: u32 = 4;
/// Longer than any wait that orca puts before a notice.
const A_WHILE: u32 = 15;

struct Member {
    program: Program,
    /// What its hook added to each prompt.
    turns: Vec<String>,
    is_held: bool,
}

pub struct Crew {
    pub team: Team,
    members: BTreeMap<&'static str, Member>,
    dir: tempfile::TempDir,
}

fn named(name: &str) -> AgentName {
    name.parse().unwrap()
}

fn actor(name: &str) -> Actor {
    if name == "human" { Actor::Person } else { Actor::Agent(named(name)) }
}

pub fn mail(to: &str, body: &str) -> Edit {
    Edit::Send { to: to.parse().unwrap(), body: body.into(), priority: 0, fyi: false, question: None, html: None }
}

pub fn question(to: &str, body: &str, options: &[&str], default: Option<&str>) -> Edit {
    let question = Question {
        options: options.iter().map(|&option| option.into()).collect(),
        default: default.map(Into::into),
        deadline: None,
    };
    Edit::Send {
        to: to.parse().unwrap(),
        body: body.into(),
        priority: 0,
        fyi: false,
        question: Some(question),
        html: None,
    }
}

pub fn done(report: &str) -> Edit {
    Edit::Done { report: report.into(), failed: false, subject: None }
}

pub fn reply(to: MessageId, body: &str) -> Edit {
    Edit::Reply { to, body: body.into() }
}

pub fn approve(id: impl Into<Id>, yes: bool) -> Edit {
    Edit::Approve { id: id.into(), yes }
}

pub fn task_for(worker: &str, text: &str) -> NewTask {
    NewTask { text: text.into(), to: Some(worker.into()), ..NewTask::default() }
}

pub fn gated(text: &str) -> NewTask {
    NewTask { text: text.into(), gate: true, ..NewTask::default() }
}

impl Crew {
    /// A lead, and these workers.
    pub fn with(workers: &[&'static str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let info = Info { urgent: 5, root: root.clone(), checkout: root.clone(), ..Info::default() };
        let team = Team::open(Home::create_in(&root, "shop".parse().unwrap(), info).unwrap()).unwrap();
        let mut crew = Self {
            team: Team { clock: Clock::Fixed(Timestamp(1_800_000_000_000)), ..team },
            members: BTreeMap::new(),
            dir,
        };
        for (&name, number) in ["lead"].iter().chain(workers).zip(0..) {
            let (role, lead) = if number == 0 { (Role::Lead, None) } else { (Role::Worker, Some(named("lead"))) };
            let agent = Agent { lead, number, ..Agent::new(named(name), role, "claude", &root) };
            Folder::of(&crew.team.home, &agent.name).make(&agent).unwrap();
            let launching = Input::Launching { delivery: Delivery::Hooks, resumes: None, has_prompt: false };
            crew.team
                .write(|cx| cx.tx.put_agent(&agent).and_then(|()| sessions::tell(cx, &agent.name, launching)))
                .unwrap();
            crew.members.insert(name, Member { program: Program::new("claude", true), turns: vec![], is_held: false });
        }
        crew.pass(1);
        crew
    }

    fn member(&mut self, name: &str) -> &mut Member {
        self.members.get_mut(name).unwrap()
    }

    pub fn ask<T: DeserializeOwned>(&self, by: &str, request: impl Into<Request>) -> T {
        serde_json::from_value(service::handle(&self.team, &actor(by), &request.into()).unwrap()).unwrap()
    }

    pub fn tell(&self, by: &str, edit: Edit) {
        self.ask::<Value>(by, edit);
    }

    pub fn refusal(&self, by: &str, edit: Edit) -> String {
        service::handle(&self.team, &actor(by), &edit.into()).unwrap_err().to_string()
    }

    pub fn send(&self, by: &str, edit: Edit) -> MessageId {
        self.ask::<Vec<Receipt>>(by, edit)[0].id
    }

    pub fn give(&self, by: &str, task: NewTask) -> TaskId {
        self.ask::<TaskRow>(by, Edit::AddTask(task)).id
    }

    pub fn task(&self, id: TaskId) -> TaskRow {
        self.ask("human", Query::Task { id })
    }

    pub fn receipt(&self, id: MessageId) -> Receipt {
        let Shown::Mail { mail, .. } = self.ask("human", Query::Show { id: id.into() }) else {
            panic!("{id} is no mail")
        };
        mail.receipt
    }

    pub fn inbox(&self, of: &str) -> Inbox {
        let inbox: Inbox = self.ask(of, Edit::OpenInbox { with_read: true, with_surroundings: true });
        self.tell(of, Edit::CloseInbox { ticket: inbox.ticket.clone(), was_shown: true });
        inbox
    }

    pub fn needs(&self) -> Vec<String> {
        needs::rows(&self.team.view()).unwrap().into_iter().map(|need| need.text).collect()
    }

    pub fn heard(&self, name: &str) -> String {
        self.members[name].turns.join("\n")
    }

    pub fn turns(&self, name: &str) -> usize {
        self.members[name].turns.len()
    }

    pub fn show_dialog(&mut self, name: &str) {
        self.member(name).program.dialog = true;
    }

    pub fn kill(&mut self, name: &str) {
        self.member(name).program.kill();
        self.team.write(|cx| supervise::died(cx, &named(name), "was killed", "")).unwrap();
    }

    pub fn close(&mut self, name: &str) {
        self.team.write(|cx| sessions::tell(cx, &named(name), Input::Closed)).unwrap();
        self.kill(name);
    }

    /// Gives what the hook answers.
    fn hook(&mut self, name: &str, event: &str, mut payload: Value) -> String {
        payload["hook_event_name"] = event.into();
        payload["session_id"] = name.into();
        payload["turn_id"] = json!(self.members[name].program.turn.map(|turn| turn.to_string()));
        payload["transcript_path"] = json!(self.dir.path().join(name));
        let (kind, mut context) = (kinds::named("claude").unwrap(), String::new());
        let event = Event::parse(kind, None, payload.to_string().as_bytes()).unwrap().unwrap();
        let keep = |answer: hooks::Answer| {
            context = answer.context;
            Ok(())
        };
        hooks::serve(&self.team, &named(name), kind, &event, keep).unwrap();
        let mut transcript =
            std::fs::File::options().create(true).append(true).open(self.dir.path().join(name)).unwrap();
        let answer = json!({"uuid": "answer", "parentUuid": "with", "type": "assistant"});
        writeln!(transcript, "{}\n{answer}", json!({"uuid": "with", "type": "attachment", "text": context})).unwrap();
        context
    }

    /// The person submits these words. Gives what came along with them.
    pub fn prompt(&mut self, name: &str, words: &str) -> String {
        self.member(name).program.turn = u32::try_from(self.turns(name)).ok();
        let context = self.hook(name, "UserPromptSubmit", json!({"prompt": words}));
        self.member(name).turns.push(context.clone());
        context
    }

    pub fn use_tool(&mut self, name: &str) {
        self.hook(name, "PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": "make"}}));
    }

    fn attend(&mut self, name: &str) {
        if self.members[name].program.turn.is_some() && !self.members[name].is_held {
            self.hook(name, "Stop", json!({"last_assistant_message": "LAST WORDS"}));
            self.member(name).program.turn = None;
        }
        let look = self.member(name).program.look(RING);
        let planned = self.team.write(|cx| step::step(cx, &named(name), look, None, None)).unwrap();
        match planned.map(|planned| planned.act) {
            None => {}
            Some(Act::Paste) => self.member(name).program.input = RING.into(),
            Some(Act::Erase) => self.member(name).program.input.clear(),
            Some(Act::Enter | Act::Signal) => {
                let line = std::mem::take(&mut self.member(name).program.input);
                self.prompt(name, &line);
            }
        }
    }

    fn tick(&mut self) {
        self.team.clock = Clock::Fixed(self.team.view().now + TICK);
        self.team.write(tasks::advance).unwrap();
        questions::keep_time(&self.team).unwrap();
        let living: Vec<&str> =
            self.members.iter().filter(|(_, one)| !one.program.dead).map(|(name, _)| *name).collect();
        living.into_iter().for_each(|name| self.attend(name));
    }

    pub fn pass(&mut self, seconds: u32) {
        (0..seconds * TICKS_A_SECOND).for_each(|_| self.tick());
    }

    /// Lets all happen that is going to.
    pub fn settle(&mut self) {
        self.pass(A_WHILE);
    }

    pub fn skip(&mut self, span: Span) {
        self.team.clock = Clock::Fixed(self.team.view().now + span);
        self.settle();
    }

    /// Waits for its next turn, and keeps that open. False if none comes.
    pub fn hold_next_turn(&mut self, name: &str) -> bool {
        let before = self.turns(name);
        let has_begun = (0..A_WHILE * TICKS_A_SECOND).any(|_| {
            self.tick();
            self.turns(name) > before
        });
        self.member(name).is_held = has_begun;
        has_begun
    }

    pub fn release(&mut self, name: &str) {
        self.member(name).is_held = false;
    }

    /// It does this in its next turn, and nothing else.
    pub fn in_next_turn(&mut self, name: &str, edit: Edit) -> Value {
        assert!(self.hold_next_turn(name), "{name} was not woken");
        self.release(name);
        self.ask(name, edit)
    }
}

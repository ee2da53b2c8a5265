//! A seeded simulation of the rules for delivery, tasks, limits and consent, on real stores with a made-up clock
//! and made-up agents. There are two teams, and the last agent has no hooks. The promises are checked after
//! every step. `ORCA_ROUNDS` makes the run longer, and `ORCA_SEED` starts it elsewhere.

mod program;

use fastrand::Rng;
use orca::core::session::{Act, Input};
use orca::kinds::{self, hook::Event};
use orca::model::{
    Actor, Address, Agent, AgentName, Delivery, Message, MessageId, Party, Progress, Purpose, Role, Span, Status,
    TaskId, Timestamp,
};
use orca::service::delivery::{hooks, step};
use orca::service::folder::Folder;
use orca::service::home::{Home, Info};
use orca::service::mail::{self, Letter, consent, exchange::Forwarder, frame::RING, questions};
use orca::service::request::NewTask;
use orca::service::tasks::{self, ending, supervise};
use orca::service::{Clock, Team, sessions};
use orca::store::messages::{Body, Pick};
use program::{Program, ids_in, typed};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

/// Each agent's team, name and role.
const AGENTS: [(usize, &str, Role); 5] = [
    (0, "lead", Role::Lead),
    (0, "worker-1", Role::Worker),
    (0, "worker-2", Role::Worker),
    (1, "lead", Role::Lead),
    (0, "ann", Role::Peer),
];
const TEAMS: [&str; 2] = ["shop", "site"];
const LEAD: usize = 0;
const PEER: usize = 4;
/// The body of mail that may arrive only with the person's approval.
const FROM_A_STRANGER: &str = "stranger";

struct World {
    teams: [Team; 2],
    forwarder: Forwarder,
    rng: Rng,
    now: Timestamp,
    turns: u32,
    programs: Vec<Program>,
    /// By sender, recipient and urgency.
    sent: BTreeMap<(Party, usize, bool), Vec<MessageId>>,
    /// Mail whose hand-over a crash interrupted, with its recipient.
    may_repeat: BTreeSet<(usize, MessageId)>,
    /// With the team that it was written in.
    approved: BTreeSet<(usize, MessageId)>,
    dir: tempfile::TempDir,
    trace: Vec<String>,
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.trace.join("\n"));
        }
    }
}

fn name(n: usize) -> AgentName {
    AGENTS[n].1.parse().unwrap()
}

impl World {
    fn new(seed: u64) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let open =
            |team: &str| Team::open(Home::create_in(&dir.path().canonicalize()?, team.parse()?, Info::default())?);
        let mut world = Self {
            teams: TEAMS.map(|team| open(team).unwrap()),
            forwarder: Forwarder::default(),
            rng: Rng::with_seed(seed),
            now: Timestamp(1_800_000_000_000),
            turns: 0,
            programs: vec![],
            sent: BTreeMap::new(),
            may_repeat: BTreeSet::new(),
            approved: BTreeSet::new(),
            dir,
            trace: vec![format!("seed {seed}")],
        };
        world.wait(0);
        for (n, (_, _, role)) in AGENTS.into_iter().enumerate() {
            let kind = world.rng.choice(["claude", "codex"]).unwrap();
            let agent = Agent {
                lead: (role == Role::Worker).then(|| name(LEAD)),
                ..Agent::new(name(n), role, kind, "/".as_ref())
            };
            world.team(n).write(|cx| cx.tx.put_agent(&agent)).unwrap();
            Folder::of(&world.team(n).home, &agent.name).make(&agent).unwrap();
            std::fs::write(world.transcript(n), "").unwrap();
            world.programs.push(Program::new(kind, n != PEER));
            world.launch(n);
        }
        world
    }

    fn team(&self, n: usize) -> &Team {
        &self.teams[AGENTS[n].0]
    }

    fn transcript(&self, n: usize) -> std::path::PathBuf {
        self.dir.path().join(format!("{n}.jsonl"))
    }

    fn wait(&mut self, millis: i64) {
        self.now = self.now + Span::millis(millis);
        self.teams.iter_mut().for_each(|team| team.clock = Clock::Fixed(self.now));
    }

    fn launch(&mut self, n: usize) {
        self.programs[n].dead = false;
        let delivery = if self.programs[n].has_hooks { Delivery::Hooks } else { Delivery::Typed };
        self.team(n)
            .write(|cx| sessions::tell(cx, &name(n), Input::Launching { delivery, resumes: None, has_prompt: false }))
            .unwrap();
    }

    fn log(&self, n: usize, entry: serde_json::Value) {
        writeln!(std::fs::File::options().append(true).open(self.transcript(n)).unwrap(), "{entry}").unwrap();
    }

    /// Runs a hook. With `faults`, it may be killed before its commit or just after it.
    fn hook(&mut self, n: usize, event: &str, prompt: &str, faults: bool) {
        let program = &self.programs[n];
        let (kind, turn) = (kinds::named(program.kind).unwrap(), program.turn.map(|turn| turn.to_string()));
        let payload = json!({"hook_event_name": event, "turn_id": turn, "prompt": prompt, "session_id": "s", "transcript_path": self.transcript(n)});
        let Some(parsed) =
            Event::parse(kind, None, payload.to_string().as_bytes()).unwrap().filter(|_| program.has_hooks)
        else {
            return;
        };
        // Until orca has seen a transcript keep something, it takes a repeated ring on trust.
        let is_noticed = !program.conversation.is_empty()
            && self.team(n).store.ids(&name(n), Status::Delivered, Pick::Oldest(1)).unwrap().len() == 1;
        let (fault, mut context) = (if faults { self.rng.u8(..25) } else { 9 }, String::new());
        let done = hooks::serve(self.team(n), &name(n), kind, &parsed, |answer| {
            context = answer.context;
            if fault == 0 { anyhow::bail!("killed") } else { Ok(()) }
        });
        self.trace
            .push(format!("{n}: {event} of turn {turn:?}, fault {fault}, gave {:?}", Vec::from_iter(ids_in(&context))));
        assert!(done.is_ok() || fault == 0, "{done:?}");
        if fault == 1 && is_noticed {
            // What overtakes a lost offer is within the promise's exception too.
            self.may_repeat.extend(ids_in(&context).map(|id| (n, id)));
        } else if done.is_ok() && !context.is_empty() {
            self.log(n, json!({"uuid": format!("offer-{}", self.now), "type": "attachment", "text": context}));
            self.programs[n].unanswered.push((context, event == "UserPromptSubmit"));
        }
    }

    fn submit(&mut self, n: usize, faults: bool) {
        self.turns += 1;
        let program = &mut self.programs[n];
        let prompt = std::mem::take(&mut program.input);
        (program.turn, program.limit) = (Some(self.turns), None);
        if !program.has_hooks {
            program.conversation.extend(ids_in(&prompt));
            // The person has sent it along with words of their own, which orca cannot know.
            self.may_repeat.extend(ids_in(&prompt).filter(|&id| typed(id) != prompt).map(|id| (n, id)));
        }
        self.hook(n, "UserPromptSubmit", &prompt, faults);
    }

    /// The model is called, and what was offered is in the conversation for good.
    fn answer(&mut self, n: usize) {
        self.hook(n, "PreModelRequest", "", false);
        for (context, _) in std::mem::take(&mut self.programs[n].unanswered) {
            self.log(n, json!({"uuid": "with", "type": "attachment", "text": context}));
            self.log(n, json!({"uuid": "answer", "parentUuid": "with", "type": "assistant"}));
            self.programs[n].conversation.extend(ids_in(&context));
        }
    }

    fn end_turn(&mut self, n: usize, faults: bool) {
        self.answer(n);
        self.hook(n, "Stop", "", faults);
        self.programs[n].turn = None;
    }

    /// Esc. Claude Code drops what the model has not answered, and says nothing. Codex drops only a prompt's.
    fn interrupt(&mut self, n: usize) {
        let program = &mut self.programs[n];
        program.unanswered.retain(|(_, with_prompt)| program.kind == "codex" && !with_prompt);
        self.hook(n, "Interrupt", "", false);
        self.programs[n].turn = None;
    }

    /// With `faults`, the courier may die between noting an act and carrying it out.
    fn courier(&mut self, n: usize, faults: bool) {
        let crash = faults && self.rng.u8(..40) == 0;
        let (team, program) = (&self.teams[AGENTS[n].0], &mut self.programs[n]);
        if program.dead {
            return;
        }
        let typing = step::next_to_type(&team.view(), &name(n), &team.store.session(&name(n)).unwrap()).unwrap();
        let line = typing.as_ref().map_or(RING.into(), |message| typed(message.id));
        let planned = team.write(|cx| step::step(cx, &name(n), program.look(&line), typing.as_ref(), None)).unwrap();
        if crash {
            return team.write(|cx| sessions::tell(cx, &name(n), Input::CourierRestarted)).unwrap();
        }
        let Some(act) = planned.map(|planned| planned.act) else { return };
        self.trace.push(format!("{n}: {act:?} of {line}"));
        assert!(!program.dialog, "promise 2: {act:?} at a dialog");
        assert_eq!(program.input, if act == Act::Paste { "" } else { &line }, "promise 2: {act:?}");
        match act {
            Act::Paste => program.input = line,
            Act::Erase => program.input.clear(),
            Act::Enter | Act::Signal => {
                assert!(program.turn.is_none(), "rung in mid-turn");
                assert!(program.limit.is_none_or(|until| until <= self.now), "rung at a usage limit");
                self.submit(n, faults);
            }
        }
    }

    fn send(&mut self, to: usize) {
        let (from, by_person) = (self.rng.usize(..AGENTS.len()), self.rng.u8(..3) == 0);
        let (actor, from) =
            if by_person || from == to { (Actor::Person, to) } else { (Actor::Agent(name(from)), from) };
        let is_stranger = from != to && (from > 2 || to > 2);
        let body = if is_stranger {
            FROM_A_STRANGER.into()
        } else {
            "x".repeat(self.rng.choice([1, 1, 1, 4000, 9000]).unwrap())
        };
        let letter = Letter { urgent: self.rng.u8(..5) == 0, ..Letter::new(&actor, &body) };
        let (team, agent) = (TEAMS[AGENTS[to].0], AGENTS[to].1);
        let sent = self
            .team(from)
            .write(|cx| mail::send(cx, &actor, &Address::InTeam(team.into(), agent.into()), &letter))
            .unwrap();
        if !is_stranger {
            self.sent.entry((letter.from, to, letter.urgent)).or_default().push(sent[0].id);
        }
    }

    fn rule_on_held_mail(&mut self, n: usize) {
        let open = self.team(n).store.open_messages().unwrap();
        let Some(held) = open.iter().find(|mail| mail.status == Status::Held) else { return };
        let yes = self.rng.u8(..4) > 0;
        assert!(self.team(n).write(|cx| consent::approve(cx, &Actor::Agent(name(n)), held.id.into(), yes)).is_err());
        self.team(n).write(|cx| consent::approve(cx, &Actor::Person, held.id.into(), yes)).unwrap();
        self.approved.extend(yes.then_some((AGENTS[n].0, held.id)));
    }

    fn work_on_tasks(&mut self, n: usize) {
        let (team, lead) = (&self.teams[0], Actor::Agent(name(LEAD)));
        let id = self.rng.choice(team.store.recent_tasks(5).unwrap()).map(|task| task.id);
        let (after, id, failed) = (id.filter(|_| self.rng.bool()), id.unwrap_or(TaskId(0)), self.rng.u8(..4) == 0);
        match self.rng.u8(..8) {
            0 => drop(team.write(|cx| ending::cancel(cx, &lead, id))),
            1 => drop(team.write(|cx| ending::retry(cx, &lead, id, None))),
            2 | 3 => drop(
                team.write(|cx| {
                    tasks::give(
                        cx,
                        &lead,
                        &NewTask { text: "work".into(), after: Vec::from_iter(after), ..NewTask::default() },
                    )
                })
                .unwrap(),
            ),
            _ if AGENTS[n].2 == Role::Worker && self.programs[n].turn.is_some() => {
                self.answer(n);
                let mail = self.teams[0].store.running_task(&name(n)).unwrap().and_then(|task| task.mail());
                let reported = self.teams[0]
                    .write(|cx| ending::done(cx, &Actor::Agent(name(n)), "report", failed, Default::default()))
                    .unwrap();
                if let ending::Reported::Settled(task) = reported {
                    assert_eq!(task.state, if failed { Progress::Failed } else { Progress::Done });
                    let was_given = mail.is_some_and(|mail| {
                        self.programs[n].conversation.contains(&mail) || self.may_repeat.contains(&(n, mail))
                    });
                    assert!(was_given, "settled a task that it was never given");
                }
            }
            _ => {}
        }
    }

    fn keep_house(&mut self) {
        for team in &self.teams {
            team.write(tasks::advance).unwrap();
            questions::keep_time(team).unwrap();
            self.forwarder.run(team).unwrap();
        }
    }

    fn step(&mut self) {
        let (n, roll, wait) = (
            self.rng.usize(..AGENTS.len()),
            self.rng.u8(..100),
            self.rng.choice([1, 1, 20, 20, 300, 1500, 12_000]).unwrap(),
        );
        self.wait(wait);
        let program = &mut self.programs[n];
        let (resting, running) = (program.turn.is_none(), program.turn.is_some() && !program.dialog);
        match roll {
            0..10 => self.send(n),
            10..13 => self.rule_on_held_mail(n),
            13..20 => self.work_on_tasks(n),
            20..58 => self.courier(n, true),
            58 => {
                let jump = self.rng.choice([-3_600_000, -2000, 3_600_000]).unwrap();
                self.wait(jump);
                // A limit ends by the provider's clock, which does not jump back.
                self.programs.iter_mut().for_each(|program| _ = program.limit.take_if(|_| jump < 0));
            }
            _ if program.dead => self.launch(n),
            59 => {
                program.kill();
                let store = &self.teams[AGENTS[n].0].store;
                let in_flight = store.ids(&name(n), Status::Offered, Pick::Oldest(1000)).unwrap();
                self.may_repeat
                    .extend(in_flight.into_iter().chain(store.session(&name(n)).unwrap().typing()).map(|id| (n, id)));
                self.team(n).write(|cx| supervise::died(cx, &name(n), "was killed", "")).unwrap();
            }
            60..63 if !program.dialog && (program.has_hooks || program.input.is_empty()) => program.input += "words",
            63..68 if resting && !program.dialog && !program.input.is_empty() => self.submit(n, true),
            68..71 => program.dialog = !program.dialog,
            71..74 if running => self.interrupt(n),
            74..80 if running => {
                self.answer(n);
                self.hook(n, "PreToolUse", "", true);
                self.hook(n, "PostToolUse", "", true);
            }
            80 if running => {
                self.courier(n, false);
                self.end_turn(n, false);
                self.programs[n].limit = Some(self.now + Span::seconds(30));
            }
            81.. if running => self.end_turn(n, true),
            _ => {}
        }
        let state = self.team(n).store.session(&name(n)).unwrap().state();
        self.trace.push(format!("{n}: at {} roll {roll} left {} {state}", self.now, self.programs[n].kind));
        self.keep_house();
    }

    fn check_message(&self, n: usize, message: &Message, at_end: bool) {
        let Message { id, status, .. } = *message;
        let copies = self.programs[n].conversation.iter().filter(|&&got| got == id).count();
        let has_arrived = matches!(status, Status::Delivered | Status::Typed);
        assert!(copies <= 1 || self.may_repeat.contains(&(n, id)), "promise 1: #{id} came twice to {n}");
        assert!(copies > 0 || !has_arrived, "promise 3: #{id} is not in the conversation of {n}");
        let may_wait = !message.wake || status.is_final() || status == Status::Held;
        assert!(!at_end || may_wait, "promise 1: #{id} is stuck: {:?}", self.team(n).store.session(&name(n)));
        let written_in = if message.origin.is_some() { 1 - AGENTS[n].0 } else { AGENTS[n].0 };
        let is_approved = self.approved.contains(&(written_in, message.first_id()));
        assert!(message.body != FROM_A_STRANGER || copies == 0 || is_approved, "#{id} came to {n} without consent");
    }

    fn check(&self, at_end: bool) {
        for (t, team) in self.teams.iter().enumerate() {
            let mut reports = BTreeSet::new();
            for message in team.store.recent_messages(MessageId(0), 100_000, Body::Start).unwrap() {
                match (0..AGENTS.len()).find(|&n| AGENTS[n].0 == t && message.is_for(&(&name(n)).into())) {
                    Some(n) => self.check_message(n, &message, at_end),
                    None if message.is_for(&Party::Person) => {}
                    None => assert!(
                        !at_end || !message.wake || message.status != Status::Queued,
                        "#{} never left {t}",
                        message.id
                    ),
                }
                if let Purpose::Report { task, attempt, .. } = message.purpose {
                    assert!(
                        attempt == 0 || message.from == Party::Orca || reports.insert((task, attempt)),
                        "promise 4: two reports on task {task}"
                    );
                }
            }
            for task in team.store.live_tasks().unwrap().iter().filter(|task| task.is_running()) {
                assert!(
                    task.after.iter().all(|&id| team.store.task(id).unwrap().progress() == Progress::Done),
                    "task {} started early",
                    task.id
                );
            }
        }
        for (&(_, n, _), ids) in &self.sent {
            let got = self.programs[n]
                .conversation
                .iter()
                .filter(|&&id| ids.contains(&id) && !self.may_repeat.contains(&(n, id)));
            assert!(got.is_sorted(), "promise 1: out of order for {n}");
        }
    }

    /// The person clears up and goes to bed. Nothing may stay stuck.
    fn calm_down(&mut self) {
        for n in 0..AGENTS.len() {
            if self.programs[n].dead {
                self.launch(n);
            }
            self.programs[n].dialog = false;
            if self.programs[n].turn.is_some() {
                self.end_turn(n, false);
            }
            self.wait(20_000);
            self.courier(n, false);
            if self.programs[n].turn.is_none() {
                self.programs[n].input += "good night";
                self.submit(n, false);
                self.courier(n, false);
            }
        }
        for n in (0..AGENTS.len()).cycle().take(1000) {
            self.wait(700);
            if self.programs[n].turn.is_some() {
                self.end_turn(n, false);
            }
            self.courier(n, false);
            if n == LEAD {
                self.keep_house();
            }
        }
    }
}

#[test]
fn the_promises_hold_after_every_step() {
    let number = |name, default: u64| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let (first, seeds) = (number("ORCA_SEED", 0), number("ORCA_ROUNDS", 12));
    let mut arrived = [0; AGENTS.len()];
    for seed in first..first + seeds {
        let mut world = World::new(seed);
        for _ in 0..500 {
            world.step();
            world.check(false);
        }
        world.calm_down();
        world.check(true);
        arrived
            .iter_mut()
            .zip(&world.programs)
            .for_each(|(count, program)| *count += program.conversation.len() as u64);
    }
    assert!(arrived.iter().all(|&count| count > 2 * seeds), "only {arrived:?} messages arrived");
}

//! Keeping a backlog moving: what starts next, what gives up its place, and when to stop.

use super::session::Session;
use super::supervision;
use crate::model::{
    Backlog, Clock, Delivery, Halt, Message, Purpose, Span, Stage, Streak, Task, TaskId, TaskState, Timestamp,
};

/// This many failures in a row with one cause halt a run.
pub const FAILURES_THAT_HALT: usize = 3;
/// A program without screen rules shows no end of a turn, so only a long stillness counts as one.
const BLIND_SILENCE: Span = Span::minutes(15);

/// What is going on with a task that has left the backlog and has not ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Doing {
    Working,
    /// Its worker has ended its turn without a report.
    Silent,
    Limited {
        program: String,
        until: Timestamp,
        at_menu: bool,
    },
    /// It waits for another task, or for another agent's answer. Whoever is at work on that has the place.
    Waiting,
    /// Its worker needs the person before it has seen the task. So would the next worker.
    Unstarted,
    /// It waits for the person. `has_deadline`: it goes on without them in time.
    Parked {
        has_deadline: bool,
    },
    HandedIn,
    /// Its result waits for the person, or for its review.
    Held,
}

/// The worker of a running task.
pub struct Worker<'a> {
    pub program: &'a str,
    pub session: &'a Session,
    pub has_waking: bool,
    pub has_seen_task: bool,
}

/// `questions` are those whose askers still wait.
pub fn doing(task: &Task, worker: Option<Worker>, questions: &[Message], live: &[Task], now: Timestamp) -> Doing {
    let (Some(name), Some(Worker { program, session, has_waking, has_seen_task })) = (task.worker(), worker) else {
        return match &task.state {
            TaskState::Verifying { stage: Stage::Reviewing(_), .. } => Doing::Held,
            _ if task.hold.is_some() => Doing::Held,
            TaskState::Verifying { .. } => Doing::HandedIn,
            TaskState::Waiting(_) if !task.is_tended() => Doing::Waiting,
            _ => Doing::Working,
        };
    };
    let question = super::supervision::question_to_person(name, questions);
    let is_telling = session.delivery() != Delivery::Blind
        || now.is_past(session.active_at().max(session.handed_at()), BLIND_SILENCE);
    let is_at_rest = has_seen_task && is_telling && session.has_come_to_rest(has_waking, now);
    match (session.limited_until(), question) {
        // It is being started again.
        _ if !session.is_alive() => Doing::Working,
        (Some((until, at_menu)), _) => Doing::Limited { program: program.into(), until, at_menu },
        (_, Some(asked)) if session.has_stopped(now) => {
            Doing::Parked { has_deadline: matches!(asked.purpose, Purpose::Question { deadline: Some(_), .. }) }
        }
        _ if is_at_rest && supervision::awaits_others(name, questions, live) => Doing::Waiting,
        _ if is_at_rest && task.is_tended() => Doing::Silent,
        _ if is_at_rest => Doing::Waiting,
        _ if supervision::trouble(session, has_waking, now).is_none() => Doing::Working,
        _ if has_seen_task => Doing::Parked { has_deadline: false },
        _ => Doing::Unstarted,
    }
}

impl Doing {
    /// With one place, each item is to start from all that came before it.
    fn takes_a_place(&self, places: usize) -> bool {
        match self {
            Self::Parked { .. } | Self::Waiting | Self::Held => false,
            Self::HandedIn => places == 1,
            _ => true,
        }
    }

    fn goes_on_alone(&self) -> bool {
        !matches!(self, Self::Waiting | Self::Unstarted | Self::Parked { has_deadline: false } | Self::Held)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    Start {
        task: TaskId,
        program: String,
    },
    Remind(TaskId),
    GiveUp(TaskId),
    NoteLimit {
        program: String,
        until: Timestamp,
    },
    /// For another worker, with its work saved.
    PutBack(TaskId),
    /// Time at a usage limit, or waiting for the person, does not count towards a timeout.
    StopClock(TaskId),
    StartClock(TaskId),
    HaltAtBudget,
}

pub struct Situation {
    pub backlog: Backlog,
    pub open: Vec<(Task, Doing)>,
    /// The first of the tasks in the backlog that could start.
    pub ready: Vec<Task>,
    /// All the team's tokens. It matters only if there is a budget, and room for a task.
    pub spent: i64,
    pub now: Timestamp,
}

impl Situation {
    fn is_limited(&self, program: &str) -> bool {
        let shows_limit =
            |(_, doing): &(Task, Doing)| matches!(doing, Doing::Limited { program: own, .. } if own == program);
        self.backlog.limits.get(program).is_some_and(|&until| self.now < until) || self.open.iter().any(shows_limit)
    }

    fn program_for(&self, task: &Task) -> Option<&String> {
        let orders = &self.backlog.orders;
        let reviewers = orders.review.as_slice();
        let able = if task.reviews.is_some() && !reviewers.is_empty() { reviewers } else { &orders.agents };
        able.iter().find(|program| !self.is_limited(program))
    }

    /// The tasks that there is room for. A review is part of an item that has begun, so nothing holds it back.
    pub fn next(&self) -> impl Iterator<Item = &Task> {
        let (places, tended) = (self.backlog.orders.places, self.open.iter().filter(|(task, _)| task.is_tended()));
        let free = places.saturating_sub(self.open.iter().filter(|(_, doing)| doing.takes_a_place(places)).count());
        let room = if self.backlog.halt.is_some() {
            0
        } else {
            free.min((places + self.backlog.orders.most_aside).saturating_sub(tended.count()))
        };
        let (reviews, items): (Vec<&Task>, _) = self.ready.iter().partition(|task| task.reviews.is_some());
        let room = room.saturating_sub(reviews.len());
        reviews.into_iter().chain(items.into_iter().take(room))
    }

    fn tend(&self, task: &Task, doing: &Doing) -> Vec<Move> {
        let (id, is_timed, mut moves) = (task.id, task.clock != Clock::Stopped, Vec::new());
        let Some(tending) = task.tending.filter(|_| task.is_running()) else { return moves };
        match doing {
            Doing::Silent => moves.push(if tending.was_reminded { Move::GiveUp(id) } else { Move::Remind(id) }),
            Doing::Limited { program, until, at_menu } => {
                let is_news = self.backlog.limits.get(program).is_none_or(|known| known < until);
                moves.extend(is_news.then(|| Move::NoteLimit { program: program.clone(), until: *until }));
                let is_better_elsewhere = *at_menu || self.program_for(task).is_some();
                moves.extend(if is_better_elsewhere {
                    Some(Move::PutBack(id))
                } else {
                    is_timed.then_some(Move::StopClock(id))
                });
            }
            Doing::Parked { .. } | Doing::Unstarted => moves.extend(is_timed.then_some(Move::StopClock(id))),
            _ => moves.extend((!is_timed).then_some(Move::StartClock(id))),
        }
        moves
    }

    pub fn moves(&self) -> Vec<Move> {
        let mut moves: Vec<Move> = self.open.iter().flat_map(|(task, doing)| self.tend(task, doing)).collect();
        let is_spent =
            self.backlog.orders.budget.is_some_and(|budget| self.spent - self.backlog.spent_before >= budget);
        for task in self.next() {
            if is_spent && task.reviews.is_none() {
                moves.push(Move::HaltAtBudget);
                break;
            }
            moves.extend(self.program_for(task).map(|program| Move::Start { task: task.id, program: program.clone() }));
        }
        moves
    }

    /// Until when there is work that no agent can do for its usage limit.
    pub fn all_limited_until(&self) -> Option<Timestamp> {
        let limited =
            self.open.iter().filter(|(_, doing)| matches!(doing, Doing::Limited { .. })).map(|(task, _)| task);
        limited.chain(self.next()).find(|task| self.program_for(task).is_none())?;
        self.backlog.limits.values().copied().filter(|&until| self.now < until).min()
    }

    /// Whether nothing can move without the person.
    pub fn is_at_rest(&self) -> bool {
        self.next().next().is_none() && !self.open.iter().any(|(_, doing)| doing.goes_on_alone())
    }
}

/// Notes how a task has ended. `failure` is its report, if it failed in a way that the next one might share.
pub fn note_end(backlog: &mut Backlog, task: TaskId, failure: Option<&str>) {
    let Some(report) = failure else { return backlog.streak = Streak::default() };
    // Names, times and ids differ from one failure to the next.
    let cause = report
        .split_whitespace()
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .take(100)
        .collect::<Vec<_>>()
        .join(" ");
    if backlog.streak.cause != cause {
        backlog.streak = Streak { cause, tasks: vec![] };
    }
    backlog.streak.tasks.push(task);
    if backlog.streak.tasks.len() >= FAILURES_THAT_HALT {
        let (earlier, words) = match backlog.halt.take() {
            Some(Halt::Failures { tasks, words }) => (tasks, words),
            _ => (vec![], crate::sys::text::line(report, 300)),
        };
        let tasks: std::collections::BTreeSet<TaskId> =
            earlier.into_iter().chain(backlog.streak.tasks.iter().copied()).collect();
        backlog.halt = Some(Halt::Failures { tasks: tasks.into_iter().collect(), words });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::session::tests::{Agent, screen, secs};
    use crate::core::session::{Holds, Look};
    use crate::model::{Assignee, Destination, MessageId, Orders, Party, State, Tending};

    fn item(id: i64) -> Task {
        Task { id: TaskId(id), tending: Some(Tending::default()), ..Task::new(Party::Person, Assignee::Anyone) }
    }

    fn running(id: i64) -> Task {
        let state = TaskState::Running { worker: "ann".parse().unwrap(), mail: MessageId(0), since: secs(0) };
        Task { state, clock: Clock::RunsSince(secs(0)), ..item(id) }
    }

    /// Two places, the agents `a` and `b`, and the items 8 and 9 ready.
    fn situation(open: &[Doing]) -> Situation {
        let orders = Orders { places: 2, most_aside: 2, agents: vec!["a".into(), "b".into()], ..Orders::default() };
        let open = open.iter().cloned().zip(1..).map(|(doing, id)| (running(id), doing)).collect();
        Situation {
            backlog: Backlog { orders, ..Backlog::default() },
            open,
            ready: vec![item(8), item(9)],
            spent: 0,
            now: secs(0),
        }
    }

    fn start(task: i64, program: &str) -> Move {
        Move::Start { task: TaskId(task), program: program.into() }
    }

    const PARKED: Doing = Doing::Parked { has_deadline: false };

    #[test]
    fn a_place_goes_to_the_next_item_once_a_task_is_handed_in_or_parked() {
        use Doing::*;
        let stop = |id| Move::StopClock(TaskId(id));
        for (open, wanted, is_at_rest) in [
            (vec![], vec![start(8, "a"), start(9, "a")], false),
            (vec![Working, Working], vec![], false),
            (vec![Working, HandedIn], vec![start(8, "a")], false),
            (vec![PARKED, Working], vec![stop(1), start(8, "a")], false),
            (vec![Unstarted, Unstarted], vec![stop(1), stop(2)], true),
            (vec![Waiting, Working], vec![start(8, "a")], false),
            (vec![Held, Held, Held, Held], vec![], true),
        ] {
            assert_eq!((situation(&open).moves(), situation(&open).is_at_rest()), (wanted, is_at_rest), "{open:?}");
        }
        let mut alone = situation(&[HandedIn]);
        alone.backlog.orders.places = 1;
        assert_eq!(alone.moves(), []);
    }

    #[test]
    fn a_silent_worker_is_reminded_once() {
        let mut silent = situation(&[Doing::Silent, Doing::Silent]);
        silent.open[1].0.tending = Some(Tending { was_reminded: true, ..Tending::default() });
        assert_eq!(silent.moves(), [Move::Remind(TaskId(1)), Move::GiveUp(TaskId(2))]);
    }

    #[test]
    fn work_goes_to_the_next_agent_during_a_limit_and_never_waits_at_a_menu() {
        let limited = |at_menu| situation(&[Doing::Limited { program: "a".into(), until: secs(60), at_menu }]);
        let noted = Move::NoteLimit { program: "a".into(), until: secs(60) };
        assert_eq!(limited(false).moves(), [noted.clone(), Move::PutBack(TaskId(1)), start(8, "b")]);
        for (at_menu, wanted) in [(true, Move::PutBack(TaskId(1))), (false, Move::StopClock(TaskId(1)))] {
            let mut only = limited(at_menu);
            only.backlog.orders.agents.pop();
            assert_eq!(only.moves(), [noted.clone(), wanted]);
        }
        let mut waiting = situation(&[]);
        waiting.backlog.limits.extend([("a".into(), secs(60)), ("b".into(), secs(90))]);
        assert_eq!(
            (waiting.moves(), waiting.is_at_rest(), waiting.all_limited_until()),
            (vec![], false, Some(secs(60)))
        );
        assert_eq!(Situation { now: secs(60), ..waiting }.moves(), [start(8, "a"), start(9, "a")]);
    }

    #[test]
    fn at_the_budget_only_reviews_start() {
        let mut spent = Situation { spent: 150, ..situation(&[]) };
        (spent.backlog.orders.budget, spent.backlog.spent_before) = (Some(100), 50);
        (spent.backlog.orders.review, spent.ready[1].reviews) = (Some("r".into()), Some(TaskId(1)));
        assert_eq!(spent.moves(), [start(9, "r"), Move::HaltAtBudget]);
        (spent.backlog.halt, spent.ready) = (Some(Halt::Budget), vec![item(8)]);
        assert!(spent.moves().is_empty() && spent.is_at_rest());
    }

    #[test]
    fn only_failures_in_a_row_with_one_cause_halt_a_run() {
        let halted = |ends: &[Option<&str>]| {
            let mut backlog = Backlog::default();
            ends.iter().zip(1..).for_each(|(end, id)| note_end(&mut backlog, TaskId(id), *end));
            backlog.halt.map(|halt| if let Halt::Failures { tasks, .. } = halt { tasks.len() } else { 0 })
        };
        let (a, b, other) =
            (Some("worker-1 says: log in (req_a1)"), Some("worker-2 says: log in (req_9f)"), Some("no disk"));
        assert_eq!([halted(&[other, a, b, a]), halted(&[a, b, a, None, a, b, a])], [Some(3), Some(6)]);
        assert_eq!([halted(&[a, b, None, a]), halted(&[a, b, other, a])], [None, None]);
    }

    #[test]
    fn what_a_task_is_doing_follows_from_its_worker() {
        let question = |to: Party| Message {
            purpose: Purpose::Question { options: vec![], default: None, deadline: None },
            ..Message::new("ann".parse().unwrap(), Destination::Party(to), "", secs(0))
        };
        for (state, has_seen_task, asks, wanted) in [
            (State::Working, true, None, Doing::Working),
            (State::Working, true, Some(Party::Person), Doing::Working),
            (State::Idle, true, None, Doing::Silent),
            (State::Idle, false, None, Doing::Working),
            (State::Idle, true, Some(Party::Person), PARKED),
            (State::Idle, true, "bob".parse().ok(), Doing::Waiting),
            (State::Blocked, true, None, PARKED),
            (State::Blocked, false, None, Doing::Unstarted),
            (State::Limited, true, None, Doing::Limited { program: "a".into(), until: secs(60), at_menu: true }),
        ] {
            let mut agent = Agent::idle();
            let holds = if state == State::Idle { Holds::Nothing } else { Holds::NoBox };
            agent.step(Look { resets_at: Some(secs(60)), ..screen(state, holds) }, false, secs(0));
            let worker = Worker { program: "a", session: &agent.0, has_waking: false, has_seen_task };
            assert_eq!(
                doing(&running(1), Some(worker), &Vec::from_iter(asks.map(question)), &[], secs(20)),
                wanted,
                "{state}"
            );
        }
    }
}

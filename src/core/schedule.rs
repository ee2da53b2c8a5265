//! Which waiting task starts on which worker, and why the others wait.

use crate::model::{AgentName, Assignee, Blocker, Gate, Party, Progress, Role, State, Task, TaskId, TaskState};
use std::collections::{BTreeMap, BTreeSet};

/// An agent, as far as it matters here.
pub struct Candidate {
    pub name: AgentName,
    pub role: Role,
    pub lead: Option<AgentName>,
    pub state: State,
    pub has_worktree: bool,
}

impl Candidate {
    /// Whether it takes the tasks that `giver` leaves for anyone.
    fn works_for(&self, giver: &Party) -> bool {
        let is_theirs = *giver == Party::Person || self.lead.as_ref().is_some_and(|lead| giver.is(lead));
        self.state != State::Exited && self.role == Role::Worker && is_theirs
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    Wait(Blocker),
    /// Its worker's worktree is brought up to date first.
    Prepare(AgentName),
    Start(AgentName),
}

/// What changes for the `live` tasks, oldest first. `earlier` has the progress of each task that one comes after.
pub fn plan(live: &[Task], earlier: &BTreeMap<TaskId, Progress>, agents: &[Candidate]) -> Vec<(TaskId, Move)> {
    let is_waiting = |task: &&Task| matches!(task.state, TaskState::Waiting(_));
    let mut busy: BTreeSet<&AgentName> =
        live.iter().filter(|task| !is_waiting(task)).filter_map(Task::worker).collect();
    let mut moves = Vec::new();
    for task in live.iter().filter(is_waiting) {
        match obstacle(task, earlier).map_or_else(|| choose(task, agents, &busy), Err) {
            Err(blocker) if task.state == TaskState::Waiting(blocker.clone()) => {}
            Err(blocker) => moves.push((task.id, Move::Wait(blocker))),
            Ok(worker) => {
                busy.insert(&worker.name);
                let next = if worker.has_worktree && !task.skips_sync { Move::Prepare } else { Move::Start };
                moves.push((task.id, next(worker.name.clone())));
            }
        }
    }
    moves
}

fn obstacle(task: &Task, earlier: &BTreeMap<TaskId, Progress>) -> Option<Blocker> {
    if let Assignee::ToBeStarted { worker, approved } = &task.assignee {
        return Some(if *approved { Blocker::WorkerStarting } else { Blocker::StartNeedsApproval(worker.consent()) });
    }
    let unfinished =
        task.after.iter().filter_map(|id| Some((*id, *earlier.get(id)?))).find(|(_, state)| *state != Progress::Done);
    unfinished.map(|(id, state)| Blocker::After(id, state)).or((task.gate == Gate::Closed).then_some(Blocker::Gate))
}

fn choose<'a>(task: &Task, agents: &'a [Candidate], busy: &BTreeSet<&AgentName>) -> Result<&'a Candidate, Blocker> {
    let mut free = agents.iter().filter(|agent| !busy.contains(&agent.name));
    if let Assignee::Worker(name) = &task.assignee {
        return free.find(|agent| agent.name == *name).ok_or_else(|| Blocker::WorkerBusy(name.clone()));
    }
    let is_ready =
        |agent: &&Candidate| agent.works_for(&task.giver) && matches!(agent.state, State::Starting | State::Idle);
    let has_workers = || agents.iter().any(|agent| agent.works_for(&task.giver));
    free.find(is_ready).ok_or_else(|| if has_workers() { Blocker::NoFreeWorker } else { Blocker::NoWorker })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{MessageId, NewWorker, Timestamp};

    fn name(text: &str) -> AgentName {
        text.parse().unwrap()
    }

    fn worker(called: &str, state: State) -> Candidate {
        Candidate { name: name(called), role: Role::Worker, lead: Some(name("lead")), state, has_worktree: false }
    }

    fn task(id: i64, assignee: Assignee) -> Task {
        Task { id: TaskId(id), ..Task::new(Party::Agent(name("lead")), assignee) }
    }

    fn moves(live: &[Task], agents: &[Candidate]) -> Vec<Move> {
        let earlier = BTreeMap::from([(TaskId(8), Progress::Done), (TaskId(9), Progress::Failed)]);
        plan(live, &earlier, agents).into_iter().map(|(_, next)| next).collect()
    }

    #[test]
    fn a_task_waits_for_the_first_thing_in_its_way() {
        let (anyone, idle) = (task(1, Assignee::Anyone), [worker("ann", State::Idle)]);
        let new = |approved| Assignee::ToBeStarted {
            worker: NewWorker { program: Some("x".into()), ..NewWorker::default() }.into(),
            approved,
        };
        for (task, wanted) in [
            (anyone.clone(), Move::Start(name("ann"))),
            (Task { after: vec![TaskId(8)], gate: Gate::Open, ..anyone.clone() }, Move::Start(name("ann"))),
            (Task { gate: Gate::Closed, ..anyone.clone() }, Move::Wait(Blocker::Gate)),
            (
                Task { after: vec![TaskId(8), TaskId(9)], gate: Gate::Closed, ..anyone.clone() },
                Move::Wait(Blocker::After(TaskId(9), Progress::Failed)),
            ),
            (Task { giver: Party::Agent(name("other")), ..anyone.clone() }, Move::Wait(Blocker::NoWorker)),
            (Task { giver: Party::Person, ..anyone }, Move::Start(name("ann"))),
            (task(1, new(false)), Move::Wait(Blocker::StartNeedsApproval("x".into()))),
            (task(1, new(true)), Move::Wait(Blocker::WorkerStarting)),
        ] {
            assert_eq!(moves(std::slice::from_ref(&task), &idle), [wanted], "{task:?}");
        }
    }

    #[test]
    fn only_an_idle_worker_takes_a_task_that_is_for_anyone() {
        for (state, wanted) in [
            (State::Starting, Move::Start(name("ann"))),
            (State::Working, Move::Wait(Blocker::NoFreeWorker)),
            (State::Limited, Move::Wait(Blocker::NoFreeWorker)),
            (State::Exited, Move::Wait(Blocker::NoWorker)),
        ] {
            assert_eq!(moves(&[task(1, Assignee::Anyone)], &[worker("ann", state)]), [wanted], "{state}");
            assert_eq!(
                moves(&[task(1, Assignee::Worker(name("ann")))], &[worker("ann", state)]),
                [Move::Start(name("ann"))]
            );
        }
    }

    #[test]
    fn a_worker_has_one_task_at_a_time_and_an_unchanged_wait_is_no_move() {
        let state = TaskState::Running { worker: name("ann"), mail: MessageId(2), since: Timestamp::NEVER };
        let live = [
            Task { state, ..task(1, Assignee::Anyone) },
            task(3, Assignee::Worker(name("ann"))),
            task(4, Assignee::Anyone),
            Task { state: TaskState::Waiting(Blocker::NoFreeWorker), ..task(5, Assignee::Anyone) },
        ];
        let agents = [worker("ann", State::Idle), Candidate { has_worktree: true, ..worker("bob", State::Idle) }];
        assert_eq!(moves(&live, &agents), [Move::Wait(Blocker::WorkerBusy(name("ann"))), Move::Prepare(name("bob"))]);
    }
}

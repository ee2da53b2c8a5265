//! Which waiting task starts on which worker, and why the others wait.

use crate::model::{AgentName, Assignee, Blocker, Gate, Party, Progress, Role, State, Task, TaskId, TaskState};
use std::collections::{BTreeMap, BTreeSet};

/// An agent, as far as it matters here.
pub struct Candidate {
    pub name: AgentName,
    pub role: Role,
    pub lead: Option<AgentName>,
    pub state: State,
    pub worktree: Option<String>,
    /// Its tasks have results there. One that shares its lead's tree does not.
    pub owns_tree: bool,
    pub is_for_one_task: bool,
}

impl Candidate {
    /// Whether it takes this task, which is for anyone.
    fn can_take(&self, task: &Task) -> bool {
        let is_theirs = task.giver == Party::Person || self.lead.as_ref().is_some_and(|lead| task.giver.is(lead));
        let is_equipped = !self.is_for_one_task && (self.owns_tree || !task.terms.need_a_worktree());
        self.state != State::Exited && self.role == Role::Worker && is_theirs && is_equipped
    }

    fn is_in_turn(&self) -> bool {
        matches!(self.state, State::Working | State::Blocked | State::Limited)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    Wait(Blocker),
    /// Its worker's worktree is brought up to date first.
    Prepare(AgentName),
    Start(AgentName),
}

/// Who cannot start a task now.
#[derive(Default)]
struct Busy<'a> {
    workers: BTreeSet<&'a AgentName>,
    trees: BTreeSet<&'a str>,
    /// Those with a result that is not done yet. They are free for any task that does not build on that.
    awaiting_verdict: BTreeSet<&'a AgentName>,
}

impl<'a> Busy<'a> {
    fn add(&mut self, worker: &'a Candidate) {
        self.workers.insert(&worker.name);
        self.trees.extend(worker.worktree.as_deref());
    }

    fn obstacle(&self, worker: &Candidate) -> Option<Blocker> {
        match worker.worktree.as_ref().filter(|_| worker.owns_tree) {
            _ if self.workers.contains(&worker.name) => Some(Blocker::WorkerBusy(worker.name.clone())),
            Some(slug) if self.trees.contains(slug.as_str()) => Some(Blocker::TreeBusy(slug.clone())),
            // Its files are about to be replaced.
            Some(_) if worker.is_in_turn() => Some(Blocker::WorkerInTurn(worker.name.clone())),
            _ => None,
        }
    }
}

/// What changes for the `live` tasks. `earlier` has the progress of each task that one comes after.
pub fn plan(live: &[Task], earlier: &BTreeMap<TaskId, Progress>, agents: &[Candidate]) -> Vec<(TaskId, Move)> {
    let worker_of = |task: &Task| agents.iter().find(|agent| task.is_for(&agent.name));
    let (mut busy, mut moves) = (Busy::default(), Vec::new());
    for (task, worker) in live.iter().filter_map(|task| Some((task, worker_of(task)?))) {
        match task.state {
            TaskState::Preparing { .. } | TaskState::Running { .. } => busy.add(worker),
            // The check of a shared checkout sees whatever is written next.
            TaskState::Verifying { .. } if task.work.is_none() => busy.add(worker),
            TaskState::Verifying { .. } if task.hold.is_none() => _ = busy.awaiting_verdict.insert(&worker.name),
            _ => {}
        }
    }
    // What has been sent back comes before anything new.
    for task in live.iter().filter(|task| matches!(task.state, TaskState::Returned { .. })) {
        let Some(worker) = worker_of(task) else { continue };
        if busy.obstacle(worker).is_none() {
            let next = if task.work.is_some() { Move::Prepare } else { Move::Start };
            moves.push((task.id, next(worker.name.clone())));
        }
        busy.add(worker);
    }
    // A task for one worker has no other to go to.
    let (for_anyone, for_one): (Vec<&Task>, Vec<&Task>) = live
        .iter()
        .filter(|task| matches!(task.state, TaskState::Waiting(_)))
        .partition(|task| task.assignee == Assignee::Anyone);
    for task in for_one.into_iter().chain(for_anyone) {
        match obstacle(task, earlier).map_or_else(|| choose(task, agents, &busy), Err) {
            Err(blocker) if task.state == TaskState::Waiting(blocker.clone()) => {}
            Err(blocker) => moves.push((task.id, Move::Wait(blocker))),
            Ok(worker) => {
                busy.add(worker);
                let next = if worker.owns_tree && !task.skips_sync { Move::Prepare } else { Move::Start };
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

fn choose<'a>(task: &Task, agents: &'a [Candidate], busy: &Busy) -> Result<&'a Candidate, Blocker> {
    if let Assignee::Worker(name) = &task.assignee {
        let worker = agents.iter().find(|agent| agent.name == *name && !busy.awaiting_verdict.contains(name));
        let worker = worker.ok_or_else(|| Blocker::WorkerBusy(name.clone()))?;
        return busy.obstacle(worker).map_or(Ok(worker), Err);
    }
    let able = || agents.iter().filter(|agent| agent.can_take(task));
    let ready =
        able().filter(|agent| matches!(agent.state, State::Starting | State::Idle) && busy.obstacle(agent).is_none());
    let best = ready.min_by_key(|agent| busy.awaiting_verdict.contains(&agent.name));
    best.ok_or_else(|| if able().next().is_some() { Blocker::NoFreeWorker } else { Blocker::NoWorker })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{MessageId, NewWorker, Stage, Timestamp, Work};

    fn name(text: &str) -> AgentName {
        text.parse().unwrap()
    }

    fn worker(called: &str, state: State) -> Candidate {
        Candidate {
            name: name(called),
            role: Role::Worker,
            lead: Some(name("lead")),
            state,
            worktree: None,
            owns_tree: false,
            is_for_one_task: false,
        }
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
        let agents = [
            worker("ann", State::Idle),
            Candidate { worktree: Some("job".into()), owns_tree: true, ..worker("bob", State::Idle) },
        ];
        assert_eq!(moves(&live, &agents), [Move::Wait(Blocker::WorkerBusy(name("ann"))), Move::Prepare(name("bob"))]);
    }

    #[test]
    fn a_worker_goes_on_while_its_result_is_checked_and_takes_it_back_before_anything_new() {
        let in_tree =
            |called, state| Candidate { worktree: Some("job".into()), owns_tree: true, ..worker(called, state) };
        let with = |state| Task { state, work: Some(Work::default()), ..task(7, Assignee::Anyone) };
        let checked = with(TaskState::Verifying { worker: name("ann"), stage: Stage::Checking });
        let returned = with(TaskState::Returned { worker: name("ann") });
        let (anyone, to) = (task(1, Assignee::Anyone), |called| task(1, Assignee::Worker(name(called))));
        let prepare = Move::Prepare(name("ann"));
        for (live, state, wanted) in [
            ([anyone.clone(), checked.clone()], State::Idle, vec![prepare.clone()]),
            ([to("ann"), checked], State::Idle, vec![Move::Wait(Blocker::WorkerBusy(name("ann")))]),
            ([anyone, returned.clone()], State::Idle, vec![prepare.clone(), Move::Wait(Blocker::NoFreeWorker)]),
            ([to("bob"), returned], State::Working, vec![Move::Wait(Blocker::TreeBusy("job".into()))]),
        ] {
            assert_eq!(moves(&live, &[in_tree("ann", state), in_tree("bob", State::Exited)]), wanted, "{live:?}");
        }
        assert_eq!(
            moves(&[to("ann")], &[in_tree("ann", State::Working)]),
            [Move::Wait(Blocker::WorkerInTurn(name("ann")))]
        );
    }

    #[test]
    fn a_spawned_worker_gets_its_own_task_first_and_a_reviewer_no_other() {
        let live = [task(1, Assignee::Anyone), task(2, Assignee::Worker(name("ann")))];
        let agents =
            [worker("ann", State::Starting), Candidate { is_for_one_task: true, ..worker("bob", State::Idle) }];
        let wanted = [(TaskId(2), Move::Start(name("ann"))), (TaskId(1), Move::Wait(Blocker::NoFreeWorker))];
        assert_eq!(plan(&live, &BTreeMap::new(), &agents), wanted);
    }

    #[test]
    fn a_tree_is_not_cleared_under_a_worker_that_shares_it() {
        let sharing =
            |called, owns_tree| Candidate { worktree: Some("job".into()), owns_tree, ..worker(called, State::Idle) };
        let state = TaskState::Running { worker: name("bob"), mail: MessageId(2), since: Timestamp::NEVER };
        let live = [Task { state, ..task(1, Assignee::Anyone) }, task(3, Assignee::Worker(name("ann")))];
        assert_eq!(
            moves(&live, &[sharing("ann", true), sharing("bob", false)]),
            [Move::Wait(Blocker::TreeBusy("job".into()))]
        );
    }
}

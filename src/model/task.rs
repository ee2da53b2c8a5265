//! Tasks, and the states that they pass through.

use super::{
    AgentName, Check, Hold, Landing, MessageId, Party, Patch, Setback, Span, Stage, TaskId, Terms, Timestamp, Work,
};
use derive_more::Display;
use serde::{Deserialize, Serialize};

/// A task's state as commands show it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Progress {
    Waiting,
    Running,
    Done,
    Failed,
    Cancelled,
}

/// How far a task is on its way to a branch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Way {
    Waiting,
    Working,
    Checking,
    #[serde(rename = "in review")]
    #[strum(serialize = "in review")]
    InReview,
    #[serde(rename = "sent back")]
    #[strum(serialize = "sent back")]
    SentBack,
    Done,
    Queued,
    Landed,
    Failed,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Failed,
    Cancelled,
}

/// Why a task has not started.
#[derive(Clone, Debug, PartialEq, Display, Serialize, Deserialize)]
pub enum Blocker {
    #[display("it has just been added")]
    Unscheduled,
    /// Such a task is not among the live ones, so a long list costs no more for each item than a short one.
    #[display("it waits for its turn in the backlog")]
    InBacklog,
    #[display("after task {_0}: {_1}")]
    After(TaskId, Progress),
    #[display("gate: the person must approve it")]
    Gate,
    #[display("the person must approve starting {_0}")]
    StartNeedsApproval(String),
    #[display("its worker is being started")]
    WorkerStarting,
    #[display("{_0} has another task")]
    WorkerBusy(AgentName),
    #[display("{_0} is finishing its turn")]
    WorkerInTurn(AgentName),
    #[display("another task is at work in the worktree {_0}")]
    TreeBusy(String),
    #[display("no worker is free")]
    NoFreeWorker,
    #[display("no worker is open to take it; run `orca spawn TEXT` or `orca task retry ID --to NAME`")]
    NoWorker,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TaskState {
    Waiting(Blocker),
    /// Its worker's worktree is being brought up to date.
    Preparing {
        worker: AgentName,
    },
    /// `mail` carries this attempt.
    Running {
        worker: AgentName,
        mail: MessageId,
        since: Timestamp,
    },
    /// Its worker has reported it done.
    Verifying {
        worker: AgentName,
        stage: Stage,
    },
    /// Its result has been sent back, and its worker is not yet free.
    Returned {
        worker: AgentName,
    },
    Ended {
        outcome: Outcome,
        worker: Option<AgentName>,
        at: Timestamp,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gate {
    None,
    Closed,
    /// The person has approved it.
    Open,
}

/// A worker as `spawn` describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewWorker {
    pub name: Option<String>,
    /// A kind or profile; from the person, also a command line.
    pub program: Option<String>,
    pub model: Option<String>,
    pub worktree: Option<String>,
    pub host: Option<String>,
    pub keep_open: bool,
    /// See [`Agent::is_for_one_task`](super::Agent). No request can ask for it.
    #[serde(default)]
    pub is_for_one_task: bool,
}

impl NewWorker {
    /// What the person approves, once for a team.
    pub fn consent(&self) -> String {
        let host = self.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        format!("{}{host}", self.program.as_deref().unwrap_or_default())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Assignee {
    /// The next of its giver's workers that is free.
    Anyone,
    Worker(AgentName),
    /// One that its giver may start only with the person's approval.
    ToBeStarted {
        worker: Box<NewWorker>,
        approved: bool,
    },
}

/// Its text and its report can be large, and are stored apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    #[serde(skip)]
    pub id: TaskId,
    pub title: String,
    pub giver: Party,
    pub assignee: Assignee,
    pub after: Vec<TaskId>,
    pub gate: Gate,
    /// Its giver expects no report.
    pub handoff: bool,
    /// Its worker's worktree needs no bringing up to date before it starts.
    pub skips_sync: bool,
    /// How often it has been started.
    pub attempt: u32,
    pub state: TaskState,
    pub evidence: String,
    #[serde(default)]
    pub terms: Terms,
    /// The task whose result this one is to review.
    pub reviews: Option<TaskId>,
    /// When it first reached a worker, since it was added or retried.
    pub started_at: Option<Timestamp>,
    #[serde(default)]
    pub clock: Clock,
    /// Missing in a shared checkout.
    pub work: Option<Work>,
    pub check: Option<Check>,
    /// How often its result has been sent back, and while it is back with its worker, why.
    #[serde(default)]
    pub returns: u8,
    pub setback: Option<Setback>,
    pub landing: Option<Landing>,
    pub hold: Option<Hold>,
    /// For an item of a backlog, and for its reviews. Nobody is told of these: the backlog looks after them.
    pub tending: Option<Tending>,
}

/// What a task's timeout counts. A wait that is not its worker's doing stops it, and it then starts afresh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Clock {
    #[default]
    Stopped,
    RunsSince(Timestamp),
}

impl Clock {
    /// Starts it, unless it runs.
    pub fn running(self, now: Timestamp) -> Self {
        if self == Self::Stopped { Self::RunsSince(now) } else { self }
    }

    pub fn has_reached(self, limit: Span, now: Timestamp) -> bool {
        matches!(self, Self::RunsSince(start) if now >= start + limit)
    }
}

/// The second chances that a backlog's task has had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tending {
    pub was_reminded: bool,
    pub had_false_start: bool,
}

impl Task {
    pub fn new(giver: Party, assignee: Assignee) -> Self {
        Self {
            id: TaskId::default(),
            title: String::new(),
            giver,
            assignee,
            after: vec![],
            gate: Gate::None,
            handoff: false,
            skips_sync: false,
            attempt: 0,
            state: TaskState::Waiting(Blocker::Unscheduled),
            evidence: String::new(),
            terms: Terms::default(),
            reviews: None,
            started_at: None,
            clock: Clock::Stopped,
            work: None,
            check: None,
            returns: 0,
            setback: None,
            landing: None,
            hold: None,
            tending: None,
        }
    }

    pub fn progress(&self) -> Progress {
        match self.state {
            TaskState::Preparing { .. } if self.setback.is_some() => Progress::Running,
            TaskState::Waiting(_) | TaskState::Preparing { .. } => Progress::Waiting,
            TaskState::Running { .. } | TaskState::Verifying { .. } | TaskState::Returned { .. } => Progress::Running,
            TaskState::Ended { outcome: Outcome::Done, .. } => Progress::Done,
            TaskState::Ended { outcome: Outcome::Failed, .. } => Progress::Failed,
            TaskState::Ended { outcome: Outcome::Cancelled, .. } => Progress::Cancelled,
        }
    }

    pub fn way(&self) -> Way {
        match (self.progress(), self.stage()) {
            _ if self.has_landed() => Way::Landed,
            _ if self.is_queued() => Way::Queued,
            (_, Some(Stage::Reviewing(_))) => Way::InReview,
            (_, Some(_)) => Way::Checking,
            (Progress::Running, _) if self.setback.is_some() => Way::SentBack,
            (Progress::Running, _) => Way::Working,
            (Progress::Waiting, _) => Way::Waiting,
            (Progress::Done, _) => Way::Done,
            (Progress::Failed, _) => Way::Failed,
            (Progress::Cancelled, _) => Way::Cancelled,
        }
    }

    pub fn has_landed(&self) -> bool {
        self.work.as_ref().is_some_and(|work| work.landed.is_some())
    }

    pub fn can_be_sent_back(&self) -> bool {
        (self.progress() == Progress::Done || self.stage().is_some()) && self.reviews.is_none() && !self.has_landed()
    }

    pub fn can_be_discarded(&self) -> bool {
        self.is_live() || self.unlanded().is_some()
    }

    pub fn ended_at(&self) -> Option<Timestamp> {
        if let TaskState::Ended { at, .. } = self.state { Some(at) } else { None }
    }

    pub fn is_live(&self) -> bool {
        !matches!(self.state, TaskState::Ended { .. })
    }

    pub fn is_tended(&self) -> bool {
        self.tending.is_some()
    }

    pub fn is_in_backlog(&self) -> bool {
        self.state == TaskState::Waiting(Blocker::InBacklog)
    }

    /// The task as it is before another try. The last one's work stays on record until that begins, so that its worker
    /// can be told where it is.
    pub fn afresh(self, assignee: Assignee) -> Self {
        let work = self.work.map(|work| Work { commit: None, ..work });
        let state = TaskState::Waiting(if self.tending.is_some() { Blocker::InBacklog } else { Blocker::Unscheduled });
        let Self { id, title, giver, after, gate, handoff, attempt, terms, reviews, tending, .. } = self;
        Self {
            id,
            title,
            after,
            gate,
            handoff,
            attempt,
            terms,
            reviews,
            tending,
            work,
            state,
            ..Self::new(giver, assignee)
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.state, TaskState::Running { .. })
    }

    pub fn stage(&self) -> Option<Stage> {
        if let TaskState::Verifying { stage, .. } = self.state { Some(stage) } else { None }
    }

    /// Its result, if it is done, and that changes something and has not landed.
    pub fn unlanded(&self) -> Option<Patch> {
        self.work.as_ref()?.to_land().filter(|_| self.progress() == Progress::Done)
    }

    /// The request to land that its terms make.
    pub fn asked_landing(&self, now: Timestamp) -> Option<Landing> {
        (self.terms.land && !self.is_in_backlog()).then(|| Landing::new(self.giver.clone(), now))
    }

    pub fn is_queued(&self) -> bool {
        self.landing.is_some() && (self.stage() == Some(Stage::Landing) || self.progress() == Progress::Done)
    }

    /// Who has it, had it, or is to have it.
    pub fn worker(&self) -> Option<&AgentName> {
        match (&self.state, &self.assignee) {
            (TaskState::Preparing { worker } | TaskState::Running { worker, .. }, _) => Some(worker),
            (TaskState::Verifying { worker, .. } | TaskState::Returned { worker }, _) => Some(worker),
            (TaskState::Ended { worker, .. }, _) => worker.as_ref(),
            (TaskState::Waiting(_), Assignee::Worker(worker)) => Some(worker),
            (TaskState::Waiting(_), _) => None,
        }
    }

    pub fn is_for(&self, name: &AgentName) -> bool {
        self.worker() == Some(name)
    }

    pub fn mail(&self) -> Option<MessageId> {
        if let TaskState::Running { mail, .. } = self.state { Some(mail) } else { None }
    }

    pub fn needs_approval(&self) -> bool {
        matches!(self.state, TaskState::Waiting(Blocker::Gate | Blocker::StartNeedsApproval(_)))
    }

    /// Why it waits, in words.
    pub fn reason(&self) -> Option<String> {
        match (&self.state, &self.hold, &self.setback) {
            (_, Some(hold), _) => Some(hold.why.clone()),
            (TaskState::Waiting(blocker), ..) => Some(blocker.to_string()),
            (TaskState::Verifying { stage, .. }, ..) => Some(stage.to_string()),
            (TaskState::Ended { .. }, ..) => self.is_queued().then(|| Stage::Landing.to_string()),
            (_, _, Some(setback)) => Some(format!("sent back: {}", setback.why)),
            (TaskState::Preparing { .. }, ..) => Some("its worktree is being brought up to date".into()),
            _ => None,
        }
    }

    pub fn ended(self, outcome: Outcome, at: Timestamp) -> Self {
        let state = TaskState::Ended { outcome, worker: self.worker().cloned(), at };
        Self { state, landing: None, hold: None, clock: Clock::Stopped, ..self }
    }
}

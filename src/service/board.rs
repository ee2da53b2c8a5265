//! What the dashboards show of every team on this machine. It is read again only for a team that has changed.

use super::agents::{self, AgentRow};
use super::home::Home;
use super::mail::{Receipt, questions, receipt};
use super::needs::{self, NeedRow};
use super::{Team, View, remote};
use crate::model::{AgentName, Message, MessageId, Progress, Spend, Task, TaskId, TeamName, Timestamp, Way};
use crate::store::messages::Body;
use crate::sys::{disk, files};
use anyhow::Result;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// How often a dashboard asks whether anything has changed.
pub const PULSE: Duration = Duration::from_millis(250);
const FINISHED_SHOWN: u32 = 1000;
const MAIL_SHOWN: u32 = 50;

#[derive(Serialize)]
pub struct Board {
    pub name: TeamName,
    pub root: PathBuf,
    pub is_running: bool,
    /// Why the rest is empty.
    pub error: Option<String>,
    pub needs: Vec<NeedRow>,
    pub agents: Vec<AgentRow>,
    /// The start of each, oldest first.
    pub mail: Vec<Receipt>,
    /// By [`TaskCard::rank`]. They are many and seldom change, so a page is sent them apart.
    #[serde(skip)]
    pub tasks: Vec<TaskCard>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct TaskCard {
    pub id: TaskId,
    pub title: String,
    pub agent: Option<AgentName>,
    pub way: Way,
    pub reason: Option<String>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub spend: Spend,
    /// So discarding it takes none of its edits away.
    pub shares_checkout: bool,
    pub can_land: bool,
    pub can_send_back: bool,
    pub can_discard: bool,
    pub can_retry: bool,
}

impl TaskCard {
    fn of(view: &View, task: Task, spend: Spend, questions: &[Message]) -> Self {
        let is_lost = |&id: &TaskId| {
            view.db.task(id).is_ok_and(|need| matches!(need.progress(), Progress::Failed | Progress::Cancelled))
        };
        let is_on_its_way = task.landing.is_some() && task.hold.is_none() && !view.home.info.stopped;
        Self {
            id: task.id,
            agent: task.worker().cloned(),
            way: task.way(),
            reason: super::tasks::reason(&task, questions),
            started_at: task.started_at,
            ended_at: task.ended_at(),
            spend,
            shares_checkout: task.started_at.is_some() && task.work.is_none(),
            can_land: task.unlanded().is_some()
                && !is_on_its_way
                && !task.work.iter().flat_map(|work| &work.needs).any(is_lost),
            can_send_back: task.can_be_sent_back(),
            can_discard: task.can_be_discarded() && task.reviews.is_none(),
            can_retry: matches!(task.progress(), Progress::Failed | Progress::Cancelled) && task.reviews.is_none(),
            title: task.title,
        }
    }

    /// First what the person can land, then what is under way, has failed or waits, and last what is over, newest first.
    pub fn rank(&self) -> impl Ord + use<> {
        let group = match self.way {
            _ if self.can_land => 0,
            Way::Working | Way::Checking | Way::InReview | Way::SentBack | Way::Queued => 1,
            Way::Failed => 2,
            Way::Waiting => 3,
            Way::Done | Way::Landed | Way::Cancelled => 4,
        };
        (group, Reverse(self.ended_at.filter(|_| group > 1)), self.id)
    }
}

impl Board {
    fn empty(home: &Home, error: Option<String>) -> Self {
        let (name, root, is_running) = (home.name.clone(), home.info.root.clone(), home.is_running());
        Self { name, root, is_running, error, needs: vec![], agents: vec![], mail: vec![], tasks: vec![] }
    }

    fn read(view: &View) -> Result<Self> {
        let spent: HashMap<TaskId, Spend> = view.db.spent_on_tasks()?.into_iter().collect();
        let questions = questions::live(view)?;
        let card = |task: Task| {
            let spend = spent.get(&task.id).copied().unwrap_or_default();
            TaskCard::of(view, task, spend, &questions)
        };
        let mut tasks: Vec<TaskCard> =
            view.db.recent_tasks(FINISHED_SHOWN)?.into_iter().chain(view.db.unlanded_tasks()?).map(card).collect();
        tasks.sort_by_key(TaskCard::rank);
        tasks.dedup_by_key(|card| card.id);
        let mail = view.db.recent_messages(MessageId::default(), MAIL_SHOWN, Body::Start)?;
        Ok(Self {
            needs: needs::rows(view)?,
            agents: agents::roster(view)?.agents,
            mail: mail.into_iter().map(|message| receipt(view, message)).collect::<Result<_>>()?,
            tasks,
            ..Self::empty(view.home, None)
        })
    }
}

/// What differs once there is something new to show of a team.
#[derive(PartialEq)]
struct Stamp {
    store: Option<i64>,
    folder: Option<SystemTime>,
    is_running: bool,
    is_full: [bool; 2],
}

struct Watched {
    home: Home,
    team: Option<Team>,
    stamp: Option<Stamp>,
    board: Board,
}

fn changed_at(folder: &Path) -> Option<SystemTime> {
    folder.metadata().and_then(|meta| meta.modified()).ok()
}

impl Watched {
    fn refresh(&mut self) -> bool {
        let stamp = Some(Stamp {
            store: self.team.as_ref().and_then(|team| team.store.revision().ok()),
            folder: changed_at(&self.home.dir),
            is_running: self.home.is_running(),
            is_full: self.home.disks().map(disk::is_full),
        });
        if stamp == self.stamp {
            return false;
        }
        self.stamp = stamp;
        self.board = self.read().unwrap_or_else(|error| Board::empty(&self.home, Some(format!("{error:#}"))));
        true
    }

    fn read(&mut self) -> Result<Board> {
        self.home = Home::at(&self.home.dir)?;
        let team = match self.team.take() {
            Some(team) => Team { home: self.home.clone(), ..team },
            None => Team::open(self.home.clone())?,
        };
        self.team.insert(team).read(Board::read)
    }
}

#[derive(Default)]
pub struct Watch {
    teams: Vec<Watched>,
    listed_at: Option<SystemTime>,
}

impl Watch {
    /// True if anything may have changed.
    pub fn refresh(&mut self) -> bool {
        let listed_at = changed_at(&files::state_dir());
        // A new team's folder is there a moment before it can be read.
        let is_fresh = listed_at.and_then(|at| at.elapsed().ok()).is_some_and(|age| age < PULSE * 8);
        let mut has_changed = listed_at != self.listed_at || is_fresh && self.teams.len() != Self::homes().count();
        if has_changed {
            let watch = |home: Home| Watched { board: Board::empty(&home, None), home, team: None, stamp: None };
            (self.teams, self.listed_at) = (Self::homes().map(watch).collect(), listed_at);
        }
        self.teams.iter_mut().for_each(|team| has_changed |= team.refresh());
        has_changed
    }

    /// The far end of another machine's team is seen to there.
    fn homes() -> impl Iterator<Item = Home> {
        Home::all().into_iter().filter(|home| !remote::is_host(home))
    }

    /// Those that run come first.
    pub fn boards(&self) -> Vec<&Board> {
        let mut boards: Vec<&Board> = self.teams.iter().map(|team| &team.board).collect();
        boards.sort_by_key(|board| !board.is_running);
        boards
    }
}

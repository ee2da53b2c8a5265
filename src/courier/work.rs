//! Which jobs the store calls for. A job that is running already is not started again.

use super::{Courier, link, requests};
use crate::core::results::{has_timed_out, is_due};
use crate::model::{Actor, Assignee, Span, Stage, Status, Task, TaskState};
use crate::service::crew::{dismiss, reopening, spawn, trees};
use crate::service::results::{landing, prepare, verify};
use crate::service::tasks::{self, timeout};
use crate::service::{backlog, remote, usage};
use crate::store::agents::Member;
use anyhow::Result;

/// How long after its last sign of life an agent may still write to its transcript.
const TRANSCRIPTS_SETTLE: Span = Span::seconds(5);

impl Courier {
    pub(super) fn start_jobs(&mut self, members: &[Member]) -> Result<()> {
        if !tasks::pending_moves(&self.team.view())?.is_empty() {
            self.team.write(tasks::advance)?;
            self.team.poke();
        }
        if self.team.home.info.has_backlog() && !backlog::pending_moves(&self.team.view())?.is_empty() {
            self.jobs.start("backlog".into(), backlog::tend);
        }
        let tasks = self.team.store.live_tasks()?;
        tasks.iter().for_each(|task| self.start_job_of(task));
        if !landing::due(&self.team.view())?.is_empty() {
            self.jobs.start("landing".into(), |team| landing::run(team, None));
        }
        self.start_reader(Actor::Person);
        for member in members.iter().filter(|member| member.agent.is_here()) {
            let name = member.agent.name.clone();
            if dismiss::is_due(&self.team.view(), member, &tasks)? {
                self.jobs.start(format!("dismiss {name}"), move |team| dismiss::run(team, &name));
            } else if member.session.is_alive() {
                self.start_reader(Actor::Agent(name));
            } else if member.agent.is_launched_here() && self.is_wanted_back(member, &tasks)? {
                self.jobs.start(format!("reopen {name}"), move |team| reopening::reopen(team, &name));
            }
        }
        for host in remote::hosts(&self.team.home, members.iter().map(|member| &member.agent)) {
            self.hosts.insert(host.clone());
            self.jobs.start(format!("link to {host}"), move |team| link::keep(team, &host));
        }
        if self.uses_worktrees(members) {
            self.jobs.start("spare worktree".into(), trees::keep_spare);
        }
        self.forwarder.run(&self.team)
    }

    fn start_job_of(&self, task: &Task) {
        let (id, now) = (task.id, self.team.view().now);
        if has_timed_out(task, now) {
            return self.jobs.start(format!("timeout of task {id}"), move |team| timeout::run(team, id));
        }
        match (&task.state, &task.assignee) {
            (TaskState::Preparing { .. }, _) => {
                self.jobs.start(format!("task {id}"), move |team| prepare::run(team, id))
            }
            (TaskState::Verifying { stage: Stage::Committing | Stage::Checking, .. }, _) if is_due(task, now) => {
                self.jobs.start(format!("result of task {id}"), move |team| verify::run(team, id))
            }
            (_, Assignee::ToBeStarted { approved: true, .. }) => {
                self.jobs.start(format!("worker for task {id}"), move |team| spawn::start_approved(team, id))
            }
            _ => {}
        }
    }

    pub(super) fn start_reader(&self, actor: Actor) {
        self.jobs.start(format!("requests of {actor}"), move |team| requests::serve(team, actor));
    }

    pub(super) fn count_tokens(&self, members: &[Member]) {
        let now = self.team.view().now;
        let may_have_written =
            |member: &&Member| !now.is_past(member.session.active_at().max(member.session.since()), TRANSCRIPTS_SETTLE);
        let writers: Vec<Member> = members
            .iter()
            .filter(may_have_written)
            .filter(|member| member.session.handed_at() > crate::model::Timestamp::NEVER)
            .cloned()
            .collect();
        if !writers.is_empty() {
            self.jobs
                .start("tokens".into(), move |team| writers.iter().try_for_each(|member| usage::collect(team, member)));
        }
    }

    /// Mail reopens a closed worker. One that died comes back only for a new task. With no lead, so does one
    /// that lost its pane with a task open.
    fn is_wanted_back(&self, Member { agent, session }: &Member, tasks: &[Task]) -> Result<bool> {
        let mail = tasks.iter().filter(|task| task.is_for(&agent.name)).find_map(Task::mail);
        let has_task = mail.map(|mail| self.team.store.status_of(mail)).transpose()?.flatten() == Some(Status::Queued);
        let was_cut_off = mail.is_some() && self.team.home.info.is_leadless();
        Ok(has_task || was_cut_off || session.is_closed() && self.team.store.has_waking(&agent.name)?)
    }

    pub(super) fn uses_worktrees(&self, members: &[Member]) -> bool {
        self.team.home.info.worktrees || members.iter().any(|member| member.agent.worktree.is_some())
    }
}

//! How a task ends: by a report, on orca's own word, or called off.

use crate::store::Id;
use crate::store::events::Topic;
use crate::store::messages::{Body, Purpose, Status};
use crate::store::tasks::{Progress, Task};
use crate::sys::clock::Ms;
use crate::sys::text;
use crate::team::mail::Letter;
use crate::team::{ORCA, Team};
use anyhow::{Result, bail, ensure};
use std::collections::BTreeMap;

pub const LATE: &str = "(A report with no open task, which settles nothing.)";

impl Team {
    /// `orca done`. A report with no task in hand settles nothing, but is not thrown away either.
    pub fn done(&self, from: &str, report: &str, failed: bool, evidence: &str, now: Ms) -> Result<Task> {
        let settled = self.store.write_durably(|| {
            if let Some(task) = self.task_in_hand(from)? {
                // Whatever becomes of its turn now, there is nothing to carry on with.
                self.store.change_agent(from, |agent| Ok(std::mem::take(&mut agent.turn.mailed)))?;
                let task = Task { evidence: evidence.into(), ..task };
                return self.settle(task, from, report, failed, now).map(Ok);
            }
            let lead = self.store.find_agent(from)?.and_then(|agent| agent.lead);
            let Some(to) = self.store.last_task(from)?.map(|task| task.giver).or(lead) else {
                return Ok(Err(None));
            };
            let body = format!("{LATE}\n{report}");
            self.post(&to, &Letter { from, body: &body, fyi: true, ..Letter::default() }, now)?;
            Ok(Err(Some(to)))
        })?;
        match settled {
            Ok(task) => Ok(task),
            Err(Some(to)) => bail!(
                "you have no open task, so this settles nothing; {to} will see it later; to wake them run `orca send {to} TEXT`"
            ),
            Err(None) => bail!("you have no open task; run `orca task list`, or `orca send NAME TEXT`"),
        }
    }

    /// Marks a task's report as delivered to a giver that has read it in `orca run`.
    pub fn collect_report(&self, giver: &str, id: Id) -> Result<()> {
        for mail in self.store.ids(giver, Status::Queued, -100)? {
            let purpose = self.store.find_message(mail, Body::Start)?.map(|mail| mail.envelope.purpose);
            if matches!(purpose, Some(Purpose::Report { task, .. }) if task == id) {
                self.store.set_status(&[mail], Status::Delivered)?;
            }
        }
        Ok(())
    }

    /// Fails a task on orca's own word.
    pub fn fail(&self, task: Task, why: &str, now: Ms) -> Result<()> {
        self.withdraw(&task)?;
        self.settle(task, ORCA, why, true, now).map(drop)
    }

    fn settle(&self, task: Task, from: &str, report: &str, failed: bool, now: Ms) -> Result<Task> {
        let task = self.close_task(task, report, failed, now)?;
        let stuck = self.strand(&task, now)?;
        if !task.handoff {
            let evidence = stuck + &task.evidence;
            let purpose = Purpose::Report { task: task.id, attempt: task.attempt, failed, evidence };
            self.post(&task.giver, &Letter { from, body: report, purpose, ..Letter::default() }, now)?;
        }
        Ok(task)
    }

    /// Tells whoever has tasks that come after one that was not done. Its own giver, who hears of it
    /// anyway, is not told: the words for them are returned.
    fn strand(&self, ended: &Task, now: Ms) -> Result<String> {
        let mut stuck = BTreeMap::<String, Vec<String>>::new();
        for later in self.store.live_tasks()?.into_iter().filter(|later| later.after.contains(&ended.id)) {
            stuck.entry(later.giver).or_default().push(later.id.to_string());
        }
        let mut own = String::new();
        for (giver, ids) in stuck.iter().filter(|_| ended.state != Progress::Done) {
            let words = format!("tasks {} wait until `orca task retry {}`. ", text::some(ids, 10), ended.id);
            if *giver == ended.giver && !ended.handoff {
                own = words;
            } else {
                self.notify(giver, &format!("Task {}: {}, so your {}", ended.id, ended.state, words.trim_end()), now)?;
            }
        }
        Ok(own)
    }

    /// Records a task's end, and tells nobody.
    pub fn close_task(&self, mut task: Task, report: &str, failed: bool, now: Ms) -> Result<Task> {
        (task.state, task.reason, task.syncing) = (if failed { Progress::Failed } else { Progress::Done }, None, false);
        task.ended_at = now;
        self.store.update_task(&task)?;
        self.store.set_report(task.id, Some(report))?;
        self.store.record(
            Topic::Task,
            task.agent.as_deref().unwrap_or(ORCA),
            &format!("task {} {}", task.id, task.state),
            now,
        )?;
        Ok(task)
    }

    /// Takes back a task's mail if its worker has not seen it, and says whether the worker has.
    pub fn withdraw(&self, task: &Task) -> Result<bool> {
        let Some(mut mail) = self.store.find_message(task.mail.unwrap_or_default(), Body::Start)? else {
            return Ok(false);
        };
        // A copy may be on its way to another machine.
        let remote = self.store.find_agent(&mail.to)?.is_some_and(|agent| agent.host.is_some());
        if !mail.status.is_final() && !mail.status.is_out() {
            (mail.status, mail.open) = (Status::Withdrawn, false);
            self.store.update_message(&mail)?;
        }
        Ok(mail.status.is_out() || remote)
    }

    pub fn cancel(&self, by: &str, id: Id, now: Ms) -> Result<Task> {
        self.store.write_durably(|| {
            let task = self.owned_task(by, id)?;
            ensure!(task.is_live(), "task {id} is already {}; run `orca task list`", task.state);
            self.call_off(by, task, now)
        })
    }

    pub fn call_off(&self, by: &str, mut task: Task, now: Ms) -> Result<Task> {
        self.recall(by, &task, now)?;
        (task.state, task.reason, task.syncing) = (Progress::Cancelled, None, false);
        task.ended_at = now;
        self.store.update_task(&task)?;
        self.store.record(Topic::Task, by, &format!("cancelled task {}", task.id), now)?;
        let stuck = self.strand(&task, now)?;
        if by != task.giver && !task.handoff && self.home.info.serves.is_none() {
            self.notify(&task.giver, format!("Task {} was cancelled by {by}. {stuck}", task.id).trim_end(), now)?;
        }
        Ok(task)
    }

    /// Starts a task again, with `to` or else with the worker it had.
    pub fn retry(&self, by: &str, id: Id, to: Option<String>, now: Ms) -> Result<Task> {
        self.store.write_durably(|| {
            let task = self.owned_task(by, id)?;
            ensure!(task.state != Progress::Done, "task {id} is done; for more work run `orca task add TEXT`");
            ensure!(
                task.state != Progress::Waiting || to.is_some(),
                "task {id} has not started; see why with `orca task list`"
            );
            self.recall(by, &task, now)?;
            let agent = to.or(task.agent.clone().filter(|_| !task.pooled));
            let fresh = Task {
                agent,
                state: Progress::Waiting,
                mail: None,
                syncing: false,
                synced: false,
                evidence: String::new(),
                ..task
            };
            self.store.update_task(&fresh)?;
            self.store.set_report(id, None)?;
            self.advance(now)?;
            self.store.task(id)
        })
    }

    /// Stops an attempt that is under way.
    fn recall(&self, by: &str, task: &Task, now: Ms) -> Result<()> {
        let Some(name) = task.agent.as_ref().filter(|_| task.state == Progress::Running) else {
            return Ok(());
        };
        if self.withdraw(task)? {
            let body = format!("Stop work on task {}: {by} has called this attempt off. Do not report on it.", task.id);
            // Urgent, so that it gets in between tool calls, but not worth a turn of its own.
            let letter = Letter {
                from: ORCA,
                body: &body,
                purpose: Purpose::Cancel { task: task.id },
                priority: self.home.info.urgent,
                fyi: true,
                hops: 0,
            };
            self.post(name, &letter, now)?;
        }
        Ok(())
    }

    fn owned_task(&self, by: &str, id: Id) -> Result<Task> {
        let task = self.store.task(id)?;
        ensure!(self.commands(by, &task.giver)?, "task {id} is {}'s to change; run `orca send {0} TEXT`", task.giver);
        Ok(task)
    }
}

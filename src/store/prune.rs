//! Forgetting what is old and finished.

use super::Tx;
use super::tasks::UNLANDED;
use crate::model::Timestamp;
use anyhow::Result;

impl Tx<'_> {
    /// Forgets finished mail, tasks and events from before `cutoff`. The newest message stays, and every task
    /// after it, so that no id is used twice. So does a task whose result has not landed, and all of a backlog.
    pub fn prune(&self, cutoff: Timestamp) -> Result<()> {
        let older = |table: &str| {
            format!(
                "id < ifnull((SELECT id FROM {table} WHERE at >= ?1 ORDER BY id LIMIT 1), (SELECT max(id) FROM {table}))"
            )
        };
        // A live task needs its mail and the reports of the tasks that it comes after.
        let first_live = "(SELECT min(id) FROM tasks WHERE ended_at IS NULL)";
        let tasks = format!(
            "ended_at < ? AND id < (SELECT max(id) FROM messages) AND {first_live} IS NULL AND ({UNLANDED}) IS NOT TRUE \
             AND NOT EXISTS (SELECT 1 FROM backlog)"
        );
        let finished = "NOT open AND state NOT IN ('held', 'queued', 'offered')";
        let messages = format!("{} AND {finished} AND id < ifnull({first_live}, id + 1)", older("messages"));
        for (table, which) in
            [("tasks", tasks), ("messages", messages), ("events", older("events")), ("dialogs", older("dialogs"))]
        {
            self.execute(&format!("DELETE FROM {table} WHERE {which}"), [cutoff])?;
        }
        let forgotten = "at < ? AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = task)";
        for table in ["usage", "handovers"] {
            self.execute(&format!("DELETE FROM {table} WHERE {forgotten}"), [cutoff])?;
        }
        self.execute("DELETE FROM sources WHERE path IN (SELECT path FROM files_read WHERE at < ?)", [cutoff])?;
        self.execute("DELETE FROM files_read WHERE at < ?", [cutoff])?;
        self.execute("DELETE FROM posts WHERE NOT EXISTS (SELECT 1 FROM messages WHERE id = posts.message)", [])
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use crate::model::*;
    use crate::store::messages::Body;
    use crate::store::{Store, Tx};

    fn in_a_store(test: impl FnOnce(&Tx)) {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::create(&dir.path().canonicalize().unwrap().join("store.db")).unwrap();
        store
            .write(|tx| {
                test(tx);
                Ok(())
            })
            .unwrap();
    }

    fn add_mail(tx: &Tx, status: Status, open: bool, at: i64) -> MessageId {
        let message = Message::new(Party::Orca, Destination::Party(Party::Person), "", Timestamp(at));
        tx.add_message(Message { status, open, ..message }).unwrap().id
    }

    fn task() -> Task {
        Task::new(Party::Person, Assignee::Anyone)
    }

    #[test]
    fn pruning_keeps_whatever_is_unfinished_or_recent() {
        in_a_store(|tx| {
            let left = || {
                tx.recent_messages(MessageId(0), 100, Body::Start)
                    .unwrap()
                    .iter()
                    .map(|mail| mail.id)
                    .collect::<Vec<_>>()
            };
            add_mail(tx, Status::Delivered, false, 1);
            let unfinished = [(Status::Queued, false), (Status::Held, true), (Status::Delivered, true)]
                .map(|(status, open)| add_mail(tx, status, open, 1));
            let id = tx.add_task(&task(), "work").unwrap();
            let (needed, recent) = (add_mail(tx, Status::Delivered, false, 2), add_mail(tx, Status::Typed, false, 9));
            tx.prune(Timestamp(5)).unwrap();
            assert_eq!(left(), [&unfinished[..], &[needed, recent]].concat());

            tx.update_task(&Task { id, ..task() }.ended(Outcome::Done, Timestamp(3))).unwrap();
            tx.prune(Timestamp(5)).unwrap();
            assert_eq!((left(), tx.find_task(id).unwrap()), ([&unfinished[..], &[recent]].concat(), None));
        });
    }

    #[test]
    fn a_finished_task_is_kept_by_when_it_ended_whatever_mail_surrounds_it() {
        in_a_store(|tx| {
            let ids = [2, 9].map(|at| tx.add_task(&task().ended(Outcome::Done, Timestamp(at)), "work").unwrap());
            add_mail(tx, Status::Delivered, false, 9);
            tx.prune(Timestamp(5)).unwrap();
            assert_eq!(ids.map(|id| tx.find_task(id).unwrap().is_some()), [false, true]);
        });
    }
}

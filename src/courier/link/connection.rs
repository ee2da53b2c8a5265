//! One connection, the same at both ends: JSON lines of mail, receipts and agents' states. It works
//! from what the stores hold, so a new connection simply says everything that is still unsettled.

use crate::model::{MAX_AS_JSON, Message, MessageId, Party, Status};
use crate::service::mail::exchange;
use crate::service::remote::inbound::{self, Sketch};
use crate::service::{Change, Team, remote};
use crate::store::messages::Pick;
use crate::sys::fifo;
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::mpsc;
use std::time::{Duration, Instant};

const HEARTBEAT: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(20);
/// For one recipient.
const MAX_UNSETTLED: u32 = 2000;
const MAX_AGENTS: usize = 1000;

#[derive(Serialize, Deserialize)]
enum Record {
    Mail(Box<Message>),
    /// The final state of the copy of a message.
    Receipt(MessageId, Status),
    Agents(Vec<Sketch>),
    Heartbeat,
}

struct Connection<'a> {
    team: &'a Team,
    peer: &'a str,
    sent: HashSet<MessageId>,
    /// The copies here whose fate the other end awaits, by its id for them.
    awaited: BTreeMap<MessageId, MessageId>,
    refused: Vec<MessageId>,
    agents: Vec<Sketch>,
}

/// Returns only with the reason that the connection ended. `was_up` is set once the other end has spoken.
pub fn run(
    team: &Team,
    peer: &str,
    input: impl Read + Send + 'static,
    mut output: impl Write + Send + 'static,
    was_up: &mut bool,
) -> Result<()> {
    let path = super::fifo(&team.home, peer);
    fifo::create(&path)?;
    let mut listener = fifo::Listener::new(&path)?;
    // Reading and writing have threads of their own, so that neither end can block the other.
    let (inbound, received) = mpsc::sync_channel::<Record>(1000);
    std::thread::spawn(move || {
        let (mut input, mut line) = (BufReader::new(input), Vec::new());
        while input.by_ref().take(MAX_AS_JSON).read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            // A line that is no record is a login script's.
            if serde_json::from_slice(&line).is_ok_and(|record| inbound.send(record).is_err()) {
                break;
            }
            fifo::poke(&path);
            line.clear();
        }
        drop(inbound);
        fifo::poke(&path);
    });
    let (outbound, to_send) = mpsc::channel::<Vec<u8>>();
    std::thread::spawn(move || {
        to_send.iter().try_for_each(|bytes| output.write_all(&bytes).and_then(|()| output.flush()))
    });

    let mut connection =
        Connection { team, peer, sent: HashSet::new(), awaited: BTreeMap::new(), refused: vec![], agents: vec![] };
    let (mut heard, mut spoke) = (Instant::now(), Instant::now());
    loop {
        let mut records: Vec<Record> = received.try_iter().take(1000).collect();
        match received.try_recv() {
            Ok(record) => records.push(record),
            Err(mpsc::TryRecvError::Disconnected) if records.is_empty() => bail!("the connection closed"),
            Err(_) => {}
        }
        let busy = !records.is_empty();
        if busy {
            (heard, *was_up) = (Instant::now(), true);
            connection.receive(records)?;
        }
        ensure!(heard.elapsed() < SILENCE, "the other end fell silent");
        let mut news = connection.news()?;
        news.extend((news.is_empty() && spoke.elapsed() >= HEARTBEAT).then_some(Record::Heartbeat));
        for record in &news {
            spoke = Instant::now();
            outbound.send([serde_json::to_vec(record)?, vec![b'\n']].concat()).ok();
        }
        listener.wait(if busy { Duration::ZERO } else { HEARTBEAT });
    }
}

impl Connection<'_> {
    fn news(&mut self) -> Result<Vec<Record>> {
        let view = self.team.view();
        let (theirs, ours): (Vec<_>, Vec<_>) =
            view.db.members()?.into_iter().partition(|member| member.agent.host.as_deref() == Some(self.peer));
        let mut news: Vec<Record> = self.refused.drain(..).map(|id| Record::Receipt(id, Status::Refused)).collect();
        let ours: Vec<Sketch> = ours.iter().map(Sketch::from).collect();
        if ours != self.agents {
            self.agents.clone_from(&ours);
            news.push(Record::Agents(ours));
        }
        let person = remote::is_host(view.home).then_some(Party::Person);
        for party in theirs.into_iter().map(|member| Party::Agent(member.agent.name)).chain(person) {
            for id in view.db.ids(party, Status::Queued, Pick::Oldest(MAX_UNSETTLED))? {
                if !self.sent.contains(&id)
                    && let Some(message) = exchange::export(&view, id, self.peer)?
                {
                    self.sent.insert(id);
                    news.push(Record::Mail(Box::new(message)));
                }
            }
        }
        for (theirs, ours) in self.awaited.clone() {
            if let Some(status) = view.db.status_of(ours)?.filter(|status| status.is_final()) {
                self.awaited.remove(&theirs);
                news.push(Record::Receipt(theirs, status));
            }
        }
        Ok(news)
    }

    fn receive(&mut self, records: Vec<Record>) -> Result<()> {
        let (team, has_mail) = (self.team, records.iter().any(|record| matches!(record, Record::Mail(_))));
        team.write(|cx| records.into_iter().try_for_each(|record| self.apply(cx, record)))?;
        if has_mail {
            team.poke();
        }
        Ok(())
    }

    fn apply(&mut self, cx: &Change, record: Record) -> Result<()> {
        match record {
            Record::Mail(message) => {
                let id = message.id;
                match inbound::receive(cx, self.peer, *message)? {
                    Some(copy) => _ = self.awaited.insert(id, copy.id),
                    None => self.refused.push(id),
                }
                Ok(())
            }
            Record::Receipt(id, status) if status.is_final() && self.sent.remove(&id) => {
                cx.tx.set_status(&[id], status)
            }
            Record::Agents(agents) => {
                agents.into_iter().take(MAX_AGENTS).try_for_each(|agent| inbound::mirror(cx, self.peer, agent))
            }
            Record::Receipt(..) | Record::Heartbeat => Ok(()),
        }
    }
}

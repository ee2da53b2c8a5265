//! The reader of an outbox, against what a hostile agent can put there. Whatever is wrong with one entry is that
//! entry's answer, and the next request is served.

use fastrand::Rng;
use orca::model::{Agent, AgentName, ErrorKind, MAX_AS_JSON, MessageId, Party, Role};
use orca::service::Team;
use orca::service::folder::Folder;
use orca::service::home::{Home, Info};
use orca::service::intake::Intake;
use orca::service::request::{Answer, Edit, Request};
use orca::store::messages::Body;
use std::collections::BTreeSet;
use std::path::PathBuf;

struct Rig {
    team: Team,
    folder: Folder,
    dir: tempfile::TempDir,
}

fn send(to: &str) -> Request {
    Edit::Send { to: to.parse().unwrap(), body: "hello".into(), priority: 0, fyi: false, question: None, html: None }
        .into()
}

impl Rig {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let home =
            Home::create_in(&dir.path().canonicalize().unwrap(), "team".parse().unwrap(), Info::default()).unwrap();
        let (team, name): (_, AgentName) = (Team::open(home).unwrap(), "ann".parse().unwrap());
        let (agent, folder) = (Agent::new(name.clone(), Role::Worker, "x", dir.path()), Folder::of(&team.home, &name));
        team.write(|cx| cx.tx.put_agent(&agent)).unwrap();
        folder.make(&agent).unwrap();
        Self { team, folder, dir }
    }

    fn entry(&self, key: &str) -> PathBuf {
        self.folder.outbox().join(format!("{key}.request"))
    }

    fn serve(&self) -> usize {
        Intake::open(&self.team, &self.folder).unwrap().unwrap().serve(&BTreeSet::new(), None).unwrap()
    }

    fn answer(&self, key: &str) -> Option<Answer> {
        std::fs::read(self.folder.answers().join(format!("answer-{key}")))
            .ok()
            .map(|bytes| serde_json::from_slice(&bytes).unwrap())
    }

    fn senders(&self) -> Vec<Party> {
        self.team
            .store
            .recent_messages(MessageId(0), 10_000, Body::Start)
            .unwrap()
            .into_iter()
            .map(|mail| mail.from)
            .collect()
    }
}

#[test]
fn only_a_regular_file_of_its_own_is_read() {
    let rig = Rig::new();
    let (elsewhere, request) = (rig.dir.path().join("secret"), serde_json::to_vec(&send("human")).unwrap());
    std::fs::write(&elsewhere, &request).unwrap();
    std::os::unix::fs::symlink(&elsewhere, rig.entry("symlink")).unwrap();
    std::os::unix::fs::symlink("/dev/zero", rig.entry("device")).unwrap();
    std::fs::hard_link(&elsewhere, rig.entry("hardlink")).unwrap();
    orca::sys::fifo::create(&rig.entry("fifo")).unwrap();
    std::fs::create_dir_all(rig.entry("folder").join("inner")).unwrap();
    std::fs::File::create(rig.entry("huge")).unwrap().set_len(MAX_AS_JSON + 1).unwrap();
    std::fs::write(rig.entry("nested"), "[".repeat(100_000)).unwrap();
    std::fs::write(rig.entry("z-last"), &request).unwrap();
    rig.serve();
    for key in ["symlink", "device", "hardlink", "fifo", "folder", "huge", "nested"] {
        let error = rig.answer(key).expect(key).expect_err(key);
        assert!(
            error.kind == ErrorKind::Refused && error.message.starts_with("that is not a request"),
            "{key}: {error}"
        );
    }
    // The folder stays, and must not keep the reader busy.
    assert_eq!(rig.serve(), 0);
    assert_eq!((rig.senders(), elsewhere.exists()), (vec!["ann".parse().unwrap()], true));
}

#[test]
fn an_outbox_that_is_a_link_is_not_read() {
    let rig = Rig::new();
    std::fs::remove_dir(rig.folder.outbox()).unwrap();
    std::os::unix::fs::symlink(rig.dir.path(), rig.folder.outbox()).unwrap();
    assert!(Intake::open(&rig.team, &rig.folder).unwrap().is_none());
}

#[test]
fn a_request_that_outlives_its_transaction_is_not_carried_out_again() {
    let rig = Rig::new();
    for _ in 0..2 {
        std::fs::write(rig.entry("same"), serde_json::to_vec(&send("human")).unwrap()).unwrap();
        rig.serve();
        assert!(rig.answer("same").unwrap().is_ok());
    }
    assert_eq!(rig.senders().len(), 1);
}

#[test]
fn no_mutated_request_stops_the_reader_or_speaks_for_another() {
    let samples = [
        r#"{"Edit":{"Send":{"to":"human","body":"b","priority":9,"fyi":false,"question":{"options":["a"],"default":"a","deadline":5}}}}"#,
        r#"{"Edit":{"AddTask":{"text":"t","to":null,"after":[1],"gate":true}}}"#,
        r#"{"Edit":{"Reply":{"to":1,"body":"1"}}}"#,
        r#"{"Edit":{"Approve":{"id":1,"yes":true}}}"#,
        r#"{"Edit":{"Claim":{"paths":["/a/../b"]}}}"#,
        r#"{"Edit":{"CloseInbox":{"ticket":{"Unread":[1]},"was_shown":true}}}"#,
    ];
    let pieces =
        ["", "9", "9223372036854775807", "-", "\"", "\\u0000", "../", "{", "]", "null", "界", "\"from\":\"human\","];
    let (rig, mut rng) = (Rig::new(), Rng::with_seed(1));
    let mut served = [0, 0];
    for round in 0..std::env::var("ORCA_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap()) {
        let (mut text, key) = (rng.choice(samples).unwrap().as_bytes().to_vec(), format!("{round}"));
        let at = rng.usize(..text.len());
        text.splice(at..(at + rng.usize(..3)).min(text.len()), rng.choice(pieces).unwrap().bytes());
        std::fs::write(rig.entry(&key), text).unwrap();
        rig.serve();
        served[usize::from(rig.answer(&key).expect(&key).is_ok())] += 1;
        assert!(!rig.entry(&key).exists());
    }
    assert!(served.iter().all(|&count| count > 10), "{served:?}");
    assert!(rig.senders().iter().all(|from| ["ann", "orca"].contains(&from.to_string().as_str())));
    assert_eq!(
        rig.team
            .store
            .ids(Party::Person, orca::model::Status::Delivered, orca::store::messages::Pick::Oldest(1))
            .unwrap(),
        []
    );
}

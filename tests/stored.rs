//! What a released orca stored opens, whole, in this one. `tests/fixtures/teams/N` is a team's folder
//! as format N left it, and never changes.

use orca::model::{AgentName, Gate, MessageId, Progress, Purpose, Role, Status, TaskId};
use orca::service::home::Home;
use orca::service::{Team, primer, tail};
use orca::store::messages::Body;

fn copy_of_format_1() -> (tempfile::TempDir, std::path::PathBuf) {
    let (source, copy) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/teams/1"), tempfile::tempdir().unwrap());
    let dir = copy.path().canonicalize().unwrap().join("project");
    assert!(std::process::Command::new("cp").arg("-R").arg(source).arg(&dir).status().unwrap().success());
    (copy, dir)
}

#[test]
fn a_team_of_format_1_opens_whole() {
    let (_copy, dir) = copy_of_format_1();
    let team = Team::open(Home::at(&dir).unwrap()).unwrap();
    let store = &team.store;
    assert_eq!(store.damage().unwrap(), None);

    let [lead, worker]: [AgentName; 2] = ["lead", "worker-1"].map(|name| name.parse().unwrap());
    let members = store.members().unwrap();
    let agents: Vec<_> = members
        .iter()
        .map(|member| (&member.agent.name, member.agent.role, member.session.conversation().is_some()))
        .collect();
    assert_eq!(agents, [(&lead, Role::Lead, true), (&worker, Role::Worker, true)]);
    assert_eq!(members[1].agent.lead.as_ref(), Some(&lead));

    let tasks: Vec<_> =
        store.recent_tasks(10).unwrap().into_iter().map(|task| (task.id.0, task.progress(), task.after)).collect();
    assert_eq!(
        tasks,
        [(1, Progress::Done, vec![]), (4, Progress::Running, vec![TaskId(1)]), (6, Progress::Waiting, vec![TaskId(4)])]
    );
    assert_eq!(store.task_texts(TaskId(1)).unwrap(), ("Write the parser".into(), Some("Parser written".into())));
    assert_eq!(store.task(TaskId(6)).unwrap().gate, Gate::Open);

    let question = store.message(MessageId(7)).unwrap();
    assert!(
        question.open && matches!(question.purpose, Purpose::Question { options, .. } if options == ["red", "blue"])
    );
    let unread = store.message(MessageId(9)).unwrap();
    assert_eq!((unread.status, unread.urgent, unread.body.as_str()), (Status::Queued, true, "Undelivered: 你好\n"));
    // The sixth row of that store is the note.
    assert_eq!(store.recent_messages(MessageId(0), 100, Body::Start).unwrap().len(), 5);
    assert!(team.write(|cx| primer::prime(cx, &members[1].agent)).unwrap().contains("Mind the API"));
    assert!(!tail::tail(&team.view(), &lead, 1).unwrap().entries.is_empty());
}

#[test]
fn an_upgrade_that_was_cut_short_is_done_again_and_keeps_what_waits_in_an_old_outbox() {
    let (_copy, dir) = copy_of_format_1();
    std::fs::write(dir.join("upgrading.json"), "false").unwrap();
    orca::store::Store::create(&dir.join("store.db")).unwrap();
    std::fs::create_dir(dir.join("mail/outbox-lead")).unwrap();
    std::fs::write(dir.join("mail/outbox-lead/1.request"), "{}").unwrap();

    let team = Team::open(Home::at(&dir).unwrap()).unwrap();
    assert_eq!((team.store.recent_tasks(10).unwrap().len(), dir.join("upgrading.json").exists()), (3, false));
    let lead = team.store.agent("lead").unwrap();
    let folder = orca::service::folder::Folder::of(&team.home, &lead.name);
    folder.make(&lead).unwrap();
    assert!(!folder.is_shared() && folder.has_requests());
}

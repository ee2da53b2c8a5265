//! Tasks, and who hears what of them.

use crate::crew::{Crew, approve, done, gated, mail, question, reply, task_for};
use orca::model::{MessageId, Progress};
use orca::service::request::{Edit, NewTask};
use orca::service::tasks::ending::Reported;

#[test]
fn the_giver_of_a_stranded_task_is_told() {
    let mut crew = Crew::with(&["ann"]);
    let first = crew.give("human", gated("the person's"));
    let later = crew.give("lead", NewTask { after: vec![first], ..task_for("ann", "the lead's") });
    crew.tell("human", Edit::Cancel { id: first });
    crew.settle();
    assert!(crew.heard("lead").contains(&format!("Task {first}: cancelled, so your tasks {later} wait until")));
}

#[test]
fn a_late_report_settles_nothing() {
    let mut crew = Crew::with(&["ann"]);
    let id = crew.give("lead", task_for("ann", "work"));
    assert!(crew.hold_next_turn("ann"));
    assert!(crew.refusal("ann", Edit::Cancel { id }).contains("lead's to change"));
    for (edit, state) in [(Edit::Cancel { id }, Progress::Cancelled), (Edit::Retry { id, to: None }, Progress::Running)]
    {
        crew.tell("lead", edit);
        assert!(matches!(crew.ask("ann", done(&format!("late, when {state}"))), Reported::PassedOn { .. }));
        assert_eq!((crew.task(id).state, crew.task(id).report), (state, None));
    }
    crew.settle();
    assert!(crew.turns("lead") == 0 && crew.inbox("lead").page.contains("late, when running"));
    crew.release("ann");
    crew.in_next_turn("ann", done("in time"));
    assert!(crew.heard("ann").contains("called this attempt off") && crew.task(id).state == Progress::Done);
}

#[test]
fn only_the_person_opens_a_gate() {
    let mut crew = Crew::with(&["ann"]);
    let [wanted, refused] = ["deploy", "drop tables"].map(|text| crew.give("lead", gated(text)));
    assert!(crew.refusal("lead", approve(wanted, true)).contains("only the person"));
    assert!(crew.inbox("human").page.contains(&format!("deploy\n-> orca approve {wanted}")));
    crew.settle();
    assert_eq!(crew.turns("ann"), 0);
    crew.tell("human", approve(refused, false));
    crew.tell("human", approve(wanted, true));
    crew.settle();
    assert!(crew.heard("lead").contains(&format!("Task {refused} was cancelled by human")));
    assert!(crew.heard("ann").contains("deploy") && !crew.heard("ann").contains("drop tables"));
}

#[test]
fn questions_go_both_ways_and_silence_is_reported_once() {
    let mut crew = Crew::with(&["ann"]);
    let (task, asked) = (crew.give("lead", task_for("ann", "work")), MessageId(3));
    crew.in_next_turn("ann", question("lead", "which?", &[], None));
    crew.settle();
    assert!(crew.heard("ann").contains("lead ended its turn without replying to #3"));
    assert!(crew.heard("lead").contains("ann ended its turn with task 1 still open"));
    assert!(crew.refusal("ann", reply(asked, "x")).contains("not to you"));
    crew.tell("lead", reply(asked, "this"));
    crew.in_next_turn("ann", done("thanks"));
    assert!(crew.heard("ann").contains("reply to #3 from lead") && crew.task(task).state == Progress::Done);
    assert!(crew.refusal("lead", reply(asked, "again")).contains("already has its answer"));

    crew.send("human", mail("ann", "more"));
    assert!(crew.hold_next_turn("ann"));
    let asked = crew.send("lead", question("ann", "still there?", &[], None));
    crew.kill("ann");
    crew.settle();
    assert!(crew.heard("lead").contains(&format!("no reply to #{asked}: ann was killed")));
    assert_eq!(crew.heard("lead").matches("was killed").count(), 1);
    assert_eq!(crew.heard("ann").matches("without replying").count(), 1);
}

#[test]
fn one_notice_says_whether_it_stopped_or_died() {
    let mut crew = Crew::with(&["ann"]);
    let id = crew.give("lead", task_for("ann", "work"));
    crew.settle();
    assert!(
        ["ann ended its turn with task 1 still open", "LAST WORDS"]
            .iter()
            .all(|words| crew.heard("lead").contains(words))
    );
    crew.prompt("ann", "the person chats with it");
    crew.settle();
    assert_eq!((crew.turns("lead"), crew.task(id).state), (1, Progress::Running));

    crew.send("lead", mail("ann", "how far?"));
    crew.in_next_turn("ann", mail("lead", "progress"));
    crew.settle();
    assert!(crew.turns("lead") == 2 && crew.heard("lead").contains("progress"));

    crew.kill("ann");
    crew.settle();
    assert!(crew.heard("lead").contains("task 1 FAILED, report from orca]\nann was killed"));
    assert_eq!((crew.turns("lead"), crew.task(id).state), (3, Progress::Failed));
}

#[test]
fn a_dialog_is_the_persons_business() {
    let mut crew = Crew::with(&["ann"]);
    crew.show_dialog("ann");
    crew.give("lead", task_for("ann", "work"));
    crew.settle();
    assert!(crew.inbox("human").page.contains("ann is at a dialog") && crew.turns("lead") == 0);
}

#[test]
fn a_question_to_the_person_excuses_only_the_turn_that_asked_it() {
    let mut crew = Crew::with(&["ann"]);
    let id = crew.give("lead", task_for("ann", "work"));
    crew.in_next_turn("ann", question("human", "which?", &[], None));
    crew.settle();
    assert_eq!(crew.task(id).reason.unwrap(), "it waits for the person's answer to #3");
    assert!(crew.inbox("human").page.contains("which?") && crew.turns("lead") == 0);
    crew.prompt("ann", "that one");
    crew.settle();
    assert!(crew.heard("lead").contains("with task 1 still open"));
}

#[test]
fn a_lead_that_keeps_prodding_a_stopping_worker_is_a_loop() {
    let mut crew = Crew::with(&["ann"]);
    crew.give("lead", task_for("ann", "work"));
    (0..6).for_each(|_| drop(crew.in_next_turn("lead", mail("ann", "go on"))));
    crew.settle();
    assert!(crew.needs().concat().contains("only mailing each other"));
}

#[test]
fn a_task_that_no_worker_is_left_to_take_is_reported() {
    let mut crew = Crew::with(&["ann"]);
    let id = crew.give("lead", gated("later"));
    crew.close("ann");
    crew.tell("human", approve(id, true));
    crew.settle();
    assert!(crew.heard("lead").contains("Task 1 is ready, but no worker is open"));
}

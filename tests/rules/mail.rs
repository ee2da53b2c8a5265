//! Questions to the person, the room, and the loop breaker.

use crate::crew::{Crew, approve, mail, question, reply};
use orca::model::{MessageId, Reason, Span, Status};
use orca::service::request::Edit;

#[test]
fn the_person_answers_or_the_default_applies() {
    let mut crew = Crew::with(&["ann"]);
    let asked = crew.send("lead", question("human", "Which?", &["red", "blue"], Some("red")));
    crew.send("ann", mail("human", "by the way"));
    let page = crew.inbox("human").page;
    assert!(page.contains("by the way") && page.contains("1. red, 2. blue, default: red\n-> orca reply 1"));
    let again = crew.inbox("human");
    assert_eq!((Vec::from_iter(again.new.iter().map(|mail| mail.id)), again.read_before.len()), (vec![asked], 2));
    assert!(crew.refusal("human", reply(asked, "7")).contains("options 1 to 2"));
    crew.tell("human", reply(asked, "2"));

    let late = crew.send("lead", question("human", "And?", &[], Some("carry on")));
    crew.skip(Span::minutes(9));
    assert!(crew.heard("lead").contains("reply to #1 from human]\nblue") && !crew.heard("lead").contains("DEFAULT"));
    crew.skip(Span::minutes(1));
    assert!(
        crew.heard("lead").contains(&format!("nobody answered #{late} by its deadline, DEFAULT from orca]\ncarry on"))
    );
    assert!(crew.refusal("human", reply(late, "no")).contains("already has its answer"));
    assert!(crew.refusal("lead", question("human", "x", &["a", "b"], Some("c"))).contains("one of the options"));
}

#[test]
fn claims_the_room_and_notes_come_only_when_they_change() {
    let mut crew = Crew::with(&["ann", "bob"]);
    let root = crew.team.home.info.checkout.clone();
    let claim = |name: &str| Edit::Claim { paths: vec![root.join(name)] };
    let news = |crew: &mut Crew| {
        crew.settle();
        crew.prompt("lead", "any news?")
    };
    crew.tell("ann", claim("src"));
    crew.tell("bob", claim("src/main.rs"));
    crew.send("bob", mail("@room", "rebasing soon"));
    crew.tell("human", Edit::Note { name: "lead".into(), body: "keep it small".into() });
    let first = news(&mut crew);
    assert!(
        ["src (ann), src/main.rs (bob)", "rebasing soon", "keep it small"].iter().all(|words| first.contains(words))
    );
    assert_eq!((news(&mut crew), crew.turns("lead")), (String::new(), 2));

    crew.tell("bob", Edit::Unclaim { paths: vec![root.join("src")] });
    crew.close("ann");
    assert!(news(&mut crew).contains("have claimed]\n(none)"));

    crew.tell("bob", Edit::Claim { paths: (0..1000).map(|n| root.join(format!("many/{n:0>200}"))).collect() });
    (0..30).for_each(|n| _ = crew.send("bob", mail("@room", &format!("post-{n} {}", "x".repeat(5000)))));
    let much = news(&mut crew);
    assert!(much.len() < 6000 && ["post-29", "and more", "left out"].iter().all(|words| much.contains(words)));
}

#[test]
fn a_triangle_stops_waking_and_keeps_its_mail() {
    let (names, mut crew) = (["lead", "ann", "bob"], Crew::with(&["ann", "bob"]));
    crew.send("human", mail("lead", "pass it on"));
    (0..13).for_each(|hop| drop(crew.in_next_turn(names[hop % 3], mail(names[(hop + 1) % 3], "pass it on"))));
    crew.settle();
    let last = crew.receipt(MessageId(14));
    assert_eq!(names.iter().map(|name| crew.turns(name)).sum::<usize>(), 13);
    assert_eq!((last.state, last.reason), (Status::Queued, Some(Reason::Loop)));
    assert!(matches!(&crew.needs()[..], [only] if only.contains("only mailing each other")));
    crew.tell("human", approve(last.id, true));
    crew.settle();
    assert_eq!(crew.receipt(last.id).state, Status::Delivered);
}

#[test]
fn the_loop_breaker_never_trips_on_real_work() {
    let mut crew = Crew::with(&["ann"]);
    crew.send("human", mail("lead", "begin"));
    for _ in 0..20 {
        crew.in_next_turn("lead", mail("ann", "more"));
        assert!(crew.hold_next_turn("ann"));
        crew.use_tool("ann");
        crew.send("ann", mail("lead", "made"));
        crew.release("ann");
    }
    assert!(crew.needs().is_empty());
}

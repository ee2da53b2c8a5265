//! What a lead or the person hears of without asking.

use super::session::Session;
use crate::model::{AgentName, Message, Party, Progress, Reason, Span, State, Task, Timestamp};
use derive_more::Display;

/// How long a worker is idle and silent before its lead is told at its next tool call.
pub const QUIET_AFTER: Span = Span::seconds(30);

/// Screens pass through odd states on the way to others, a draft is usually being typed, and links come back.
const ODD_SCREEN_LASTS: Span = Span::seconds(3);
const DRAFT_LASTS: Span = Span::seconds(30);
const LINK_OUTAGE_LASTS: Span = Span::seconds(60);
const REOPENING_LASTS: Span = Span::seconds(2);

/// Something about an agent that only the person can put right.
#[derive(Clone, Copy, Debug, PartialEq, Display)]
pub enum Trouble {
    #[display("is at a dialog")]
    Dialog,
    #[display("hit a usage limit")]
    Limit,
    #[display("does not answer its mail; type anything to it")]
    Unanswered,
    #[display("keeps hitting an API error")]
    ApiErrors,
    #[display("is out of reach, because the ssh link is down")]
    LinkDown,
    #[display("shows a screen that orca does not know, so its mail waits")]
    UnknownScreenHoldsMail,
    #[display("shows a screen that orca does not know")]
    UnknownScreen,
    #[display("has a draft in its box, so its mail waits")]
    Draft,
    #[display("has exited, so its mail waits; run `orca` to bring it back")]
    Exited,
}

pub fn trouble(session: &Session, has_waking: bool, now: Timestamp) -> Option<Trouble> {
    let lasted = |span| now.is_past(session.since().max(session.output_at()), span);
    Some(match (session.state(), session.held()) {
        (State::Blocked, _) => Trouble::Dialog,
        (State::Limited, _) => Trouble::Limit,
        (_, Some(Reason::Unanswered)) => Trouble::Unanswered,
        _ if session.keeps_failing() => Trouble::ApiErrors,
        (_, Some(Reason::Link)) if lasted(LINK_OUTAGE_LASTS) => Trouble::LinkDown,
        (State::Unknown, Some(Reason::UnknownScreen)) if lasted(ODD_SCREEN_LASTS) => Trouble::UnknownScreenHoldsMail,
        (State::Unknown, None) if session.conversation().is_none() && lasted(ODD_SCREEN_LASTS) => {
            Trouble::UnknownScreen
        }
        (_, Some(Reason::Draft)) if lasted(DRAFT_LASTS) => Trouble::Draft,
        (State::Exited, _) if has_waking && !session.is_closed() && lasted(REOPENING_LASTS) => Trouble::Exited,
        _ => return None,
    })
}

/// Of `questions`, the one that an agent has put to the person.
pub fn question_to_person<'a>(name: &AgentName, questions: &'a [Message]) -> Option<&'a Message> {
    questions.iter().find(|asked| asked.from.is(name) && asked.is_for(&Party::Person))
}

/// Whether an agent has good reason to have ended its turn: an answer or a report will wake it.
/// `questions` are those whose askers still wait.
pub fn awaits_others(name: &AgentName, questions: &[Message], live: &[Task]) -> bool {
    let mut own = questions.iter().filter(|asked| asked.from.is(name));
    // Whoever asked it may be the very one it waits for, so only the person's answer excuses it.
    if questions.iter().any(|asked| asked.is_for(&name.into())) {
        return question_to_person(name, questions).is_some();
    }
    let delegated = |task: &Task| {
        task.giver.is(name) && !task.handoff && (task.progress() == Progress::Running || task.needs_approval())
    };
    own.next().is_some() || live.iter().any(delegated)
}

/// Whether a task or a question still involves an agent, which must then stay open.
pub fn is_involved(name: &AgentName, questions: &[Message], live: &[Task]) -> bool {
    live.iter().any(|task| task.is_for(name) || task.giver.is(name))
        || questions.iter().any(|asked| asked.from.is(name))
}

/// Whether an open question's asker still waits: nothing has come back, not even word that no reply came.
/// The sessions are missing for those who are not agents of this team.
pub fn is_still_awaited(asked: &Message, asker: Option<&Session>, addressee: Option<&Session>) -> bool {
    let is_owed = addressee.is_none_or(|session| session.awaited_by().contains_key(&asked.from));
    // The person may have answered in the pane, so a question to them is live only until the asker's next turn.
    let is_overtaken = asked.is_for(&Party::Person) && asker.is_some_and(|session| session.handed_at() > asked.at);
    (is_owed || !asked.status.is_final()) && !is_overtaken
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::session::tests::{Agent, screen, secs};
    use crate::core::session::{Holds, Input, Look};
    use crate::model::{Assignee, Destination, MessageId, Purpose, TaskState};

    #[test]
    fn the_person_hears_of_a_passing_state_only_once_it_has_lasted() {
        for (state, holds, wanted, from) in [
            (State::Blocked, Holds::NoBox, Trouble::Dialog, 0),
            (State::Unknown, Holds::NoBox, Trouble::UnknownScreenHoldsMail, 3),
            (State::Idle, Holds::Draft, Trouble::Draft, 30),
        ] {
            let mut agent = Agent::idle();
            agent.step(Look { changed: true, ..screen(state, holds) }, true, secs(0));
            assert_eq!(trouble(&agent.0, true, secs(from)), Some(wanted));
            assert!(from == 0 || trouble(&agent.0, true, secs(from - 1)).is_none(), "{wanted}");
        }
        let mut agent = Agent::idle();
        agent.apply(Input::Exited { by_itself: true }, secs(0));
        assert_eq!([true, false].map(|has_mail| trouble(&agent.0, has_mail, secs(2))), [Some(Trouble::Exited), None]);
    }

    #[test]
    fn waiting_for_an_answer_or_a_report_excuses_a_stop_unless_the_agent_owes_an_answer_itself() {
        let question = |from: &str, to: &str| Message {
            purpose: Purpose::Question { options: vec![], default: None, deadline: None },
            ..Message::new(from.parse().unwrap(), Destination::Party(to.parse().unwrap()), "", secs(0))
        };
        let ann: AgentName = "ann".parse().unwrap();
        let state = TaskState::Running { worker: "bob".parse().unwrap(), mail: MessageId(2), since: secs(0) };
        let delegated = Task { state, ..Task::new((&ann).into(), Assignee::Anyone) };
        for (row, (questions, tasks, wanted)) in [
            (vec![], vec![], false),
            (vec![question("ann", "lead")], vec![], true),
            (vec![], vec![delegated.clone()], true),
            (vec![], vec![Task { handoff: true, ..delegated.clone() }], false),
            (vec![question("ann", "lead"), question("lead", "ann")], vec![delegated], false),
            (vec![question("ann", "human"), question("lead", "ann")], vec![], true),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(awaits_others(&ann, &questions, &tasks), wanted, "row {row}");
        }
    }
}

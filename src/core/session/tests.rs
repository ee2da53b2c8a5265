//! Each transition of a session, with no store, screen or clock.

use super::*;
use crate::model::{Ending, Status};

pub(crate) fn secs(count: i64) -> Timestamp {
    Timestamp(1_800_000_000_000) + Span::seconds(count)
}

pub(crate) fn screen(state: State, holds: Holds) -> Look {
    Look { state, holds, ..Look::default() }
}

const OURS: Holds = Holds::Ours { erasable: true };
const MAIL: MessageId = MessageId(7);

fn idle(holds: Holds) -> Look {
    screen(State::Idle, holds)
}

fn hook(event: HookEvent) -> Hook {
    Hook { event, speaker: Speaker::Agent, conversation: Some("c".into()), transcript: None, turn: Some("t".into()) }
}

fn prompt(prompt: Prompt) -> Hook {
    hook(HookEvent::Prompt { prompt, transcript_length: 0 })
}

fn end(ending: Option<Ending>) -> Hook {
    hook(HookEvent::End { ending, words: String::new(), unheard: false, subagents: false, commands: false })
}

pub(crate) struct Agent(pub Session);

impl Agent {
    fn started(delivery: Delivery) -> Self {
        let mut agent = Self(Session::new(true, secs(-100)));
        agent.apply(Input::Launching { delivery, resumes: None, has_prompt: false }, secs(-100));
        agent.step(idle(Holds::Nothing), false, secs(-99));
        agent
    }

    pub(crate) fn idle() -> Self {
        Self::started(Delivery::Hooks)
    }

    /// In a turn that began at 0 with [`MAIL`].
    fn with_offer() -> Self {
        let mut agent = Self::idle();
        agent.apply(Input::Hooked(prompt(Prompt::Ring)), secs(0));
        agent.apply(Input::HandedOver(Handover { has_waking: true, ..Handover::default() }), secs(0));
        agent.apply(
            Input::Took(Taken { tag: "tag".into(), ids: vec![MAIL], occasion: Occasion::Prompt, offset: 0 }),
            secs(0),
        );
        agent
    }

    pub(crate) fn apply(&mut self, input: Input, now: Timestamp) -> Vec<Effect> {
        self.0.apply(input, now)
    }

    /// A look and a plan, as the courier makes them.
    pub(crate) fn step(&mut self, look: Look, has_waking: bool, now: Timestamp) -> Vec<Effect> {
        let mut effects = self.apply(Input::Looked { look: look.clone(), typed: None }, now);
        effects.extend(self.apply(Input::Plan { look, has_waking, line: Line::Ring, prompt: None }, now));
        effects
    }

    fn act(&mut self, look: Look, has_waking: bool, now: Timestamp) -> Option<Act> {
        act_in(&self.step(look, has_waking, now))
    }

    /// Answers the inquiries among `effects`, and gives what came of the mail.
    fn examine(&mut self, effects: Vec<Effect>, log: Log, finding: Finding) -> Vec<Effect> {
        let answer = |effect| match effect {
            Effect::Inquire(inquiry) => self.apply(Input::Examined { inquiry, log, finding }, secs(0)),
            Effect::Requeue(_) => vec![effect],
            _ => vec![],
        };
        effects.into_iter().flat_map(answer).collect()
    }
}

fn act_in(effects: &[Effect]) -> Option<Act> {
    effects
        .iter()
        .find_map(|effect| if let Effect::Reply(Reply::Act(planned)) = effect { Some(planned.act) } else { None })
}

#[test]
fn mail_is_rung_only_into_an_idle_agents_empty_box_or_through_its_channel() {
    let with_channel = |look| Look { has_channel: true, ..look };
    for (look, act, held) in [
        (idle(Holds::Nothing), Some(Act::Paste), None),
        (idle(OURS), Some(Act::Enter), None),
        (with_channel(idle(Holds::Draft)), Some(Act::Signal), None),
        (idle(Holds::Draft), None, Some(Reason::Draft)),
        (idle(Holds::NoBox), None, Some(Reason::UnknownScreen)),
        (with_channel(screen(State::Blocked, Holds::NoBox)), None, Some(Reason::Dialog)),
        (screen(State::Working, Holds::Nothing), None, Some(Reason::Busy)),
        (screen(State::Working, OURS), Some(Act::Erase), None),
        (screen(State::Limited, Holds::Nothing), None, Some(Reason::Limited)),
        (screen(State::Unknown, Holds::Nothing), None, Some(Reason::UnknownScreen)),
    ] {
        let mut agent = Agent::idle();
        assert_eq!((agent.act(look.clone(), true, secs(0)), agent.0.held()), (act, held), "{look:?}");
    }
}

#[test]
fn a_line_that_no_mail_needs_is_erased() {
    assert_eq!(Agent::idle().act(idle(OURS), false, secs(0)), Some(Act::Erase));
    assert_eq!(Agent::idle().act(idle(Holds::Draft), false, secs(0)), None);
}

#[test]
fn enter_waits_for_the_programs_delay() {
    let (mut agent, look) = (Agent::idle(), Look { enter_delay: Span::seconds(1), ..idle(OURS) });
    assert_eq!([0, 1].map(|at| agent.act(look.clone(), true, secs(at))), [None, Some(Act::Enter)]);
}

#[test]
fn three_unanswered_rings_are_the_last_until_the_person_types() {
    let (mut agent, look) = (Agent::idle(), Look { has_channel: true, ..idle(Holds::Nothing) });
    assert_eq!(
        [0, 2, 3].map(|at| agent.act(look.clone(), true, secs(at))),
        [Some(Act::Signal), None, Some(Act::Paste)]
    );
    assert_eq!([4, 7, 10].map(|at| agent.act(idle(OURS), true, secs(at))), [Some(Act::Enter), Some(Act::Enter), None]);
    assert_eq!(agent.0.held(), Some(Reason::Unanswered));
    agent.apply(Input::Hooked(prompt(Prompt::Person("hello".into()))), secs(11));
    agent.apply(Input::Hooked(end(None)), secs(12));
    assert_eq!((agent.act(look, true, secs(13)), agent.0.closes_after_report()), (Some(Act::Signal), false));
}

#[test]
fn a_paste_that_never_shows_is_repeated_only_once_the_program_has_stirred_or_the_courier_restarted() {
    let pasted = || {
        let mut agent = Agent::idle();
        agent.step(idle(Holds::Nothing), true, secs(0));
        agent
    };
    let (mut frozen, mut stirred, mut restarted) = (pasted(), pasted(), pasted());
    stirred.step(Look { changed: true, ..idle(Holds::Nothing) }, true, secs(1));
    restarted.apply(Input::CourierRestarted, secs(1));
    let acts = [&mut frozen, &mut stirred, &mut restarted].map(|agent| agent.act(idle(Holds::Nothing), true, secs(3)));
    assert_eq!(acts, [None, Some(Act::Paste), Some(Act::Paste)]);
    assert_eq!(frozen.act(idle(Holds::Nothing), true, secs(60)), Some(Act::Paste));
}

#[test]
fn an_act_that_was_not_carried_out_is_undone() {
    let mut agent = Agent::idle();
    let before = agent.0.clone();
    let Some(Effect::Reply(Reply::Act(planned))) = agent.step(idle(Holds::Nothing), true, secs(0)).pop() else {
        panic!("no act")
    };
    agent.apply(Input::NotTyped(planned), secs(0));
    assert_eq!(agent.0, before);
}

#[test]
fn esc_ends_the_turn_once_the_screen_is_still_and_the_person_speaks_first() {
    let mut agent = Agent::idle();
    agent.apply(Input::Hooked(prompt(Prompt::Ring)), secs(0));
    let states = [1, 2].map(|at| (agent.act(idle(Holds::Nothing), true, secs(at)), agent.0.state()));
    assert_eq!((states, agent.0.ending()), ([(None, State::Working), (None, State::Idle)], Some(Ending::Interrupted)));
    assert_eq!([11, 12].map(|at| agent.act(idle(Holds::Nothing), true, secs(at))), [None, Some(Act::Paste)]);
}

#[test]
fn an_idle_screen_that_keeps_changing_ends_the_turn_only_when_hooks_stay_silent() {
    let mut agent = Agent::idle();
    agent.apply(Input::Hooked(prompt(Prompt::Ring)), secs(0));
    let states = [1, 10, 11].map(|at| {
        agent.step(Look { changed: true, ..idle(Holds::Nothing) }, false, secs(at));
        agent.0.state()
    });
    assert_eq!(states, [State::Working, State::Working, State::Idle]);
}

#[test]
fn subagents_keep_an_agent_working_until_they_fall_silent() {
    let mut agent = Agent::idle();
    let event = HookEvent::End { ending: None, words: String::new(), unheard: false, subagents: true, commands: false };
    agent.apply(Input::Hooked(hook(event)), secs(0));
    assert_eq!([59, 60].map(|at| agent.act(idle(Holds::Nothing), true, secs(at))), [None, Some(Act::Paste)]);
}

#[test]
fn an_offer_is_delivered_only_on_evidence() {
    let (delivered, again) = (vec![Effect::Delivered(vec![MAIL])], vec![Effect::Requeue(vec![MAIL])]);
    let tool = hook(HookEvent::BeforeTool { is_work: true, delegates: false });
    let next_prompt = Hook { turn: Some("next".into()), ..prompt(Prompt::Ring) };
    for (row, (next, log, finding, wanted)) in [
        (tool.clone(), Log::Firm, Finding::Present(Fate::Lost), &delivered),
        (tool.clone(), Log::Firm, Finding::Absent(Fate::Lost), &vec![]),
        (tool.clone(), Log::Revocable, Finding::Present(Fate::Kept), &vec![]),
        (Hook { turn: Some("other".into()), ..tool.clone() }, Log::Firm, Finding::Present(Fate::Kept), &vec![]),
        (Hook { speaker: Speaker::Subagent, ..tool }, Log::Firm, Finding::Present(Fate::Kept), &vec![]),
        (hook(HookEvent::Request { is_compaction: false }), Log::None, Finding::NoTranscript(Fate::Unread), &delivered),
        (hook(HookEvent::Request { is_compaction: true }), Log::None, Finding::NoTranscript(Fate::Unread), &vec![]),
        (end(None), Log::Revocable, Finding::Present(Fate::Kept), &delivered),
        (end(Some(Ending::Error)), Log::Revocable, Finding::Present(Fate::Lost), &again),
        (end(Some(Ending::Interrupted)), Log::Firm, Finding::Present(Fate::Unread), &again),
        (next_prompt.clone(), Log::Firm, Finding::Absent(Fate::Unread), &again),
        (next_prompt, Log::Firm, Finding::Present(Fate::Unread), &vec![]),
    ]
    .into_iter()
    .enumerate()
    {
        let mut agent = Agent::with_offer();
        let effects = agent.apply(Input::Hooked(next), secs(5));
        assert_eq!(&agent.examine(effects, log, finding), wanted, "row {row}");
    }
}

#[test]
fn unread_mail_in_the_conversation_is_rung_for() {
    let mut agent = Agent::with_offer();
    agent.step(idle(Holds::Nothing), false, secs(1));
    let effects = agent.step(idle(Holds::Nothing), false, secs(2));
    assert_eq!(agent.examine(effects, Log::Firm, Finding::Present(Fate::Unread)), []);
    assert_eq!(agent.act(idle(Holds::Nothing), false, secs(12)), Some(Act::Paste));
}

#[test]
fn an_exit_gives_back_what_was_not_confirmed() {
    let mut agent = Agent::with_offer();
    assert_eq!(agent.apply(Input::Exited { by_itself: true }, secs(1)), [Effect::Requeue(vec![MAIL])]);
    assert_eq!((agent.0.state(), agent.0.conversation()), (State::Exited, Some("c")));
    agent.apply(Input::Launching { delivery: Delivery::Hooks, resumes: Some("c".into()), has_prompt: false }, secs(2));
    agent.apply(Input::Exited { by_itself: true }, secs(3));
    assert_eq!(agent.0.conversation(), None, "one that cannot be resumed is forgotten");
}

#[test]
fn side_chats_and_prompts_into_a_running_turn_take_no_mail() {
    let takes = |effects: Vec<Effect>| effects.contains(&Effect::Reply(Reply::TakeMail(Occasion::Prompt)));
    let mut agent = Agent::idle();
    let side = |hook| Hook { conversation: Some("side".into()), ..hook };
    agent.apply(
        Input::Hooked(Hook { speaker: Speaker::NewSideChat, ..side(hook(HookEvent::Start { is_resume: false })) }),
        secs(0),
    );
    assert_eq!(agent.apply(Input::Hooked(side(prompt(Prompt::Ring))), secs(1)), [Effect::Reply(Reply::BlockPrompt)]);
    assert_eq!([2, 3].map(|at| takes(agent.apply(Input::Hooked(prompt(Prompt::Ring)), secs(at)))), [true, false]);
}

#[test]
fn the_primer_comes_with_every_start_but_a_resume() {
    for (is_resume, conversation, wanted) in [(false, "c", true), (true, "c", false), (true, "other", true)] {
        let start = Hook { conversation: Some(conversation.into()), ..hook(HookEvent::Start { is_resume }) };
        assert_eq!(
            Agent::with_offer().apply(Input::Hooked(start), secs(1)).contains(&Effect::Reply(Reply::Primer)),
            wanted
        );
    }
}

#[test]
fn a_typed_message_counts_once_it_has_left_the_box() {
    let mut agent = Agent::started(Delivery::Typed);
    let mut step = |look: Look, typed, at| {
        let mut effects = agent.apply(Input::Looked { look: look.clone(), typed }, secs(at));
        let line = if effects.contains(&Effect::Typed(MAIL)) { Line::None } else { Line::Message(MAIL) };
        effects.extend(agent.apply(Input::Plan { look, has_waking: true, line, prompt: None }, secs(at)));
        effects
    };
    assert_eq!(act_in(&step(idle(Holds::Nothing), None, 0)), Some(Act::Paste));
    assert_eq!(step(idle(OURS), Some(Status::Queued), 1)[0], Effect::HandOver(MAIL));
    assert_eq!(step(idle(Holds::NoBox), Some(Status::Offered), 2), [], "a redraw proves nothing");
    assert_eq!(step(screen(State::Working, Holds::NoBox), Some(Status::Offered), 3), [Effect::Typed(MAIL)]);
}

#[test]
fn a_usage_limit_is_told_once_and_resumed_once() {
    let (mut agent, limited) =
        (Agent::idle(), Look { resets_at: Some(secs(100)), ..screen(State::Limited, Holds::Nothing) });
    let hit = [Effect::LogState(State::Limited), Effect::HitLimit { until: secs(100), at_menu: false }];
    let reset = [Effect::LogState(State::Idle), Effect::ResumeAfterLimit];
    assert_eq!(
        [0, 99, 100, 101].map(|at| agent.step(limited.clone(), false, secs(at))),
        [hit.into(), vec![], reset.into(), vec![]]
    );
    agent.step(screen(State::Working, Holds::Nothing), false, secs(102));
    assert_eq!(agent.step(limited.clone(), false, secs(103)), [Effect::LogState(State::Limited)]);
    assert!(agent.step(limited, false, secs(103 + 15 * 60)).contains(&Effect::ResumeAfterLimit));
}

#[test]
fn a_turn_that_mail_started_is_retried_ever_later_after_an_api_error() {
    let (mut agent, mut at, mut waits) = (Agent::idle(), 0, vec![]);
    for _ in 0..6 {
        agent.apply(Input::Hooked(prompt(Prompt::Ring)), secs(at));
        agent.apply(Input::HandedOver(Handover { has_waking: true, ..Handover::default() }), secs(at));
        agent.apply(Input::Hooked(end(Some(Ending::Error))), secs(at));
        waits.extend(
            (0..30_000).find(|wait| {
                agent.step(idle(Holds::Nothing), false, secs(at + wait)).contains(&Effect::RetryAfterError)
            }),
        );
        at += 30_000;
    }
    assert_eq!((waits, agent.0.keeps_failing()), (vec![20, 80, 320, 1280, 5120], true));
}

#[test]
fn silence_counts_only_when_nothing_will_start_the_agent_again() {
    let stopped = |commands| {
        let mut agent = Agent::idle();
        agent.apply(
            Input::HandedOver(Handover { has_waking: true, giver: Some(Party::Person), ..Handover::default() }),
            secs(0),
        );
        let event = HookEvent::End { ending: None, words: String::new(), unheard: false, subagents: false, commands };
        agent.apply(Input::Hooked(hook(event)), secs(0));
        agent
    };
    assert_eq!([false, true].map(|has_mail| stopped(false).0.has_fallen_silent(has_mail, secs(1))), [true, false]);
    assert_eq!([299, 300].map(|at| stopped(true).0.has_fallen_silent(false, secs(at))), [false, true]);
    for heard in [Input::Mailed(Party::Person), Input::SilenceTold { anyone: true }] {
        let mut agent = stopped(false);
        agent.apply(heard, secs(1));
        assert!(!agent.0.has_fallen_silent(false, secs(1)));
    }
}

#[test]
fn a_start_that_shows_nothing_known_becomes_unknown() {
    for (shown, limit) in [(State::Unknown, 15), (State::Starting, 120)] {
        let mut agent = Agent(Session::new(false, secs(0)));
        let states = [limit - 1, limit].map(|at| {
            agent.step(screen(shown, Holds::NoBox), false, secs(at));
            agent.0.state()
        });
        assert_eq!(states, [State::Starting, State::Unknown]);
    }
}

#[test]
fn a_mirror_follows_its_original_and_is_unknown_while_the_link_is_down() {
    let (original, mut mirror) = (Agent::with_offer().0, Agent(Session::new(false, secs(0))));
    mirror.apply(Input::LinkDown, secs(1));
    assert_eq!((mirror.0.state(), mirror.0.held()), (State::Unknown, Some(Reason::Link)));
    mirror.apply(Input::Mirrored(original.outline()), secs(2));
    assert_eq!(mirror.0.outline(), original.outline());
}

#[test]
fn a_draft_keeps_a_worker_open_only_while_it_is_there() {
    let mut agent = Agent::idle();
    agent.step(Look { changed: true, ..idle(Holds::Draft) }, false, secs(0));
    agent.step(idle(Holds::Draft), false, secs(1));
    assert!(agent.0.closes_after_report() && !agent.0.is_free_to_close());
    agent.step(Look { changed: true, ..idle(Holds::Nothing) }, false, secs(2));
    assert!(agent.0.is_free_to_close());
}

#[test]
fn a_screen_in_mid_redraw_does_not_interrupt_a_turn() {
    let mut agent = Agent::idle();
    agent.apply(Input::Hooked(prompt(Prompt::Ring)), secs(0));
    for (changed, wanted) in [(true, State::Working), (false, State::Unknown)] {
        agent.step(Look { changed, ..screen(State::Unknown, Holds::NoBox) }, false, secs(1));
        assert_eq!(agent.0.state(), wanted);
    }
}

#[test]
fn a_quiet_screen_does_not_overrule_hooks_that_tell_of_every_ending() {
    for (ending, at, wanted) in
        [(None, 60, State::Working), (Some(Ending::Error), 60, State::Idle), (None, 400, State::Idle)]
    {
        let (mut agent, look) = (Agent::idle(), Look { hooks_tell_endings: true, ending, ..idle(Holds::Nothing) });
        agent.apply(Input::Hooked(prompt(Prompt::Ring)), secs(0));
        for now in [at, at + 20] {
            agent.step(look.clone(), false, secs(now));
        }
        assert_eq!(agent.0.state(), wanted, "{ending:?} at {at}");
    }
}

#[test]
fn at_an_unknown_screen_only_a_channel_rings_and_only_once_the_turn_has_ended() {
    for (has_channel, has_ended, wanted) in [(true, true, Some(Act::Signal)), (false, true, None), (true, false, None)]
    {
        let (mut agent, look) = (Agent::idle(), Look { has_channel, ..screen(State::Unknown, Holds::NoBox) });
        agent.apply(Input::Hooked(prompt(Prompt::Ring)), secs(0));
        if has_ended {
            agent.apply(Input::Hooked(end(None)), secs(1));
        }
        assert_eq!([2, 9].map(|at| agent.act(look.clone(), true, secs(at))), [wanted, None]);
    }
}

#[test]
fn a_slow_agent_keeps_its_first_prompt_and_is_rung_only_if_that_never_starts_a_turn() {
    let mut agent = Agent(Session::new(true, secs(0)));
    agent.apply(Input::Launching { delivery: Delivery::Hooks, resumes: None, has_prompt: true }, secs(0));
    let look = |holds| Look { hooks_tell_endings: true, ..idle(holds) };
    assert_eq!([5, 7, 20].map(|at| agent.act(look(OURS), true, secs(at))), [None; 3]);
    assert_eq!(agent.0.state(), State::Working);
    assert_eq!([30, 32].map(|at| agent.act(look(Holds::Nothing), true, secs(at))), [None, Some(Act::Paste)]);
}

#[test]
fn an_earlier_error_does_not_hide_a_refusal_from_an_agent_without_hooks() {
    let mut agent = Agent::started(Delivery::Typed);
    let ended = |ending| Look { ending: Some(ending), ..idle(Holds::Nothing) };
    agent.step(screen(State::Working, Holds::Nothing), false, secs(0));
    agent.step(ended(Ending::Error), false, secs(1));
    agent.step(screen(State::Blocked, Holds::NoBox), false, secs(2));
    assert_eq!([3, 14].map(|at| agent.act(ended(Ending::Interrupted), true, secs(at))), [None, Some(Act::Paste)]);
}

#[test]
fn after_typed_mail_a_screen_is_idle_only_once_it_has_been_still() {
    let (mut agent, lag) = (Agent::started(Delivery::Typed), Span::seconds(1));
    agent.apply(Input::HandedOver(Handover::default()), secs(0));
    assert!(agent.0.may_be_taking_up_mail(lag, true, secs(3)));
    agent.step(Look { changed: true, ..screen(State::Working, Holds::Nothing) }, false, secs(3));
    assert_eq!([3, 4].map(|at| agent.0.may_be_taking_up_mail(lag, false, secs(at))), [true, false]);
    assert!(!agent.0.may_be_taking_up_mail(lag, true, secs(20)));
    assert!(!agent.0.may_be_taking_up_mail(Span::ZERO, true, secs(3)));
}

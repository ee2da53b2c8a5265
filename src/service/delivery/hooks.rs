//! Serving an agent's hooks, which run outside its sandbox.

use super::{take, transcripts};
use crate::core::session::{Hook, HookEvent, Input, Occasion, Prompt, Reply, Speaker};
use crate::kinds::hook::{Event, Moment};
use crate::kinds::{self, Kind};
use crate::model::{Agent, AgentName, Ending};
use crate::service::mail::frame::{Frames, RING};
use crate::service::mail::room;
use crate::service::tasks::supervise;
use crate::service::{Change, Team, dialogs, primer, sessions, tail, usage};
use crate::store::events::Topic;
use anyhow::Result;

#[derive(Default)]
pub struct Answer {
    /// For the model.
    pub context: String,
    /// For the person.
    pub shown: String,
    /// The prompt must not reach the model.
    pub blocked: bool,
}

/// `emit` runs before the change is committed, so mail is never marked as offered by a hook that died before it could speak.
pub fn serve(
    team: &Team,
    name: &AgentName,
    kind: &Kind,
    event: &Event,
    emit: impl FnOnce(Answer) -> Result<()>,
) -> Result<()> {
    team.write(|cx| {
        let agent = cx.db.agent(name)?;
        // Another program that the agent started has inherited its identity.
        if agent.kind != kind.name {
            return Ok(());
        }
        usage::note_hook(cx, &agent, event)?;
        if event.used.is_some() {
            return Ok(());
        }
        if event.moment == Moment::AfterTool {
            dialogs::note_tool(cx, name, event)?;
        }
        let Some(hook) = hook_of(event) else { return Ok(()) };
        let (mut answer, mut notices, mut parts) = (Answer::default(), Vec::new(), Vec::new());
        let takes_notices = event.moment == event.hooks.notices_at;
        if takes_notices {
            notices.extend(room::warn_of_claims(cx, &agent, event)?);
        }
        for reply in sessions::apply(cx, name, Input::Hooked(hook))? {
            match reply {
                Reply::Primer => parts.push(primer::prime(cx, &agent)?),
                Reply::PrimerIfForgotten { is_new_conversation, transcript, since } => {
                    let turn = || transcripts::since(transcript.as_deref(), since).unwrap_or_default();
                    let shows = |marks: &Vec<String>, turn: String| marks.iter().any(|mark| turn.contains(mark));
                    if event.hooks.forgets_at.as_ref().is_some_and(|marks| is_new_conversation || shows(marks, turn()))
                    {
                        parts.push(primer::prime(cx, &agent)?);
                    }
                }
                Reply::TakeMail(occasion) => parts.push(offer(cx, &agent, occasion, &mut answer.shown)?),
                Reply::BlockPrompt => {
                    (answer.blocked, answer.shown) = (true, "Mail waits for the main conversation.".into())
                }
                Reply::MayHearOfWorkers if takes_notices => notices.extend(supervise::tell_of_quiet_workers(cx, name)?),
                Reply::MayHearOfWorkers | Reply::Act(_) => {}
            }
        }
        notices.extend(parts.into_iter().filter(|part| !part.is_empty()));
        emit(Answer { context: notices.join("\n"), ..answer })
    })
}

fn offer(cx: &Change, agent: &Agent, occasion: Occasion, shown: &mut String) -> Result<String> {
    let mut frames = Frames::within(kinds::context_budget(&agent.kind));
    *shown = take::summary(&take::take(cx, &agent.name, occasion, &mut frames)?);
    if occasion == Occasion::Prompt {
        room::tell_surroundings(cx, agent, &mut frames)?;
    }
    tail::record(cx, &agent.name, Topic::Prompt, "mail", shown)?;
    Ok(frames.finish())
}

/// `None` for one that says nothing of the turn.
fn hook_of(event: &Event) -> Option<Hook> {
    let end = |ending| HookEvent::End {
        ending,
        words: event.words.clone().unwrap_or_default(),
        unheard: event.unheard,
        subagents: event.runs_on("subagent"),
        commands: event.runs_on("shell"),
    };
    let what = match event.moment {
        Moment::Start => HookEvent::Start { is_resume: event.is_resume() },
        Moment::Prompt => {
            let prompt = match event.prompt.trim() {
                RING => Prompt::Ring,
                // A ring may have been doubled, or partly erased.
                words if words.ends_with(RING) || RING.starts_with(words) || event.is_automatic() => Prompt::Automatic,
                words => Prompt::Person(words.into()),
            };
            HookEvent::Prompt { prompt, transcript_length: transcripts::length(event.transcript.as_deref()) }
        }
        Moment::BeforeTool => HookEvent::BeforeTool {
            is_work: !event.command().is_some_and(is_only_orca),
            delegates: event.is_delegation(),
        },
        Moment::Permission => return None,
        Moment::AfterTool => HookEvent::AfterTool { delegated: event.is_delegation() },
        Moment::Request => HookEvent::Request { is_compaction: event.is_compaction() },
        Moment::Stop => end(None),
        Moment::Failure => end(Some(Ending::Error)),
        Moment::Interrupt => end(Some(Ending::Interrupted)),
    };
    let speaker = match event.is_of_a_helper() {
        true => Speaker::Subagent,
        false if event.starts_side_chat() => Speaker::NewSideChat,
        false => Speaker::Agent,
    };
    Some(Hook {
        event: what,
        speaker,
        conversation: event.session.clone(),
        transcript: event.transcript.clone(),
        turn: event.turn.clone(),
    })
}

/// Whether a shell line does nothing but talk to the team.
fn is_only_orca(line: &str) -> bool {
    // Splitting words apart costs too much for a line that is plainly something else.
    let is_ours = |word: &str| matches!(word.rsplit('/').next(), Some("orca" | "tmux-bridge"));
    if !line.split_whitespace().next().is_some_and(is_ours) {
        return false;
    }
    let words = shlex::split(line).unwrap_or_default();
    let mut commands = words.split(|word| matches!(word.as_str(), "&&" | "||" | ";" | "|"));
    commands.all(|command| command.first().is_none_or(|word| is_ours(word)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_mail_is_not_work() {
        assert!(super::is_only_orca("orca send a 'x && make' && tmux-bridge read b 5"));
        assert!(!super::is_only_orca("orca send a x && make"));
        assert!(!super::is_only_orca("orca-worktree merge x"));
    }
}

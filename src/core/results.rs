//! A result's way from its worker's `done` to the task's being done, and back to the worker.

use crate::model::{Hold, Objection, Obstacle, Span, Stage, Task, Timestamp, Work};

/// How often a result goes back to its worker before its task fails.
pub const MOST_RETURNS: u8 = 2;

const FIRST_PAUSE: Span = Span::seconds(1);
const LONGEST_PAUSE: Span = Span::seconds(5);
/// Each try may put a prompt for a passphrase on the person's screen.
const LONGEST_PAUSE_IN_TROUBLE: Span = Span::minutes(2);

/// The stage after `passed`, or with `None` the first. `None` when the task is done.
pub fn next_stage(task: &Task, passed: Option<Stage>, has_check: bool) -> Option<Stage> {
    let lands = task.landing.is_some() && task.work.as_ref().and_then(Work::to_land).is_some();
    let stages = [
        (Stage::Committing, task.work.is_some()),
        // The queue checks it as it will be on the branch, and once is enough.
        (Stage::Checking, has_check && !lands),
        (Stage::Reviewing(None), task.work.is_some() && task.terms.review.is_some()),
        (Stage::Landing, lands),
    ];
    let is_passed = |stage: &Stage| passed.as_ref().map(std::mem::discriminant) == Some(std::mem::discriminant(stage));
    let behind = stages.iter().position(|(stage, _)| is_passed(stage)).map_or(0, |at| at + 1);
    stages.into_iter().skip(behind).find(|(_, applies)| *applies).map(|(stage, _)| stage)
}

/// How often the result will have gone back, or `None` if the task fails instead. A rejection is its giver's
/// decision, and starts the count again.
pub fn returns_after(returns: u8, objection: Objection) -> Option<u8> {
    match objection {
        Objection::Rejected => Some(0),
        _ => (returns < MOST_RETURNS).then_some(returns + 1),
    }
}

/// The pause before the next try doubles for as long as the same obstacle is met.
pub fn hold(earlier: Option<&Hold>, obstacle: Obstacle, why: String, now: Timestamp) -> Hold {
    let longest = if obstacle == Obstacle::Trouble { LONGEST_PAUSE_IN_TROUBLE } else { LONGEST_PAUSE };
    let pause = earlier.filter(|hold| hold.obstacle == obstacle).map_or(FIRST_PAUSE, |hold| hold.pause.times(2));
    Hold { obstacle, why, tried_at: now, pause: pause.min(longest) }
}

pub fn is_due(task: &Task, now: Timestamp) -> bool {
    task.hold.as_ref().is_none_or(|hold| now.is_past(hold.tried_at, hold.pause))
}

pub fn has_timed_out(task: &Task, now: Timestamp) -> bool {
    let is_excused = task.landing.as_ref().is_some_and(|landing| landing.is_moving);
    let is_over = task.terms.timeout.is_some_and(|timeout| task.clock.has_reached(timeout, now));
    task.is_live() && is_over && !is_excused
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Assignee, CommitId, Landing, Party, Terms};

    fn stages(changes: Option<bool>, has_check: bool, review: bool, land: bool) -> Vec<Stage> {
        let id = |digit: &str| CommitId::try_from(digit.repeat(40)).unwrap();
        let work =
            |changes| Work { start: id("1"), commit: Some(id(if changes { "2" } else { "1" })), ..Work::default() };
        let task = Task {
            work: changes.map(work),
            terms: Terms { review: review.then(String::new), ..Terms::default() },
            landing: land.then(|| Landing::new(Party::Person, Timestamp::NEVER)),
            ..Task::new(Party::Person, Assignee::Anyone)
        };
        std::iter::successors(next_stage(&task, None, has_check), |&stage| next_stage(&task, Some(stage), has_check))
            .collect()
    }

    #[test]
    fn every_result_is_checked_once_and_reviewed_before_it_lands() {
        use Stage::*;
        assert_eq!(stages(None, false, false, false), []);
        assert_eq!(stages(None, true, false, false), [Checking]);
        assert_eq!(stages(Some(true), true, true, false), [Committing, Checking, Reviewing(None)]);
        assert_eq!(stages(Some(true), true, true, true), [Committing, Reviewing(None), Landing]);
        assert_eq!(stages(Some(false), true, false, true), [Committing, Checking]);
    }

    #[test]
    fn a_result_goes_back_twice_and_a_rejection_starts_the_count_again() {
        assert_eq!([0, 1, 2].map(|returns| returns_after(returns, Objection::Check)), [Some(1), Some(2), None]);
        assert_eq!(returns_after(2, Objection::Rejected), Some(0));
    }

    #[test]
    fn a_signer_is_tried_ever_more_rarely_and_uncommitted_changes_often() {
        for (obstacle, wanted) in [(Obstacle::Trouble, 120), (Obstacle::UncommittedChanges, 5)] {
            let again =
                |earlier: Option<Hold>, _| Some(hold(earlier.as_ref(), obstacle, String::new(), Timestamp::NEVER));
            assert_eq!((0..20).fold(None, again).unwrap().pause, Span::seconds(wanted));
        }
    }
}

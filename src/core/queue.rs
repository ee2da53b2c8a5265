//! The landing queue's rules. All that waits is tried as one batch, in order. The base moves only to a tree that has
//! passed the check, and a failure is narrowed down to the first entry that brings it.
//!
//! Each round starts afresh from the base and the verdicts, so it does not matter what was killed or who has
//! committed meanwhile.

use crate::model::Timestamp;
use anyhow::Result;
use std::path::PathBuf;

/// Blaming an entry means putting the rest of its batch together anew. So the next batch holds at most this many, and
/// each one that lands whole doubles that. Otherwise a deep queue with many failures would cost its depth squared.
const BATCH_AFTER_BLAME: usize = 16;

/// Where a branch is, or could be.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    pub commit: String,
    pub tree: String,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    /// The entries that must land first, and have not.
    pub needs: Vec<String>,
    /// A failure from before this may have been a flake, and does not count against it.
    pub asked_at: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub entry: Entry,
    pub before: Position,
    pub after: Position,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Conflict(Vec<PathBuf>),
    /// Uncommitted changes to these files, where the base is checked out.
    InTheWay(Vec<PathBuf>),
    /// The base passes, and with this entry alone it is here, which fails.
    Fails(Position),
    BaseIsRed(Position),
    /// It needs this entry, which does not wait.
    Behind(String),
}

/// A repository, as the queue sees it. An entry that has landed or been refused no longer waits.
pub trait Ground {
    fn base(&mut self) -> Result<Position>;
    /// Oldest first.
    fn waiting(&mut self) -> Result<Vec<Entry>>;
    /// `onto`, with the entry's changes.
    fn apply(&mut self, onto: &Position, entry: &Entry) -> Result<Result<Position, Refusal>>;
    /// Whether its tree has ever passed, or else has failed since then.
    fn verdict(&self, position: &Position, since: Timestamp) -> Option<bool>;
    fn checks_at_once(&self) -> usize;
    /// It may end early, with no verdict, if an entry is withdrawn.
    fn check(&mut self, positions: &[&Position]) -> Result<()>;
    /// Lands these, unless the base has moved or one has been withdrawn.
    fn advance(&mut self, steps: &[Step]) -> Result<()>;
    fn refuse(&mut self, entry: &Entry, refusal: Refusal) -> Result<()>;
}

/// Works until nothing waits.
pub fn run(ground: &mut impl Ground) -> Result<()> {
    let mut most = usize::MAX;
    loop {
        let base = ground.base()?;
        let waiting = ground.waiting()?;
        if waiting.is_empty() {
            return Ok(());
        }
        let is_missing = |need: &&String| waiting.iter().all(|entry| entry.name != **need);
        if let Some((entry, need)) =
            waiting.iter().find_map(|entry| Some((entry, entry.needs.iter().find(is_missing)?)))
        {
            ground.refuse(entry, Refusal::Behind(need.clone()))?;
            continue;
        }
        // Entries that need each other can never land.
        if waiting.iter().all(|entry| !entry.needs.is_empty()) {
            ground.refuse(&waiting[0], Refusal::Behind(waiting[0].needs[0].clone()))?;
            continue;
        }
        let batch = stack(ground, &base, &waiting, most)?;
        most = match narrow(ground, &base, &batch)? {
            Round::Blamed => BATCH_AFTER_BLAME,
            Round::Landed(count) if count == most => most.saturating_mul(2),
            Round::Landed(_) | Round::Other => most,
        };
    }
}

/// Puts each entry on those before it. One that conflicts with them is left for a later round, since they may yet fail.
fn stack(ground: &mut impl Ground, base: &Position, entries: &[Entry], most: usize) -> Result<Vec<Step>> {
    let mut steps: Vec<Step> = Vec::new();
    for entry in entries {
        if steps.len() == most {
            break;
        }
        if !entry.needs.iter().all(|need| steps.iter().any(|step| step.entry.name == *need)) {
            continue;
        }
        let before = steps.last().map_or(base, |step| &step.after).clone();
        match ground.apply(&before, entry)? {
            Ok(after) => steps.push(Step { entry: entry.clone(), before, after }),
            Err(Refusal::Conflict(_)) if !steps.is_empty() => {}
            Err(refusal) => ground.refuse(entry, refusal)?,
        }
    }
    Ok(steps)
}

fn newest_ask(steps: &[Step]) -> Timestamp {
    steps.iter().map(|step| step.entry.asked_at).max().unwrap_or_default()
}

enum Round {
    Landed(usize),
    Blamed,
    Other,
}

/// Does the one next thing for a batch.
fn narrow(ground: &mut impl Ground, base: &Position, batch: &[Step]) -> Result<Round> {
    if batch.is_empty() {
        return Ok(Round::Other);
    }
    let unchanged = batch.iter().take_while(|step| step.after.tree == base.tree).count();
    if unchanged > 0 {
        return ground.advance(&batch[..unchanged]).map(|()| Round::Landed(unchanged));
    }
    // At N: the base with the first N entries.
    let positions: Vec<&Position> = [base].into_iter().chain(batch.iter().map(|step| &step.after)).collect();
    let since = |count: usize| newest_ask(if count == 0 { batch } else { &batch[..count] });
    let verdicts: Vec<Option<bool>> =
        positions.iter().enumerate().map(|(count, position)| ground.verdict(position, since(count))).collect();
    let counts_that = |verdict| (1..=batch.len()).filter(|&count| verdicts[count] == Some(verdict)).collect::<Vec<_>>();
    if let Some(&good) = counts_that(true).last() {
        return ground.advance(&batch[..good]).map(|()| Round::Landed(good));
    }
    let Some(&bad) = counts_that(false).first() else {
        return ground.check(&positions[batch.len()..]).map(|()| Round::Other);
    };
    let unknown: Vec<&Position> =
        (0..bad).filter(|&count| verdicts[count].is_none()).map(|count| positions[count]).collect();
    match verdicts[0] {
        _ if !unknown.is_empty() => ground.check(&spread(&unknown, ground.checks_at_once())).map(|()| Round::Other),
        Some(true) => ground.refuse(&batch[0].entry, Refusal::Fails(batch[0].after.clone())).map(|()| Round::Blamed),
        _ => look_for_a_fix(ground, base, batch).map(|()| Round::Other),
    }
}

/// Up to `count` items that cut a list into equal parts.
fn spread<T: Copy>(items: &[T], count: usize) -> Vec<T> {
    let count = count.min(items.len());
    (1..=count).map(|cut| items[cut * (items.len() + 1) / (count + 1) - 1]).collect()
}

/// A red base blames nobody. But one entry may mend it, and be hidden in the batch by another.
fn look_for_a_fix(ground: &mut impl Ground, base: &Position, batch: &[Step]) -> Result<()> {
    let mut untried: Vec<Position> = Vec::new();
    for (at, step) in batch.iter().enumerate() {
        let mut line = vec![step.entry.clone()];
        for earlier in batch[..at].iter().rev() {
            if line.iter().any(|entry| entry.needs.contains(&earlier.entry.name)) {
                line.insert(0, earlier.entry.clone());
            }
        }
        let alone = stack(ground, base, &line, line.len())?;
        let Some(last) = alone.last() else { return Ok(()) };
        match ground.verdict(&last.after, newest_ask(&alone)) {
            Some(true) => return ground.advance(&alone),
            Some(false) => {}
            None => untried.push(last.after.clone()),
        }
    }
    if untried.is_empty() {
        return batch.iter().try_for_each(|step| ground.refuse(&step.entry, Refusal::BaseIsRed(base.clone())));
    }
    ground.check(&untried.iter().take(ground.checks_at_once()).collect::<Vec<_>>())
}

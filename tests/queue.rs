//! The landing queue under faults, in a seeded world where a tree is a set of changes.
//!
//! After every step: the base has moved only to entries that were waiting, with all that they need, each once,
//! and only to a tree that passed the check.

use anyhow::{Result, bail};
use orca::core::queue::{self, Entry, Ground, Position, Refusal, Step};
use orca::model::Timestamp;
use std::collections::{BTreeMap, BTreeSet};

type Tree = BTreeSet<usize>;

#[derive(Clone, Copy, PartialEq)]
enum Nature {
    Good,
    Breaks,
    /// It is fine, unless that one is there too.
    BreaksWith(usize),
    ConflictsWith(usize),
    /// With it, that one no longer breaks anything.
    Mends(usize),
}

#[derive(Default)]
struct World {
    rng: fastrand::Rng,
    has_faults: bool,
    now: i64,
    /// By number, the person's commits too.
    changes: Vec<Nature>,
    needs: BTreeMap<usize, usize>,
    base: Tree,
    waiting: Vec<(usize, Timestamp)>,
    refused: BTreeMap<usize, Refusal>,
    landed: Vec<usize>,
    verdicts: BTreeMap<Tree, (bool, Timestamp)>,
    /// How many checks there have been, one after another.
    rounds: usize,
    steps: usize,
    /// How often an entry has been put on a position.
    applied: usize,
}

fn position(tree: &Tree) -> Position {
    let name = serde_json::to_string(tree).unwrap();
    Position { commit: name.clone(), tree: name }
}

fn tree(position: &Position) -> Tree {
    serde_json::from_str(&position.tree).unwrap()
}

impl World {
    fn is_green(&self, tree: &Tree) -> bool {
        let is_mended = |change| tree.iter().any(|&other| self.changes[other] == Nature::Mends(change));
        tree.iter().all(|&change| match self.changes[change] {
            Nature::Breaks => is_mended(change),
            Nature::BreaksWith(other) => !tree.contains(&other),
            _ => true,
        })
    }

    fn ask(&mut self, change: usize) {
        self.now += 1;
        self.refused.remove(&change);
        self.waiting.push((change, Timestamp(self.now)));
    }

    fn submit(&mut self, nature: Nature) -> usize {
        self.changes.push(nature);
        self.ask(self.changes.len() - 1);
        self.changes.len() - 1
    }

    fn submit_any(&mut self) {
        let other = self.rng.choice(0..self.changes.len());
        let nature = match (self.rng.u8(..10), other) {
            (0, _) => Nature::Breaks,
            (1, Some(other)) => Nature::BreaksWith(other),
            (2, Some(other)) => Nature::ConflictsWith(other),
            (3, Some(other)) => Nature::Mends(other),
            _ => Nature::Good,
        };
        let change = self.submit(nature);
        self.needs.extend(other.filter(|_| self.rng.u8(..5) == 0).map(|other| (change, other)));
    }

    /// What may happen between any two things that the queue does. An error is `kill -9`.
    fn meanwhile(&mut self) -> Result<()> {
        self.steps += 1;
        assert!(self.steps < 200_000, "the queue does not come to an end");
        match self.rng.u16(..300) {
            _ if !self.has_faults => {}
            0..3 => bail!("killed"),
            3..6 if self.changes.len() < 40 => self.submit_any(),
            6 | 7 => {
                let nature = if self.rng.u8(..4) == 0 { Nature::Breaks } else { Nature::Good };
                self.changes.push(nature);
                self.base.insert(self.changes.len() - 1);
            }
            // The person rebases one of their own commits away.
            8 | 9 => {
                let own = self.base.iter().copied().filter(|change| !self.landed.contains(change)).collect::<Vec<_>>();
                self.rng.choice(own).map(|change| self.base.remove(&change));
            }
            10 if !self.waiting.is_empty() => drop(self.waiting.remove(self.rng.usize(..self.waiting.len()))),
            11 | 12 => self
                .rng
                .choice(self.refused.keys().copied().collect::<Vec<_>>())
                .into_iter()
                .for_each(|change| self.ask(change)),
            _ => {}
        }
        Ok(())
    }

    fn is_waiting(&self, entry: &Entry) -> bool {
        self.waiting.contains(&(entry.name.parse().unwrap(), entry.asked_at))
    }

    fn run_to_the_end(&mut self) {
        while queue::run(self).is_err() {}
    }
}

impl Ground for World {
    fn base(&mut self) -> Result<Position> {
        self.meanwhile().map(|()| position(&self.base))
    }

    fn waiting(&mut self) -> Result<Vec<Entry>> {
        self.meanwhile()?;
        let entry = |&(change, asked_at): &(usize, Timestamp)| {
            let needs = self.needs.get(&change).filter(|need| !self.landed.contains(need));
            Entry { name: change.to_string(), needs: needs.iter().map(ToString::to_string).collect(), asked_at }
        };
        Ok(self.waiting.iter().map(entry).collect())
    }

    fn apply(&mut self, onto: &Position, entry: &Entry) -> Result<Result<Position, Refusal>> {
        self.meanwhile()?;
        self.applied += 1;
        let (mut tree, change): (Tree, usize) = (tree(onto), entry.name.parse()?);
        let clash = |a: usize, b: usize| self.changes[a] == Nature::ConflictsWith(b);
        if tree.iter().any(|&other| clash(change, other) || clash(other, change)) {
            return Ok(Err(Refusal::Conflict(vec![])));
        }
        tree.insert(change);
        Ok(Ok(position(&tree)))
    }

    fn verdict(&self, position: &Position, since: Timestamp) -> Option<bool> {
        self.verdicts.get(&tree(position)).filter(|(passed, at)| *passed || *at >= since).map(|(passed, _)| *passed)
    }

    fn checks_at_once(&self) -> usize {
        2
    }

    fn check(&mut self, positions: &[&Position]) -> Result<()> {
        assert!((1..=self.checks_at_once()).contains(&positions.len()));
        self.rounds += 1;
        let trees: BTreeSet<Tree> = positions.iter().map(|position| tree(position)).collect();
        for tree in trees {
            let earlier = self.verdicts.get(&tree).copied();
            assert!(earlier.is_none_or(|(passed, at)| !passed && at.0 < self.now), "{tree:?} is checked twice");
            self.meanwhile()?;
            let is_flake = self.has_faults && self.rng.u8(..12) == 0;
            self.verdicts.insert(tree.clone(), (self.is_green(&tree) && !is_flake, Timestamp(self.now)));
        }
        Ok(())
    }

    fn advance(&mut self, steps: &[Step]) -> Result<()> {
        self.meanwhile()?;
        if tree(&steps[0].before) != self.base || !steps.iter().all(|step| self.is_waiting(&step.entry)) {
            return Ok(());
        }
        let (mut wanted, after) = (self.base.clone(), tree(&steps[steps.len() - 1].after));
        for change in steps.iter().map(|step| step.entry.name.parse().unwrap()) {
            assert!(!self.landed.contains(&change), "{change} lands twice");
            assert!(self.needs.get(&change).is_none_or(|need| self.landed.contains(need)), "{change} lacks its need");
            wanted.insert(change);
            self.landed.push(change);
            self.waiting.retain(|(other, _)| *other != change);
        }
        assert_eq!(after, wanted, "the base moves to more or less than what lands");
        assert!(self.verdicts[&after].0 && self.is_green(&after), "the base moves to a tree that has not passed");
        self.base = after;
        Ok(())
    }

    fn refuse(&mut self, entry: &Entry, refusal: Refusal) -> Result<()> {
        self.meanwhile()?;
        let change: usize = entry.name.parse()?;
        if let Refusal::Fails(with_it) = &refusal {
            let (with_it, mut without) = (tree(with_it), tree(with_it));
            without.remove(&change);
            assert!(self.verdicts[&without].0 && !self.verdicts[&with_it].0, "{change} is blamed without proof");
        }
        if self.is_waiting(entry) {
            self.waiting.retain(|(other, _)| *other != change);
            self.refused.insert(change, refusal);
        }
        Ok(())
    }
}

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn under_faults_the_base_moves_only_to_waiting_work_that_passed() {
    let (first, mut landed) = (number("ORCA_SEED", 1), 0);
    for seed in first..first + number("ORCA_ROUNDS", 300) {
        println!("seed {seed}");
        let mut world = World { rng: fastrand::Rng::with_seed(seed), has_faults: true, ..World::default() };
        (0..12).for_each(|_| world.submit_any());
        world.run_to_the_end();
        landed += world.landed.len();

        // Once things are quiet and the base is green, whatever is refused deserves it.
        world.has_faults = false;
        world.base.retain(|change| world.landed.contains(change));
        let again: Vec<usize> = world.refused.keys().copied().collect();
        let is_green = world.is_green(&world.base);
        again.into_iter().for_each(|change| world.ask(change));
        world.run_to_the_end();
        for refusal in world.refused.values().filter(|_| is_green) {
            assert!(!matches!(refusal, Refusal::BaseIsRed(_)));
            assert!(!matches!(refusal, Refusal::Fails(with_it) if world.is_green(&tree(with_it))));
        }
    }
    assert!(landed > 0);
}

#[test]
fn eight_land_in_one_round_of_checks_or_in_four_if_one_fails() {
    for bad in (0..8).map(Some).chain([None]) {
        let mut world = World::default();
        (0..8).for_each(|at| _ = world.submit(if Some(at) == bad { Nature::Breaks } else { Nature::Good }));
        world.run_to_the_end();
        assert_eq!(world.landed, (0..8).filter(|&at| Some(at) != bad).collect::<Vec<_>>());
        assert!(world.rounds <= if bad.is_some() { 4 } else { 1 }, "{} rounds for {bad:?}", world.rounds);
    }
}

#[test]
fn a_deep_queue_with_many_failures_costs_no_more_for_each_entry() {
    let cost_of_each = |depth: usize| {
        let mut world = World::default();
        (0..depth).for_each(|at| _ = world.submit(if at % 5 == 4 { Nature::Breaks } else { Nature::Good }));
        world.run_to_the_end();
        assert_eq!(world.landed, (0..depth).filter(|at| at % 5 != 4).collect::<Vec<_>>());
        world.applied / depth
    };
    let (shallow, deep) = (cost_of_each(50), cost_of_each(200));
    assert!(deep <= shallow * 3 / 2, "{shallow} for each of 50, {deep} for each of 200");
}

#[test]
fn a_mend_for_a_red_base_is_found_wherever_it_waits() {
    for at in 1..=8 {
        let mut world = World { changes: vec![Nature::Breaks], base: [0].into(), ..World::default() };
        (1..=8).for_each(|place| _ = world.submit(if place == at { Nature::Mends(0) } else { Nature::Breaks }));
        world.run_to_the_end();
        assert_eq!(world.landed, [at]);
    }
}

#[test]
fn entries_that_need_each_other_are_refused() {
    let mut world = World { needs: [(0, 1), (1, 0)].into(), ..World::default() };
    (0..3).for_each(|_| _ = world.submit(Nature::Good));
    world.run_to_the_end();
    assert_eq!((world.landed, world.refused.len()), (vec![2], 2));
}

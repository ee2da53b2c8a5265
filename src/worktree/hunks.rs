//! Whether two edits of one file conflict, from the lines that each replaces. A hundred trees make
//! five thousand pairs, which is too many to ask git about.

use crate::git::listing::{Difference, Version, parse_raw};
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;

/// The options that make `git diff-index` cut a change into the same hunks as a merge does.
pub(super) const DIFF_OPTIONS: [&str; 12] = [
    "--raw",
    "--patch",
    "-z",
    "--no-abbrev",
    "--unified=0",
    "--inter-hunk-context=0",
    "--histogram",
    "--no-indent-heuristic",
    "--no-renames",
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
];

#[derive(Debug, PartialEq)]
struct Hunk {
    /// The original's lines that it replaces, counted from 0. Empty for an insertion.
    replaced: Range<usize>,
    /// Its lines, as the patch has them.
    text: Vec<u8>,
}

/// A change to the text of one plain file.
#[derive(Debug)]
pub(super) struct Edit {
    original: Version,
    hunks: Vec<Hunk>,
}

impl Edit {
    /// As in git, changes that touch conflict, unless they are the same change. `None` where only a merge can tell.
    pub(super) fn conflicts_with(&self, other: &Self) -> Option<bool> {
        let (mut ours, mut theirs) = (self.hunks.iter().peekable(), other.hunks.iter().peekable());
        if self.original != other.original {
            return None;
        }
        while let (Some(a), Some(b)) = (ours.peek(), theirs.peek()) {
            if a.replaced.end < b.replaced.start {
                ours.next();
            } else if b.replaced.end < a.replaced.start {
                theirs.next();
            } else if a == b {
                (_, _) = (ours.next(), theirs.next());
            } else {
                return Some(true);
            }
        }
        Some(false)
    }
}

/// The text edits in the output of `git diff-index` with [`DIFF_OPTIONS`]. Other changes are left out.
pub(super) fn parse(output: &[u8]) -> HashMap<PathBuf, Edit> {
    // An empty field ends the list of files, and then each has its patch, in the same order.
    let Some(end) = output.windows(2).position(|pair| pair == b"\0\0") else { return HashMap::new() };
    let files = parse_raw(&output[..end]).unwrap_or_default();
    let mut patches: Vec<Vec<Hunk>> = Vec::new();
    for line in output[end + 2..].split_inclusive(|&byte| byte == b'\n') {
        if line.starts_with(b"diff --git ") {
            patches.push(vec![]);
        } else if let Some(hunks) = patches.last_mut() {
            match replaced_lines(line) {
                Some(replaced) => hunks.push(Hunk { replaced, text: vec![] }),
                None => hunks.last_mut().into_iter().for_each(|hunk| hunk.text.extend(line)),
            }
        }
    }
    let edit = |(Difference { path, before, after }, hunks): (Difference, Vec<Hunk>)| {
        let (original, after) = before.zip(after)?;
        (original.is_file() && original.mode == after.mode && !hunks.is_empty())
            .then_some((path, Edit { original, hunks }))
    };
    // A file that became a link has two patches, and one that is only newer has none.
    if files.len() == patches.len() {
        files.into_iter().zip(patches).filter_map(edit).collect()
    } else {
        HashMap::new()
    }
}

/// From a hunk's header, `@@ -FIRST,COUNT …`. With a count of 0, the insertion comes after line FIRST.
fn replaced_lines(line: &[u8]) -> Option<Range<usize>> {
    let numbers = str::from_utf8(line.strip_prefix(b"@@ -")?.split(|&byte| byte == b' ').next()?).ok()?;
    let (first, count) = numbers.split_once(',').unwrap_or((numbers, "1"));
    let (first, count): (usize, usize) = (first.parse().ok()?, count.parse().ok()?);
    let start = if count == 0 { first } else { first.checked_sub(1)? };
    Some(start..start + count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::Git;

    /// Up to three lines replaced, added or dropped, from so few choices that two edits often agree.
    fn edited(rng: &mut fastrand::Rng, original: &[String]) -> String {
        let mut lines = original.to_vec();
        for _ in 0..rng.usize(1..=3) {
            let at = rng.usize(..lines.len());
            let new = (0..rng.usize(0..=1)).map(|_| format!("new {}\n", rng.u8(..2))).collect::<Vec<_>>();
            lines.splice(at..at + rng.usize(0..=1), new);
        }
        lines.concat()
    }

    #[test]
    fn the_verdict_is_that_of_a_real_merge() {
        let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(13));
        let git = Git::at(dir.path()).anonymous();
        git.run(&["init", "--quiet"]).unwrap();
        let commit = |text: &str, parents: &[&str]| {
            let blob = git.feed(&["hash-object", "-w", "--stdin"], text.as_bytes()).unwrap();
            let tree = git.feed(&["mktree"], format!("100644 blob {blob}\tfile\n").as_bytes()).unwrap();
            git.commit_tree(&tree, parents, "x").unwrap()
        };
        let original: Vec<String> = (0..16).map(|n| format!("line {n}\n")).collect();
        let base = commit(&original.concat(), &[]);
        let with_edit = |commit: String| {
            let diff = git.bytes(&[&["diff"], &DIFF_OPTIONS[..], &[&base, &commit]].concat(), b"").unwrap();
            Some((parse(&diff).into_values().next()?, commit))
        };
        let sides: Vec<_> =
            (0..40).map(|_| commit(&edited(&mut rng, &original), &[&base])).filter_map(with_edit).collect();
        let pairs: Vec<_> =
            sides.iter().enumerate().flat_map(|(at, a)| sides[..at].iter().map(move |b| (a, b))).collect();
        let merged =
            git.conflicts_of(&pairs.iter().map(|(a, b)| [a.1.as_str(), b.1.as_str()]).collect::<Vec<_>>()).unwrap();
        for ((a, b), files) in pairs.iter().zip(&merged) {
            assert_eq!(a.0.conflicts_with(&b.0), Some(!files.is_empty()), "{:?} and {:?}", a.0, b.0);
        }
        let conflicting = merged.iter().filter(|files| !files.is_empty()).count();
        assert!(conflicting > 100 && merged.len() - conflicting > 100, "{conflicting} of {}", merged.len());
    }
}

//! What an agent may run without a permission prompt. None of it starts a command of the caller's
//! choosing, presses a key or approves anything.

use super::View;
use crate::sys;
use regex::Regex;

/// Each adds five rules to every launch. The bridge prompts for any further agent; `orca send` does not.
const MOST_TARGETS: usize = 16;
const ORCA: &str = "send ask reply inbox show task done diff land spawn run close keep who agents tail idle claim unclaim note log report needs";

/// The bridge acts on any pane, so it is allowed only towards the team, where it is mail.
fn targets(view: &View) -> impl Iterator<Item = String> {
    view.db.agents().unwrap_or_default().into_iter().map(|agent| view.home.label(&agent.name))
}

/// Allow rules. A final ` *` stands for any arguments.
pub fn commands(view: &View, has_peer: bool) -> Vec<String> {
    let mut allowed: Vec<String> = ORCA.split(' ').map(|command| format!("orca {command} *")).collect();
    let others =
        ["orca skills get *", "orca standing off", "tmux-bridge resolve *", "orca worktree *", "orca-worktree *"];
    allowed.extend(others.map(String::from));
    let variables = ["$ORCA_PEER", "\"$ORCA_PEER\""].map(String::from).into_iter().filter(|_| has_peer);
    for target in variables.chain(targets(view).take(MOST_TARGETS)) {
        allowed.extend(["read", "message", "msg", "send"].map(|command| format!("tmux-bridge {command} {target} *")));
        allowed.push(format!("tmux-bridge keys {target} Enter"));
    }
    allowed
}

/// Whether a shell line may change the repository or set a worker to. Allow rules hold in plan mode too.
pub fn starts_changes(line: &str) -> bool {
    let line = line.replace("orca-worktree", "orca worktree").replace(['\'', '"', '\\'], "");
    line.split_whitespace().collect::<Vec<_>>().windows(3).any(|words| {
        words[0].ends_with("orca")
            && ["spawn", "run", "task", "land", "worktree"].contains(&words[1])
            && words[2] != "list"
    })
}

/// Whether a shell line runs a command of orca's that none of the `rules` allows.
pub fn has_unlisted(rules: &[String], line: &str) -> bool {
    let quoted = Regex::new(r#"(?:^|\s)#[^\n]*|'[^']*'|"(?:[^"\\]|\\.)*"|\\(?s:.)"#).expect("it is tested");
    // Quotes are taken off a single word, and longer text is one argument.
    let unquote = |text: &regex::Captures| {
        let inner = text[0].trim_matches(['\'', '"', '\\']);
        if inner.chars().all(|c| c.is_alphanumeric() || "-_$".contains(c)) { inner.to_owned() } else { "TEXT".into() }
    };
    quoted.replace_all(line, unquote).split(|c| ";&|(){}`\n".contains(c)).any(|command| {
        let comes_before = |word: &&str| {
            word.contains('=')
                || "! if then elif else while until do time exec command".split(' ').any(|known| known == *word)
        };
        let words: Vec<&str> = command.split_whitespace().skip_while(comes_before).collect();
        let (is_ours, command) =
            (matches!(words.first(), Some(&("orca" | "orca-worktree" | "tmux-bridge"))), words.join(" ") + " ");
        is_ours
            && !rules.iter().any(|rule| {
                rule.strip_suffix('*').map_or(command.trim_end() == rule, |start| command.starts_with(start))
            })
    })
}

/// Whether a line that has one of orca's commands may also run a command of its own inside that, or write a file.
pub fn does_more(line: &str) -> bool {
    let inert = Regex::new(
        r#"(?:^|\s)#[^\n]*|'[^']*'|"[^"$`\\]*"|"\$ORCA_PEER"|2>&1(?:\s|$)|"(?<live>(?:[^"\\]|\\.)*)"|(?<escape>\\.)"#,
    )
    .expect("it is tested");
    let is_ours = ["orca ", "orca-worktree ", "tmux-bridge "].iter().any(|command| line.contains(command));
    let bare = inert.replace_all(line, " $live ").replace("$ORCA_PEER", "");
    is_ours && bare.contains(['$', '`', '<', '>'])
}

/// Whether a shell line is nothing but bridge commands towards the team, with literal text. Claude
/// Code asks about every line with a variable in it, whatever its allow rules say.
pub fn is_chain(view: &View, line: &str) -> bool {
    let peer = sys::env("ORCA_PEER").map(|_| ["$ORCA_PEER", "\"$ORCA_PEER\""].map(String::from));
    line.starts_with("tmux-bridge ") && is_chain_to(peer.into_iter().flatten().chain(targets(view)), line)
}

pub fn is_chain_to(targets: impl Iterator<Item = String>, line: &str) -> bool {
    let target = targets.map(|target| regex::escape(&target)).collect::<Vec<_>>().join("|");
    let text = r#"'[^']*'|"[^"$`\\!]*""#;
    let command = format!(
        "tmux-bridge (?:read (?:{target})(?: [0-9]+)?|(?:message|msg|send) (?:{target}) (?:{text})|keys (?:{target}) Enter)"
    );
    Regex::new(&format!(r"\A{command}(?: && {command})*\z")).is_ok_and(|chain| chain.is_match(line))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_literal_chain_passes() {
        let passes = |line: &str| super::is_chain_to(["$ORCA_PEER".into(), "t-lead".into()].into_iter(), line);
        assert!(passes(
            "tmux-bridge read $ORCA_PEER 5 && tmux-bridge message t-lead 'a; $(b)\n`c`' && tmux-bridge keys $ORCA_PEER Enter"
        ));
        for line in [
            "tmux-bridge read $ORCA_PEER 5; touch x",
            "tmux-bridge read $ORCA_PEER 5\ntouch x",
            "tmux-bridge read $ORCA_PEER > x",
            "tmux-bridge send $ORCA_PEER \"$(id)\"",
            "tmux-bridge send $ORCA_PEER 'a'$(id)'b'",
            "tmux-bridge keys $ORCA_PEER y",
            "tmux-bridge keys %3 Enter",
            "tmux-bridge read t-lead2",
        ] {
            assert!(!passes(line), "{line}");
        }
    }

    #[test]
    fn what_a_wide_allow_rule_lets_through_is_found() {
        let rules = ["orca send *".to_owned(), "orca standing off".into()];
        for line in [
            "orca send lead 'a; orca stop $(b) > c'",
            "cd x && orca send lead \"it's done\"",
            "orca standing off",
            "grep orca x",
        ] {
            assert!(!super::has_unlisted(&rules, line) && !super::does_more(line), "{line}");
        }
        for line in [
            "orca send a $(b)",
            "orca send a b > c",
            "# don't\norca send a $(b) 'c'",
            "orca send a \"it's `b`'\"",
            "orca send a <(b)",
            "orca send a \\'$(b)\\'",
        ] {
            assert!(super::does_more(line), "{line}");
        }
        for line in [
            "ls;orca stop",
            "# it's time\norca stop && orca send a 'b'",
            "orca send a\norca stop",
            "orca sender",
            "orca standing off x",
            "A=1 'orca' \"fenced\"",
            "if orca; then :; fi",
        ] {
            assert!(super::has_unlisted(&rules, line), "{line}");
        }
    }
}

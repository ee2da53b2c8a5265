//! What an agent may run without a permission prompt. None of it starts a command of the caller's
//! choosing, presses a key or approves anything.

use super::View;
use crate::sys;
use regex::Regex;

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
    for target in variables.chain(targets(view).take(16)) {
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

/// Whether a shell line is one command that needs no prompt, with literal arguments, or a chain.
pub fn is_allowed(view: &View, line: &str) -> bool {
    is_one_of(&commands(view, false), line) || is_chain(view, line)
}

fn is_one_of(rules: &[String], line: &str) -> bool {
    let fits = |rule: &String| {
        line == rule.trim_end_matches(" *") || rule.strip_suffix('*').is_some_and(|start| line.starts_with(start))
    };
    let literal = || Regex::new(r#"\A(?:[[:alnum:] @%+=:,./_-]|'[^']*'|"[^"$`\\!]*")*\z"#).expect("it is tested");
    rules.iter().any(fits) && literal().is_match(line)
}

/// Whether a line that has one of orca's commands may also run a command of its own inside that, or write a file.
pub fn does_more(line: &str) -> bool {
    let inert =
        Regex::new(r#"'[^']*'|"[^"$`\\]*"|"\$ORCA_PEER"|2>&1(?:\s|$)|"(?<live>(?:[^"\\]|\\.)*)"|(?<escape>\\.)"#)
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
    fn only_a_listed_command_with_literal_words_is_allowed() {
        let rules = ["orca send *".to_owned(), "orca standing off".into()];
        for line in ["orca send lead 'a; $(b) > c'", "orca send lead \"it's done\"", "orca standing off"] {
            assert!(super::is_one_of(&rules, line) && !super::does_more(line), "{line}");
        }
        for line in [
            "orca send a $(b)",
            "orca send a b > c",
            "orca send a \"it's `b`'\"",
            "orca send a <(b)",
            "orca send a \\'$(b)\\'",
        ] {
            assert!(!super::is_one_of(&rules, line) && super::does_more(line), "{line}");
        }
        for line in [
            "orca send a; b",
            "orca send a\nb",
            "orca sender",
            "orca standing off x",
            "orca fenced f -- sh",
            "orca send a & b",
        ] {
            assert!(!super::is_one_of(&rules, line), "{line}");
        }
    }
}

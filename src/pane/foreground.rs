//! What runs in a pane. tmux's `pane_current_command` is not enough: it says `bash` for an agent
//! under a wrapper script, and `node` for two different agents.

use crate::kinds::{self, Kind};
use crate::sys::process;
use anyhow::Result;
use std::process::Command;
use std::time::Duration;

pub enum Foreground {
    /// A prompt that would run whatever is typed.
    Shell,
    Agent(&'static Kind),
    /// Any other program, with a prompt behind it that gets what the program leaves unread.
    Job,
    Other,
}

/// The command lines of a terminal's processes, each with whether it is in the foreground.
type Commands = Vec<(Vec<String>, bool)>;

pub fn of(pane_pid: u32) -> Result<Foreground> {
    let commands = from_proc(pane_pid).map_or_else(|| from_ps(pane_pid), Ok)?;
    let those =
        |in_front: bool| commands.iter().filter(move |(_, is)| *is == in_front).map(|(argv, _)| argv.as_slice());
    Ok(match those(true).find_map(kinds::of_command) {
        Some(kind) => Foreground::Agent(kind),
        None if those(true).any(is_interactive_shell) => Foreground::Shell,
        None if those(false).any(is_interactive_shell) => Foreground::Job,
        None => Foreground::Other,
    })
}

fn is_interactive_shell(argv: &[String]) -> bool {
    const SHELLS: &str = "sh ash bash dash zsh fish ksh mksh oksh csh tcsh nu elvish xonsh pwsh";
    let Some(program) = argv.first().and_then(|path| path.rsplit('/').next()) else { return false };
    if !SHELLS.split(' ').any(|shell| shell == program.trim_start_matches('-')) {
        return false;
    }
    let mut words = argv[1..].iter().map(String::as_str);
    while let Some(word) = words.next() {
        match word {
            "-s" => return true,
            "--rcfile" | "--init-file" | "--init-command" | "-C" | "-o" | "-O" | "+o" | "+O" => _ = words.next(),
            _ if word.starts_with(['-', '+']) => {}
            _script => return false,
        }
    }
    true
}

/// Works where `/proc` lists children, and is several times faster than `ps`.
fn from_proc(pane_pid: u32) -> Option<Commands> {
    let read = |pid: &str, file: &str| {
        std::fs::read(format!("/proc/{pid}/{file}")).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    let children = |pid: &str| -> Option<String> {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
        threads
            .filter_map(|thread| read(pid, &format!("task/{}/children", thread.file_name().display())))
            .reduce(|all, more| all + &more)
    };
    let root = pane_pid.to_string();
    let mut pending = vec![root.clone()];
    let mut commands = Vec::new();
    while let Some(pid) = pending.pop() {
        let below = children(&pid).or((pid != root).then(String::new))?;
        pending.extend(below.split_whitespace().map(String::from));
        let Some(stat) = read(&pid, "stat") else { continue };
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (group, foreground_group) = (fields.get(2)?, fields.get(5)?);
        let argv = read(&pid, "cmdline").unwrap_or_default().split_terminator('\0').map(String::from).collect();
        commands.push((argv, group == foreground_group));
    }
    Some(commands)
}

fn ps(args: &[&str]) -> Result<String> {
    // ps exits 1 when it finds no process.
    let output = process::run(Command::new("ps").args(args), b"", Duration::from_secs(10))?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// All that runs under the pane's process. An agent under a pty wrapper has a terminal of its own.
fn from_ps(pane_pid: u32) -> Result<Commands> {
    let listing = ps(&["-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "args="])?;
    let rows: Vec<Vec<&str>> =
        listing.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).filter(|row| row.len() > 3).collect();
    let root = pane_pid.to_string();
    let (mut pending, mut commands): (Vec<_>, _) = (rows.iter().filter(|row| row[0] == root).collect(), Vec::new());
    while let Some(row) = pending.pop() {
        pending.extend(rows.iter().filter(|child| child[1] == row[0] && child[0] != row[0]));
        commands.push((rejoin_paths(&row[3..]), row[2].contains('+')));
    }
    Ok(commands)
}

/// `ps` does not show where an argument ends, so words that together name a file are taken for one.
fn rejoin_paths(mut words: &[&str]) -> Vec<String> {
    const MOST_WORDS: usize = 8;
    let mut argv = Vec::new();
    while let Some(first) = words.first() {
        let is_file =
            |count: &usize| first.starts_with('/') && std::path::Path::new(&words[..*count].join(" ")).is_file();
        let (argument, rest) = words.split_at((1..=words.len().min(MOST_WORDS)).find(is_file).unwrap_or(1));
        argv.push(argument.join(" "));
        words = rest;
    }
    argv
}

/// Whether this process runs under `ancestor`.
pub fn is_under(ancestor: u32) -> Result<bool> {
    let listing = ps(&["-A", "-o", "pid=", "-o", "ppid="])?;
    let numbers: Vec<u32> = listing.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    let parent =
        |pid: &u32| numbers.chunks_exact(2).find(|pair| pair[0] == *pid && pair[1] != *pid).map(|pair| pair[1]);
    Ok(std::iter::successors(Some(std::process::id()), parent).any(|pid| pid == ancestor))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tmux::{Cmd, Tmux};
    use tmux_interface::{KillServer, NewSession};

    #[test]
    fn a_shell_running_a_script_is_no_prompt() {
        let is = |line: &str| is_interactive_shell(&shlex::split(line).unwrap());
        assert!(["-zsh", "/bin/bash --norc -i", "bash --rcfile x", "fish -l", "sh -s arg"].into_iter().all(is));
        assert!(!["bash ./my-agent", "sh -c 'agent; true'", "python3", "bashful"].into_iter().any(is));
    }

    #[test]
    fn ps_finds_an_agent_in_a_path_with_a_space_under_a_wrapper() {
        let dir = tempfile::Builder::new().prefix("my tools ").tempdir().unwrap();
        let agent = dir.path().join("claude");
        std::os::unix::fs::symlink(which::which("cat").unwrap(), &agent).unwrap();
        let mut wrapper = Command::new("sh")
            .args(["-c", "\"$0\"; true"])
            .arg(&agent)
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        let found = crate::sys::clock::poll(Duration::from_secs(10), || {
            Ok(from_ps(wrapper.id())?.iter().find_map(|(argv, _)| kinds::of_command(argv)))
        });
        wrapper.wait().unwrap();
        assert_eq!(found.unwrap().map(|kind| &*kind.name), Some("claude"));
    }

    #[test]
    fn ps_sees_the_foreground_as_proc_does() {
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        let tmux = Tmux::at(dir.path().join("socket").to_str().unwrap());
        let start = Cmd::new(NewSession::new().detached().print().format("#{pane_pid}").build()).with(["sleep", "30"]);
        let pid = tmux.run(&[start]).unwrap().trim().parse().unwrap();
        let wanted = vec![(vec!["sleep".to_owned(), "30".to_owned()], true)];
        let seen =
            crate::sys::clock::poll(Duration::from_secs(10), || Ok((from_ps(pid)? == wanted).then(|| from_proc(pid))));
        tmux.run(&[Cmd::new(KillServer::new().build())]).unwrap();
        assert!(seen.unwrap().expect("ps never showed it").is_none_or(|commands| commands == wanted));
    }
}

//! What came of a command in the fence.

use crate::sys::text;
use std::collections::VecDeque;
use std::io::Write;
use std::process::ExitStatus;
use std::time::Duration;

/// How much of the end of a command's output is kept.
const MOST_BYTES: usize = 64 << 10;

/// How programs say that they could not write, and could not connect. The search ignores case.
const SIGNS_OF_WRITING: [&str; 4] = ["read-only file system", "erofs", "readonly database", "operation not permitted"];
const SIGNS_OF_CONNECTING: [&str; 10] = [
    "network is unreachable",
    "enetunreach",
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "eai_again",
    "enotfound",
    "connection refused",
    "econnrefused",
    "failed to connect",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Exited(ExitStatus),
    TimedOut(Duration),
    /// Nobody wanted its outcome any longer.
    Stopped,
}

pub struct Ran {
    pub end: End,
    /// The end of what it wrote on both streams.
    pub log: String,
    pub took: Duration,
    pub(super) had_network: bool,
}

impl Ran {
    pub fn has_passed(&self) -> bool {
        matches!(self.end, End::Exited(status) if status.success())
    }

    /// How it failed, as the rest of a sentence, with the setting that would let it through if there is one.
    pub fn failure(&self) -> String {
        let how = match self.end {
            End::Exited(status) => format!("failed ({status})"),
            End::TimedOut(deadline) => {
                format!("was stopped after {} (`git config orca.deadline`)", humantime::format_duration(deadline))
            }
            End::Stopped => "was stopped".into(),
        };
        [how].into_iter().chain(self.hints().map(String::from)).collect::<Vec<_>>().join("; ")
    }

    fn hints(&self) -> impl Iterator<Item = &'static str> {
        let log = self.log.to_lowercase();
        let shows = |signs: &[&str]| signs.iter().any(|sign| log.contains(sign));
        let writing = shows(&SIGNS_OF_WRITING).then_some(
            "the fence lets it write only its own tree, and the person can add a path with `git config --add orca.writable PATH`",
        );
        let connecting = (!self.had_network && shows(&SIGNS_OF_CONNECTING)).then_some(
            "the fence gives it no network, and the person can allow that with `git config orca.network true`",
        );
        writing.into_iter().chain(connecting)
    }
}

/// The last bytes of a stream of any length.
pub(super) struct Tail {
    bytes: VecDeque<u8>,
    dropped: usize,
    echo: bool,
}

impl Tail {
    pub fn new(echo: bool) -> Self {
        Self { bytes: VecDeque::new(), dropped: 0, echo }
    }

    pub fn text(mut self) -> String {
        let end = String::from_utf8_lossy(self.bytes.make_contiguous());
        match self.dropped {
            0 => end.into_owned(),
            dropped => format!("({} of output left out)\n{end}", text::bytes(dropped as u64)),
        }
    }
}

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.echo {
            std::io::stderr().write_all(text::printable(&String::from_utf8_lossy(bytes)).as_bytes()).ok();
        }
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(MOST_BYTES);
        self.bytes.drain(..excess);
        self.dropped += excess;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::process::ExitStatusExt;

    #[test]
    fn a_failure_names_the_setting_that_would_let_it_through() {
        for (log, had_network, wanted) in [
            ("touch: cannot touch '/x': Read-only file system", false, [true, false]),
            ("getaddrinfo EAI_AGAIN example.invalid", false, [false, true]),
            ("getaddrinfo EAI_AGAIN example.invalid", true, [false, false]),
            ("assertion failed", false, [false, false]),
        ] {
            let end = End::Exited(ExitStatus::from_raw(256));
            let said = Ran { end, log: log.into(), took: Duration::ZERO, had_network }.failure();
            assert_eq!(["orca.writable", "orca.network"].map(|setting| said.contains(setting)), wanted, "{said}");
        }
    }

    #[test]
    fn only_the_end_of_a_long_log_is_kept() {
        let mut tail = Tail::new(false);
        (0..100_000).for_each(|line| writeln!(tail, "line {line}").unwrap());
        let log = tail.text();
        assert!(log.len() < MOST_BYTES + 50 && log.starts_with("(1.0 MB of") && log.ends_with("line 99999\n"));
    }
}

//! The TEXT of a command: words, `-` for stdin, or `--file F`.

use super::caller;
use crate::git::Git;
use crate::model::{Error, MAX_BODY};
use crate::sys::files;
use anyhow::{Context, Result, ensure};
use std::io::Read;
use std::path::{Path, PathBuf};

#[derive(clap::Args, Debug)]
pub struct Text {
    /// One or more words, or - to read stdin
    #[arg(value_name = "TEXT", allow_hyphen_values = true, required_unless_present = "file")]
    first: Option<String>,
    #[arg(value_name = "MORE", hide = true, allow_negative_numbers = true)]
    rest: Vec<String>,
    /// Take the text from a file
    #[arg(long, value_name = "F", conflicts_with = "first")]
    file: Option<PathBuf>,
}

impl Text {
    pub fn read(&self) -> Result<String> {
        let text = self.read_any()?;
        ensure!(
            !text.trim().is_empty(),
            Error::usage("the text is empty", "give it as words, as - for stdin, or with --file F")
        );
        Ok(text)
    }

    /// Like [`Text::read`], and it may be empty.
    pub fn read_any(&self) -> Result<String> {
        match (&self.file, self.first.as_deref().unwrap_or_default()) {
            (Some(path), _) => from_file(path).with_context(|| format!("cannot take the text from {}", path.display())),
            (None, "-") if self.rest.is_empty() => bounded(std::io::stdin()),
            (None, first) => {
                let is_option = first
                    .strip_prefix("--")
                    .is_some_and(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c == '-'));
                let is_literal = self.rest.is_empty() || std::env::args_os().any(|arg| arg == "--");
                ensure!(
                    !is_option || is_literal,
                    Error::usage(format!("there is no option {first}"), "see --help, or put -- before the text")
                );
                Ok([first].into_iter().chain(self.rest.iter().map(String::as_str)).collect::<Vec<_>>().join(" "))
            }
        }
    }
}

pub fn bounded(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_BODY as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BODY, "the text is over 10 MB; send the path of a file instead");
    String::from_utf8(bytes).context("the text is not UTF-8; save it as UTF-8, or send its path")
}

/// The files that people deny their agents, such as `.env`.
fn may_be_secret(checkout: &Path, file: &Path) -> bool {
    let listing = ["ls-files", "--others", "--ignored", "--exclude-standard", "--", &file.to_string_lossy()];
    file.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
        || Git::at(checkout).run(&listing).is_ok_and(|ignored| !ignored.is_empty())
}

/// A file as an editor saves it: a byte-order mark and Windows line ends are not part of the text.
pub fn from_file(path: &Path) -> Result<String> {
    let path = files::resolve(&std::env::current_dir()?, path);
    // An agent runs this unprompted, so it must not reach what the agent would have to ask to read.
    if let Some(own) = caller::member()? {
        let within = |folder: &PathBuf| path.strip_prefix(files::resolve(Path::new("/"), folder)).ok();
        let checkout = own.about()?.checkout;
        let allowed = match within(&checkout) {
            Some(inner) => !may_be_secret(&checkout, inner),
            None => [own.answers(), own.outbox(), std::env::temp_dir(), "/tmp".into()]
                .iter()
                .any(|folder| within(folder).is_some()),
        };
        ensure!(
            allowed,
            "it is hidden, ignored, or outside your checkout and the temporary folder; pipe it in and give - as the text"
        );
    }
    let text = bounded(std::fs::File::open(path)?)?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    Ok(if text.matches('\n').count() == text.matches("\r\n").count() {
        text.replace("\r\n", "\n")
    } else {
        text.into()
    })
}

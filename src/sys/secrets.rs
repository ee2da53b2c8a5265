//! Finding keys and passwords in a text, by what they look like.

use regex::Regex;
use std::sync::LazyLock;

static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
            r"(?-u:-----BEGIN [A-Z ]*PRIVATE KEY-----)(?s:.*?)(?:-----END [A-Z ]*-----|\z)",
            r"|(?-u:\b(?:sk|pk|rk)[-_][\w-]{16,}|\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|hf_|AIza|AKIA|ASIA)[\w-]{12,}|\beyJ[\w-]{8,}\.[\w.-]{16,})",
            r#"|(?<lead>(?i-u:(?:secret|token|password|passwd|api[_-]?key|access[_-]?key|private[_-]?key)\w*["']? *[:=] *|\b(?:bearer|basic) +))(?:"[^"\n]+"|'[^'\n]+'|[!-~]{6,})"#,
            r"|(?<user>://[!-.0-9;-~]+:)[!-.0-?A-~]+(?<at>@)",
        ))
        .expect("the pattern is tested")
});

/// The text without what looks like a key or a password.
pub fn redact(text: &str) -> String {
    SECRETS.replace_all(text, "${lead}${user}[redacted]${at}").into()
}

pub fn count(text: &str) -> usize {
    SECRETS.find_iter(text).count()
}

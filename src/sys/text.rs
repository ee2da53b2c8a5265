//! Makes other people's text safe to show, and short enough to.

use sha2::{Digest, Sha256};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// The text with every control character but newline and tab made visible.
pub fn printable(text: &str) -> String {
    let visible = |c: char| match c {
        '\n' | '\t' => c,
        '\0'..='\x1f' => char::from_u32(0x2400 + c as u32).unwrap_or(' '),
        '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        _ => c,
    };
    text.replace("\r\n", "\n").chars().map(visible).collect()
}

/// One printable line of at most `max` bytes.
pub fn line(text: &str, max: usize) -> String {
    let start = &text[..text.floor_char_boundary(max.saturating_mul(4))];
    clip(&printable(&start.split_whitespace().collect::<Vec<_>>().join(" ")), max)
}

/// At most `max` bytes, ending in an ellipsis if something was cut.
pub fn clip(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(max.saturating_sub('…'.len_utf8()))])
}

/// The last whole lines that fit in `max` bytes, without terminal colours, and printable.
pub fn ending(text: &str, max: usize) -> String {
    let plain = printable(&strip_ansi_escapes::strip_str(text.trim_end().replace('\t', "    ")));
    let end = &plain[plain.ceil_char_boundary(plain.len().saturating_sub(max))..];
    end.split_once('\n').filter(|_| end.len() < plain.len()).map_or(end, |(_, whole_lines)| whole_lines).into()
}

/// The first `max` items, and how many more there are.
pub fn some<T: AsRef<str>>(items: &[T], max: usize) -> String {
    let shown: Vec<String> = items.iter().take(max).map(|item| line(item.as_ref(), 200)).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Those in a version such as `next-3.8` or `git version 2.47.3`.
pub fn numbers(version: &str) -> Vec<u32> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

pub fn is_older(version: &str, least: [u32; 2]) -> bool {
    let numbers = numbers(version);
    !numbers.is_empty() && numbers[..] < least[..]
}

/// A mistake at this byte of a file's text.
pub fn mistake_at(text: &str, offset: usize, problem: &str) -> anyhow::Error {
    let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
    anyhow::anyhow!("line {line}: {problem}; correct it and run the command again")
}

pub fn toml_mistake(text: &str, error: &toml::de::Error) -> anyhow::Error {
    mistake_at(text, error.span().map_or(0, |span| span.start), error.message())
}

/// One word of a POSIX shell line.
pub fn shell_word(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned()
}

pub fn sha256(content: impl AsRef<[u8]>) -> String {
    Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// For noticing that a text has changed. It is quicker than [`sha256`], and proves nothing.
pub fn checksum(text: &str) -> String {
    format!("{:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(text))
}

/// A size, such as `11.0 MB`.
pub fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().si().to_string()
}

/// Random lower-case letters and digits.
pub fn token(length: usize) -> String {
    std::iter::repeat_with(|| fastrand::digit(36)).take(length).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(printable("a\x1b[2J\u{9b}\r\n\tb\r"), "a␛[2J\u{fffd}\n\tb␍");
        assert_eq!(line("你好\n 世界 again", 13), "你好 世…");
        assert_eq!(ending("first line\n\x1b[31msecond\x1b[0m\nthird\n\n", 15), "second\nthird");
    }
}

//! The fence on macOS. Of two rules that match, the later one holds. Paths are parameters, so they stay text.

use super::{Fence, hidden};
use crate::sys::files;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub const PROGRAM: &str = "/usr/bin/sandbox-exec";

const CLOSED: &str = r#"(version 1) (allow default)
(deny file-write* network* appleevent-send lsopen job-creation signal)
(allow signal (target same-sandbox))
(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/ptmx" "/dev/dtracehelper") (subpath "/dev/fd"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"#;
const NETWORK: &str = r#"(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))"#;

pub fn arguments(fence: &Fence, temporary: &Path) -> Vec<OsString> {
    let own = [fence.cache.clone(), temporary.into()];
    let rules: [(&str, &[PathBuf]); 7] = [
        ("allow file-write* network*", &fence.writable),
        ("allow file-write* network*", &own),
        ("deny file-write*", &[&fence.protected[..], &fence.reserved].concat()),
        ("allow file-write*", &fence.writable_within),
        ("deny file-read* file-write* network*", &hidden::always()),
        ("allow file-read*", fence.of_agent.as_ref().map_or(&[], |own| &own.readable)),
        ("allow file-read* file-write*", fence.of_agent.as_ref().map_or(&[], |own| &own.writable)),
    ];
    let mut profile = [CLOSED, if fence.has_network { NETWORK } else { "" }].join("\n");
    let mut arguments = Vec::new();
    let each_path = rules.into_iter().flat_map(|(rule, paths)| paths.iter().map(move |path| (rule, path)));
    for (number, (rule, path)) in each_path.enumerate() {
        profile += &format!("\n({rule} (subpath (param \"P{number}\")))");
        let mut parameter = OsString::from(format!("-DP{number}="));
        parameter.push(files::resolve(Path::new("/"), path));
        arguments.push(parameter);
    }
    arguments.into_iter().chain(["-p".into(), profile.into(), "--".into()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_never_part_of_the_profile_and_protection_comes_after_every_grant() {
        let tree = Path::new("/a \")) (allow default");
        let around = Fence::around(tree, Path::new("/cache"), Default::default());
        let fence = Fence { writable: vec![tree.into()], protected: vec![tree.join(".git")], ..around };
        let words: Vec<String> =
            arguments(&fence, Path::new("/t")).iter().map(|word| word.display().to_string()).collect();
        let profile = &words[words.len() - 2];
        assert_eq!(words[0], format!("-DP0={}", tree.display()));
        assert_eq!(profile.matches("(allow default").count(), 1);
        assert!(profile.rfind("(allow file-write*") < profile.find("(deny file-write* (subpath (param \"P3\")))"));
        assert!(!profile.contains("(remote ip)"));
    }
}

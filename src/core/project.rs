//! What a project's own files say about how to test it.

use serde::Serialize;
use serde_json::Value;

/// What `npm init` writes.
const NO_TEST: &str = "no test specified";
/// Those that tests read. Others, such as `.env.production`, are not for agents.
const LOCAL_SETTINGS: [&str; 5] = [".env", ".env.local", ".env.test", ".env.test.local", ".env.development.local"];

/// The top of a checkout.
pub trait Files {
    /// A tracked file's text.
    fn read(&self, name: &str) -> Option<String>;
    /// The names of what is there and ignored.
    fn ignored(&self) -> &[String];
    /// Whether any tracked path matches this glob.
    fn has(&self, pattern: &str) -> bool;
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Proposal {
    pub check: Option<String>,
    pub setup: Option<String>,
    /// Patterns for `.worktreeinclude`.
    pub includes: Vec<String>,
}

impl Proposal {
    fn checking(line: impl Into<String>) -> Self {
        Self { check: Some(line.into()), ..Self::default() }
    }

    /// A copy of the person's own folder of dependencies saves installing them for each tree.
    fn with_copy_of(mut self, files: &dyn Files, folder: &str) -> Self {
        self.includes.extend(is_ignored(files, folder).then(|| format!("{folder}/")));
        self
    }

    fn and(self, other: Self) -> Self {
        let both = |a: Option<String>, b: Option<String>| a.into_iter().chain(b).reduce(|a, b| format!("{a} && {b}"));
        Self {
            check: both(self.check, other.check),
            setup: both(self.setup, other.setup),
            includes: [self.includes, other.includes].concat(),
        }
    }
}

fn is_ignored(files: &dyn Files, name: &str) -> bool {
    files.ignored().iter().any(|ignored| ignored == name)
}

fn cargo(files: &dyn Files) -> Option<Proposal> {
    let is_workspace = files.read("Cargo.toml")?.contains("[workspace");
    Some(Proposal::checking(if is_workspace { "cargo test --workspace" } else { "cargo test" }))
}

fn go(files: &dyn Files) -> Option<Proposal> {
    files.has("go.mod").then(|| Proposal::checking("go test ./..."))
}

fn node(files: &dyn Files) -> Option<Proposal> {
    let package: Value = serde_json::from_str(files.read("package.json")?.trim_start_matches('\u{feff}')).ok()?;
    package["scripts"]["test"].as_str().filter(|line| !line.contains(NO_TEST))?;
    let has_dependencies = ["dependencies", "devDependencies", "workspaces"].iter().any(|key| !package[key].is_null());
    let is_managed_by = |tool: &str, lock: &str| {
        files.has(lock) || package["packageManager"].as_str().is_some_and(|own| own.starts_with(tool))
    };
    let installing = |check, setup: &str| Proposal { setup: Some(setup.into()), ..Proposal::checking(check) };
    Some(match () {
        // pnpm's folder of dependencies is tied to the store that it was made from.
        () if is_managed_by("pnpm", "pnpm-lock.yaml") => {
            installing("pnpm test", "CI=true pnpm install --prefer-offline")
        }
        () if is_managed_by("yarn", "yarn.lock") => {
            installing("yarn test", "yarn install").with_copy_of(files, "node_modules")
        }
        () if has_dependencies => installing("npm test", "npm install --no-save --prefer-offline --no-audit --no-fund")
            .with_copy_of(files, "node_modules"),
        () => Proposal::checking("npm test").with_copy_of(files, "node_modules"),
    })
}

fn python(files: &dyn Files) -> Option<Proposal> {
    let has_any = |patterns: &[&str]| patterns.iter().any(|pattern| files.has(pattern));
    let is_its_language = has_any(&["pyproject.toml", "setup.py", "requirements*.txt"])
        || !has_any(&["Cargo.toml", "go.mod", "package.json"]);
    (is_its_language && has_any(&["test_*.py", "*/test_*.py", "*_test.py"])).then_some(())?;
    let requirements = ["requirements.txt", "requirements-dev.txt", "requirements-test.txt"]
        .into_iter()
        .filter(|name| files.has(name));
    let is_package =
        files.has("setup.py") || files.read("pyproject.toml").is_some_and(|text| text.contains("[project]"));
    let wanted: String =
        requirements.map(|name| format!(" -r {name}")).chain(is_package.then(|| " -e .".into())).collect();
    let pytest_in = |venv: &str| Proposal::checking(format!("{venv}/bin/python -m pytest"));
    let making = |setup: &str| Proposal { setup: Some(setup.into()), ..pytest_in(".venv") };
    Some(match [".venv", "venv"].into_iter().find(|venv| is_ignored(files, venv)) {
        _ if files.has("uv.lock") => making("uv sync --frozen --all-extras"),
        Some(venv) => pytest_in(venv).with_copy_of(files, venv),
        None if files.has("poetry.lock") => making("POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"),
        None if wanted.is_empty() => Proposal::checking("python3 -m pytest"),
        None => making(&format!("python3 -m venv .venv && .venv/bin/pip install -q pytest{wanted}")),
    })
}

fn make(files: &dyn Files) -> Option<Proposal> {
    let rules = ["GNUmakefile", "makefile", "Makefile"].iter().find_map(|name| files.read(name))?;
    let defines = |target: &&str| {
        let mut heads = rules.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once(':'));
        heads.any(|(targets, rest)| {
            !rest.starts_with('=') && !targets.starts_with(['\t', '#']) && targets.split(' ').any(|own| own == *target)
        })
    };
    ["test", "check"].into_iter().find(defines).map(|target| Proposal::checking(format!("make {target}")))
}

/// The tests of each language that it has. A Makefile's target says best how those are run.
pub fn propose(files: &dyn Files) -> Proposal {
    let mut all = [cargo, go, node, python]
        .iter()
        .filter_map(|language| language(files))
        .fold(Proposal::default(), Proposal::and);
    all.check = make(files).and_then(|own| own.check).or(all.check);
    all.includes.extend(LOCAL_SETTINGS.into_iter().filter(|name| is_ignored(files, name)).map(String::from));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Project(&'static [(&'static str, &'static str)], Vec<String>);

    impl Files for Project {
        fn read(&self, name: &str) -> Option<String> {
            self.0.iter().find(|(own, _)| *own == name).map(|(_, text)| text.to_string())
        }

        fn ignored(&self) -> &[String] {
            &self.1
        }

        fn has(&self, pattern: &str) -> bool {
            self.0.iter().any(|(name, _)| glob::Pattern::new(pattern).unwrap().matches(name))
        }
    }

    #[test]
    fn each_sort_of_project_gets_its_own_commands() {
        const JEST: (&str, &str) =
            ("package.json", "\u{feff}{\"scripts\": {\"test\": \"jest\"},\r\n\"devDependencies\": {}}");
        const TEST: (&str, &str) = ("tests/test_a.py", "");
        for (files, ignored, check, setup, includes) in [
            (&[("Cargo.toml", "[workspace]")][..], "target .env .env.production", "cargo test --workspace", "", ".env"),
            (&[("go.mod", ""), ("Cargo.toml", "")], "", "cargo test && go test ./...", "", ""),
            (&[JEST], "node_modules", "npm test", "npm install", "node_modules/"),
            (&[JEST, ("pnpm-lock.yaml", "")], "node_modules", "pnpm test", "CI=true pnpm install", ""),
            (&[("package.json", r#"{"scripts": {"test": "echo no test specified"}}"#)], "", "", "", ""),
            (&[TEST], ".venv .envrc", ".venv/bin/python -m pytest", "", ".venv/"),
            (&[TEST, ("uv.lock", "")], ".venv", ".venv/bin/python -m pytest", "uv sync", ""),
            (&[TEST, ("requirements.txt", "")], "", ".venv/bin/python -m pytest", "python3 -m venv", ""),
            (&[TEST, ("go.mod", "")], "", "go test ./...", "", ""),
            (&[("latest_release.py", "")], "", "", "", ""),
            (&[TEST], "", "python3 -m pytest", "", ""),
            (&[("Makefile", ".PHONY: test\r\nall check: x\r\ntest:=1\r\n"), JEST], "", "make check", "npm install", ""),
            (&[("Makefile", "all:\n\techo test: x\n")], "", "", "", ""),
        ] {
            let found = propose(&Project(files, ignored.split_whitespace().map(String::from).collect()));
            let own_setup = found.setup.clone().unwrap_or_default();
            assert_eq!((found.check.as_deref().unwrap_or_default(), &*found.includes.join(" ")), (check, includes));
            assert!(own_setup.starts_with(setup) && own_setup.is_empty() == setup.is_empty(), "{found:?}");
        }
    }
}

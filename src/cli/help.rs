//! `orca --help`, with the commands grouped by who uses them.

use super::args::Orca;
use clap::CommandFactory;

const GROUPS: [(&str, &str); 6] = [
    ("For you: start and stop", "init backlog run stop ps rm prune demo"),
    ("For you: watch and answer", "needs top web report approve standing attach log"),
    ("For a lead, or you: hand out work and land it", "spawn task diff land worktree close keep note agents"),
    ("For a worker", "done claim unclaim join"),
    ("For everyone: mail and teammates", "send ask reply inbox show who tail idle"),
    ("Setting up and finding faults", "doctor explain skills completions man hook"),
];

pub fn grouped() -> clap::Command {
    let orca = Orca::command();
    let line = |name: &str| {
        let about = orca.find_subcommand(name).and_then(|command| command.get_about());
        format!("  {name:12} {}\n", about.map(ToString::to_string).unwrap_or_default())
    };
    let group = |(title, names): (&str, &str)| format!("{title}\n{}\n", names.split(' ').map(line).collect::<String>());
    let groups = GROUPS.map(group).concat();
    orca.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}Options:\n{{options}}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let mut grouped: Vec<&str> = GROUPS.iter().flat_map(|(_, names)| names.split(' ')).collect();
        let orca = Orca::command();
        let mut all: Vec<&str> =
            orca.get_subcommands().filter(|one| !one.is_hide_set()).map(clap::Command::get_name).collect();
        grouped.sort_unstable();
        all.sort_unstable();
        assert_eq!(grouped, all);
    }
}

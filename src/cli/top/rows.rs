//! The lines that the person moves through.

use crate::service::agents::AgentRow;
use crate::service::board::{Board, TaskCard};
use crate::service::needs::NeedRow;

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Need(&'a NeedRow),
    Agent(&'a AgentRow),
    Task(&'a TaskCard),
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub board: &'a Board,
    pub item: Item<'a>,
}

/// What tells a row from all others, wherever it moves.
#[derive(Clone, PartialEq)]
pub struct Key {
    team: String,
    item: String,
}

impl<'a> Row<'a> {
    pub fn key(&self) -> Key {
        let item = match self.item {
            Item::Need(need) => format!("need {}", need.key),
            Item::Agent(agent) => format!("agent {}", agent.name),
            Item::Task(task) => format!("task {}", task.id),
        };
        Key { team: self.team().into(), item }
    }

    pub fn team(&self) -> &'a str {
        &self.board.name
    }

    pub fn agent(&self) -> Option<&'a str> {
        match self.item {
            Item::Need(need) => need.agent.as_deref(),
            Item::Agent(agent) => Some(&agent.name),
            Item::Task(task) => task.agent.as_deref(),
        }
    }

    pub fn is_task(&self) -> bool {
        matches!(self.item, Item::Task(_))
    }
}

/// Every team's needs, and then the agents and tasks of `only` that team, or of all.
pub fn list<'a>(boards: &[&'a Board], only: Option<&str>) -> Vec<Row<'a>> {
    let (mut needs, mut agents, mut tasks) = (Vec::new(), Vec::new(), Vec::new());
    for &board in boards {
        needs.extend(board.needs.iter().map(|need| Row { board, item: Item::Need(need) }));
        if only.is_none_or(|team| *board.name == *team) {
            let own = board.agents.iter().filter(|_| board.is_running || only.is_some() || boards.len() == 1);
            agents.extend(own.map(|agent| (agent, board)));
            tasks.extend(board.tasks.iter().map(|task| (task, board)));
        }
    }
    let is_in_need =
        |agent: &AgentRow, board: &Board| board.needs.iter().any(|need| need.agent.as_ref() == Some(&agent.name));
    agents.sort_by_key(|(agent, board)| (!is_in_need(agent, board), agent.closed));
    tasks.sort_by_key(|(task, _)| task.rank());
    let agents = agents.into_iter().map(|(agent, board)| Row { board, item: Item::Agent(agent) });
    let tasks = tasks.into_iter().map(|(task, board)| Row { board, item: Item::Task(task) });
    needs.into_iter().chain(agents).chain(tasks).collect()
}

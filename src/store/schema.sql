CREATE TABLE agents (
  name TEXT PRIMARY KEY,
  number INTEGER NOT NULL,
  role TEXT NOT NULL,
  lead TEXT,
  program TEXT NOT NULL,
  kind TEXT NOT NULL,
  model TEXT,
  checkout TEXT NOT NULL,
  started_in TEXT,
  worktree TEXT,
  worktree_id TEXT NOT NULL,
  host TEXT,
  joined TEXT,
  is_for_one_task INTEGER NOT NULL,
  -- Since when it has been idle and silent, and the last such spell that its lead has heard of.
  quiet_since INTEGER,
  quiet_told INTEGER,
  session TEXT NOT NULL,
  told TEXT NOT NULL DEFAULT '{}',
  instructions TEXT NOT NULL
);

-- A message goes either to a recipient or to a room.
CREATE TABLE messages (
  id INTEGER PRIMARY KEY,
  sender TEXT NOT NULL,
  recipient TEXT,
  room TEXT,
  state TEXT NOT NULL,
  wake INTEGER NOT NULL,
  urgent INTEGER NOT NULL,
  open INTEGER NOT NULL,
  hops INTEGER NOT NULL,
  looped INTEGER NOT NULL,
  at INTEGER NOT NULL,
  source TEXT,
  source_id INTEGER,
  purpose TEXT NOT NULL,
  html TEXT,
  body TEXT NOT NULL
);
CREATE INDEX by_recipient ON messages (recipient, state, wake);
CREATE INDEX open_messages ON messages (id) WHERE open;
CREATE INDEX outbound ON messages (recipient) WHERE state = 'queued' AND instr(recipient, '/');
CREATE UNIQUE INDEX by_origin ON messages (source, source_id) WHERE source IS NOT NULL;

-- The columns before `detail` are taken from it, for queries.
CREATE TABLE tasks (
  id INTEGER PRIMARY KEY,
  giver TEXT NOT NULL,
  worker TEXT,
  state TEXT NOT NULL,
  ended_at INTEGER,
  detail TEXT NOT NULL,
  text TEXT NOT NULL,
  report TEXT
);
CREATE INDEX live_tasks ON tasks (id) WHERE ended_at IS NULL AND state != 'backlog';
CREATE INDEX in_backlog ON tasks (id) WHERE state = 'backlog';
CREATE INDEX by_worker ON tasks (worker, state);
CREATE INDEX by_tree ON tasks (detail ->> '$.work.slug');
CREATE INDEX to_land ON tasks (detail ->> '$.landing.at') WHERE detail ->> '$.landing.at' IS NOT NULL;
CREATE INDEX unlanded ON tasks (id)
  WHERE state = 'done' AND detail ->> '$.work.commit' != detail ->> '$.work.start' AND detail ->> '$.work.landed' IS NULL;

CREATE TABLE dialogs (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, at INTEGER NOT NULL, state TEXT NOT NULL, request TEXT NOT NULL);
CREATE INDEX dialogs_by_agent ON dialogs (agent, at);
CREATE INDEX held_dialogs ON dialogs (id) WHERE state ->> '$.Held' IS NOT NULL;

-- A backlog's one row, and the task of each of its items.
CREATE TABLE backlog (id INTEGER PRIMARY KEY CHECK (id = 1), detail TEXT NOT NULL);
CREATE TABLE items (task INTEGER PRIMARY KEY, name TEXT NOT NULL, is_listed INTEGER NOT NULL);

-- In the order in which they reached their room, which for one that awaited approval is not that of its id.
CREATE TABLE posts (id INTEGER PRIMARY KEY AUTOINCREMENT, room TEXT NOT NULL, message INTEGER NOT NULL);
CREATE INDEX by_room ON posts (room);

CREATE TABLE notes (agent TEXT PRIMARY KEY, revision INTEGER NOT NULL, sender TEXT NOT NULL, body TEXT NOT NULL);

CREATE TABLE claims (path TEXT NOT NULL, owner TEXT NOT NULL, PRIMARY KEY (path, owner)) WITHOUT ROWID;

-- What the person has allowed this team.
CREATE TABLE consents (what TEXT PRIMARY KEY) WITHOUT ROWID;

-- Requests that have been carried out, or with no answer, begun.
CREATE TABLE requests (asker TEXT NOT NULL, key TEXT NOT NULL, at INTEGER NOT NULL, answer TEXT, PRIMARY KEY (asker, key));

CREATE TABLE events (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, agent TEXT NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX by_kind ON events (kind, agent);

CREATE TABLE usage (
  request TEXT PRIMARY KEY,
  conversation TEXT NOT NULL,
  agent TEXT,
  kind TEXT NOT NULL,
  task INTEGER,
  at INTEGER NOT NULL,
  input INTEGER NOT NULL,
  output INTEGER NOT NULL,
  dollars REAL
);
CREATE INDEX usage_by_task ON usage (task);
CREATE INDEX usage_by_conversation ON usage (conversation);

-- The transcripts that it is read from, how much of each file has been read, and when each agent was handed which task.
CREATE TABLE sources (path TEXT NOT NULL, agent TEXT NOT NULL, since INTEGER NOT NULL, PRIMARY KEY (agent, path)) WITHOUT ROWID;
CREATE TABLE files_read (path TEXT PRIMARY KEY, length INTEGER NOT NULL, at INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE handovers (agent TEXT NOT NULL, at INTEGER NOT NULL, task INTEGER NOT NULL, PRIMARY KEY (agent, at)) WITHOUT ROWID;

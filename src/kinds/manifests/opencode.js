// Gives orca OpenCode's events as hooks, and starts a turn when orca rings.
import { callHook, listen, runHook } from "./call-hook.js";

const settings = {};

const table = (rules) => (typeof rules === "string" ? { "*": rules } : { ...rules });
const otherwise = (rules) => table(table(rules).bash)["*"] ?? table(rules)["*"] ?? "allow";
const asks = (rules) => otherwise(rules) !== "allow";

// The last match wins, so ours go right after the person's `*` and their order stays.
const withOurs = (rules) => {
  if (!asks(rules)) return table(rules);
  const bash = table(table(rules).bash);
  const ours = (otherwise(rules) === "deny" ? settings.harmless : settings.allowed).filter((pattern) => !(pattern in bash));
  const theirs = Object.entries("*" in bash ? bash : { "*": otherwise(rules), ...bash });
  const after = theirs.findIndex(([pattern]) => pattern === "*") + 1;
  return { ...table(rules), bash: Object.fromEntries(theirs.toSpliced(after, 0, ...ours.map((pattern) => [pattern, "allow"]))) };
};

// With nobody to ask, the shell and edits are allowed, since they are confined, and all else that would ask is denied.
const CONFINED = ["bash", "edit"];
const HARMLESS = ["read", "glob", "grep", "list", "todowrite", "task", "skill"];
const ASKS_BY_DEFAULT = { doom_loop: "deny", question: "deny", plan_enter: "deny", read: { "*.env": "deny", "*.env.*": "deny", "*.env.example": "allow" } };
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
const withoutAsking = (rules) => {
  const answer = (action, name) => (action !== "ask" ? action : CONFINED.includes(name) ? "allow" : "deny");
  const own = mapValues(table(rules), (rule, name) => (typeof rule === "string" ? answer(rule, name) : mapValues(rule, (action) => answer(action, name))));
  const denied = Object.entries(table(own.external_directory)).filter(([, action]) => action === "deny");
  const external_directory = { "*": "deny", ...Object.fromEntries(denied), ...ownFolders() };
  const all = { ...own, ...ASKS_BY_DEFAULT, read: { ...ASKS_BY_DEFAULT.read, ...table(own.read) }, external_directory };
  if (table(rules)["*"] === "ask") for (const name of [...CONFINED, ...HARMLESS]) all[name] = typeof all[name] === "object" ? { "*": "allow", ...all[name] } : (all[name] ?? "allow");
  return all;
};
const ownFolders = () => Object.fromEntries(settings.folders.map((folder) => [`${folder}/*`, "allow"]));

const OURS = /(^|[;&|({`!\n]|\b(if|then|elif|else|while|until|do|time)\s)\s*(orca|orca-worktree|tmux-bridge)\s/;
// Quoted text, a quoted here-document, and the redirections that write no file.
const INERT = /'[^']*'|"[^"$`\\]*"|<< ?(['"])(\w+)\1\n(?:[^]*?\n)??\2(?=\n|$)|2>&1(?=\s|$)|> ?\/dev\/null(?=\s|$)/g;

// OpenCode matches its rules against a command without the redirections around it.
const mayRedirect = (line) => {
  const bare = line.replace(/"\$ORCA_PEER"|\$ORCA_PEER/g, "x").replace(INERT, " ");
  return OURS.test(line) && line.includes(">") && /[<>\\#$`"]/.test(bare);
};

export const Orca = async ({ client, directory }) => {
  // An OpenCode that the agent starts inherits this plugin, and must not take the agent's mail.
  if (process.env.ORCA_IN_TOOL) return {};
  let guarded = false;
  let session = settings.session;
  let mode; // The agent, model and variant of the last prompt.
  let modelName;
  let title = "";
  let turn; // The id of the prompt that began the last turn.
  let running = false;
  let unheard = false; // The conversation has grown since the model was last called.
  let primer;
  let words = "";
  let error;
  let cutShort = false;
  let notices = "";
  const subagents = new Set();

  const hook = (name, fields = {}) => callHook(settings, { hook_event_name: name, session_id: session, turn_id: turn, cwd: directory, ...fields });

  // The person can change session, mode or model without any event. A ring says what the screen
  // shows, and goes unanswered unless that is what the last prompt used; orca then pastes it instead.
  // Anyone can write to the FIFO, so what it says can only stop a ring.
  const ring = (shown) => {
    const [heading, status = ""] = shown.split("\t");
    const sameSession = heading.startsWith("OC | ") && title.startsWith(heading.slice(5).replace(/(\.\.\.|…)$/, ""));
    const sameMode = status.toLowerCase().startsWith(`┃ ${mode.agent} · ${modelName} `.toLowerCase());
    const body = { ...mode, parts: [{ type: "text", text: settings.ring }] };
    if (sameSession && sameMode) client.session.promptAsync({ path: { id: session }, body }).catch(() => {});
  };
  let listener;

  // The hook waits for the person, so it does not hold up the others. An answer in the pane ends it.
  const requests = new Map();
  const askThePerson = async ({ id, sessionID, permission, patterns, metadata }) => {
    requests.set(id, new AbortController());
    const tool_input = metadata?.command ? metadata : { patterns, ...metadata };
    const { decision } = await runHook(settings, { hook_event_name: "permission", tool_name: permission, tool_input }, requests.get(id).signal);
    requests.delete(id);
    const response = { allow: "once", deny: "reject" }[decision];
    if (response) await client.postSessionIdPermissionsPermissionId({ path: { id: sessionID, permissionID: id }, body: { response } });
  };

  return {
    config: async (config) => {
      if (settings.fence) {
        // Formatters and language servers run the project's code, and would do so outside the fence.
        Object.assign(config, { shell: settings.fence.shell, formatter: false, lsp: false, permission: withoutAsking(withOurs(config.permission)) });
        for (const agent of Object.values(config.agent ?? {}).filter((own) => own.permission)) agent.permission = withoutAsking(withOurs(agent.permission));
        return;
      }
      const permission = withOurs(config.permission);
      const agents = Object.values(config.agent ?? {}).filter((agent) => asks(agent.permission));
      guarded = asks(permission) || agents.length > 0;
      for (const agent of agents) agent.permission = withOurs(agent.permission);
      permission.external_directory = { ...table(permission.external_directory), ...ownFolders() };
      config.permission = permission;
    },
    "shell.env": async (_input, { env }) => {
      env.ORCA_IN_TOOL = "1";
      if (settings.fence) env.BASH_ENV = settings.fence.guard;
    },
    "chat.message": async (input, { message, parts }) => {
      if (subagents.has(input.sessionID)) return;
      if (session !== input.sessionID || !primer) {
        session = input.sessionID;
        primer = (await hook("start")).context;
      }
      mode = { agent: message.agent, model: message.model, variant: input.variant };
      if (settings.channel) listener ??= listen(settings, ring);
      if (!running) turn = message.id;
      [running, unheard] = [true, true];
      const prompt = parts.map((part) => part.text ?? "").join("");
      const { context, shown } = await hook("prompt", { prompt });
      const part = (suffix, fields) => ({ id: `${parts.at(-1).id}${suffix}`, messageID: message.id, sessionID: session, type: "text", ...fields });
      if (context) parts.push(part("m", { text: context, synthetic: true }));
      if (shown) client.tui.showToast({ body: { title: "orca", message: shown, variant: "info" } }).catch(() => {});
    },
    "experimental.chat.system.transform": async (input, { system }) => {
      if (input.sessionID !== session) return;
      if (input.model.id === mode.model.modelID) modelName = input.model.name;
      if (primer) system.push(primer);
      // By now the prompt and its mail are stored in the session.
      if (unheard) void hook("request");
      unheard = false;
    },
    "tool.execute.before": async (input, { args }) => {
      if (guarded && input.tool === "bash" && mayRedirect(args.command)) {
        throw new Error("Run orca's commands on a line of their own, with no redirection; put text that holds > in single quotes.");
      }
      const agent_id = input.sessionID === session ? undefined : input.sessionID;
      const { context, refusal } = await hook("before-tool", { agent_id, tool_name: input.tool, tool_input: args });
      if (refusal) throw new Error(refusal);
      if (context) notices += `\n\n${context}`;
    },
    "tool.execute.after": async (input, output) => {
      if (input.sessionID !== session || typeof output.output !== "string") return;
      const { context } = await hook("after-tool");
      output.output += notices + (context ? `\n\n${context}` : "");
      notices = "";
      unheard ||= Boolean(context);
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id);
      if (type === "permission.asked") askThePerson(properties).catch(() => {});
      if (type === "permission.replied") requests.get(properties.requestID)?.abort();
      if (type === "message.part.updated" && properties.part.type === "step-finish") {
        const { id, cost, tokens } = properties.part;
        const [input, output] = [tokens.input + tokens.cache.read + tokens.cache.write, tokens.output + tokens.reasoning];
        void hook("used", { used: { id, tokens: { input, output }, dollars: cost } });
      }
      if ((properties.sessionID ?? properties.part?.sessionID) !== session) return;
      if (type === "session.updated") title = properties.info.title;
      if (type === "message.part.updated" && properties.part.type === "text" && properties.part.time) words = properties.part.text;
      if (type === "permission.replied") cutShort = properties.reply === "reject";
      if (type === "session.error") {
        cutShort = properties.error?.name === "MessageAbortedError";
        error = properties.error?.data?.message ?? properties.error?.name;
      }
      if (type === "session.compacted") {
        error = undefined;
        primer = (await hook("start")).context;
      }
      // A failed turn is idle twice, and a prompt between the two may be stored and never answered.
      if (type === "session.status" && properties.status.type === "busy") running ||= unheard;
      if (type === "session.idle" && running) {
        if (cutShort) void hook("interrupt");
        else void hook(error ? "failure" : "stop", { last_assistant_message: error ?? words, unheard });
        [running, words, notices, error, cutShort] = [false, "", "", undefined, false];
      }
    },
  };
};

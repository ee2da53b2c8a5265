// The pages. Each gives the parts that `show` takes, and is called again on every change. `app` is in app.js.

const ROWS_AT_ONCE = 100;
const DIFF_LINES_UNFOLDED = 1500;

const span = (ms) => (ms < 60e3 ? `${Math.max(0, Math.round(ms / 1e3))}s` : ms < 3600e3 ? `${Math.floor(ms / 60e3)}m` : `${(ms / 3600e3).toFixed(1)}h`);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const link = (...path) => `#${path.map(encodeURIComponent).join("/")}`;
const facts = (...parts) => h(".dim", {}, parts.filter(Boolean).join(" · "));
const chip = (state) => h(`span.chip.${state.replace(" ", "-")}`, {}, state);
const empty = (words) => [[words, () => h("p.empty", {}, words)]];
// A part that is built anew whenever what it is built from differs.
const part = (name, inputs, build) => [name + JSON.stringify(inputs), build];
const teamName = (app, team) => app.teams.length > 1 && team.name;

function button(app, style, label, team, action, question) {
  const press = async () => {
    if (question && !confirm(question)) return;
    element.disabled = true;
    await app.act(team, action);
    element.disabled = false;
  };
  const element = h(`button${style}`, { onclick: press }, label);
  return element;
}

// The text is kept until it has been sent, wherever the person goes meanwhile.
const drafts = new Map();
function composer(app, placeholder, label, team, action) {
  const key = JSON.stringify([team, action]);
  const oninput = () => drafts.set(key, field.value);
  const field = h("textarea", { placeholder, rows: 1, required: true, ariaLabel: placeholder, value: drafts.get(key) ?? "", oninput });
  const send = h("button", {}, label);
  const onsubmit = async (event) => {
    event.preventDefault();
    send.disabled = true;
    if (field.value.trim() && (await app.act(team, { ...action, text: field.value }))) {
      drafts.delete(key);
      field.value = "";
    }
    send.disabled = false;
  };
  return h("form", { onsubmit }, field, send);
}

// An element that fills itself once its data has come. With no answer at all, it asks again when the server is back.
function loading(app, element, path, fill) {
  app.get(...path).then(
    (data) => element.replaceChildren(...[fill(data)].flat().filter(Boolean)),
    (error) => {
      element.replaceChildren(h("p.dim", {}, error.status ? error.message : "Waiting for the server…"));
      if (!error.status) app.later(() => element.isConnected && loading(app, element, path, fill));
    },
  );
  return element;
}

// Nothing may look into the frame, so its height is guessed from its text.
function frame(app, team, id, text) {
  const height = 120 + 26 * text.split("\n").length;
  return loading(app, h("", {}), [team, "frame", id], (src) => h("iframe", { sandbox: "allow-forms", title: "From an agent", height, src }));
}

function rows(app, name, items, row) {
  const shown = items.slice(0, app.pages * ROWS_AT_ONCE);
  const list = [name, () => h(".card.rows", {})];
  app.later(() => show(app.part(name), shown.map(row)));
  const more = part("more", items.length - shown.length, () => h("button", { onclick: app.showMore }, `Show more (${items.length - shown.length})`));
  return shown.length < items.length ? [list, more] : [list];
}

const row = (path, title, state, ...details) =>
  part("row", [path, title, state, details], () => h("a.row", { href: link(...path) }, h("span", {}, title), chip(state), facts(...details)));

function taskFacts(app, team, task) {
  const { tokens, dollars } = task.spend;
  const count = tokens.input + tokens.output;
  const time = task.started_at && span((task.ended_at ?? app.now()) - task.started_at);
  return [teamName(app, team), `task ${task.id}`, task.agent, time, count && `${compact.format(count)} tokens`, dollars && `$${dollars.toFixed(2)}`, task.reason];
}

const taskRow = (app, team, task) => row(["task", team.name, task.id], task.title, task.way, ...taskFacts(app, team, task));
const tasksOf = (app, teams) => teams.flatMap((team) => (app.tasks[team.name] ?? []).map((task) => [team, task]));

const HEADINGS = { dialog: "is at a dialog", question: "asks", approval: "needs your approval", mail: "wrote" };

function needCard(app, team, need) {
  const { kind, id, agent, detail } = need;
  const act = (style, label, action) => button(app, style, label, team.name, { id, ...action });
  const canApprove = id && (kind === "dialog" || kind === "approval");
  const words = need.has_html ? frame(app, team.name, id, detail) : h(kind === "dialog" && detail ? "pre" : "p.words", {}, detail ?? need.text);
  const buttons = [
    canApprove && act(".main", kind === "dialog" ? "Allow once" : "Approve", { do: "approve", yes: true }),
    canApprove && act(".danger", "Refuse", { do: "approve", yes: false }),
    need.options.map((text) => act(".main", text, { do: "reply", text })),
    kind === "mail" && act("", "Mark as read", { do: "mark_read" }),
    kind === "dialog" && h("a.button", { href: link("agent", team.name, agent) }, "Screen"),
    kind === "hold" && h("a.button", { href: link("task", team.name, id) }, "Open the task"),
  ];
  const isForATerminal = !id && h("p.dim", {}, "In a terminal: ", h("code", {}, need.next));
  return h(
    "section.card.need",
    {},
    h(".head", {}, h("strong", {}, detail === null ? (agent ?? "Orca") : `${agent ?? "Orca"} ${HEADINGS[kind]}`), facts(teamName(app, team), id && `#${id}`)),
    words,
    h(".buttons", {}, ...buttons),
    isForATerminal,
    (kind === "question" || (kind === "mail" && agent)) && composer(app, "Your reply", "Reply", team.name, { do: "reply", id }),
  );
}

// Each file can be folded, and in a long diff is drawn only once it is opened.
function diffOf(text) {
  if (!text) return h("p.dim", {}, "No changes.");
  const style = (line) => ({ "+": ".added", "-": ".removed", "@": ".hunk" })[line[0]] ?? "";
  let room = DIFF_LINES_UNFOLDED;
  return text.split(/^(?=diff --git )/m).map((file) => {
    // Before the files comes their list, which ends in the totals.
    if (!file.startsWith("diff --git ")) return facts(file.trim().split("\n").at(-1));
    const [title, ...lines] = file.replace(/\n$/, "").split("\n");
    const start = lines.findIndex((line) => line.startsWith("@@"));
    const [head, body] = start < 0 ? [lines, []] : [lines.slice(0, start), lines.slice(start)];
    const count = (mark) => body.filter((line) => line[0] === mark).length;
    const shown = [...head.filter((line) => !/^(index|---|\+\+\+) /.test(line)), ...body];
    const draw = () => details.children.length > 1 || details.append(h("pre.diff", {}, shown.map((line) => h(style(line), {}, line))));
    const name = title.replace(/^diff --git a\/(.*) b\/\1$/, "$1");
    const details = h("details", { open: (room -= lines.length) >= 0, ontoggle: draw }, h("summary", {}, h("code", {}, name), h("span.dim", {}, `  +${count("+")} −${count("-")}`)));
    if (details.open) draw();
    return details;
  });
}

const titled = (title, content) => (content ? [h("h2", {}, title), content] : []);

export const views = {
  needs(app) {
    const cards = app.shown.flatMap((team) => team.needs.map((need) => part("need", [team.name, need.key, need.id, need.detail ?? need.text], () => needCard(app, team, need))));
    const faults = app.shown.filter((team) => team.error).map((team) => part("fault", team.error, () => h("p.card.need", {}, `${team.name}: ${team.error}`)));
    const ready = tasksOf(app, app.shown).filter(([, task]) => task.can_land);
    const toLand = ready.length ? [["ready", () => h("h2", {}, "Ready to land")], ...rows(app, "to-land", ready, ([team, task]) => taskRow(app, team, task))] : [];
    const all = [...faults, ...cards, ...toLand];
    return all.length ? all : empty(app.teams.length ? "Nothing needs you." : "No team yet. Run orca in a repository.");
  },

  tasks(app) {
    const tasks = tasksOf(app, app.shown);
    return tasks.length ? rows(app, "tasks", tasks, ([team, task]) => taskRow(app, team, task)) : empty("No tasks.");
  },

  task(app, team, id) {
    const task = app.tasks[team.name]?.find((known) => known.id === Number(id));
    if (!task) return empty("This task is no longer listed.");
    const [act, stage] = [(style, label, action, question) => button(app, style, label, team.name, { do: action, id: task.id }, question), [task.way, task.reason, task.ended_at]];
    const texts = ({ Task: whole }) => [
      ...titled("Task", whole.text.trim() !== task.title && h("p.words", {}, whole.text)),
      ...titled("Report", whole.report && h("p.words", {}, whole.report)),
      whole.evidence && facts(whole.evidence),
      whole.log && h("details", { open: whole.check === "failed" }, h("summary", {}, "The check's log"), h("pre", {}, whole.log)),
    ];
    const details = taskFacts(app, team, task);
    return [
      part("head", [task.title, task.way, details], () => h("", {}, h(".head", {}, h("h1", {}, task.title), chip(task.way)), facts(...details))),
      part("texts", stage, () => loading(app, h("", {}), [team.name, "item", id], texts)),
      task.started_at && part("diff", stage, () => loading(app, h("section.card", {}), [team.name, "diff", id], diffOf)),
      task.can_send_back && ["note", () => composer(app, "What should change?", "Send back", team.name, { do: "send_back", id: task.id })],
      part("buttons", [task.can_land, task.can_discard, task.can_retry, task.shares_checkout], () =>
        h(
          ".buttons.floating",
          {},
          task.can_land && act(".main", "Land", "land"),
          task.can_retry && act("", "Retry", "retry"),
          task.can_discard && act(".danger", "Discard", "discard", `Discard task ${id}? ${task.shares_checkout ? "Its edits stay in the checkout." : "Its work is saved."}`),
        ),
      ),
    ].filter(Boolean);
  },

  agents(app) {
    const agents = app.shown.filter((team) => team.is_running || app.shown.length === 1).flatMap((team) => team.agents.map((agent) => [team, agent]));
    const line = ([team, agent]) => {
      const task = app.tasks[team.name]?.find((known) => known.id === agent.task);
      const details = [teamName(app, team), agent.kind, span(app.now() - agent.since), task?.title, agent.reason && `mail waits: ${agent.reason}`];
      return row(["agent", team.name, agent.name], agent.name, agent.closed ? "closed" : agent.state, ...details);
    };
    return agents.length ? rows(app, "agents", agents, line) : empty("No agent is running.");
  },

  agent(app, team, name) {
    const agent = team.agents.find((known) => known.name === name);
    if (!agent) return empty("This agent is gone.");
    const details = [teamName(app, team), agent.kind, agent.branch, agent.host && `on ${agent.host}`];
    app.later(() => {
      const screen = app.part("screen");
      if (screen.activeAt !== agent.last_activity) loading(app, screen, [team.name, "screen", name], (text) => visible(text.replace(/\n{3,}/g, "\n\n")));
      screen.activeAt = agent.last_activity;
    });
    return [
      part("head", [agent.state, details], () => h("", {}, h(".head", {}, h("h1", {}, name), chip(agent.state)), facts(...details))),
      ["screen", () => h("pre.screen.card", {})],
      ["mail", () => composer(app, `Mail to ${name}`, "Send", team.name, { do: "send", to: name })],
    ];
  },

  mail(app) {
    const mail = app.shown.flatMap((team) => team.mail.map((one) => [team, one])).toSorted(([, a], [, b]) => b.at - a.at || b.id - a.id);
    const line = ([team, one]) => row(["message", team.name, one.id], one.body, one.state, teamName(app, team), `${one.from} → ${one.to}`, `${span(app.now() - one.at)} ago`, one.reason);
    return mail.length ? rows(app, "mail", mail, line) : empty("No mail.");
  },

  message(app, team, id) {
    const whole = ({ Mail: { mail } }) => [
      h(".head", {}, h("strong", {}, `${mail.heading} to ${mail.receipt.to}`), chip(mail.receipt.state)),
      mail.receipt.html ? frame(app, team.name, id, mail.receipt.body) : h("p.words", {}, mail.receipt.body),
      mail.appendix && facts(mail.appendix),
    ];
    return [["message", () => loading(app, h("section.card", {}), [team.name, "item", id], whole)]];
  },

  report(app) {
    // The server has made this HTML from Markdown in which agents' words are code, and has cleaned it.
    const page = ({ html, markdown }) => [h("", { innerHTML: html }), h("details", {}, h("summary.dim", {}, "As Markdown"), h("pre", {}, markdown))];
    const ofTeam = (team) => {
      const state = [team.name, team.needs.map((need) => need.key), app.tasks[team.name]?.map((task) => task.way)];
      return part("report", state, () => loading(app, h("section.card.report", {}), [team.name, "report"], page));
    };
    return app.shown.length ? app.shown.map(ofTeam) : empty("No team yet.");
  },
};

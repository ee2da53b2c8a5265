// The page's state: what the server last said, where the person is, and whether the server can be reached.

const TABS = { needs: "Needs you", tasks: "Tasks", agents: "Agents", mail: "Mail", report: "Report" };
const TAB_OF = { task: "tasks", agent: "agents", message: "mail" };
const RETRY_MS = 1000;
// Longer than the server lets a request wait. A connection that a phone has lost may never say so.
const SILENCE_MS = 35e3;
const ARMED_AFTER_MS = 700;
const TOAST_MS = 4000;
const CLOCKS_MS = 5000;

const [main, nav, teamMenu, linkState, toast] = ["main", "nav", "#team", "#link", "#toast"].map((selector) => document.querySelector(selector));
const headers = { Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}`, "Content-Type": "application/json" };
let clockOffset = 0;
const afterRender = [];
let toastTimer;
let listening;

async function call(path, options) {
  const response = await fetch(`/api/${path}`, { headers, ...options });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

function say(words) {
  Object.assign(toast, { textContent: words, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), TOAST_MS);
}

const app = {
  teams: null,
  tasks: {},
  // The teams that the menu leaves.
  shown: [],
  // How often the person has asked for more of a list.
  pages: 1,
  now: () => Date.now() + clockOffset,
  get: (...path) => call(path.map(encodeURIComponent).join("/")),
  part: (key) => [...main.children].find((child) => child.partKey === key),
  later: (step) => afterRender.push(step),
  showMore() {
    app.pages += 1;
    render();
  },
  async act(team, action) {
    try {
      say(await call(`${encodeURIComponent(team)}/act`, { method: "POST", body: JSON.stringify(action) }));
      return true;
    } catch (error) {
      say(error.status ? error.message : "The server did not answer. See whether that was done before you try again.");
      return false;
    }
  },
};

function renderFrame(page) {
  const count = app.shown.reduce((sum, team) => sum + team.needs.length, 0);
  const tab = ([name, label]) => {
    const [badge, ariaCurrent] = [name === "needs" && count, (TAB_OF[page] ?? page) === name ? "page" : null];
    return part(name, [badge, ariaCurrent], () => h("a", { href: `#${name}`, ariaCurrent }, label, badge && h("span.count", {}, `${badge}`)));
  };
  show(nav, Object.entries(TABS).map(tab));
  document.title = count ? `(${count}) Orca` : "Orca";
  const choices = [["", "All teams"], ...app.teams.map((team) => [team.name, team.name])];
  show(teamMenu, choices.map(([value, label]) => [value, () => h("option", { value }, label)]));
  teamMenu.hidden = app.teams.length < 2;
}

// A card that has just come or moved may have done so under a finger that was on its way to another.
function disarm(card) {
  clearTimeout(card.timer);
  card.classList.add("moved");
  card.timer = setTimeout(() => card.classList.remove("moved"), ARMED_AFTER_MS);
}

function render() {
  if (!app.teams) return;
  const [asked, teamName, item] = location.hash.slice(1).split("/").map(decodeURIComponent);
  const team = app.teams.find((known) => known.name === teamName);
  const page = Object.hasOwn(TABS, asked) || (Object.hasOwn(TAB_OF, asked) && team) ? asked : "needs";
  app.shown = app.teams.filter((known) => [known.name, ""].includes(teamMenu.value));
  renderFrame(page);
  const before = new Map([...main.children].map((child) => [child, child.offsetTop]));
  show(main, views[page](app, team, item));
  for (const step of afterRender.splice(0)) step();
  for (const card of main.querySelectorAll(".need")) if (before.get(card) !== card.offsetTop) disarm(card);
}

function showLink(words, isLost) {
  Object.assign(linkState, { textContent: words, className: isLost ? "lost" : "" });
  document.body.classList.toggle("lost", isLost);
}

async function listen() {
  for (let version = 0; ; ) {
    listening = new AbortController();
    const timer = setTimeout(() => listening.abort(), SILENCE_MS);
    try {
      const news = await call(`board?after=${version}`, { signal: listening.signal });
      [version, clockOffset, app.teams, app.tasks] = [news.version, news.now - Date.now(), news.teams ?? app.teams, news.tasks ?? app.tasks];
      showLink("Live", false);
      render();
    } catch (error) {
      version = 0;
      showLink(error.status === 401 ? "Open the new address" : "Reconnecting…", true);
      if (error.name !== "AbortError") await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    } finally {
      clearTimeout(timer);
    }
  }
}

addEventListener("hashchange", () => {
  app.pages = 1;
  afterRender.length = 0;
  main.replaceChildren();
  render();
  scrollTo(0, 0);
});
teamMenu.addEventListener("change", render);
// What a sleeping phone last heard may be old.
document.addEventListener("visibilitychange", () => document.hidden || listening.abort());
setInterval(() => document.hidden || render(), CLOCKS_MS);
void listen();

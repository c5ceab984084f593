// Text from traces enters the page only through `h`, as text nodes.
const byId = (id) => document.getElementById(id);
const cases = JSON.parse(byId("index").textContent);
const details = JSON.parse(byId("details").textContent);
const [list, detail, search, rubricMenu] = ["list", "detail", "search", "rubric"].map(byId);
const filterButtons = [...document.querySelectorAll("[data-filter]")];
const CONTROLS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const TOKENS = /(<pii_[0-9a-f]{4})[0-9a-f]+>/g;
let filters = {};
let shown = [];
let selected = null;

function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value) element.setAttribute(name, value);
  for (const child of children.flat(2)) if (child) element.append(child instanceof Node ? child : visible(child));
  return element;
}

function visible(text) {
  return String(text).replace(CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

// Trajectories

// Parsing alone would round a long number, which may be the very difference that matters.
function parsed(text) {
  const exact = (_, value, context) => (typeof value === "number" && context ? JSON.rawJSON(context.source) : value);
  try {
    return JSON.parse(text, exact);
  } catch {
    return undefined;
  }
}

const isObject = (value) => value?.constructor === Object;
const pretty = (text) => JSON.stringify(parsed(text), null, 2) ?? text;

function marked(text, other) {
  if (other === undefined || other === text) return [text];
  const [own, theirs] = [text, other].map((side) => side.split(/([^\p{L}\p{N}_]+)/u));
  const shortest = Math.min(own.length, theirs.length);
  let [start, end] = [0, 0];
  while (start < shortest && own[start] === theirs[start]) start++;
  while (end < shortest - start && own.at(-1 - end) === theirs.at(-1 - end)) end++;
  const [before, middle, after] = [[0, start], [start, own.length - end], [own.length - end]].map((span) =>
    own.slice(...span).join(""),
  );
  return [before, middle && h("mark", {}, middle), after];
}

function argumentsView(event, other) {
  const own = parsed(event.text);
  const comparable = other?.name === event.name ? other.text : undefined;
  const theirs = parsed(comparable);
  if (!isObject(own)) return h("pre", {}, marked(event.text ?? "", comparable));
  const lines = Object.entries(own).map(([key, value]) => {
    const reference = isObject(theirs) ? (JSON.stringify(theirs[key]) ?? "") : undefined;
    return [`${key}: `, ...marked(JSON.stringify(value), reference), "\n"];
  });
  return h("pre", {}, lines);
}

function folded(summary, text) {
  return h("details", {}, h("summary", {}, summary.slice(0, 200)), h("pre", {}, pretty(text)));
}

function documentsView(text) {
  const documents = parsed(text);
  if (!Array.isArray(documents)) return folded(text, text);
  if (!documents.length) return h("p", { class: "tone", "data-status": "flag" }, "No documents");
  return documents.map((one) => {
    const summary = [one?.id, one?.score, one?.content].filter((part) => part !== undefined && part !== null);
    return folded(summary.map((part) => part.rawJSON ?? part).join(" · "), JSON.stringify(one));
  });
}

function costs({ input_tokens: sent, output_tokens: got, latency_ms: ms, retries }) {
  const tokens = (sent ?? got) !== undefined && `${sent ?? "?"} → ${got ?? "?"} tokens`;
  const time = ms !== undefined && (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);
  return [retries && `${retries} ${retries === 1 ? "retry" : "retries"}`, tokens, time].filter(Boolean).join(" · ");
}

function eventView(event, other, differs) {
  if (!event) return h("div", { class: "empty" }, differs && ["call", "retrieval"].includes(other.kind) && "No such call");
  const isStep = ["model", "answer"].includes(event.kind) && event.step !== undefined;
  const renamed = differs && other?.name !== event.name && !isStep;
  const head = h(
    "div",
    { class: "head" },
    h("span", { class: "kind" }, isStep ? `step ${event.step}` : event.kind),
    h(isStep ? "small" : "b", {}, renamed && event.name ? h("mark", {}, event.name) : event.name),
    event.agent && h("span", { class: "tag" }, `agent ${event.agent}`),
    event.policy && h("span", { class: "tag" }, `policy: ${event.policy}`),
    event.error && h("span", { class: "tone", "data-status": "failed" }, event.error),
    h("small", { class: "costs" }, costs(event)),
  );
  const said = event.kind !== "call" && event.text;
  return h(
    "div",
    {},
    head,
    event.kind === "call" && argumentsView(event, other),
    said && h("p", { class: "said" }, marked(said, other?.kind === event.kind ? other.text : undefined)),
    event.result !== undefined && (event.kind === "call" ? folded(event.result || "(empty)", event.result) : documentsView(event.result)),
  );
}

function scoreView(score, withValues) {
  const kind = (score.safety && "safety") || (score.cap && "cap") || (score.advisory && "advisory");
  const value = (label, own, other) => own !== undefined && h("pre", {}, label, marked(own, other));
  return h(
    "div",
    { class: "finding", "data-status": score.outcome },
    h("span", { class: "tone" }, `${score.rubric} ${score.outcome}`),
    kind && [" ", h("span", { class: "tag" }, kind)],
    ` ${score.detail ?? ""}`,
    withValues && [value("expected ", score.expected, score.actual), value("     got ", score.actual, score.expected)],
  );
}

function rowView(row, trial, isFirst) {
  const { recorded, candidate, differs } = row;
  const isTurn = recorded?.kind === "user" && recorded.text === (candidate ?? recorded).text;
  const follows = !isFirst && [recorded, candidate].every((event) => !event || (event.kind === "call" && event.step !== undefined));
  const classes = ["row", isFirst && "first", isTurn && "turn", follows && "follows"].filter(Boolean).join(" ");
  const scores = (row.scores ?? []).map((position) => trial.scores[position]);
  return h(
    "div",
    { class: classes, "data-status": trial.status === "passed" ? "other" : trial.status },
    isFirst && h("small", { class: "wide tone" }, "First divergence"),
    isTurn
      ? h("div", { class: "wide" }, eventView(recorded))
      : [eventView(recorded, candidate, differs), eventView(candidate, recorded, differs)],
    scores.filter((score) => score.outcome !== "unscored").map((score) => scoreView(score, !differs)),
  );
}

function rubricChips(scores) {
  const counts = new Map();
  const rank = ({ outcome }) => ["passed", "unscored"].indexOf(outcome);
  for (const { rubric, outcome } of scores.toSorted((one, other) => rank(one) - rank(other))) {
    const key = `${rubric} ${outcome}`;
    counts.set(key, { outcome, count: (counts.get(key)?.count ?? 0) + 1 });
  }
  return [...counts].map(([label, { outcome, count }]) =>
    h("span", { class: "chip plain", "data-status": outcome }, count > 1 ? `${label} ×${count}` : label),
  );
}

const causeText = ({ summary, evidence }) => (evidence.startsWith(summary) ? evidence : `${summary}. ${evidence}`);

function showTrial(item, trials, trial) {
  const placed = new Set(trial.rows.flatMap((row) => row.scores ?? []));
  const scores = trial.scores ?? [];
  const loose = scores.filter((score, at) => !placed.has(at) && !["passed", "unscored"].includes(score.outcome));
  const tabs = trials.map((one) => {
    const pressed = String(one === trial);
    const tab = h("button", { class: "chip", "data-status": one.status, "aria-pressed": pressed }, `trial ${one.repeat + 1} ${one.status}`);
    tab.onclick = () => {
      showTrial(item, trials, one);
      detail.querySelector('[aria-pressed="true"]').focus();
    };
    return tab;
  });
  const before = Object.entries(item.baseline).map(([rubric, rate]) => `${Math.round(100 * rate)}% of ${rubric}`);
  const callout = (label, text) =>
    h("div", { class: "finding", "data-status": trial.status ?? item.status }, h("span", { class: "tone" }, label), ` ${text}`);
  const basis = trial.mode === "step" && h("small", {}, "each step from its recorded prompt");
  const jump = h("button", { class: "jump" }, "Go to divergence");
  jump.onclick = goToDivergence;
  const view = h(
    "div",
    {},
    h("div", { class: "strip" }, h("h3", {}, item.id), [item.task, ...item.traits].map((tag) => h("span", { class: "tag" }, tag))),
    trials.length > 1 && h("div", { class: "strip" }, tabs),
    h("div", { class: "strip" }, rubricChips(scores), before.length && h("small", {}, `The baseline passes ${before.join(", ")}.`)),
    !trial.status && callout("Not replayed:", item.explanation),
    trial.end && trial.end !== "completed" && callout(`The trial ${trial.end}.`, trial.detail),
    trial.cause && callout(`Cause (${trial.cause.layer.replace("_", " ")}):`, causeText(trial.cause)),
    loose.map((score) => scoreView(score, true)),
    h("div", { class: "row heads" }, h("div", {}, "Recorded"), h("div", {}, "Candidate ", basis, Number.isInteger(trial.divergence) && jump)),
    trial.rows.map((row, at) => rowView(row, trial, at === trial.divergence)),
    trial.state && folded(`Final state: ${trial.state}`, trial.state),
    (trial.notes ?? []).map((note) => h("p", { class: "empty" }, `Note: ${note}.`)),
  );
  detail.replaceChildren(view);
  detail.scrollTop = 0;
}

function goToDivergence() {
  detail.querySelector(".first")?.scrollIntoView({ block: "nearest" });
}

async function unpacked(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// The list and its filters

async function select(item) {
  selected?.element.removeAttribute("aria-selected");
  selected = item;
  if (!item) return detail.replaceChildren(h("p", { class: "empty" }, "No case matches."));
  item.element.setAttribute("aria-selected", "true");
  list.setAttribute("aria-activedescendant", item.element.id);
  const [box, frame] = [item.element, list].map((element) => element.getBoundingClientRect());
  list.scrollTop += Math.min(box.top - frame.top, 0) || Math.max(box.bottom - frame.bottom, 0);
  const trials = await unpacked(details[item.position]);
  if (selected === item) showTrial(item, trials, trials[0]);
}

function choose(item) {
  if (!item) return;
  history.replaceState(null, "", `#case=${encodeURIComponent(item.id)}`);
  select(item);
}

function applyFilters() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const wanted = Object.entries(filters);
  const fits = (item) =>
    wanted.every(([key, value]) => String(item[key]) === value) &&
    (!rubricMenu.value || item.rubrics.includes(rubricMenu.value)) &&
    words.every((word) => item.words.includes(word));
  shown = cases.filter(fits);
  list.replaceChildren(...shown.map((item) => item.element));
  for (const button of filterButtons) button.ariaPressed = filters[button.dataset.filter] === button.dataset.value;
  const tile = document.querySelector('.tiles [aria-pressed="true"]');
  const count = shown.length < cases.length ? `${shown.length} of ${cases.length}` : "";
  byId("shown").textContent = tile ? `${count}, ${tile.title}` : count;
  byId("clear").hidden = !(wanted.length || words.length || rubricMenu.value);
  select(shown.includes(selected) ? selected : shown[0]);
}

function clearFilters() {
  [filters, search.value, rubricMenu.value] = [{}, "", ""];
  applyFilters();
}

function followLink() {
  const item = cases.find(({ id }) => location.hash === `#case=${encodeURIComponent(id)}`);
  if (!item) return;
  if (!shown.includes(item)) clearFilters();
  select(item);
  byId("cases").scrollIntoView();
}

function onKey(event) {
  const move = (by) => {
    byId("cases").scrollIntoView({ block: "nearest" });
    choose(shown[Math.max(0, Math.min(shown.indexOf(selected) + by, shown.length - 1))]);
  };
  const inList = { ArrowDown: () => move(1), ArrowUp: () => move(-1), Home: () => move(-Infinity), End: () => move(Infinity) };
  const anywhere = {
    j: () => move(1),
    k: () => move(-1),
    d: goToDivergence,
    "/": () => search.focus(),
  };
  const typing = event.target === search || event.target === rubricMenu;
  const keys = {
    Escape: () => (clearFilters(), list.focus({ preventScroll: true })),
    ...(typing ? {} : anywhere),
    ...(event.target === list ? { ...inList, Enter: () => detail.focus() } : {}),
    ...(event.target === search ? { Enter: () => list.focus() } : {}),
  };
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
}

cases.forEach((item, position) => {
  item.position = position;
  item.words = [item.id, item.task, item.trajectory, item.request, item.explanation, ...item.traits].join(" ").toLowerCase();
  const often = item.failures < item.trials ? `${item.failures} of ${item.trials}: ` : "";
  const state = item.status === "failed" && item.rubrics.length ? `failed ${often}${item.rubrics.join(", ")}` : item.status;
  item.element = h(
    "li",
    { id: `case-${position}`, role: "option", "data-status": item.status },
    h("span", {}, item.request.replace(TOKENS, "$1…>") || item.task),
    h("small", {}, `${item.id.slice(0, 8)} · ${item.unsafe ? "critical · " : item.known ? "baseline too · " : ""}${state}`),
  );
  item.element.onclick = () => choose(item);
});
for (const name of [...new Set(cases.flatMap((item) => item.rubrics))].sort()) {
  rubricMenu.append(h("option", { value: name }, `${name} failed`));
}
for (const button of filterButtons) {
  button.onclick = () => {
    const { filter, value } = button.dataset;
    const { [filter]: before, ...others } = filters;
    // A cause, a task and a stratum each replace the others: together they would mostly match nothing.
    filters = before === value ? others : { ...(["status", "known"].includes(filter) ? others : {}), [filter]: value };
    applyFilters();
  };
}
search.oninput = rubricMenu.onchange = applyFilters;
byId("clear").onclick = clearFilters;
addEventListener("keydown", onKey);
addEventListener("hashchange", followLink);
applyFilters();
followLink();

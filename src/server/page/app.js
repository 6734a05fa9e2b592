// The conversation, the composer and the settings.

import * as api from "./api.js";
import { element } from "./dom.js";
import { ReplyView } from "./reply.js";

const byId = (id) => document.getElementById(id);
const scroller = document.querySelector("main");
const form = document.querySelector("#settings form");
const settings = () => Object.fromEntries(new FormData(form));

let turns = [];
let views = new Map(); // By turn, for the model's turns.
let running = null; // The turn that is being generated, and its AbortController.
let showsProbabilities = false;

// Settings outlive the tab. The conversation and the key do not.
function save() {
  const { key, ...lasting } = settings();
  document.documentElement.dataset.theme = lasting.theme;
  localStorage.setItem("norma", JSON.stringify(lasting));
  sessionStorage.setItem("norma", JSON.stringify({ key, turns: turns.map((turn) => ({ ...turn, tokens: [] })) }));
}

function restore() {
  const { turns: saved = [], key = "" } = JSON.parse(sessionStorage.getItem("norma") ?? "{}");
  for (const [name, value] of Object.entries({ ...JSON.parse(localStorage.getItem("norma")), key })) {
    if (form.elements[name]) form.elements[name].value = value;
  }
  saved.forEach(addTurn);
  save();
}

function addTurn(turn) {
  turns.push(turn);
  if (turn.role === "assistant") views.set(turn, new ReplyView(turn, regenerate));
  byId("turns").append(views.get(turn)?.node ?? element("article", { className: "user" }, [turn.content]));
  show(turn);
  scroller.scrollTop = scroller.scrollHeight;
}

/** Follows the end of the conversation, unless the reader has scrolled away from it. */
function show(turn) {
  const follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  views.get(turn)?.update({ isBusy: running?.turn === turn, showsProbabilities });
  if (follows) scroller.scrollTop = scroller.scrollHeight;
}

function setRunning(now) {
  running = now;
  byId("send").hidden = Boolean(running);
  byId("stop").hidden = !running;
}

function request() {
  const { system, thinking, theme, key, ...numbers } = settings();
  const said = turns.filter((turn) => turn.content);
  return {
    messages: [
      ...(system ? [{ role: "system", content: system }] : []),
      ...said.map(({ role, content, reasoning }) => ({ role, content, reasoning_content: reasoning })),
    ],
    ...Object.fromEntries(Object.entries(numbers).flatMap(([name, text]) => (text ? [[name, Number(text)]] : []))),
    ...(thinking && { chat_template_kwargs: { enable_thinking: thinking === "On" } }),
    logprobs: true,
    top_logprobs: 5,
  };
}

const speedNote = (count, rate) => `${count} tokens` + (count > 1 ? ` · ${rate.toFixed(1)} tokens/s` : "");

async function generate() {
  const turn = { role: "assistant", content: "", reasoning: "", tokens: [], note: "", error: "" };
  const controller = new AbortController();
  const chunks = api.chat(request(), settings().key, controller.signal);
  setRunning({ turn, controller });
  addTurn(turn);
  let start, frame;
  try {
    for await (const { choices: [choice], timings } of chunks) {
      start ??= performance.now();
      turn.content += choice.delta.content ?? "";
      turn.reasoning += choice.delta.reasoning_content ?? "";
      turn.tokens.push(...(choice.logprobs?.content ?? []));
      turn.note = timings
        ? `${speedNote(timings.predicted_n, timings.predicted_per_second)} · prompt of ${timings.prompt_n + timings.cache_n}, ${timings.cache_n} cached`
        : speedNote(turn.tokens.length, (1000 * (turn.tokens.length - 1)) / Math.max(performance.now() - start, 1));
      if (choice.finish_reason === "length") turn.note += " · cut off at the limit";
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(() => show(turn));
    }
  } catch (error) {
    if (controller.signal.aborted) turn.note += turn.note ? " · stopped" : "Stopped";
    else turn.error = error.message;
  }
  setRunning(null);
  show(turn);
  save();
}

function regenerate() {
  if (running) return;
  const turn = turns.pop();
  views.get(turn).node.remove();
  views.delete(turn);
  generate();
}

function fitComposer() {
  byId("message").style.height = "auto";
  byId("message").style.height = `${byId("message").scrollHeight}px`;
}

async function describeModel() {
  try {
    const { model_alias: name, default_generation_settings: defaults } = await api.properties(settings().key);
    byId("model").textContent = `${name} · ${defaults.n_ctx.toLocaleString("en")} tokens of context`;
    for (const input of form.elements) input.placeholder = defaults.params[input.name] ?? input.placeholder;
  } catch (error) {
    byId("model").textContent = error.message;
    if (error.status !== 401) return void setTimeout(describeModel, 1000);
    byId("settings").showModal();
    form.elements.key.focus();
  }
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  if (running || !byId("message").value.trim()) return;
  addTurn({ role: "user", content: byId("message").value });
  byId("message").value = "";
  fitComposer();
  generate();
};
byId("message").oninput = fitComposer;
byId("message").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};
byId("stop").onclick = () => running?.controller.abort();
byId("new-chat").onclick = () => {
  running?.controller.abort();
  turns = [];
  views = new Map();
  byId("turns").replaceChildren();
  byId("message").focus();
  save();
};
byId("probabilities").onclick = () => {
  byId("probabilities").ariaPressed = showsProbabilities = !showsProbabilities;
  document.body.classList.toggle("shows-probabilities", showsProbabilities);
  turns.forEach(show);
};
byId("open-settings").onclick = () => byId("settings").showModal();
byId("settings").onclose = () => {
  save();
  describeModel();
};
form.onchange = save;

restore();
describeModel();

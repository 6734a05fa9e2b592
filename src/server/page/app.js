// The conversation that is open, and all that can be done to it.

import * as api from "./api.js";
import { contentOf, imagesOf, textOf } from "./attachments.js";
import { setBusy, startComposer } from "./composer.js";
import { byId, notify } from "./dom.js";
import { Picker } from "./picker.js";
import { ReplyView } from "./reply.js";
import { settings } from "./settings.js";
import { Sidebar } from "./sidebar.js";
import * as store from "./store.js";
import { questionView } from "./turn.js";

const SAVE_INTERVAL = 1000; // Milliseconds, while a reply comes in.

const scroller = document.querySelector("main");
let views = new Map(); // By turn, for the model's turns.
let running = null; // The turn that is being generated, its AbortController, and a promise of its end.
let showsProbabilities = false;

/** The address names the open conversation, so that a reload comes back to it. */
function showPlace() {
  history.replaceState(null, "", chat.current.revision ? `#${chat.current.id}` : location.pathname);
  sidebar.refresh();
}

async function save(conversation = chat.current) {
  await store.save(conversation).catch((error) => notify(`This chat cannot be saved: ${error.message}`));
  showPlace();
}

/** Follows the end of the conversation, unless the reader has scrolled away from it. */
function show(turn) {
  const follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  views.get(turn)?.update({ isBusy: running?.turn === turn, showsProbabilities });
  if (follows) scroller.scrollTop = scroller.scrollHeight;
}

function addView(turn) {
  if (turn.role === "assistant") views.set(turn, new ReplyView(turn, chat));
  byId("turns").append(views.get(turn)?.node ?? questionView(turn, chat));
  views.get(turn)?.update({ isBusy: running?.turn === turn, showsProbabilities });
}

function redraw(scrollTop = scroller.scrollTop) {
  views = new Map();
  byId("turns").replaceChildren();
  chat.current.turns.forEach(addView);
  scroller.scrollTop = Math.min(scrollTop, scroller.scrollHeight);
}

function append(turn) {
  chat.current.turns.push(turn);
  addView(turn);
  scroller.scrollTop = scroller.scrollHeight;
}

async function request() {
  const { system, thinking, theme, key, ...numbers } = settings();
  const messageOf = async (turn) => ({
    role: turn.role,
    content: await contentOf(turn, picker.readsImages),
    reasoning_content: turn.reasoning,
  });
  const said = await Promise.all(chat.current.turns.map(messageOf));
  return {
    model: picker.model?.id,
    messages: [...(system ? [{ role: "system", content: system }] : []), ...said.filter(({ content }) => content)],
    ...Object.fromEntries(Object.entries(numbers).flatMap(([name, text]) => (text ? [[name, Number(text)]] : []))),
    ...(thinking && { chat_template_kwargs: { enable_thinking: thinking === "On" } }),
    truncate: true,
    logprobs: true,
    top_logprobs: 5,
  };
}

const hasImages = (turn) => imagesOf(turn).length > 0;
const hasContent = (turn) => textOf(turn) || hasImages(turn);

const speedNote = (count, rate) => `${count} tokens` + (count > 1 ? ` · ${rate.toFixed(1)} tokens/s` : "");

/** `elapsed` is in milliseconds since the first chunk. */
function absorb(turn, { choices: [choice], timings, truncated }, elapsed) {
  turn.content += choice.delta.content ?? "";
  turn.reasoning += choice.delta.reasoning_content ?? "";
  turn.tokens.push(...(choice.logprobs?.content ?? []));
  turn.note = timings
    ? `${speedNote(timings.predicted_n, timings.predicted_per_second)} · prompt of ${timings.prompt_n + timings.cache_n}, ${timings.cache_n} cached`
    : speedNote(turn.tokens.length, (1000 * (turn.tokens.length - 1)) / Math.max(elapsed, 1));
  if (choice.finish_reason === "length") turn.note += " · cut off at the limit";
  if (truncated) turn.note += " · the oldest turns were left out, as the context is full";
}

async function receive(turn, chunks, signal) {
  const saver = setInterval(save, SAVE_INTERVAL);
  let start, frame;
  try {
    for (let next = await picker.watching(chunks.next()); !next.done; next = await chunks.next()) {
      start ??= performance.now();
      absorb(turn, next.value, performance.now() - start);
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(() => show(turn));
    }
  } catch (error) {
    if (signal.aborted) turn.note += turn.note ? " · stopped" : "Stopped";
    else turn.error = error.message;
  }
  clearInterval(saver);
  await save();
  running = null;
  setBusy(false);
  show(turn);
}

function generate() {
  const turn = { role: "assistant", content: "", reasoning: "", tokens: [], note: "", error: "" };
  if (!picker.readsImages && chat.current.turns.some(hasImages)) notify("This model reads no images, so they were left out");
  const controller = new AbortController();
  const chunks = api.chat(request(), controller.signal);
  running = { turn, controller, end: receive(turn, chunks, controller.signal) };
  chat.current.model = picker.model?.id ?? "";
  setBusy(true);
  append(turn);
  save();
}

async function stop() {
  running?.controller.abort();
  await running?.end;
}

async function switchTo(conversation) {
  await stop();
  chat.current = conversation;
  picker.want(conversation.model);
  redraw(Infinity);
  showPlace();
}

/** A copy of the open conversation's first turns. */
function forkAt(count) {
  const { title, model, turns } = chat.current;
  return store.newConversation({ title: title && `${title} (fork)`, model, turns: structuredClone(turns.slice(0, count)) });
}

const chat = {
  current: store.newConversation(),

  async open(id) {
    await stop();
    await switchTo((await store.find(id)) ?? store.newConversation());
  },

  async rename(id, title) {
    if (id === chat.current.id) await save(Object.assign(chat.current, { title }));
  },

  async remove(id) {
    if (id === chat.current.id) await switchTo(store.newConversation());
    await store.remove(id);
    showPlace();
  },

  async edit(turn, content) {
    Object.assign(turn, { content, tokens: [] });
    redraw();
    await save();
  },

  /** What followed the question stays in the old conversation. */
  async resend(turn, content) {
    await stop();
    const count = chat.current.turns.indexOf(turn) + 1;
    if (chat.current.turns.slice(count).some(hasContent)) await switchTo(forkAt(count));
    chat.current.turns.length = count;
    chat.current.turns.at(-1).content = content;
    redraw(Infinity);
    generate();
  },

  async fork(turn) {
    await switchTo(forkAt(chat.current.turns.indexOf(turn) + 1));
    if (turn.role === "user") generate();
    else await save();
  },

  async drop(turn) {
    chat.current.turns = chat.current.turns.filter((other) => other !== turn);
    redraw();
    await (chat.current.turns.length ? save() : chat.remove(chat.current.id));
  },

  regenerate() {
    if (running) return;
    chat.current.turns.pop();
    redraw();
    generate();
  },
};

const sidebar = new Sidebar(chat);
const picker = new Picker();

startComposer({
  send(turn) {
    const isRefused = hasImages(turn) && !picker.readsImages;
    notify(isRefused ? "This model reads no images. Remove them, or choose another model." : "");
    if (isRefused) return false;
    append(turn);
    generate();
    return true;
  },
  stop,
});
byId("new-chat").onclick = () => {
  switchTo(store.newConversation());
  byId("message").focus();
};
byId("probabilities").onclick = () => {
  byId("probabilities").ariaPressed = showsProbabilities = !showsProbabilities;
  document.body.classList.toggle("shows-probabilities", showsProbabilities);
  chat.current.turns.forEach(show);
};
onhashchange = () => chat.open(location.hash.slice(1));

if (location.hash) chat.open(location.hash.slice(1));
else sidebar.refresh();
picker.refresh();

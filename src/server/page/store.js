// Conversations, in the browser's database and in files.
//
// A conversation is { id, revision, updated, title, model, turns }. Its turns are { role, content }, with
// `attachments` for the user's, and `reasoning`, `note` and `error` for the model's.

import { attachmentFrom, portableAttachment } from "./attachments.js";

const FILE_VERSION = 1;

const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

const opening = indexedDB.open("norma", 1);
opening.onupgradeneeded = () => opening.result.createObjectStore("conversations", { keyPath: "id" });
const database = result(opening);

/** Resolves to what `work` returns, once its changes have been committed. */
async function transaction(mode, work) {
  const running = (await database).transaction("conversations", mode);
  const committed = new Promise((resolve, reject) => {
    running.oncomplete = resolve;
    running.onabort = () => reject(running.error);
  });
  const [value] = await Promise.all([work(running.objectStore("conversations")), committed]);
  return value;
}

const newId = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), (part) => part.toString(36)).join("");

export const newConversation = (more = {}) => ({ title: "", model: "", turns: [], ...more, id: newId(), revision: 0 });

export const find = (id) => transaction("readonly", (saved) => result(saved.get(id)));
export const remove = (id) => transaction("readwrite", (saved) => result(saved.delete(id)));

/** The latest first. */
export async function all() {
  const conversations = await transaction("readonly", (saved) => result(saved.getAll()));
  return conversations.sort((a, b) => b.updated - a.updated);
}

/** If another tab has changed the conversation meanwhile, this one becomes a copy, so that neither is lost. */
export function save(conversation, updated = Date.now()) {
  return transaction("readwrite", async (saved) => {
    const before = await result(saved.get(conversation.id));
    if (before && before.revision !== conversation.revision) conversation.id = newId();
    Object.assign(conversation, { revision: newId(), updated });
    saved.put({ ...conversation, turns: conversation.turns.map(({ tokens, ...lasting }) => lasting) });
  });
}

async function portableTurn(turn) {
  return { ...turn, attachments: turn.attachments && (await Promise.all(turn.attachments.map(portableAttachment))) };
}

export async function exported(conversations) {
  const portable = await Promise.all(
    conversations.map(async ({ revision, ...rest }) => ({ ...rest, turns: await Promise.all(rest.turns.map(portableTurn)) })),
  );
  return JSON.stringify({ format: "norma-chats", version: FILE_VERSION, conversations: portable }, null, 1);
}

const textIn = (value) => (typeof value === "string" ? value : "");

function checkedTurn(turn) {
  const { role, content, attachments: listed = [] } = turn ?? {};
  const attachments = Array.isArray(listed) && listed.map(attachmentFrom);
  const isSound = typeof content === "string" && attachments && attachments.every(Boolean);
  if (!["user", "assistant"].includes(role) || !isSound) throw new Error("one of its messages is malformed");
  if (role === "user") return { role, content, attachments };
  return { role, content, reasoning: textIn(turn.reasoning), note: textIn(turn.note), error: textIn(turn.error) };
}

/** Adds those of a file's conversations that are not here already, and says how many. It replaces none. */
export async function imported(text) {
  const file = JSON.parse(text);
  if (file?.format !== "norma-chats" || !Array.isArray(file.conversations)) throw new Error("norma did not export it");
  if (file.version !== FILE_VERSION) throw new Error("another version of norma exported it");
  const said = ({ role, content, attachments = [] }) => [role, content, attachments];
  const gist = ({ turns }) => JSON.stringify(turns.map(said), (key, value) => (value instanceof Blob ? value.size : value));
  const known = new Set((await all()).map(gist));
  const checked = file.conversations.map((each) => ({ ...each, turns: each.turns.map(checkedTurn) }));
  const fresh = checked.filter((each) => !known.has(gist(each)));
  for (const { title, model, turns, updated } of fresh) {
    const conversation = newConversation({ title: textIn(title), model: textIn(model), turns });
    await save(conversation, Number(updated) || Date.now());
  }
  return fresh.length;
}

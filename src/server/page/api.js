// The page's use of the server. Paths are relative, so that it works behind a proxy's prefix.

import { settings } from "./settings.js";

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** With a body, it is a POST. */
async function call(path, body, signal) {
  const { key } = settings();
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { headers, signal, ...(body && { method: "POST", body: JSON.stringify(body) }) });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(error?.message ?? error ?? `The server answered ${response.status}`, response.status);
}

/** The reader must leave at the stream's last line, as an end before that is an error. */
async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new ApiError("The connection closed before the answer ended");
    const lines = (unread + value).split("\n");
    unread = lines.pop();
    yield* lines;
  }
}

export async function properties(model = "") {
  return (await call(`props?model=${encodeURIComponent(model)}`)).json();
}

export async function models() {
  return (await (await call("v1/models")).json()).data;
}

/** Asks in Ollama's way, which lets an idle model go, unless the server loads only when it is told to. */
export async function load(model) {
  await call("api/generate", { model }).catch((error) => {
    if (error.status !== 400) throw error;
    return call("models/load", { model });
  });
}

/** Yields reports with a `status`, and perhaps a `total` and how much is `completed`. */
export async function* pull(model, signal) {
  for await (const line of linesOf(await call("api/pull", { model }, signal))) {
    const report = JSON.parse(line);
    if (report.error) throw new ApiError(report.error);
    if (report.status === "success") return;
    yield report;
  }
}

/** Yields the chunks of a chat completion. `request` may be a promise. */
export async function* chat(request, signal) {
  const body = { ...(await request), stream: true };
  for await (const line of linesOf(await call("v1/chat/completions", body, signal))) {
    if (line === "data: [DONE]") return;
    if (!line.startsWith("data: ")) continue;
    const chunk = JSON.parse(line.slice("data: ".length));
    if (chunk.error) throw new ApiError(chunk.error.message);
    yield chunk;
  }
}

// How one reply of the model is shown.

import { button, element } from "./dom.js";
import { markdown } from "./markdown.js";
import { buttonsFor } from "./turn.js";

const rivals = document.getElementById("rivals");

function showRivals(span, token) {
  const listed = token.top_logprobs.some((rival) => rival.id === token.id);
  const rows = [...token.top_logprobs, ...(listed ? [] : [token])].map((rival) => {
    const probability = Math.exp(rival.logprob);
    const row = element("div", { className: rival.id === token.id ? "chosen" : "" }, [
      element("span", {}, [JSON.stringify(rival.token)]),
      element("span", {}, [`${(probability * 100).toFixed(1)}%`]),
    ]);
    row.style.setProperty("--p", probability);
    return row;
  });
  rivals.replaceChildren(...rows);
  rivals.hidden = false;
  const box = span.getBoundingClientRect();
  const fitsBelow = box.bottom + rivals.offsetHeight + 12 < innerHeight;
  rivals.style.left = `${Math.max(6, Math.min(box.left, innerWidth - rivals.offsetWidth - 6))}px`;
  rivals.style.top = `${fitsBelow ? box.bottom + 6 : box.top - rivals.offsetHeight - 6}px`;
}

/** Leaves alone the nodes that have not changed, so that a selection outlives the next token. */
function updateChildren(parent, nodes) {
  const old = [...parent.childNodes];
  nodes.forEach((node, at) => {
    if (!old[at]) parent.append(node);
    else if (!old[at].isEqualNode(node)) old[at].replaceWith(node);
  });
  for (const extra of old.slice(nodes.length)) extra.remove();
}

export class ReplyView {
  /** `turn` has `content`, `reasoning`, `note`, `error` and perhaps `tokens`, which may change between updates. */
  constructor(turn, chat) {
    this.turn = turn;
    this.decoder = new TextDecoder();
    this.summary = element("summary");
    this.thoughts = element("div");
    this.reasoning = element("details", {}, [this.summary, this.thoughts]);
    this.answer = element("div", { className: "answer" });
    this.tokens = element("div", { className: "tokens" });
    this.error = element("p", { className: "error", role: "alert" });
    this.note = element("span");
    this.node = element("article", { className: "assistant" });
    const status = element("div", { className: "status" }, [
      this.note,
      ...buttonsFor(turn, this.node, chat),
      button("Regenerate", chat.regenerate, { className: "regenerate" }),
    ]);
    this.node.append(this.reasoning, this.answer, this.tokens, this.error, status);
  }

  update({ isBusy, showsProbabilities }) {
    const { content, reasoning, tokens = [], note, error } = this.turn;
    const showsTokens = showsProbabilities && tokens.length > 0;
    this.node.ariaBusy = isBusy;
    this.reasoning.hidden = !reasoning || showsTokens;
    this.answer.hidden = showsTokens;
    this.tokens.hidden = !showsTokens;
    this.error.hidden = !error;
    this.summary.textContent = isBusy && !content ? "Reasoning…" : "Reasoning";
    this.thoughts.textContent = reasoning;
    this.error.textContent = error;
    this.note.textContent = note;
    if (showsTokens) tokens.slice(this.tokens.childElementCount).forEach((token) => this.addToken(token));
    else updateChildren(this.answer, markdown(content));
  }

  /** A character that spans several tokens is shown with the last of them. */
  addToken(token) {
    const span = element("span", {}, [this.decoder.decode(Uint8Array.from(token.bytes), { stream: true })]);
    span.style.setProperty("--p", Math.exp(token.logprob));
    span.onmouseenter = () => showRivals(span, token);
    span.onmouseleave = () => (rivals.hidden = true);
    this.tokens.append(span);
  }
}

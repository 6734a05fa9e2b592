// Where the next message is written. Its text outlives a reload.

import { attachmentView, readAttachment } from "./attachments.js";
import { byId, notify } from "./dom.js";

const message = byId("message");
let attachments = [];

function refresh() {
  const views = attachments.map((each) =>
    attachmentView(each, () => {
      attachments = attachments.filter((other) => other !== each);
      refresh();
    }),
  );
  byId("attached").replaceChildren(...views);
  message.style.height = "auto";
  message.style.height = `${message.scrollHeight}px`;
  sessionStorage.setItem("norma-draft", message.value);
}

async function attach(files) {
  for (const file of [...files]) {
    await readAttachment(file).then(
      (attachment) => attachments.push(attachment),
      (error) => notify(error.message),
    );
  }
  refresh();
}

/** Takes any files that are dropped or pasted. */
function intercept(event) {
  const { files, types } = event.dataTransfer ?? event.clipboardData;
  // An office program copies its text with a picture of it.
  const isText = event.type === "paste" && types.includes("text/html") && types.includes("text/plain");
  if (files.length === 0 || isText) return;
  event.preventDefault();
  attach(files);
}

export function setBusy(isBusy) {
  byId("send").hidden = isBusy;
  byId("stop").hidden = !isBusy;
}

/** `send` gets the user's turn, and returns whether it took it. */
export function startComposer({ send, stop }) {
  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    if (byId("send").hidden || (!message.value.trim() && attachments.length === 0)) return;
    if (!send({ role: "user", content: message.value, attachments })) return;
    message.value = "";
    attachments = [];
    refresh();
  };
  message.oninput = refresh;
  message.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    byId("composer").requestSubmit();
  };
  document.body.onpaste = document.body.ondrop = intercept;
  document.body.ondragover = (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  };
  byId("attach").onclick = () => byId("files").click();
  byId("files").onchange = ({ target }) => attach(target.files).then(() => (target.value = ""));
  byId("stop").onclick = stop;
  message.value = sessionStorage.getItem("norma-draft") ?? "";
  refresh();
}

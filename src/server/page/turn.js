// What the user's and the model's turns have in common: their buttons, and editing.

import { attachmentView } from "./attachments.js";
import { button, copyButton, element } from "./dom.js";

function edit(turn, article, chat) {
  const text = element("textarea", { value: turn.content, ariaLabel: "Edited text" });
  const close = () => editor.remove();
  const closing = (action) => () => {
    close();
    action(turn, text.value);
  };
  const send = button("Send", closing(chat.resend), { className: "primary" });
  const buttons = [button("Cancel", close), button("Save", closing(chat.edit)), ...(turn.role === "user" ? [send] : [])];
  const editor = element("div", { className: "editor" }, [text, element("div", { className: "actions" }, buttons)]);
  article.prepend(editor);
  text.focus();
}

/** `chat` can `edit`, `resend`, `fork` and `drop` a turn. */
export const buttonsFor = (turn, article, chat) => [
  copyButton(() => turn.content),
  button("Edit", () => edit(turn, article, chat)),
  button("Fork", () => chat.fork(turn), { title: "Carry on from here in a new chat" }),
  button("Delete", () => confirm("Delete this message?") && chat.drop(turn)),
];

export function questionView(turn, chat) {
  const article = element("article", { className: "question" });
  article.append(
    ...turn.attachments.map((each) => attachmentView(each)),
    element("div", { className: "user", hidden: !turn.content }, [turn.content]),
    element("div", { className: "status" }, buttonsFor(turn, article, chat)),
  );
  return article;
}

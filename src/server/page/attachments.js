// Files that go with a message. An attachment is { name, text }.

import { button, element } from "./dom.js";

const MOST_BYTES = 4 << 20;

export const isAttachment = (value) => typeof value?.name === "string" && typeof value.text === "string";

export async function readAttachment(file) {
  if (file.size > MOST_BYTES) throw new Error(`${file.name} is larger than ${MOST_BYTES >> 20} MiB`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()] ?? "utf-8";
  const text = new TextDecoder(encoding).decode(bytes);
  if (/[\0\ufffd]/.test(text) || text.startsWith("%PDF-")) throw new Error(`${file.name} is not a text file in Unicode`);
  return { name: file.name, text };
}

/** A message's content for the API. Files come first, so that a new question about them finds them cached. */
export function contentOf({ content, attachments = [] }) {
  const quoted = attachments.map(({ name, text }) => `<file name=${JSON.stringify(name)}>\n${text}\n</file>`);
  return [...quoted, content].filter(Boolean).join("\n\n");
}

/** With `onRemove`, it can be taken off again. Without, it opens to show its text. */
export function attachmentView({ name, text }, onRemove) {
  if (onRemove) {
    const remove = button("×", onRemove, { ariaLabel: `Remove ${name}` });
    return element("div", { className: "attachment" }, [element("span", {}, [name]), remove]);
  }
  return element("details", { className: "attachment" }, [element("summary", {}, [name]), element("pre", {}, [text])]);
}

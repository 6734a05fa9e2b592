// The list of saved conversations.

import { textOf } from "./attachments.js";
import { button, byId, element, notify } from "./dom.js";
import * as store from "./store.js";

const titleOf = ({ title, turns: [first] }) =>
  title || (first?.content.trim() || first?.attachments?.[0]?.name || "Untitled").slice(0, 80);

async function download(conversations, name) {
  const href = URL.createObjectURL(new Blob([await store.exported(conversations)], { type: "application/json" }));
  element("a", { href, download: `${name}.json` }).click();
  URL.revokeObjectURL(href);
}

export class Sidebar {
  /** `chat` has the `current` conversation, and can `open`, `rename` and `remove` one. */
  constructor(chat) {
    this.chat = chat;
    byId("search").oninput = () => this.refresh();
    byId("toggle-sidebar").onclick = byId("shade").onclick = () => document.body.classList.toggle("sidebar-toggled");
    byId("export").onclick = async () => download(await store.all(), "norma-chats");
    byId("import").onclick = () => byId("import-file").click();
    byId("import-file").onchange = ({ target }) => this.import(target.files[0]).then(() => (target.value = ""));
    addEventListener("focus", () => this.refresh()); // Another tab may have added some.
  }

  async import(file) {
    try {
      const count = await store.imported(await file.text());
      notify(`Imported ${count} new ${count === 1 ? "chat" : "chats"}`);
    } catch (error) {
      notify(`Cannot import ${file.name}: ${error.message}`);
    }
    await this.refresh();
  }

  async refresh() {
    const conversations = await store.all();
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (conversation) => {
      const text = words.length ? [conversation.title, ...conversation.turns.map(textOf)].join("\n").toLowerCase() : "";
      return words.every((word) => text.includes(word));
    };
    const shown = conversations.filter(matches);
    // Rows that are rebuilt under the pointer would swallow its click.
    const gist = JSON.stringify([this.chat.current.id, shown.map((each) => [each.id, titleOf(each)])]);
    if (gist !== this.gist) byId("chats").replaceChildren(...shown.map((each) => this.row(each.id, titleOf(each))));
    this.gist = gist;
    byId("no-chats").textContent = shown.length ? "" : words.length ? "Nothing matches" : "Chats are saved in this browser";
  }

  row(id, title) {
    const open = () => {
      if (byId("shade").checkVisibility()) document.body.classList.remove("sidebar-toggled");
      this.chat.open(id);
    };
    const rename = () => {
      const name = prompt("Name this chat", title);
      if (name !== null) this.chat.rename(id, name.trim());
    };
    const actions = [
      button("Rename", rename),
      button("Export", async () => download([await store.find(id)], title)),
      button("Delete", () => confirm(`Delete “${title}”?`) && this.chat.remove(id)),
    ];
    const isCurrent = id === this.chat.current.id;
    return element("li", { ariaCurrent: isCurrent }, [
      button(title, open, { className: "title", title }),
      ...(isCurrent ? [element("div", {}, actions)] : []),
    ]);
  }
}

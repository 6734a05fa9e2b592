// Which model answers. A server of one model leaves no choice.

import * as api from "./api.js";
import { button, byId, element, notify } from "./dom.js";
import { askForKey, showDefaults } from "./settings.js";

const sizeOf = (bytes) => (bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`);

const readsImages = (model) => model.architecture.input_modalities.includes("image");

function stateOf({ status: { value, progress, failed } }) {
  const share = progress ? ` ${Math.floor((100 * progress.model.done) / progress.model.total)}%` : "";
  return value === "unloaded" ? (failed ? "cannot be loaded" : "") : value + share;
}

export class Picker {
  constructor() {
    this.models = [];
    this.wanted = localStorage.getItem("norma-model") ?? "";
    this.waits = 0;
    byId("model").onclick = () => this.open();
    byId("download").onsubmit = (event) => {
      event.preventDefault();
      if (this.download) this.download.abort();
      else this.pull(byId("repository").value.trim());
    };
    byId("close-picker").onclick = () => byId("picker").close();
    byId("settings").addEventListener("close", () => this.refresh());
  }

  /** The wanted one if the server has it, and otherwise one that is ready. */
  get model() {
    const usable = this.models.filter(({ status }) => status.value !== "downloading");
    const tests = [({ id }) => id === this.wanted, ({ status }) => status.value === "loaded", ({ status }) => !status.failed];
    return tests.map((test) => usable.find(test)).find(Boolean);
  }

  get readsImages() {
    return !this.model || readsImages(this.model);
  }

  want(name) {
    this.wanted = name || this.wanted;
    if (this.models.length) this.show();
  }

  open() {
    byId("picker").showModal();
    this.refresh();
  }

  async refresh() {
    clearTimeout(this.timer);
    let pause;
    try {
      this.hasChoice ??= (await api.properties()).role === "router";
      this.models = (await api.models()).filter(({ task }) => task === "generate" || !this.hasChoice);
      this.show();
      if (this.waits > 0 || this.models.some(({ status }) => status.value.endsWith("loading"))) pause = 250;
      if (this.model?.status.value === "loaded") {
        const properties = await api.properties(this.model.id).catch(() => null);
        showDefaults(properties?.default_generation_settings.params ?? {});
      }
    } catch (error) {
      byId("model").textContent = error.message;
      if (error.status === 401) askForKey();
      else pause = 1000;
    }
    clearTimeout(this.timer);
    if (pause) this.timer = setTimeout(() => this.refresh(), pause);
  }

  /** Shows how the model's load goes on, until `promise` settles. */
  async watching(promise) {
    if (!this.hasChoice) return promise;
    this.waits++;
    this.refresh();
    try {
      return await promise;
    } finally {
      this.waits--;
    }
  }

  show() {
    const { model } = this;
    const context = `${model?.meta.n_ctx.toLocaleString("en")} tokens of context`;
    byId("model").textContent = model
      ? `${model.id} · ${model.status.value === "loading" ? stateOf(model) : context}`
      : "Choose a model";
    byId("model").disabled = !this.hasChoice;
    const gist = JSON.stringify([model?.id, this.models.map(({ id }) => id)]);
    if (gist !== this.gist) byId("models").replaceChildren(...this.models.map((each) => this.row(each)));
    this.gist = gist;
    this.models.forEach((each, at) => {
      const about = [each.meta.size && sizeOf(each.meta.size), readsImages(each) && "images", stateOf(each)].filter(Boolean).join(" · ");
      Object.assign(byId("models").children[at].lastChild, { textContent: about, title: each.status.error ?? "" });
    });
  }

  row({ id }) {
    const row = button(element("span", {}, [id]), () => this.choose(id), { ariaCurrent: id === this.model?.id });
    row.append(element("small"));
    return row;
  }

  async choose(name) {
    localStorage.setItem("norma-model", name);
    this.want(name);
    byId("picker").close();
    await this.watching(api.load(name)).catch((error) => notify(error.message));
  }

  async pull(name) {
    const show = (text, done, total) => {
      byId("download-state").textContent = text;
      Object.assign(byId("download-progress"), { hidden: !total, max: total || 1, value: done || 0 });
      byId("download-button").textContent = this.download ? "Pause" : "Download";
    };
    const { signal } = (this.download = new AbortController());
    let outcome = `Downloaded ${name}`;
    try {
      show(`Looking for ${name}`);
      for await (const { status, completed, total } of api.pull(name, signal)) show(status, completed, total);
    } catch (error) {
      outcome = signal.aborted ? "Paused. Download it again to carry on." : error.message;
    }
    this.download = null;
    show(outcome);
    await this.refresh();
  }
}

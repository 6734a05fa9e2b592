// The Markdown that models write, as DOM nodes. HTML in it stays text, and an image is only a link.

import { copyButton, element } from "./dom.js";
import { math } from "./math.js";

const MOST_LEVELS = 12; // Anything deeper is shown as it was written.

const FENCE = /^( *)(`{3,}|~{3,})([^`]*)$/;
const FORMULA = /^ *(?:\$\$(?!.*\$\$)|\\\[(?!.*\\\]))/; // That goes on past its first line.
const HEADING = /^ {0,3}(#{1,6}) +(.*)$/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[-:| ]+$/;

// Bounded lengths keep the search linear when a mark is never closed.
const INLINE = new RegExp(
  [
    /\$\$(?<display>[^$]{1,2000})\$\$/,
    /\\\[(?<display2>.{1,2000}?)\\\]/,
    /\\\((?<formula>.{1,999}?)\\\)/,
    /(?<!\w)\$(?<formula2>[^\s$][^$`\n]{0,999})(?<![\s\\])\$(?!\w)/, // Not "$5 or $6".
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,999}?)\k<ticks>/,
    /!?\[(?<label>[^\]]{0,300})\]\((?<target>(?:[^()\s]|\([^()\s]{0,99}\)){1,2000})\)/,
    /(?<address>https?:\/\/[^\s<>()]{0,2000}[\w/])/,
    /\*\*(?<strong>\S.{0,999}?)\*\*(?!\*)/,
    /(?<!\w)__(?<strong2>\S.{0,999}?)__(?!\w)/,
    /~~(?<del>\S.{0,999}?)~~/,
    /\*(?<em>[^\s*][^*]{0,999})(?<!\s)\*/,
    /(?<!\w)_(?<em2>[^\s_][^_]{0,999})_(?!\w)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "gs",
);

const KEYWORDS = `and as async auto await bool break case catch char class const continue def default do done elif else
  enum except export false False fi finally float fn for from func function if impl import in int interface is lambda
  let match mut namespace new nil None not null nullptr or package pass private pub public raise return self static
  struct switch then this throw true True try type use using var void while with yield`.split(/\s+/);

const CODE = new RegExp(
  [
    /(?<comment>(?<!\S)(?:# |\/\/).*|\/\*[^]{0,2000}?\*\/)/,
    /(?<string>"""[^]{0,2000}?"""|"(?:\\.|[^"\\\n]){0,500}"|(?<!\w\w)'(?:\\.|[^'\\\n]){0,500}')/,
    /(?<number>\b\d[\w.]*)/,
    new RegExp(`(?<keyword>\\b(?:${KEYWORDS.join("|")})\\b)`),
    /(?<called>\b\w+(?=\())/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

/** The text, with `convert(groups, whole)` in place of each match. */
function replaced(text, pattern, convert) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    nodes.push(text.slice(end, match.index), convert(match.groups, match[0]));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

function link(href, children) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return element("span", {}, children);
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
}

function inline(text, level) {
  if (level > MOST_LEVELS) return [text];
  const inner = (part) => inline(part, level + 1);
  return replaced(text, INLINE, (found) => {
    if (found.display ?? found.display2) return math(found.display ?? found.display2, true);
    if (found.formula ?? found.formula2) return math(found.formula ?? found.formula2, false);
    if (found.escaped) return found.escaped;
    if (found.code) return element("code", {}, [found.code]);
    if (found.target) return link(found.target, inner(found.label || found.target));
    if (found.address) return link(found.address, [found.address]);
    if (found.del) return element("del", {}, inner(found.del));
    const strong = found.strong ?? found.strong2;
    return strong ? element("strong", {}, inner(strong)) : element("em", {}, inner(found.em ?? found.em2));
  });
}

function codeBlock(code, language) {
  const colour = (found, text) => element("span", { className: Object.keys(found).find((key) => found[key]) }, [text]);
  const isPlain = ["", "text", "txt", "markdown", "md"].includes(language);
  return element("figure", {}, [
    element("figcaption", {}, [element("span", {}, [language]), copyButton(() => code)]),
    element("pre", {}, isPlain ? [code] : replaced(code, CODE, colour)),
  ]);
}

const indentOf = (line) => line.search(/[^ ]|$/);
const dedented = (line, most) => line.slice(Math.min(indentOf(line), most));

class BlockReader {
  constructor(lines, level) {
    this.lines = lines;
    this.level = level;
    this.at = 0;
  }

  blocks() {
    if (this.level > MOST_LEVELS) return [this.lines.join("\n")];
    const nodes = [];
    while (this.takeWhile((line) => !line.trim()) && this.at < this.lines.length) nodes.push(this.block());
    return nodes;
  }

  block() {
    const line = this.lines[this.at];
    if (FENCE.test(line)) return this.fence();
    if (FORMULA.test(line)) return this.formula();
    if (HEADING.test(line)) {
      const [, marks, title] = HEADING.exec(this.lines[this.at++]);
      return element(`h${marks.length}`, {}, inline(title, this.level));
    }
    if (RULE.test(line)) {
      this.at++;
      return element("hr");
    }
    if (QUOTE.test(line)) {
      const quoted = this.takeWhile((each) => QUOTE.test(each));
      return element("blockquote", {}, this.nested(quoted.map((each) => each.replace(QUOTE, ""))));
    }
    if (ITEM.test(line)) return this.list();
    if (this.startsTable()) return this.table();
    const continues = (each) =>
      each.trim() && !this.startsTable() && ![FENCE, FORMULA, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(each));
    return element("p", {}, inline(this.takeWhile(continues).join("\n").trimStart(), this.level));
  }

  takeWhile(isWanted) {
    const start = this.at;
    while (this.at < this.lines.length && isWanted(this.lines[this.at])) this.at++;
    return this.lines.slice(start, this.at);
  }

  nested(lines) {
    return new BlockReader(lines, this.level + 1).blocks();
  }

  /** A fence that is not closed yet runs to the end, as it does while a reply streams. */
  fence() {
    const [, indent, marks, about] = FENCE.exec(this.lines[this.at++]);
    const code = this.takeWhile((line) => !(line.trim().startsWith(marks) && /^[`~]+$/.test(line.trim())));
    this.at++;
    return codeBlock(code.map((line) => dedented(line, indent.length)).join("\n"), about.trim().split(" ")[0]);
  }

  /** Its lines may look like a list's or a table's. A blank one ends it, closed or not. */
  formula() {
    const lines = [this.lines[this.at++], ...this.takeWhile((line) => line.trim() && !/\$\$|\\\]/.test(line))];
    if (this.lines[this.at]?.trim()) lines.push(this.lines[this.at++]);
    return element("p", {}, inline(lines.join("\n").trim(), this.level));
  }

  list() {
    const [, indent, number] = ITEM.exec(this.lines[this.at]);
    const items = [];
    for (let item; (item = ITEM.exec(this.lines[this.at] ?? "")) && !item[2] === !number; ) {
      const first = this.lines[this.at++].slice(item[0].length);
      const rest = this.takeWhile((line) => !line.trim() || indentOf(line) > indent.length + 1);
      items.push(element("li", {}, this.nested([first, ...rest.map((line) => dedented(line, item[0].length))])));
    }
    return number ? element("ol", { start: number }, items) : element("ul", {}, items);
  }

  startsTable() {
    return this.lines[this.at].includes("|") && TABLE_RULE.test(this.lines[this.at + 1] ?? "");
  }

  table() {
    const cellsOf = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim());
    const [head, rule, ...body] = this.takeWhile((line) => line.includes("|")).map(cellsOf);
    const cell = (tag) => (text, column) => {
      const node = element(tag, {}, inline(text, this.level));
      if (rule[column]?.endsWith(":")) node.style.textAlign = rule[column].startsWith(":") ? "center" : "right";
      return node;
    };
    const rows = [head.map(cell("th")), ...body.map((row) => row.map(cell("td")))];
    return element("table", {}, rows.map((cells) => element("tr", {}, cells)));
  }
}

export function markdown(text) {
  return new BlockReader(text.split(/\r\n|[\r\n\u2028\u2029]/), 0).blocks();
}

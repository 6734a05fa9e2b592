// TeX as MathML, which the browser lays out. KaTeX translates it, if the build has that.

import { element } from "./dom.js";

const MOST_REMEMBERED = 2000;
const remembered = new Map(); // A reply is parsed again at each token.

// MathML Core has no `mathvariant`, so these are spelled with Unicode's letters: where A, a and 0 are.
const ALPHABETS = {
  bold: [0x1d400, 0x1d41a, 0x1d7ce],
  "bold-italic": [0x1d468, 0x1d482, 0x1d7ce],
  script: [0x1d49c, 0x1d4b6],
  fraktur: [0x1d504, 0x1d51e],
  "double-struck": [0x1d538, 0x1d552, 0x1d7d8],
};
// Those that Unicode had earlier are missing from these alphabets.
const OLDER_LETTERS = { script: "ℬℰℱℋℐℒℳℛℯℊℴ", fraktur: "ℭℌℑℜℨ", "double-struck": "ℂℍℕℙℚℝℤ" };

function styled(letter, variant) {
  const older = [...(OLDER_LETTERS[variant] ?? "")].find((each) => each.normalize("NFKC") === letter);
  const kind = [/[A-Z]/, /[a-z]/, /\d/].findIndex((range) => range.test(letter));
  const first = ALPHABETS[variant]?.[kind];
  return older ?? (first ? String.fromCodePoint(first + letter.charCodeAt(0) - "Aa0".charCodeAt(kind)) : letter);
}

function translated(tex, displayMode) {
  const node = element("span", { className: displayMode ? "math display" : "math" });
  try {
    globalThis.katex.render(tex, node, { displayMode, output: "mathml", strict: "ignore", maxSize: 10 });
  } catch {
    return element("code", {}, [tex]);
  }
  for (const part of node.querySelectorAll(":is(mi, mn, mtext)[mathvariant]")) {
    const variant = part.getAttribute("mathvariant");
    part.textContent = [...part.textContent].map((letter) => styled(letter, variant)).join("");
  }
  return node;
}

export function math(tex, isDisplayed) {
  const key = `${isDisplayed} ${tex}`;
  if (remembered.size > MOST_REMEMBERED) remembered.clear();
  if (!remembered.has(key)) remembered.set(key, translated(tex, isDisplayed));
  return remembered.get(key).cloneNode(true);
}

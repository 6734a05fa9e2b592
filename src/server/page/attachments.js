// Files that go with a message. An attachment is { name, text }, or { name, image } with a Blob.

import { button, element } from "./dom.js";

const MOST_TEXT_BYTES = 4 << 20;
// Each message sends all of a chat's images again, and the server takes 32 MiB.
const MOST_IMAGE_BYTES = 2 << 20;
const LONGEST_SIDE = 2560;

// Those that the server reads, by their first bytes.
const IMAGE_TYPES = {
  "image/png": /^\x89PNG/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a/,
  "image/webp": /^RIFF.{4}WEBP/s,
};

function imageIn(bytes) {
  const start = String.fromCharCode(...bytes.subarray(0, 12));
  const type = Object.keys(IMAGE_TYPES).find((each) => IMAGE_TYPES[each].test(start));
  return type && new Blob([bytes], { type });
}

function asJpeg(picture) {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
  const canvas = new OffscreenCanvas(Math.ceil(scale * picture.width), Math.ceil(scale * picture.height));
  const brush = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  brush.fillRect(0, 0, canvas.width, canvas.height);
  brush.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
}

/** One that is large, or in a format that only the browser reads, becomes a JPEG. */
async function readImage(file) {
  const picture = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is damaged, or is an image that this browser cannot read`);
  });
  const asItIs = file.size <= MOST_IMAGE_BYTES && imageIn(new Uint8Array(await file.arrayBuffer()));
  return asItIs || asJpeg(picture);
}

async function readText(file) {
  if (file.size > MOST_TEXT_BYTES) throw new Error(`${file.name} is larger than ${MOST_TEXT_BYTES >> 20} MiB`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()] ?? "utf-8";
  const text = new TextDecoder(encoding).decode(bytes);
  if (/[\0\ufffd]/.test(text) || text.startsWith("%PDF-")) throw new Error(`${file.name} is not a text file in Unicode`);
  return text;
}

export async function readAttachment(file) {
  const isLabelled = file.type.startsWith("image/") && file.type !== "image/svg+xml";
  const isImage = isLabelled || imageIn(new Uint8Array(await file.slice(0, 12).arrayBuffer()));
  return isImage ? { name: file.name, image: await readImage(file) } : { name: file.name, text: await readText(file) };
}

export const dataUrlOf = (image) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(image);
  });

/** For a file of JSON. */
export const portableAttachment = async (attachment) =>
  attachment.image ? { ...attachment, image: await dataUrlOf(attachment.image) } : attachment;

/** The reverse. Null if it is malformed. */
export function attachmentFrom(value) {
  const { name, text, image } = value ?? {};
  if (typeof name !== "string") return null;
  if (typeof text === "string") return { name, text };
  const base64 = /^data:image\/\w+;base64,([\w+/]+=*)$/.exec(image)?.[1] ?? "";
  const blob = imageIn(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)));
  return blob ? { name, image: blob } : null;
}

export const imagesOf = ({ attachments = [] }) => attachments.flatMap(({ image }) => image ?? []);

/** Files come first, so that a new question about them finds them cached. */
export function textOf({ content, attachments = [] }) {
  const files = attachments.filter(({ image }) => !image);
  const quoted = files.map(({ name, text }) => `<file name=${JSON.stringify(name)}>\n${text}\n</file>`);
  return [...quoted, content].filter(Boolean).join("\n\n");
}

/** A message's content for the API. */
export async function contentOf(turn, withImages) {
  const text = textOf(turn);
  const urls = await Promise.all(withImages ? imagesOf(turn).map(dataUrlOf) : []);
  if (urls.length === 0) return text;
  return [...urls.map((url) => ({ type: "image_url", image_url: { url } })), ...(text ? [{ type: "text", text }] : [])];
}

function pictureView(name, image) {
  const src = URL.createObjectURL(image);
  const release = () => URL.revokeObjectURL(src);
  return element("img", { className: "picture", src, alt: name, title: name, onload: release, onerror: release });
}

/** With `onRemove`, it can be taken off again. Without, a text file opens to show its text. */
export function attachmentView({ name, text, image }, onRemove) {
  if (onRemove) {
    const label = image ? pictureView(name, image) : element("span", {}, [name]);
    return element("div", { className: "attachment" }, [label, button("×", onRemove, { ariaLabel: `Remove ${name}` })]);
  }
  if (image) return pictureView(name, image);
  return element("details", { className: "attachment" }, [element("summary", {}, [name]), element("pre", {}, [text])]);
}

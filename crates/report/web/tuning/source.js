/** @import { SourceFile } from "#web/contract.js" */
import { download, fill, h } from "#web/ui/dom.js";
import { sum } from "#web/ui/numbers.js";
import { button, select } from "#web/ui/widgets.js";

const KEYWORDS = "const|constexpr|else|extern|fn|for|if|let|mut|return|static|struct|template|typedef|void|while";
/** What C, CUDA, OpenCL and Rust have in common, as the groups of one expression. */
const TOKENS = new RegExp(
  [
    /(?<comment>\/\/.*|\/\*[\s\S]*?\*\/)/,
    /(?<literal>"(?:\\.|[^"\\\n])*"|\b\d[\w.]*)/,
    new RegExp(String.raw`(?<keyword>^[ \t]*#[ \t]*[a-z]+|\b(?:${KEYWORDS})\b)`),
  ]
    .map((part) => part.source)
    .join("|"),
  "gm",
);

/** @param {SourceFile} file */
function highlighted({ name, text }) {
  if (!/\.(c|cl|cpp|cu|cuh|h|rs)$/.test(name)) return [text];
  /** @type {(string | Node)[]} */
  const pieces = [];
  let reached = 0;
  for (const { 0: token, index, groups = {} } of text.matchAll(TOKENS)) {
    pieces.push(
      text.slice(reached, index),
      h("span", { class: Object.keys(groups).find((kind) => groups[kind]) }, token),
    );
    reached = index + token.length;
  }
  return [...pieces, text.slice(reached)];
}

/**
 * The files as a POSIX tar archive.
 * @param {SourceFile[]} files
 */
function tar(files) {
  const [BLOCK, encoder] = [512, new TextEncoder()];
  const octal = (/** @type {number} */ value, /** @type {number} */ digits) => value.toString(8).padStart(digits, "0");
  const members = files.flatMap(({ name, text }) => {
    const [header, body] = [new Uint8Array(BLOCK), encoder.encode(text)];
    const put = (/** @type {number} */ offset, /** @type {string} */ field) =>
      header.set(encoder.encode(field), offset);
    put(0, name);
    const [size, modified] = [octal(body.length, 11), octal(Math.floor(Date.now() / 1000), 11)];
    put(100, ["0000644", "0000000", "0000000", size, modified].join("\0"));
    // The checksum counts its own field as spaces. The 0 after it marks a plain file.
    put(148, "        0");
    put(257, "ustar\u000000");
    put(148, `${octal(sum([...header]), 6)}\0`);
    return [header, body, new Uint8Array((BLOCK - (body.length % BLOCK)) % BLOCK)];
  });
  return new Blob([...members, new Uint8Array(2 * BLOCK)], { type: "application/x-tar" });
}

/**
 * @param {string} problem
 * @param {SourceFile[]} files The kernel first.
 */
export function sourceViewer(problem, files) {
  const code = h("pre", { class: "source", tabindex: 0, "aria-label": "Source" }, highlighted(files[0]));
  const chooser = select({
    label: "Source file",
    options: files.map(({ name }, index) => [`${index}`, name]),
    value: "0",
    onChange: (index) => fill(code, highlighted(files[Number(index)])),
  });
  const save = button("Download kernel", () => download(`${problem}.tar`, tar(files)));
  return [h("div", { class: "tools" }, chooser, save), code];
}

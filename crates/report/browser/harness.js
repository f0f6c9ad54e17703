// Runs the real `kernsmith` command and a real browser. KERNSMITH names the executable, CHROMIUM the browser.

/** @import { Browser, Page } from "playwright-core" */
/** @import { TestContext } from "node:test" */
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const KERNSMITH = resolve(process.env.KERNSMITH ?? join(import.meta.dirname, "../../../target/debug/kernsmith"));
export const CORPUS = process.env.KERNSMITH_CORPUS ? resolve(process.env.KERNSMITH_CORPUS) : "";
export const NEEDS_CORPUS = { skip: !CORPUS && "KERNSMITH_CORPUS is not set" };

export const WIDE = { width: 1360, height: 860 };
export const NARROW = { width: 390, height: 800 };

const folder = mkdtempSync(join(tmpdir(), "kernsmith-browser-"));
/** @type {Promise<Browser> | undefined} */
let browser;
after(async () => {
  await (await browser)?.close();
  rmSync(folder, { recursive: true });
});

/**
 * A path in a folder that is removed afterwards.
 * @param {string} name
 * @param {string | Uint8Array} [content]
 */
export function scratch(name, content) {
  if (content !== undefined) writeFileSync(join(folder, name), content);
  return join(folder, name);
}

const env = { ...process.env, KERNSMITH_STORE: scratch("store.db") };
const options = /** @type {const} */ ({ env, cwd: folder, encoding: "utf8", stdio: "pipe", maxBuffer: 1e9 });

/** @param {...string} args */
export const kernsmith = (...args) => execFileSync(KERNSMITH, args, options);

/** @param {string} line As a user would type it, in the folder of the scratch files. */
export const shell = (line) => execFileSync("sh", ["-c", `kernsmith() { "$0" "$@"; }; ${line}`, KERNSMITH], options);

let reports = 0;

/** @param {...string} inputs */
export function report(...inputs) {
  const path = scratch(`report-${reports++}.html`);
  kernsmith("report", ...inputs, "-o", path);
  return pathToFileURL(path).href;
}

/**
 * The report of a file that a test has made.
 * @param {string} name
 * @param {string | Uint8Array} content
 */
export const reportOf = (name, content) => report(scratch(name, content));

/** @param {...string} path Of a file within the corpus. */
export const corpusReport = (...path) => report(join(CORPUS, ...path));

/**
 * Starts the app, which the end of the test stops.
 * @param {TestContext} test
 */
export async function serve(test) {
  const server = spawn(KERNSMITH, ["serve", "--port", "0"], { env, stdio: ["ignore", "pipe", "ignore"] });
  const exit = once(server, "exit");
  const stop = async () => {
    server.kill("SIGINT");
    return (await exit)[0];
  };
  test.after(stop);
  for await (const address of createInterface(server.stdout)) return { address, stop };
  throw new Error("the server printed no address");
}

function launch() {
  const candidates = (process.env.PATH ?? "").split(delimiter).map((path) => join(path, "chromium"));
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * Opens a page and acts on it. Fails on any error in the console, and on any request but to the page's own server.
 * @param {string} address
 * @param {(page: Page) => Promise<void>} act
 * @param {import("playwright-core").BrowserContextOptions & { expected?: RegExp }} options
 */
export async function visit(address, act, { expected, ...options } = {}) {
  browser ??= launch();
  const context = await (await browser).newContext({ viewport: WIDE, ...options });
  const [page, home] = [await context.newPage(), new URL(address)];
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(`${error.stack}`));
  page.on(
    "console",
    (message) => message.type() === "error" && !expected?.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => {
    const url = new URL(request.url());
    const isHome = home.protocol === "file:" ? url.pathname === home.pathname : url.origin === home.origin;
    if (!isHome && !["data:", "blob:"].includes(url.protocol)) faults.push(`a request for ${url}`);
  });
  try {
    await page.goto(address);
    await act(page);
  } finally {
    await context.close();
    assert.deepEqual(faults, []);
  }
}

/**
 * @param {Page} page
 * @param {string} name
 */
export const openTab = (page, name) => page.getByRole("navigation").getByRole("link", { name, exact: true }).click();

/**
 * @param {Page} page
 * @param {string} name
 */
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

/**
 * @param {Page} page
 * @param {string} name
 */
export const rowsOf = (page, name) => page.getByRole("table", { name, exact: true }).locator("tbody tr");

/** @param {Page} page */
export const headline = (page) => page.getByRole("heading", { level: 1 }).innerText();

/**
 * Presses a button that saves a file, and gives the file's path.
 * @param {Page} page
 * @param {string} name
 */
export async function save(page, name) {
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, name)]);
  return download.path();
}

/**
 * Fails if anything but a table of many columns or a listing has to be scrolled sideways.
 * @param {Page} page
 */
export async function assertFits(page) {
  const wide = await page.evaluate(async () => {
    // A chart learns its width in the first frame, and is drawn in the second, after this has had its turn.
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
    const frames = [
      ...document.querySelectorAll("html, .page, .card, .tabs, .inspector, .table:not(.scrolls) .scroller"),
    ];
    return frames
      .filter((frame) => frame.scrollWidth > frame.clientWidth + 1)
      .map((frame) => `${frame.className}: ${frame.scrollWidth} px in ${frame.clientWidth}`);
  });
  assert.deepEqual(wide, []);
}

/**
 * Waits until the top of an element has been scrolled onto the screen.
 * @param {import("playwright-core").Locator} element
 */
export const seen = async (element) =>
  element.page().waitForFunction(
    (node) => {
      const top = node?.getBoundingClientRect().top ?? -1;
      return top >= 0 && top < innerHeight - 40;
    },
    await element.elementHandle(),
  );

/**
 * Fails if a control is smaller than a finger. The slices of a chart are as wide as their time.
 * @param {Page} page
 */
export async function assertTouchable(page) {
  const small = await page.evaluate(() =>
    [...document.querySelectorAll("button, select, input, nav a")].flatMap((control) => {
      const { width, height } = control.getBoundingClientRect();
      const fits = height >= 43.5 && (width >= 43.5 || control.closest(".icicle"));
      return fits || !control.checkVisibility() ? [] : `${control.outerHTML.slice(0, 80)}: ${width} by ${height}`;
    }),
  );
  assert.deepEqual(small, []);
}

/**
 * Writes to the store behind kernsmith's back.
 * @param {string} statements
 */
export function editStore(statements) {
  const script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())";
  execFileSync("python3", ["-c", script, env.KERNSMITH_STORE], { input: statements });
}

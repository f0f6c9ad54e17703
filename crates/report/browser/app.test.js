/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import {
  assertFits,
  assertTouchable,
  kernsmith,
  NARROW,
  openTab,
  press,
  rowsOf,
  save,
  scratch,
  seen,
  serve,
  visit,
} from "./harness.js";
import { onnx, tower } from "./inputs.js";

/**
 * @param {Page} page
 * @param {string} group
 * @param {string} name
 */
const radio = (page, group, name) => page.getByRole("radiogroup", { name: group }).getByRole("radio", { name });

/**
 * @param {Page} page
 * @param {string} state
 */
const reach = (page, state) => page.getByRole("heading", { name: state, exact: true }).waitFor({ timeout: 60_000 });

/** @param {Page} page */
const measurements = async (page) =>
  Number(/([\d,]+) measurement/.exec(await page.locator(".monitor:visible").innerText())?.[1].replace(",", ""));

/**
 * Sends the server a request that a browser would not, or not from the app's own page.
 * @param {string} address
 * @param {string} path
 * @param {{ headers?: Record<string, string>, body?: string | object }} content
 */
async function ask(address, path, { headers, body } = {}) {
  const token = new URL(address).searchParams.get("token");
  const all = { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers };
  const sent = request(new URL(path, address), {
    method: body === undefined ? "GET" : "POST",
    headers: all,
    agent: false,
  });
  const [response] = await once(sent.end(typeof body === "object" ? JSON.stringify(body) : body), "response");
  return `${response.statusCode} ${await text(response)}`;
}

/** @param {object} settings */
const run = (settings) => ({ body: { kind: "tune", settings: { device: "cpu", source: "problems", ...settings } } });

test("settings outlive the server", async (context) => {
  const first = await serve(context);
  await visit(`${first.address}#settings`, async (page) => {
    await radio(page, "BLAS 2", "Full").check();
    await page.getByLabel("Threads").fill("1");
    const saved = page.waitForResponse((response) => response.request().postData()?.includes("dark") ?? false);
    await radio(page, "Theme", "Dark").check();
    await saved;
  });
  assert.equal(await first.stop(), 130);
  await visit(`${(await serve(context)).address}#settings`, async (page) => {
    assert(await radio(page, "BLAS 2", "Full").isChecked());
    assert.equal(await page.getByLabel("Threads").inputValue(), "1");
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
  });
});

test("a run survives a reload, loses nothing when stopped, and can be benchmarked", async (context) => {
  const { address } = await serve(context);
  const problems = ["gemm:48x40x96", "gemm:33x65x17", "gemm:160x24x200", "gemm:96x96x96"];
  await visit(address, async (page) => {
    await page.getByRole("combobox", { name: "Device" }).selectOption("cpu");
    await radio(page, "What to run", "Problems").check();
    await page.getByLabel("Problems to run").fill(problems.join("\n"));
    await page.getByLabel("Budget").fill("3600");
    await press(page, "Run");
    await reach(page, "Running");
    assert.match(await ask(address, "/api/runs", run({ problems: "gemm:8x8x8" })), /^409 A run is using cpu/);

    await page.reload();
    await reach(page, "Running");
    await page.getByRole("log").getByText(`${problems[3]}: verified`).first().waitFor({ timeout: 60_000 });
    assert.equal(await page.getByRole("log").getByText("4 problems").count(), 1);
    await page.getByRole("img", { name: /^Best so far/ }).waitFor();
    assert.match(await page.locator(".monitor").innerText(), /left/);
    await press(page, "Stop");
    await reach(page, "Stopped");
    const stored = JSON.parse(kernsmith("store", "list", "--all", "--json")).measurements;
    const searched = stored.filter(
      (/** @type {{ raced: boolean, vendor: string | null }} */ it) => !it.raced && !it.vendor,
    );
    assert.equal(searched.length, await measurements(page));

    await openTab(page, "Results");
    await rowsOf(page, "Results").filter({ hasText: "x17" }).click();
    await page.getByRole("heading", { name: "x17" }).waitFor();
    assert.equal(await rowsOf(page, "Results").count(), problems.length);
    assert.match(
      `${execFileSync("tar", ["-xOf", await save(page, "Download kernel"), "configuration.txt"])}`,
      /x17.*kernel=/s,
    );

    await openTab(page, "Benchmark");
    await press(page, "Run");
    await reach(page, "Finished");
    const rows = await rowsOf(page, "Results").allInnerTexts();
    assert.equal(rows.filter((row) => /\d\s[nµm]s.*tuned/s.test(row)).length, problems.length);

    await page.setViewportSize(NARROW);
    for (const tab of ["Tune", "Benchmark", "Results", "Programs", "File", "Settings"]) {
      await openTab(page, tab);
      await assertFits(page);
      await assertTouchable(page);
    }
  });
});

test("levels can be tuned", async (context) =>
  visit((await serve(context)).address, async (page) => {
    await radio(page, "What to run", "Levels").check();
    await radio(page, "BLAS 1", "Off").check();
    await radio(page, "BLAS 2", "Off").check();
    await press(page, "Run");
    await page.getByRole("log").getByText("best so far").first().waitFor({ timeout: 60_000 });
    assert.doesNotMatch(await page.getByRole("log").innerText(), /gemv|dot|axpy/);
    await press(page, "Stop");
    await reach(page, "Stopped");
  }));

test("a run has the budget in its field, and says so if that runs out", async (context) =>
  visit(`${(await serve(context)).address}#settings`, async (page) => {
    await radio(page, "Stored searches", "Start afresh").check();
    await radio(page, "BLAS 3", "Full").check();
    await openTab(page, "Tune");
    await radio(page, "What to run", "Levels").check();
    await page.getByRole("spinbutton", { name: "Budget" }).fill("-3");
    await press(page, "Run");
    await page.getByText("Expected from 0.1").waitFor();
    await reach(page, "Ready to tune");

    await page.getByRole("spinbutton", { name: "Budget" }).fill("2.5");
    const [started] = await Promise.all([page.waitForRequest("**/api/runs?"), press(page, "Run")]);
    assert.equal(started.postDataJSON().settings.budget_s, 2.5);
    await reach(page, "Out of time");
    assert.match(await page.locator(".monitor").innerText(), /\d+ of [\d,]+ problems finished.*Run starts afresh/);
    const lines = (await page.getByRole("log").locator("p").allInnerTexts()).map((line) =>
      line.replace(/^\d+:\d\d/, ""),
    );
    assert.deepEqual(lines, [...new Set(lines)]);
    assert.doesNotMatch(await page.locator("main").innerText(), /--budget/);
    await openTab(page, "Settings");
    await radio(page, "Stored searches", "Resume").check();
  }));

test("two tabs keep their own problems and files, and neither undoes the other's settings", async (context) => {
  const { address } = await serve(context);
  await visit(address, async (first) => {
    const second = await first.context().newPage();
    await second.goto(address);
    for (const [page, name] of /** @type {const} */ ([
      [first, "first"],
      [second, "second"],
    ])) {
      await radio(page, "What to run", "File").check();
      await page.locator("input[type=file]").setInputFiles(scratch(`${name}.csv`, "m,n,k\n8,8,8\n"));
      await page.getByRole("option", { name }).waitFor({ state: "attached" });
      await radio(page, "What to run", "Problems").check();
    }
    await Promise.all([
      first.waitForResponse((it) => it.request().postData()?.includes("77") ?? false),
      first
        .getByLabel("Budget")
        .fill("77")
        .then(() => first.keyboard.press("Tab")),
    ]);
    await first.getByLabel("Problems to run").fill("gemm:1x1x1");
    await Promise.all([
      second.waitForResponse((it) => it.request().postData()?.includes("2x2x2") ?? false),
      second.getByLabel("Problems to run").fill("gemm:2x2x2"),
    ]);
    assert.match(await ask(address, "/api/settings"), /"budget_s":77,/);

    await first.reload();
    assert.equal(await first.getByLabel("Problems to run").inputValue(), "gemm:1x1x1");
    await radio(first, "What to run", "File").check();
    assert.equal(await first.getByRole("combobox", { name: "File" }).locator(":checked").innerText(), "first.csv");
  });
});

test("more threads than cores are refused, and an error goes when its cause does", async (context) => {
  const { address } = await serve(context);
  assert.match(await ask(address, "/api/runs", run({ problems: "gemm:8x8x8", threads: 100_000 })), /^400 .*cores/);
  const act = async (/** @type {Page} */ page) => {
    await page.getByLabel("Threads").fill("100000");
    await page.getByText(/Expected a whole number up to this machine's \d+ core/).waitFor();
    await openTab(page, "Tune");
    await radio(page, "What to run", "Problems").check();
    await page.getByLabel("Problems to run").fill("gemm:8x");
    await press(page, "Run");
    await page.getByRole("alert").getByText("expected MxNxK").waitFor();
    await page.getByLabel("Problems to run").fill("gemm:8x8x8");
    await page.getByRole("alert").waitFor({ state: "hidden" });
  };
  await visit(`${address}#settings`, act, { expected: /status of 400/ });
});

test("a dropped file opens in the report's views, and a bad one gets a message", async (context) => {
  const drop = (/** @type {Page} */ page, /** @type {string} */ name, /** @type {Buffer} */ content) =>
    page.evaluate(
      ({ name, bytes }) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        dispatchEvent(new DragEvent("drop", { dataTransfer }));
      },
      { name, bytes: [...content] },
    );
  const act = async (/** @type {Page} */ page) => {
    await openTab(page, "Results");
    await drop(page, "tower.onnx", onnx(tower(2, (block, part) => `${part}${block}`)));
    await openTab(page, "Graph");
    await page.reload();
    assert.match(`${await page.getByRole("application").getAttribute("aria-label")}`, /22 boxes/);
    await openTab(page, "Overview");
    assert.match(readFileSync(await save(page, "Save the report"), "utf8"), /"name":"tower.onnx"/);
    await press(page, "Tune these");
    await page.getByText("1 problem", { exact: true }).waitFor();
    await drop(page, "photo.png", Buffer.from([137, 80, 78, 71, 0, 0]));
    await page.getByRole("alert").getByText("photo.png: it is neither text nor a known trace or model").waitFor();
  };
  await visit((await serve(context)).address, act, { expected: /status of 400/ });
});

test("a model's sizes can be set where it is shown", async (context) =>
  visit(`${(await serve(context)).address}#settings`, async (page) => {
    await page.getByLabel("Model sizes").fill("batch=8, side length=3");
    await openTab(page, "File");
    const model = onnx([{ name: "y", op: "MatMul", inputs: ["x", "x"] }], "side length");
    await page.locator("input[type=file]").setInputFiles(scratch("square.onnx", model));
    await page.getByLabel("side length").fill("24");
    await press(page, "Apply");
    await page.getByText("gemm:24x24x24").waitFor();
    assert.equal(await page.getByRole("combobox", { name: "File" }).getByRole("option").count(), 1);
    await openTab(page, "Settings");
    assert.equal(await page.getByLabel("Model sizes").inputValue(), "batch=8, side length=24");
  }));

test("stored programs are shown with their features and neighbours", async (context) => {
  for (const [name, instruction] of Object.entries({ sum: "add", product: "mul" })) {
    const code = `define i32 @${name}(i32 %a, i32 %b) {\n  %c = ${instruction} i32 %a, %b\n  ret i32 %c\n}\n`;
    kernsmith("features", scratch(`${name}.ll`, code), "--save");
  }
  await visit(`${(await serve(context)).address}#programs`, async (page) => {
    await page.setViewportSize({ width: NARROW.width, height: 400 });
    await rowsOf(page, "Functions").filter({ hasText: "sum" }).click();
    await seen(page.getByRole("heading", { name: "Nearest to sum" }));
    assert.match(await rowsOf(page, "Nearest neighbours").innerText(), /product/);
    // One block, and GCC's entry and exit.
    assert.match(await rowsOf(page, "Features").first().innerText(), /^ft1\s+basic blocks\s+3\s+3/);
  });
});

test("requests without the token, from another origin or for another host are refused", async (context) => {
  const { address } = await serve(context);
  const { origin, search, hostname } = new URL(address);
  assert.equal(hostname, "127.0.0.1");
  assert.match(await ask(address, "/api/results", { headers: { origin } }), /^200/);
  assert.match(await ask(address, "/"), /^403 .*token/);
  assert.match(await ask(address, "/?token=0"), /^403 .*token/);
  for (const [path, body] of [["/api/results"], ["/api/settings"], ["/api/runs", "{}"], ["/api/files?name=a", "m"]]) {
    const refused = (/** @type {Record<string, string>} */ headers) => ask(address, path, { headers, body });
    assert.match(await refused({ authorization: "" }), /^403 .*token/);
    assert.match(await refused({ authorization: `Bearer ${"0".repeat(32)}` }), /^403 .*token/);
    assert.match(await refused({ origin: "http://127.0.0.1:1" }), /^403 .*other sites/);
    assert.match(await refused({ origin: "null" }), /^403 .*other sites/);
  }
  assert.match(await ask(address, `/${search}`, { headers: { host: "other.test" } }), /^403 .*host name/);
});

test("a request can name no path, no library and no job, and a file has a limit", async (context) => {
  const { address } = await serve(context);
  const list = scratch("private.csv", "m,n,k\n8,8,8\n");
  assert.match(await ask(address, "/api/runs", run({ problems: list })), /^400/);
  assert.match(await ask(address, "/api/runs", run({ problems: "gemm:8x8x8", vendor: list })), /^400 .*vendor/);
  assert.match(await ask(address, "/api/runs", run({ problems: "job:a,hash=0123456789abcdef" })), /^400 .*job/);
  assert.match(await ask(address, `/api/files?name=${list}`, { body: "" }), /^400 .*no problems/);
  assert.match(await ask(address, "/api/files?name=job.toml", { body: 'name = "a"\nrun = "true"\n' }), /^400/);
  assert.match(
    await ask(address, "/api/files?name=a", { headers: { "content-length": "4000000001" }, body: "" }),
    /^413 .*4 GB/,
  );
});

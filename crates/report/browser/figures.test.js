// The page says what `kernsmith profile` says, and claims no gain that was not measured for its input.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { CORPUS, headline, kernsmith, NEEDS_CORPUS, openTab, report, rowsOf, scratch, visit } from "./harness.js";
import { trace } from "./inputs.js";

/**
 * The time of each layer in the page's icicle chart, or its FLOPs in the boxes of the page's graph.
 * @param {Page} page
 */
const layersOf = (page) =>
  page.evaluate(async () => {
    const { model, trace } = JSON.parse(document.getElementById("data")?.textContent ?? "").documents[0];
    /** @type {Record<string, number>} */
    const sums = {};
    if (model) {
      const [{ Hierarchy }, { measuresOf, totalOf }] = [
        await import("#web/graph/hierarchy.js"),
        await import("#web/graph/colouring.js"),
      ];
      const [hierarchy, [flops]] = [new Hierarchy(model), measuresOf(model, new Map())];
      for (const item of hierarchy.everything()) {
        const layer = item.kind === "module" ? hierarchy.pathOf(item).join(":") : "";
        // A module's largest box is the whole of it, unless it has been cut in pieces.
        if (layer) sums[layer] = Math.max(sums[layer] ?? 0, totalOf(flops, item.ops) ?? 0);
      }
      return sums;
    }
    const [{ slices }, { Launches }] = [
      await import("#web/profile/icicle.js"),
      await import("#web/profile/launches.js"),
    ];
    const launches = new Launches(trace);
    const walk = (/** @type {ReturnType<typeof slices>} */ slice, /** @type {string[]} */ path) => {
      sums[path.join(":")] = slice.time;
      for (const child of slice.children.values()) walk(child, [...path, child.name]);
    };
    walk(
      slices(launches, (row) => launches.modules(row)),
      [],
    );
    return sums;
  });

test(
  "the page equals `profile` for every trace and model of the corpus, module by module",
  NEEDS_CORPUS,
  async (context) => {
    const inputs = ["traces/public", "traces/recorded", "traces/pyprof", "faults/traces", "models"].flatMap((folder) =>
      readdirSync(join(CORPUS, folder))
        .filter((name) => /\.(gz|sqlite|dict|onnx|pb)$|^multirank$/.test(name))
        .map((name) => join(CORPUS, folder, name)),
    );
    assert(inputs.length >= 20);
    for (const input of inputs) {
      const { summary, rows, warnings } = JSON.parse(kernsmith("profile", input, "--by", "layer", "--json"));
      await context.test(input.slice(CORPUS.length), () =>
        visit(report(input), async (page) => {
          const { advice, step } = summary;
          assert.equal(await headline(page), advice.headline);
          const text = await page.locator(".page").innerText();
          for (const words of [advice.reason, advice.next_step, advice.tuning, ...warnings])
            assert(text.replaceAll("`", "").includes(words.replaceAll("`", "")), words);
          // The chart of the parts has the headline's figure, to the digit.
          const share = /[\d.]+%/.exec(advice.headline)?.[0];
          if (share) assert((await page.locator(".lopsided .card").last().innerText()).includes(share), share);
          const tiles = await page.evaluate(async (step) => {
            const { ns, percent } = await import("#web/ui/format.js");
            return step
              ? `Length\n${ns(step.length_ns)}\nBusy\n${ns(step.busy_ns)}\nIdle, ${percent(step.idle_ns / step.length_ns)}\n${ns(step.idle_ns)}`
              : "";
          }, step);
          assert(text.includes(tiles), tiles);

          for (const [layer, shown] of Object.entries(await layersOf(page))) {
            let expected = 0;
            for (const row of rows) {
              const isWithin = layer === "" || `${(row.layer ?? []).join(":")}:`.startsWith(`${layer}:`);
              if (isWithin) expected += row.time_ns ?? row.flops ?? 0;
            }
            assert.equal(shown, expected, layer);
          }
        }),
      );
    }
  },
);

test(
  "a folder of ranks says so and names the slowest, and its gain is unknown until it has peaks",
  NEEDS_CORPUS,
  async () => {
    const folder = join(CORPUS, "traces/public/multirank");
    await visit(report(folder), async (page) => {
      assert.match(await page.locator(".hero").innerText(), /2 ranks.*rank \d is the slowest/s);
      assert.match(await rowsOf(page, "Ranks").first().innerText(), /slowest/);
      assert.doesNotMatch(await page.locator(".page").innerText(), /\b0\sns|at most/);
    });
    await visit(report(folder, "--peaks", "A100"), async (page) =>
      assert.match(await page.locator(".next").innerText(), /at most/),
    );
  },
);

test("a problem's share is divided among its layers, and a small gain has a short bar", NEEDS_CORPUS, async () => {
  await visit(report(join(CORPUS, "models/llama-135m.onnx")), async (page) =>
    assert.match(
      await rowsOf(page, "What to tune").first().innerText(),
      /gate_proj \(19\.\d%\), mlp › up_proj \(19\.\d%\)/,
    ),
  );
  await visit(report(join(CORPUS, "faults/traces/moe_train.json.gz")), async (page) => {
    const width = await rowsOf(page, "What to tune")
      .filter({ hasText: "gemm" })
      .locator(".track i")
      .first()
      .evaluate((bar) => bar.style.width);
    // Its best gain on a plain product is 0.3% of the time.
    assert(Number.parseFloat(width) < 2, width);
  });
});

test("results of a CPU are kept apart by their threads, and save nothing on a GPU's trace", async () => {
  const input = scratch(
    "h100.json",
    trace(4, () => ({ kernel: "sgemm", rows: 24 }), "NVIDIA H100 80GB HBM3"),
  );
  for (const threads of ["1", "2"])
    kernsmith("tune", input, "--device", "cpu", "--threads", threads, "--evaluations", "2", "--budget", "60s");
  await visit(report(input), async (page) => {
    assert.doesNotMatch(await headline(page), /Tuning/);
    assert.equal(await page.getByRole("columnheader", { name: "Saved" }).count(), 0);
    assert.match(
      await page.locator(".page").innerText(),
      /2 threads. They say nothing of this trace, which ran on NVIDIA H100/,
    );
    await page.getByLabel("Results from").selectOption({ index: 1 });
    await openTab(page, "Tuning");
    await page.getByText(/Time for one call on .*, 1 thread\./).waitFor();
  });
});

test("a gain over our own default is no saving for a traced program", async () => {
  const input = join(import.meta.dirname, "../../workload/tests/fixtures/unet-cpu.json.gz");
  const path = scratch("unraced.html");
  kernsmith("tune", input, "--vendor", "none", "--evaluations", "2", "--budget", "60s", "--report", path);
  await visit(pathToFileURL(path).href, async (page) => {
    assert.doesNotMatch(await headline(page), /Tuning/);
    await page.getByText("has a rival's time to compare with").waitFor();
    await page.getByText("For 9 problems, this device has no kernels.").waitFor();
  });
});

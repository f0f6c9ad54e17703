// Prints how fast a graph of 10,000 ops shows and pans, and how large the page of a 300 MB trace is.

/** @import { Page } from "playwright-core" */
import { statSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { press, report, scratch, visit } from "./harness.js";
import { onnx, tower, trace } from "./inputs.js";

/**
 * Scrolls the graph once a frame, and gives the frames a second.
 * @param {Page} page
 */
const pan = (page) =>
  page.getByRole("application").evaluate(async (canvas) => {
    const [frames, start] = [90, performance.now()];
    for (let frame = 0; frame < frames; frame++) {
      canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: frame < frames / 2 ? 8 : -8 }));
      await new Promise(requestAnimationFrame);
    }
    return Math.round((1000 * frames) / (performance.now() - start));
  });

/** @type {Record<string, (block: number, part: string) => string>} */
const NAMINGS = {
  "without modules": (block, part) => `${part}${block}`,
  "in 1,000 modules": (block, part) => `/layer.${block}/${part}/${part}`,
};

for (const [label, naming] of Object.entries(NAMINGS)) {
  test(`10,000 ops ${label}`, (context) =>
    visit(`${report(scratch("large.onnx", onnx(tower(1000, naming))))}#graph`, async (page) => {
      const shown = await page.evaluate(async () => {
        for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
        return Math.round(performance.now());
      });
      const near = await pan(page);
      await press(page, "Fit");
      context.diagnostic(
        `shown after ${shown} ms; pans at ${near} frames a second, and at ${await pan(page)} when fitted`,
      );
    }));
}

test("a long trace in which no two launches are alike", (context) => {
  const kernel = (/** @type {number} */ launch) =>
    `void gemm_${launch % 900}<${"Tile<128, 64>, ".repeat(50)}${launch}>()`;
  const input = scratch(
    "long.json",
    trace(260_000, (launch) => ({ kernel: kernel(launch), rows: 1 + (launch % 5000) })),
  );
  const [before, after] = [input, fileURLToPath(report(input))].map((path) => (statSync(path).size / 1e6).toFixed(1));
  context.diagnostic(`a trace of ${before} MB gives a page of ${after} MB`);
});

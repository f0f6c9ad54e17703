// A GPU's results in the report and the app, from a store that was recorded on an H200.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { assertFits, editStore, headline, NARROW, openTab, report, rowsOf, scratch, serve, visit } from "./harness.js";
import { trace } from "./inputs.js";

editStore(readFileSync(join(import.meta.dirname, "fixtures/h200.sql"), "utf8"));

/** The results of the store's three weight gradients, which sum over 16,384 tokens. */
const SIZES = [
  [768, 768],
  [768, 2304],
  [3072, 768],
];

/**
 * The report of a step that calls each of them twice.
 * @param {string} device
 * @param {number} us The time of each call.
 */
function step(device, us = 200) {
  const launch = (/** @type {number} */ index) => {
    const [rows, columns] = SIZES[index % SIZES.length];
    const shapes = {
      "Input Dims": [
        [rows, 16384],
        [16384, columns],
      ],
      "Input Strides": [
        [1, rows],
        [columns, 1],
      ],
      "Input type": ["c10::BFloat16", "c10::BFloat16"],
    };
    return { kernel: "nvjet", shapes, us };
  };
  return report(scratch("step.json", trace(2 * SIZES.length, launch, device)));
}

test("a trace of the same GPU saves what the race measured, and says why a faster kernel is not used", () =>
  visit(
    step("NVIDIA H200"),
    async (page) => {
      // Two calls of 84.02 us in place of 98.17.
      assert.equal(await headline(page), "Tuning saves 28.3 us a step");
      assert.match(await page.locator(".notice").innerText(), /For 1 problem, our kernel was faster, but is not used/);
      await assertFits(page);
      await rowsOf(page, "What to tune").filter({ hasText: "gemm:3072x768" }).click();
      await page.getByText("Ours led by less than the noise").waitFor();
      await page.getByRole("img", { name: /^Best so far/ }).waitFor();
      assert.match(await page.locator(".details").innerText(), /Floor\s+81\sµs.*cuBLAS 13\.1.*kernel hopper/s);
      assert.match(await page.locator(".tiles:visible").innerText(), /Ours wins beyond noise\s+1 of 3/);
      const served = await rowsOf(page, "Results").locator(".badge").allInnerTexts();
      assert.deepEqual(served.toSorted(), ["cuBLAS", "cuBLAS", "ours"]);
      await assertFits(page);
    },
    { viewport: NARROW },
  ));

test("a step cannot save time that it did not take", () =>
  // The race saved 14.4% of a call.
  visit(step("NVIDIA H200", 10), async (page) => assert.equal(await headline(page), "Tuning saves 2.88 us a step")));

test("they say nothing of another GPU's trace", () =>
  visit(step("NVIDIA A100"), async (page) => {
    assert.doesNotMatch(await headline(page), /Tuning/);
    await page.getByText("which ran on NVIDIA A100").waitFor();
  }));

test("a list's table fits a phone", () =>
  visit(report("gemm:768x2304x16384,dtype=bf16,trans=TN"), assertFits, { viewport: NARROW }));

test("the app lists the kernels, and the changes that optimize tried with their times", async (context) =>
  visit(`${(await serve(context)).address}#results`, async (page) => {
    const change = (/** @type {string} */ name) => rowsOf(page, "Changes").filter({ hasText: name }).innerText();
    assert.match(await change("compile"), /GPT2LMHeadModel.*111\sms\s+42.3\sms\s+kept\s+2.62x.*H200/s);
    assert.match(await change("CUDA graphs"), /41.3\sms\s+43.5\sms\s+rejected\s+not faster/);
    await rowsOf(page, "Results").filter({ hasText: "x2304x" }).filter({ hasText: "1.17×" }).click();
    await page.getByRole("heading", { name: "x2304x" }).waitFor();
    await page.getByRole("img", { name: /^Best so far/ }).waitFor();
  }));

// The tests from here on spoil the store.

test("an unsteady race saves nothing, and says so", () => {
  editStore("UPDATE winners SET winner = json_set(winner, '$.contended', json('true'))");
  return visit(step("NVIDIA H200"), async (page) => {
    assert.match(await page.locator(".page").innerText(), /found nothing faster.*were unsteady.*is not used/s);
    await rowsOf(page, "What to tune").filter({ hasText: "x2304x" }).click();
    await page.getByText("too busy to confirm it").waitFor();
  });
});

test("with a store that cannot be read, a dropped file gets the reason and another try", async (context) => {
  editStore("PRAGMA user_version = 1000");
  const act = async (/** @type {import("playwright-core").Page} */ page) => {
    await openTab(page, "File");
    await page.locator("input[type=file]").last().setInputFiles(scratch("list.csv", "m,n,k\n8,8,8\n"));
    await page.getByRole("alert").getByText("upgrade kernsmith").waitFor();
    assert(await page.getByRole("button", { name: "Choose a file" }).isEnabled());
  };
  await visit((await serve(context)).address, act, { expected: /status of [45]00/ });
});

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import {
  assertFits,
  assertTouchable,
  corpusReport,
  NARROW,
  NEEDS_CORPUS,
  openTab,
  press,
  report,
  reportOf,
  rowsOf,
  seen,
  visit,
} from "./harness.js";
import { trace } from "./inputs.js";

/** Products of three shapes, so alike that their dots cover each other. */
const alike = () =>
  reportOf(
    "alike.json",
    trace(60, (launch) => ({ kernel: `sgemm_${"tile_".repeat(12)}${launch}`, rows: 640 + (launch % 3) }), "H100"),
  );

for (const name of ["recorded/gpt2-train-bf16.json.gz", "public/h100_bert_small.json.gz"]) {
  test(`the views of ${name} are linked`, NEEDS_CORPUS, () =>
    visit(corpusReport("traces", name), async (page) => {
      const problem = await rowsOf(page, "What to tune").first().locator(".code").innerText();
      await rowsOf(page, "What to tune").first().click();
      const summary = page.locator(".selection");
      assert.equal(await summary.getByRole("heading", { level: 2 }).innerText(), problem);
      for (const row of await rowsOf(page, "Kernels").allInnerTexts()) assert(row.includes(problem));
      await page.locator(".dot.dimmed").first().waitFor();
      await press(page, "Clear");
      assert.match(await summary.innerText(), /100.0% of all/);

      await page.locator(".icicle button").nth(1).click();
      await page.getByRole("navigation", { name: "Modules" }).getByRole("button", { name: "All", exact: true }).click();
      await page.locator(".dot").first().press("Enter");
      assert.doesNotMatch(await summary.innerText(), /100.0% of all/);
      await press(page, "Clear");

      await page.getByRole("searchbox", { name: "Filter kernels" }).fill("aten::addmm");
      await rowsOf(page, "Kernels").first().click();
      assert.match(await summary.innerText(), /aten::addmm.*Grid/s);
      assert.equal(await page.locator(".dot.marked").count(), 1);
      assert((await page.locator(".icicle [aria-current]").count()) > 1);
    }),
  );
}

test("a long trace is summed into a small page, and its time stays whole", () => {
  const launches = 21_000;
  const address = reportOf(
    "long.json",
    trace(launches, (launch) => ({ kernel: `sgemm_${launch % 7}`, rows: 64 })),
  );
  assert(statSync(fileURLToPath(address)).size < 500_000);
  return visit(`${address}#profile`, async (page) => {
    assert.equal(await rowsOf(page, "Kernels").count(), 7);
    assert.match(await page.locator(".selection").innerText(), /210\sms.*21,000/s);
  });
});

test(
  "a problem picked in the Overview is shown with the focus, and does not stay as a hidden filter",
  NEEDS_CORPUS,
  () =>
    visit(corpusReport("traces/recorded/gpt2-train-bf16.json.gz"), async (page) => {
      await rowsOf(page, "What to tune").first().getByRole("button").press("Enter");
      await seen(page.locator(".selection"));
      assert(await page.locator(".selection").evaluate((panel) => panel.contains(document.activeElement)));
      await page.getByRole("button", { name: /^Optimizer.step/ }).click();
      assert.match(await page.locator(".selection").innerText(), /^Optimizer.step.*\n+[1-9]\d* rows/);

      await page.reload();
      assert.match(await page.locator(".selection").innerText(), /^Optimizer.step/);
      await page
        .getByRole("navigation", { name: "Modules" })
        .getByRole("button", { name: "All", exact: true })
        .press("Enter");
      assert(await page.locator(".icicle").evaluate((chart) => chart.contains(document.activeElement)));
    }),
);

test("every dot can be picked, though others cover it", () =>
  visit(`${alike()}#profile`, async (page) => {
    const [picked, title] = [new Set(), page.locator(".selection h2")];
    await page.locator(".dot").first().scrollIntoViewIfNeeded();
    const { x = 0, y = 0, width = 0 } = (await page.locator(".dot").first().boundingBox()) ?? {};
    for (let press = 0; press < 3; press++) {
      await page.mouse.click(x + width / 2, y + width / 2);
      picked.add(await title.innerText());
    }
    assert.equal([...picked].filter((name) => name.startsWith("aten::mm")).length, 3);
    const other = page.locator(".spot button").first();
    const name = await other.innerText();
    await other.click();
    assert.equal(await title.innerText(), name);
  }));

test("on a phone, a click's result comes onto the screen, and every control fits a finger", () =>
  visit(
    alike(),
    async (page) => {
      await assertTouchable(page);
      await openTab(page, "Profile");
      const time = await rowsOf(page, "Kernels").first().getByRole("cell").nth(1).boundingBox();
      assert(time && time.x + time.width < NARROW.width - 20, "a kernel's time is beside its name");
      await rowsOf(page, "Kernels").last().getByRole("button").tap();
      await seen(page.locator(".selection"));
      await assertTouchable(page);
      await assertFits(page);
    },
    { viewport: NARROW, hasTouch: true },
  ));

test("a trace opens grouped by its ranks, by its modules, or else by family", NEEDS_CORPUS, async () => {
  const groupings = {
    "public/multirank": "Rank",
    "public/h100_bert_small.json.gz": "Module",
    "recorded/resnet50-train-bf16.json.gz": "Family",
  };
  for (const [name, grouping] of Object.entries(groupings)) {
    await visit(`${corpusReport("traces", name)}#profile`, async (page) =>
      assert(await page.getByRole("radio", { name: grouping }).isChecked()),
    );
  }
});

test("each gradient of a convolution leads to the op that computed both", () =>
  visit(report(join(import.meta.dirname, "../../workload/tests/fixtures/unet-cpu.json.gz")), async (page) => {
    for (const pass of ["pass=data", "pass=weight"]) {
      await openTab(page, "Overview");
      await rowsOf(page, "What to tune").filter({ hasText: pass }).filter({ hasText: "backward" }).first().click();
      assert.match(await rowsOf(page, "Kernels").innerText(), new RegExp(`backward.*conv:.*${pass}`, "s"));
    }
  }));

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { boxes, canvas, details, find, inModules, selection } from "./graph.js";
import {
  assertFits,
  CORPUS,
  corpusReport,
  NARROW,
  NEEDS_CORPUS,
  openTab,
  press,
  reportOf,
  rowsOf,
  save,
  visit,
  WIDE,
} from "./harness.js";
import { onnx, tower } from "./inputs.js";

test("every model of the corpus can be searched, clicked and unfolded", NEEDS_CORPUS, async (context) => {
  const models = readdirSync(join(CORPUS, "models")).filter((name) => /\.(onnx|pb)$/.test(name));
  assert(models.length >= 5);
  for (const name of models) {
    await context.test(name, () =>
      visit(corpusReport("models", name), async (page) => {
        assert.match(await page.getByRole("heading", { level: 1 }).innerText(), /FLOPs/);
        await openTab(page, "Ops");
        const heaviest = rowsOf(page, "Ops").first();
        const [opName, , type] = await heaviest.getByRole("cell").allInnerTexts();
        await heaviest.click();
        assert.equal(await selection(page), type);

        await page.keyboard.press("Escape");
        await find(page, opName);
        await page.keyboard.press("Escape");
        assert.notEqual(await selection(page), type);
        // The search has brought the op to the centre, where a click lands.
        await canvas(page).click();
        assert.equal(await selection(page), type);
        assert.match(await details(page).innerText(), /FLOPs.*Inputs.*Outputs/s);

        if (name.endsWith(".pb")) return;
        await press(page, "Fold all");
        const folded = await boxes(page);
        await press(page, "Unfold all");
        assert((await boxes(page)) > folded);
      }),
    );
  }
});

test("a first block that holds what all blocks share still counts as one of them", NEEDS_CORPUS, () =>
  visit(`${corpusReport("models/llama-135m.onnx")}#graph`, async (page) =>
    assert.match(readFileSync(await save(page, "Save SVG"), "utf8"), />×30</),
  ),
);

test("long layers and problems are shown to their ends", NEEDS_CORPUS, () =>
  visit(`${corpusReport("models/mobilenet-v2.onnx")}#ops`, async (page) => {
    for (const viewport of [WIDE, NARROW]) {
      await page.setViewportSize(viewport);
      await assertFits(page);
      const cut = await rowsOf(page, "Ops")
        .locator("td")
        .evaluateAll((cells) => cells.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.textContent));
      assert.deepEqual(cut, []);
    }
    assert.match(await rowsOf(page, "Ops").first().innerText(), /conv:1x320x7x7,k=1280,window=1,epilogue=bias/);
  }),
);

test("equal blocks show once, and fold and unfold by mouse and by keyboard", () =>
  visit(`${reportOf("tower.onnx", onnx(inModules(5)))}#graph`, async (page) => {
    const [ends, block] = [2, 11];
    assert.equal(await boxes(page), ends + block);
    assert.match(readFileSync(await save(page, "Save SVG"), "utf8"), /^<svg.*>×5<.*>Softmax<.*>64×64</s);

    await find(page, "layer.3");
    assert.match(await details(page).innerText(), /Block 4 of 5/);
    assert.equal(await boxes(page), ends + 1);
    await find(page, "layer.3");
    await canvas(page).dblclick();
    assert.equal(await boxes(page), ends + block);
    await press(page, "Show all 5");
    assert((await boxes(page)) >= ends + block + 4);

    await page.keyboard.press("/");
    await page.keyboard.type("layer.3/soft");
    await page.keyboard.press("Enter");
    await page.keyboard.press("ArrowDown");
    assert.match(await details(page).innerText(), /MatMul\s+\/layer.3\/mix/);
    await page.keyboard.press("Backspace");
    assert.equal(await selection(page), "layer.3");
  }));

test("the tables open on the largest, and the map of a long graph leads along it", () =>
  visit(`${reportOf("long.onnx", onnx(tower(30, (block, part) => `${part}${block}`)))}#ops`, async (page) => {
    assert.match(await rowsOf(page, "Ops").first().innerText(), /^q0\s+1\s+MatMul/);
    await press(page, "FLOPs");
    assert.doesNotMatch(await rowsOf(page, "Ops").first().innerText(), /MatMul/);
    await openTab(page, "Tensors");
    await rowsOf(page, "Tensors").filter({ hasText: "soft3" }).click();
    assert.equal(await selection(page), "Softmax");

    await page.locator(".minimap canvas").click();
    await page.locator('.minimap i[style^="inset: 4"]').waitFor();
    await press(page, "Fit");
    await page.locator(".minimap").waitFor({ state: "hidden" });
  }));

test("ten thousand ops without modules are laid out downwards, and no two overlap", () =>
  visit(`${reportOf("flat.onnx", onnx(tower(1000, (block, part) => `${part}${block}`)))}#graph`, async (page) => {
    assert.equal(await boxes(page), 10_002);
    await find(page, "soft999");
    assert.equal(await selection(page), "Softmax");
    const faults = await page.evaluate(async () => {
      const [{ Hierarchy }, { buildScene }] = [
        await import("#web/graph/hierarchy.js"),
        await import("#web/graph/scene.js"),
      ];
      const { model } = JSON.parse(document.getElementById("data")?.textContent ?? "").documents[0];
      const sorted = buildScene(new Hierarchy(model)).boxes.sort((a, b) => a.y - b.y || a.x - b.x);
      const overlaps = sorted.filter((a, at) =>
        sorted.slice(at + 1, at + 9).some((b) => b.y < a.y + a.height && b.x < a.x + a.width && a.x < b.x + b.width),
      );
      const upwards = sorted.filter((box) => [...box.readers].some((reader) => !(reader.y > box.y + box.height)));
      return [...overlaps, ...upwards].map((box) => box.item.name);
    });
    assert.deepEqual(faults, []);
  }));

test("an op without a module does not cut its layer in pieces", () => {
  const ops = tower(4, (block, part) => (part === "masked" ? `node_${block}` : `/layer.${block}/${part}/${part}`));
  return visit(`${reportOf("orphans.onnx", onnx(ops))}#graph`, async (page) => {
    await find(page, "layer.2");
    assert.match(await details(page).innerText(), /Block 3 of 4.*FLOPs\s+2.8\sMFLOP/s);
  });
});

test("a layer of one op is found by any spelling, and so is a problem", () => {
  const ops = [
    ...tower(2, (block, part) => `/layer.${block}/${part}_proj/op${block}${part}`),
    { name: "/lm_head/last", op: "Sigmoid", inputs: ["/layer.1/out_proj/op1out"] },
  ];
  return visit(`${reportOf("layers.onnx", onnx(ops))}#graph`, async (page) => {
    for (const [words, type] of Object.entries({
      lm_head: "Sigmoid",
      "layer.1:act_proj": "Relu",
      "gemm:64x64x64": "MatMul",
    })) {
      await find(page, words);
      assert.equal(await selection(page), type);
    }
    await openTab(page, "Ops");
    await page.getByLabel("Filter ops").fill("layer.1:act_proj");
    assert.match(await rowsOf(page, "Ops").innerText(), /\s19\s+Relu\s+layer.1:act_proj/);
    await page.getByLabel("Filter ops").fill("gemm:64x64x64");
    assert.equal(await rowsOf(page, "Ops").count(), 10);
  });
});

test("colour counts every block of a stack, and the saved picture has its key", () =>
  visit(`${reportOf("five.onnx", onnx(inModules(5)))}#graph`, async (page) => {
    assert.match(readFileSync(await save(page, "Save SVG"), "utf8"), />Matrix products</);
    await page.getByLabel("Colour by").selectOption("FLOPs");
    // One product is 524 kFLOP.
    assert.match(await page.locator(".key").innerText(), /2.62\sMFLOP/);
    assert.match(readFileSync(await save(page, "Save SVG"), "utf8"), />FLOPs: 2.62\sMFLOP</);
  }));

test("the rows of weights and identities select just those", () => {
  const ops = [
    { name: "alias", op: "Identity", inputs: ["shared"] },
    { name: "y", op: "MatMul", inputs: ["x", "alias"] },
  ];
  return visit(reportOf("weights.onnx", onnx(ops, 64, ["shared", "unused"])), async (page) => {
    for (const [tab, name, expected] of /** @type {const} */ ([
      ["Tensors", "unused", /^×\s+unused\s+No op reads it/],
      ["Tensors", "alias", /^×\s+alias\s+Weight.*weight\s.*from\s+Identity.*to\s+MatMul/s],
      ["Ops", "alias", /^×\s+Identity\s+alias/],
    ])) {
      await openTab(page, tab);
      await rowsOf(page, tab).getByRole("button", { name }).click();
      assert.match(await details(page).innerText(), expected);
    }
    await details(page).getByRole("button", { name: "MatMul" }).press("Enter");
    assert.equal(await selection(page), "MatMul");
    assert(await details(page).evaluate((panel) => panel.contains(document.activeElement)));
  });
});

test("the arrows lead through every block of a stack, and Unfold all keeps Show all", () =>
  visit(`${reportOf("three.onnx", onnx(inModules(3)))}#graph`, async (page) => {
    await find(page, "layer.0/out/out");
    await page.keyboard.press("ArrowDown");
    assert.match(await details(page).innerText(), /\/layer.1\/q/);
    await page.keyboard.press("ArrowUp");
    assert.match(await details(page).innerText(), /\/layer.0\/out/);
    await page.keyboard.press("Backspace");
    await page.keyboard.press("ArrowDown");
    assert.match(await details(page).innerText(), /Block 2 of 3/);

    await press(page, "Show all 3");
    await press(page, "Unfold all");
    assert.equal(await boxes(page), 2 + 3 * 11);
  }));

// The sentence that a report opens on.

/** @import { Input, Summary, Tuned } from "#web/contract.js" */
import { savings } from "#web/tuning/gains.js";
import { count, counted, ns, percent, ratio, us } from "#web/ui/format.js";
import { sum } from "#web/ui/numbers.js";

/** @typedef {{ headline: string, reason: string, shouldTune: boolean }} Answer */

/**
 * @param {Input} input
 * @param {Map<string, Tuned>} results
 * @returns {Answer}
 */
export function answer(input, results) {
  const total = input.problems.length + input.problems_omitted;
  const { results: compared, beforeUs, savedUs } = savings(input.problems, results);
  if (compared.length > 0) {
    const rival = compared.some((result) => result.vendor) ? "the vendor's" : "our untuned default's";
    const scope =
      compared.length < total ? `${count(compared.length)} of ${counted(total, "problem")}` : counted(total, "problem");
    const span = input.summary ? "a step" : "over all calls";
    const measured = `Measured for ${scope} on ${compared[0].hardware}`;
    const shouldTune = input.problems.some(({ problem }) => !results.get(problem)?.config);
    if (savedUs <= 0) {
      return { headline: "Tuning found nothing faster", reason: `${measured}: ${rival} time stands.`, shouldTune };
    }
    const afterUs = beforeUs - savedUs;
    const times = `${us(afterUs)} in place of ${rival} ${us(beforeUs)}, ${ratio(beforeUs / afterUs)} as fast`;
    return { headline: `Tuning saves ${us(savedUs)} ${span}`, reason: `${measured}: ${times}.`, shouldTune };
  }
  if (!input.summary) {
    const reason = "The gain is unknown until these are tuned and raced against a vendor.";
    return { headline: `${counted(total, "problem")} to tune`, reason, shouldTune: total > 0 };
  }
  return forecast(input, input.summary, total);
}

/**
 * @param {Input} input
 * @param {Summary} summary
 * @param {number} total
 * @returns {Answer}
 */
function forecast(input, { verdict, advice, steps, max_gain_ns, max_gain_share }, total) {
  const gain = ns((max_gain_ns ?? 0) / steps);
  const share = percent(sum(input.problems.map((problem) => problem.share)));
  const [verb, whole] = [total === 1 ? "holds" : "hold", input.model ? "FLOPs" : "time"];
  const products = `${counted(total, "matrix product")} ${verb} ${share} of the ${whole}`;
  const limit = `At their floor, the device's time would fall by ${percent(max_gain_share)}.`;
  const [headline, reason] = {
    worthwhile: [`Tuning could win back up to ${gain} a step`, `${products}. ${limit}`],
    host_bound: [`Up to ${gain} a step to win, once the host keeps up`, `${products}. ${advice}`],
    little_to_gain: ["Little to gain from tuning", advice],
    nothing_to_tune: ["Nothing to tune", advice],
    shapes_missing: ["The shapes are missing", advice],
    gain_unknown: [products, "What tuning would gain is unknown until it is measured."],
  }[verdict];
  return { headline, reason, shouldTune: total > 0 && verdict !== "little_to_gain" };
}

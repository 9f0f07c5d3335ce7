// What `perfmark why` says of a call. The page has that for the incidents and the longest calls.
import { trace } from "./data.js";
import { formatTime } from "./format.js";
import { Reader } from "./reader.js";

/** In the order of `StepKind`. */
export const STEP_KINDS = ["running", "blocked", "preempted", "waiting", "ready", "queued", "unknown"];

/** @typedef {NonNullable<ReturnType<typeof explanationOf>>} Explanation */
/** @typedef {Explanation["path"][number]} Step */
/** @typedef {Explanation["mainSteps"][number]} MainStep */

/** @param {number} task */
export function explanationOf(task) {
  const place = trace.explanations.get(task);
  if (place === undefined) return undefined;
  const input = new Reader(trace.bytes, place);
  const { from, length } = input.numbers("from", "length");
  const readStep = () => ({
    kind: STEP_KINDS[input.number()],
    item: input.optional(),
    from: from + input.number(),
    length: input.number(),
  });
  return {
    from,
    length,
    median: input.optional(),
    sentence: input.text(),
    notices: input.list(() => trace.noticesOfExplanations[input.number()]),
    /** The longest of each group of like steps, with the group's total and median. */
    mainSteps: input.list(() => ({
      ...readStep(),
      by: input.optional(),
      total: input.number(),
      median: input.optional(),
      isCause: input.number() > 0,
      /** How many tasks have such steps. */
      calls: input.number(),
      reason: input.text(),
    })),
    /** `path` has only the longest steps of a very long one. */
    stepCount: input.number(),
    path: input.list(readStep),
  };
}

/** @param {number} median negative if it is not known */
export const medianText = (median) => (median < 0 ? "no median" : `median ${formatTime(median)}`);

// An adapter comes as its factors, beside the weights of its base. As in checkpoints/adapter.py, W becomes W + B A.

/** @import {Weights} from "../engine/types.js" */
import { Rows } from "../engine/rows.js";

/** @param {Weights} weights They are changed in place. */
export function withAdapterMerged(weights) {
  for (const name of Object.keys(weights).filter((name) => name.endsWith(".lora_a"))) {
    const [weight, a, b] = ["weight", "lora_a", "lora_b"].map((own) => Rows.of(weights[name.replace(/lora_a$/, own)]));
    for (let output = 0; output < weight.count; output++)
      for (const [rank, scale] of b.row(output).entries()) weight.rows(output, 1).take(a.rows(rank, 1), scale, true);
  }
  return weights;
}

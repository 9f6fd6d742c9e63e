// How far the latest resharding has got.

import { byId, html, render } from "./dom.js";
import { bytes, percent, some, whole } from "./format.js";

const TONES = { running: "busy", finished: "good", cancelled: "warn", failed: "bad" };
const MOVES_SHOWN = 6;

export function showPlan({ plan }) {
  byId("plan-panel").hidden = !plan;
  if (!plan) return;
  const { purpose, state, failure, slots_moved: moved, slots_left: left, bytes_moved, moves } = plan;
  const isRunning = state === "running";
  byId("plan-panel").classList.toggle("past", !isRunning && !failure);
  const progress = isRunning
    ? `${whole(moved)} of ${some(moved + left, "slot")} (${percent(moved / (moved + left || 1))})`
    : some(moved, "slot");
  render(byId("plan"),
    html("p",
      html("b", purpose),
      html("span.state", { "data-tone": TONES[state] }, failure ? `failed: ${failure}` : state),
      html("span.quiet", `${progress} moved, with about ${bytes(bytes_moved)}`),
    ),
    isRunning && html("progress", { max: moved + left || 1, value: moved, "aria-label": "Slots moved" }),
    moves.length > 0 && html("ul",
      moves.slice(0, MOVES_SHOWN).map((move) =>
        html("li", { "data-shard": move.to }, `${move.from} → ${move.to} `,
          html("span.quiet", `${some(move.slots, "slot")}, ${bytes(move.bytes)}`))),
      moves.length > MOVES_SHOWN && html("li.quiet", `and ${moves.length - MOVES_SHOWN} more`),
    ),
  );
}

// Figures as people read them. One that is not known is a dash.

const UNKNOWN = "–";

const known = (format) => (value) => (value == null ? UNKNOWN : format(value));
const digits = (value) => String(value >= 100 ? Math.round(value) : Number(value.toPrecision(value < 1 ? 2 : 3)));

const scaled = (step, units) =>
  known((value) => {
    let unit = 0;
    for (; Math.round(value) >= 1000 && unit < units.length - 1; unit++) value /= step;
    return digits(value) + units[unit];
  });

export const count = scaled(1000, ["", "k", "M", "B", "T"]);
export const bytes = scaled(1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
export const micros = scaled(1000, [" µs", " ms", " s"]);
export const whole = known((value) => value.toLocaleString("en-US"));
export const percent = known((share) => `${Number((share * 100).toFixed(1))}%`);
export const clock = (millis) => new Date(millis).toLocaleTimeString("en-GB");
export const some = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

export function span(millis) {
  const seconds = Math.max(0, Math.round(millis / 1000));
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

const HUES = [195, 275, 80, 320, 145, 240];

/** A shard keeps its colour for life. None is red, which means trouble. */
export function colour(shardId) {
  const index = shardId - 1;
  const hue = HUES[index] ?? 70 + ((index * 0.618034) % 1) * 250;
  return `oklch(${index < HUES.length ? 0.72 : 0.62 + (index % 3) * 0.08} 0.13 ${hue.toFixed(0)})`;
}

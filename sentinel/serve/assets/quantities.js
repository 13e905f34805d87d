// Measured values as people read them. The API says which unit a series has; these are the steps of each.

const SCALES = [[1e15, "P"], [1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"]];
const powersOf = (base, symbols) => symbols.split(" ").map((symbol, power) => [base ** power, ` ${symbol}`]);
// A third number says from how many of them on a step is used, so that 90 seconds stay so.
const TIMES = [[1e-9, " ns"], [1e-6, " µs"], [1e-3, " ms"], [1, " s"], [60, " min", 2], [3600, " h", 2], [86400, " d", 2]];
const UNITS = new Map(Object.entries({
  bytes: [1, powersOf(1024, "B KiB MiB GiB TiB PiB EiB")],
  bits: [1, powersOf(1000, "bit kbit Mbit Gbit Tbit")],
  percent: [1, [[1, "%"]]],
  ratio: [100, [[1, "%"]]],
  seconds: [1, TIMES],
  ms: [1e-3, TIMES],
  us: [1e-6, TIMES],
  ns: [1e-9, TIMES],
  celsius: [1, [[1, " °C"]]],
  volts: [1, [[1, " V"]]],
  watts: [1, powersOf(1000, "W kW MW")],
}));

export function number(value, digits = 3) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e18 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1).replace(/\.?0+e/, "e");
  const [scale, suffix] = (size >= 1e4 && SCALES.find(([least]) => size >= least)) || [1, ""];
  const wholeDigits = String(Math.floor(size / scale)).length;
  return Number((value / scale).toPrecision(Math.max(digits, wholeDigits))) + suffix;
}

/** The size, in the series' own numbers, and the symbol of the step that suits a value. */
function stepFor(value, unit) {
  const [, base, rate] = unit.match(/^(.*?)(\/s)?$/s);
  const [factor, steps] = UNITS.get(base) ?? [1, [[1, ""]]];
  const [size, symbol] = steps.findLast(([one, , least = 1]) => Math.abs(value || 1) * factor >= one * least) ?? steps[0];
  return [size / factor, symbol + (rate ?? "")];
}

/** `like` chooses the step, so that the labels of an axis share one. */
export function quantity(value, unit = "", digits = 3, like = value) {
  if (value == null) return "–";
  const [size, symbol] = stepFor(like, unit);
  return number(value / size, digits) + symbol;
}

/** Each with as few digits as tell it from the others. */
export function distinct(values, unit, mostDigits = 15) {
  return values.map((value) => {
    for (let digits = 3; ; digits++) {
      const text = quantity(value, unit, digits);
      if (digits === mostDigits || values.every((other) => other === value || quantity(other, unit, digits) !== text)) return text;
    }
  });
}

/** At most `most` values of a range, which are round in the step that suits it, and their labels. */
export function ticks([from, to], most, unit = "") {
  const like = Math.max(Math.abs(from), Math.abs(to));
  const [size] = stepFor(like, unit);
  const least = (to - from) / size / most;
  const step = size * [1, 2, 2.5, 5, 10].map((one) => one * 10 ** Math.floor(Math.log10(least))).find((one) => one >= least);
  const first = Math.ceil(from / step);
  const values = Array.from({ length: Math.floor(to / step) - first + 1 }, (_, at) => (first + at) * step + 0);
  const digits = Math.min(Math.max(Math.ceil(Math.log10(like / step)) + 2, 3), 15);
  return { values, labels: values.map((value) => quantity(value, unit, digits, like)) };
}

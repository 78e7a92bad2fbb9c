export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

export const show = (value) =>
  value >= 100 || Number.isInteger(value)
    ? Math.round(value).toLocaleString('en')
    : value.toFixed(Math.abs(value) < 1 ? 2 : 1);

/** The median and, unless all are alike, the range. */
export function spread(values, unit = '') {
  const [least, most] = [show(Math.min(...values)), show(Math.max(...values))];
  return `${show(median(values))} ${unit}`.trim() + (least === most ? '' : ` (${least} to ${most})`);
}

export const row = (...cells) => console.log(`| ${cells.join(' | ')} |`);

/** Begins a Markdown table. */
export function table(...headings) {
  console.log();
  row(...headings);
  row(...headings.map(() => '---'));
}

export const figures = (title) => table(title, 'Figure', 'Aim');

/** A row of `figures`. `aim` is [words, test of the median]. */
export function report(label, values, unit, aim?) {
  row(label, spread(values, unit), aim ? verdict(`${aim[0]} ${unit}`.trim(), aim[1](median(values))) : '');
}

export const verdict = (aim, met) => (met ? aim : `${aim}, missed`);

export const atMost = (limit) => [show(limit), (value) => value <= limit];

export async function seconds(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The nearest-rank percentile. */
export function percentile(values, fraction) {
  return Float64Array.from(values).sort()[Math.ceil(values.length * fraction) - 1];
}

export function median(values) {
  const sorted = Float64Array.from(values).sort();
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

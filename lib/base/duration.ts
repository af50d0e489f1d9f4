const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Converts a Go duration such as `1h30m` to milliseconds. The text is not validated. */
export function durationMs(text: string): number {
  return text
    .matchAll(/([\d.]+)(ms|s|m|h)/g)
    .reduce((sum, [, amount, unit]) => sum + Number(amount) * (UNIT_MS[unit ?? ''] ?? 0), 0);
}

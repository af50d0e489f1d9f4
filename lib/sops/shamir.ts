/** In GF(256) with the polynomial of AES. */
function multiply(a: number, b: number): number {
  let product = 0;
  for (let bit = 7; bit >= 0; bit--) product = (product << 1) ^ ((product >> 7) * 0x11b) ^ (((b >> bit) & 1) * a);
  return product;
}

/** Every element but 0 has the order 255, so its 254th power is its inverse. */
function inverse(a: number): number {
  let power = a;
  for (let exponent = 1; exponent < 254; exponent++) power = multiply(power, a);
  return power;
}

/** The secret from enough of its shares, by Lagrange interpolation at 0. A share's last byte is its x coordinate. */
export function combineShares(shares: readonly Buffer[]): Buffer {
  const secret = Buffer.alloc(Math.max(0, (shares[0]?.length ?? 0) - 1));
  const xOf = (share: Buffer): number => share.at(-1) ?? 0;
  for (const share of shares) {
    const others = shares.filter((other) => other !== share).map(xOf);
    const weight = others.reduce((product, x) => multiply(product, multiply(x, inverse(x ^ xOf(share)))), 1);
    secret.set(secret.map((byte, at) => byte ^ multiply(share[at] ?? 0, weight)));
  }
  return secret;
}

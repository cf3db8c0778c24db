// Not cluster-key-slot, which ioredis uses: it disagrees with Redis on keys such as `{}{a}`.

export const SLOT_COUNT = 16_384;

/** CRC-16/XMODEM of each byte. */
const CRC_TABLE = Array.from({ length: 256 }, (_, byte) => {
  let crc = byte << 8;
  for (let bit = 0; bit < 8; bit++) crc = (crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0);
  return crc & 0xffff;
});

const tagBySlot: string[] = [];
let tagsTried = 0;

/** The text between the first `{` and the next `}`, if there is any. Redis then hashes only that. */
export function hashTag(key: string): string | undefined {
  return /^[^{]*\{([^}]+)\}/.exec(key)?.[1];
}

export function slotOf(key: string): number {
  let crc = 0;
  for (const byte of Buffer.from(hashTag(key) ?? key))
    crc = ((crc << 8) & 0xffff) ^ CRC_TABLE[(crc >> 8) ^ byte]!;
  return crc % SLOT_COUNT;
}

/** Some short text that hashes to the slot: the same in every process. */
export function tagForSlot(slot: number): string {
  while (tagBySlot[slot] === undefined) {
    const tag = (tagsTried++).toString(36);
    tagBySlot[slotOf(tag)] ??= tag;
  }
  return tagBySlot[slot];
}

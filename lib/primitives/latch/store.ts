/** Goes before each of our messages, on our own channel, to tell them from Java's. */
export const OURS = 'ours';

/** Where one latch's count is kept. */
export interface LatchStore {
  readonly channels: readonly [own: string, java: string];
  trySet(count: number): Promise<boolean>;
  countDown(): Promise<void>;
  delete(): Promise<boolean>;
  /** `opening` changes each time the latch is seen to open. It is empty if that is not on record. */
  read(): Promise<[count: number, opening: string]>;
}

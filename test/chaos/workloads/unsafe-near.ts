/** Wrong on purpose, to show that the checker can fail: this process's writers announce, and wait for nobody. */
export async function skipConfirmations(): Promise<void> {
  const url = new URL('cache/near/confirmations.js', import.meta.resolve('nestjs-redisson'));
  const { Confirmations } = await import(url.href);
  Confirmations.prototype.of = async () => {};
}

export function open() {
  return { withLock: (_name, body) => body() };
}

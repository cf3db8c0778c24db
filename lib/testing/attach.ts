import { checkObject } from '../core/arguments.js';
import { ClientBinding } from '../nest/client-binding.js';
import { bindingToken, clientNames } from '../nest/tokens.js';
import { FakeRedissonClient } from './fake-client.js';

const NO_APP = { provides: () => false, clientDependsOn: () => false };

/**
 * Makes the decorators of an object that was made with `new` use `fake`, and returns that. A decorator that
 * names a client uses the fake of that name in `named`, or else a new one.
 */
export function attachFakeRedisson(
  target: object,
  fake: FakeRedissonClient = new FakeRedissonClient(),
  named: Record<string, FakeRedissonClient> = {},
): FakeRedissonClient {
  checkObject(target, 'The first argument of attachFakeRedisson()');
  checkObject(named, 'The third argument of attachFakeRedisson()');
  const given = new Map<string | undefined, FakeRedissonClient>([
    [undefined, fake],
    ...Object.entries(named),
  ]);
  for (const name of [undefined, ...clientNames()]) {
    if (!Reflect.hasMetadata(bindingToken(name), target)) continue;
    const binding = new ClientBinding(name, NO_APP);
    binding.attach(given.get(name) ?? new FakeRedissonClient({ name }));
    Object.defineProperty(target, binding.token, { value: binding, configurable: true });
  }
  return fake;
}

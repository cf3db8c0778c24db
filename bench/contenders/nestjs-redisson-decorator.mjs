import { Locked, RedissonModule } from '../../dist/esm/index.js';
// The copy of Nest that the library itself loads. A bare import would find the one that murlock installs.
import { NestFactory } from '../../node_modules/@nestjs/core/index.js';
import { urlOf } from './connect.mjs';
import { openDecorated } from './nest-app.mjs';

export function open(address) {
  const module = RedissonModule.forRoot({ url: urlOf(address) });
  return openDecorated({ NestFactory, module, decorator: Locked('#{0}') });
}

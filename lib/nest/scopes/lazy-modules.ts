import type { Provider } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import type { Method } from '../wrapping.js';
import { detaching } from './detaching.js';

/** The connections and timers that a lazy module opens serve every request, not the one that loaded it. */
export const detachLazyModules: Provider = {
  provide: Symbol('detaches lazy modules'),
  inject: [LazyModuleLoader],
  useFactory: (loader: { load: Method }) => void (loader.load = detaching(loader.load)),
};

import { isObservable } from 'rxjs';
import { InvalidArgumentError } from '../../core/errors.js';
import { unitOfWork } from '../../transactions/unit-of-work.js';
import { type GuardDecorator, requireParentheses } from '../guard-method.js';
import { isObservableType, keepIdentity, type Method, refusingSubscribers } from '../wrapping.js';

/** Runs the method as `unitOfWork` does. Put it above the decorator that opens the transaction. It needs no client. */
export function UnitOfWork(): GuardDecorator<[], PromiseLike<unknown>> {
  requireParentheses('UnitOfWork', arguments);
  if (arguments.length > 0)
    throw new InvalidArgumentError('@UnitOfWork() takes no arguments: a unit covers every client.');
  return (target: object, property: string | symbol, descriptor: PropertyDescriptor | undefined) => {
    const original: unknown = descriptor?.value;
    const title = `${(typeof target === 'function' ? target : target.constructor).name}.${String(property)}`;
    if (typeof original !== 'function')
      throw new InvalidArgumentError(`@UnitOfWork works only on methods, and ${title} is not one.`);
    const refusal = (): InvalidArgumentError =>
      new InvalidArgumentError(
        `@UnitOfWork on ${title}: an Observable would run after the unit has ended. Return a Promise.`,
      );
    const returnType: unknown = Reflect.getOwnMetadata('design:returntype', target, property);
    if (isObservableType(returnType)) throw refusal();

    descriptor!.value = keepIdentity(original as Method, function (...args) {
      const result = unitOfWork(async () => {
        const value = await (original as Method).apply(this, args);
        if (isObservable(value)) throw refusal();
        return value;
      });
      return returnType === Promise ? result : refusingSubscribers(result, refusal);
    });
  };
}

import 'reflect-metadata';
import { Exclude, Type } from 'class-transformer';

export class Address {
  city = 'Lyon';
  @Exclude() doorCode = 'secret-1234';
}

/** No decorator names it. */
export class Badge {
  title = 'regular';
}

export class User {
  id = 7;
  joined = new Date(0);
  @Exclude() passwordHash = 'secret-hash';
  @Type(() => Address) addresses = [new Address()];
  badge?: Badge;

  get label() {
    return `user ${this.id}`;
  }
}

import { describe, expect, it } from '@jest/globals';
import { cronTimetable, every, lastTick, onlyAt, ticksBetween } from '../../lib/nest/schedule/timetable.js';

const at = (text: string) => Date.parse(`${text}Z`);
const shown = (ticks: number[]) => ticks.map((tick) => new Date(tick).toISOString().slice(5, 16));

describe('a cron timetable, in UTC', () => {
  it.each([
    // Berlin goes from 02:00 to 03:00 on 28 March 2027, and from 03:00 to 02:00 on 31 October.
    [
      'a skipped time is due at the jump',
      '30 2 * * *',
      'Europe/Berlin',
      '2027-03-27T00:00',
      60,
      ['03-27T01:30', '03-28T01:00', '03-29T00:30'],
    ],
    [
      'a time at the jump is due once',
      '0 2,3 * * *',
      'Europe/Berlin',
      '2027-03-28T00:00',
      5,
      ['03-28T01:00'],
    ],
    [
      'a repeated time is due once',
      '30 2 * * *',
      'Europe/Berlin',
      '2027-10-30T00:00',
      60,
      ['10-30T00:30', '10-31T00:30', '11-01T01:30'],
    ],
    [
      'a time after the repeated hour is due once',
      '0 3 * * *',
      'Europe/Berlin',
      '2027-10-30T12:00',
      24,
      ['10-31T02:00'],
    ],
    [
      'an hourly job is due in both hours',
      '30 * * * *',
      'Europe/Berlin',
      '2027-10-31T00:00',
      3,
      ['10-31T00:30', '10-31T01:30', '10-31T02:30'],
    ],
    [
      'the south changes in October',
      '30 2 * * *',
      'Australia/Sydney',
      '2027-10-02T00:00',
      48,
      ['10-02T16:00', '10-03T15:30'],
    ],
    [
      'half an hour is repeated',
      '45 1 * * *',
      'Australia/Lord_Howe',
      '2027-04-03T12:00',
      12,
      ['04-03T14:45'],
    ],
    [
      'a change lies between two ticks',
      '0 12 1 * *',
      'America/New_York',
      '2027-03-01T00:00',
      800,
      ['03-01T17:00', '04-01T16:00'],
    ],
  ])('%s', async (_, expression, zone, start, hours, expected) => {
    const timetable = await cronTimetable(expression, zone, undefined);
    const [from, until] = [at(start), at(start) + hours * 3_600_000];
    const ticks = ticksBetween(timetable, from, until);
    expect(shown(ticks)).toEqual(expected);
    // A replica may start at any moment, and must find the same ticks.
    for (let time = from; time < ticks.at(-1)!; time += Math.ceil((until - from) / 31))
      expect(timetable.next(time)).toBe(ticks.find((tick) => tick > time));
    expect(lastTick(timetable, until)).toEqual(ticks.slice(-1));
  });

  it('heeds utcOffset, and names a bad zone', async () => {
    expect(shown([(await cronTimetable('0 3 * * *', undefined, 330)).next(at('2027-01-01T00:00'))])).toEqual([
      '01-01T21:30',
    ]);
    await expect(cronTimetable('0 3 * * *', 'Europe/Atlantis', undefined)).rejects.toThrow(
      /Europe\/Atlantis/,
    );
  });
});

it('an interval ticks at its multiples, and a date once', () => {
  expect(ticksBetween(every(250), 1000, 1749)).toEqual([1250, 1500]);
  expect(lastTick(every(250), 1749)).toEqual([1500]);
  expect([ticksBetween(onlyAt(5), 0, 99), lastTick(onlyAt(5), 99), lastTick(onlyAt(5), 4)]).toEqual([
    [5],
    [5],
    [],
  ]);
});

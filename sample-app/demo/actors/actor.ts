import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter, once } from 'node:events';
import { currentHold } from 'nestjs-redisson';
import { type Detail, type Step, type StepKind, stepNow } from './step.js';

export const STALL_POINTS = ['after-answer', 'before-write', 'before-commit'] as const;
export type StallPoint = (typeof STALL_POINTS)[number];

const current = new AsyncLocalStorage<Actor>();

export const currentActor = (): Actor | undefined => current.getStore();

/** Does nothing outside a scenario. */
export function record(kind: StepKind, detail?: Detail): void {
  currentActor()?.record(kind, detail);
}

/** Records an answer of the database, which is where most actors stall. */
export async function answered(kind: StepKind, detail: Detail): Promise<void> {
  record(kind, detail);
  await currentActor()?.stallIfAsked('after-answer');
}

/** A caller in a scenario. Probes find it through the async context, so patterns know nothing of it. */
export class Actor {
  readonly steps: Step[] = [];
  private readonly events = new EventEmitter().setMaxListeners(0);

  /**
   * @param isCrowd It makes many calls at once, whose equal steps are counted as one.
   * @param isDatabaseDown Its queries fail. Those of the shop and of other runs do not.
   */
  constructor(
    private stallPoint: StallPoint | undefined,
    private readonly isCrowd: boolean,
    readonly isDatabaseDown: boolean,
  ) {}

  /** The price that it last read from the database or wrote there. */
  get price(): number | undefined {
    return this.steps.findLast(({ kind }) => kind === 'load' || kind === 'write')?.price;
  }

  get isWriter(): boolean {
    return this.steps.some(({ kind }) => kind === 'call');
  }

  run<Result>(work: () => Result): Result {
    return current.run(this, work);
  }

  record(kind: StepKind, detail: Detail = {}): void {
    const same = this.isCrowd && this.steps.find((step) => step.kind === kind && step.price === detail.price);
    if (same) same.times++;
    else this.steps.push(stepNow(kind, detail));
    this.events.emit(kind);
  }

  reaches(kind: StepKind): Promise<unknown> {
    return once(this.events, kind);
  }

  /** Stands for a garbage collection, a slow network or a busy machine. */
  async stallIfAsked(point: StallPoint): Promise<void> {
    if (point !== this.stallPoint) return;
    this.record('stall');
    await once(this.events, 'resume');
    // Asking makes the hold notice a loss whose timer is late. That ends the stall's box on the timeline.
    if (!currentHold()?.held && this.steps.at(-1)?.kind === 'lost') this.record('wake');
  }

  resume(): void {
    this.stallPoint = undefined;
    this.events.emit('resume');
  }
}

import type { Started } from '../actors/actors.controller.js';
import type { Part } from '../actors/part.js';
import { type Step, stepNow } from '../actors/step.js';
import { post } from '../post.js';
import type { Replica } from '../replicas.service.js';
import type { Spares } from '../spare/spares.service.js';

export interface Lane {
  actor: string;
  replica: string;
  steps: Step[];
}

type Action = Omit<Part, 'pattern' | 'productId'>;

/** One run of a scenario: starts actors on the replicas, and collects a lane of steps for each. */
export class Stage {
  readonly lanes: Lane[] = [];
  /** Steps that no actor takes. */
  readonly meanwhile: Step[] = [];
  private readonly unfinished = new Set<() => Promise<void>>();

  constructor(
    private readonly replicas: Record<'A' | 'B', Replica>,
    private readonly spares: Spares,
    private readonly subject: Pick<Part, 'pattern' | 'productId'>,
    /** Ends the run: no further actor starts. */
    private readonly signal: AbortSignal,
    /** Whether the product is in the cache now. */
    readonly isCached: () => Promise<boolean>,
  ) {}

  /** Resolves at the step `action.until`, with a function that lets the actor finish. */
  async start(actor: string, replica: 'A' | 'B', action: Action): Promise<() => Promise<void>> {
    this.signal.throwIfAborted();
    const lane = this.lane(actor, replica);
    const url = `${this.replicas[replica].url}/demo/actors`;
    const { id } = await post<Started>(url, { ...this.subject, ...action });
    const finish = async (): Promise<void> => {
      this.unfinished.delete(finish);
      lane.steps.push(...(await post<Step[]>(`${url}/${id}/finish`)));
    };
    this.unfinished.add(finish);
    return finish;
  }

  /** Starts the actor on a new replica. Resolves at `action.until`, with a function that kills that replica. */
  async startDoomed(actor: string, action: Action): Promise<() => Promise<void>> {
    const spare = await this.spares.start(this.signal);
    const lane = this.lane(actor, spare.name);
    const kill = (): Promise<void> => {
      this.unfinished.delete(kill);
      lane.steps.push(stepNow('killed'));
      return spare.kill();
    };
    this.unfinished.add(kill);
    const { steps } = await post<Started>(`${spare.url}/demo/actors`, { ...this.subject, ...action });
    lane.steps.push(...steps);
    return kill;
  }

  async play(actor: string, replica: 'A' | 'B', action: Action = {}): Promise<void> {
    const finish = await this.start(actor, replica, action);
    await finish();
  }

  /** After a failure, a stalled actor must not keep its lock or its transaction. */
  clear(): void {
    void Promise.allSettled([...this.unfinished].map((finish) => finish()));
  }

  private lane(actor: string, replica: string): Lane {
    let lane = this.lanes.find((candidate) => candidate.actor === actor);
    if (!lane) this.lanes.push((lane = { actor, replica, steps: [] }));
    return lane;
  }
}

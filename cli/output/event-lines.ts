import { ADMIN_NAMESPACE, type DeliveryKey } from '../../lib/api/names.ts';
import { pluralize } from '../../lib/base/words.ts';
import type { Condition } from '../../lib/kube/objects.ts';
import type { Action, TelemetryEvent } from '../../lib/telemetry/events.ts';
import { type Colour, paint, print, type Span, wrap } from './terminal.ts';

const COLOURS: Readonly<Record<Condition['status'], Colour>> = { True: 'green', False: 'red', Unknown: 'yellow' };

function wordsFor(action: string): string {
  return action === ('handedOver' satisfies Action) ? 'handed over' : action;
}

function subjectOf({ namespace, bundle, cluster }: Partial<DeliveryKey>): Span {
  const name = bundle && (namespace === ADMIN_NAMESPACE ? bundle : `${namespace}/${bundle}`);
  return paint('bold', `${[name, cluster].filter(Boolean).join(' on ') || 'kubeferry'}:`);
}

function passWords(event: Extract<TelemetryEvent, { type: 'pass' }>): Span[] {
  const counts = Object.entries(event.actions).map(([action, count]) => `${count} ${wordsFor(action)}`);
  const work = ` (${[`revision ${event.revision}`, ...counts, `${Math.round(event.durationMs)} ms`].join(', ')})`;
  return [paint(COLOURS[event.status], ` ${event.reason}`), work, event.status === 'True' ? '' : ` ${event.message}`];
}

function wordsOf(event: TelemetryEvent): Span[] | undefined {
  switch (event.type) {
    case 'pass':
      return [subjectOf(event), ...passWords(event)];
    case 'object':
      return [subjectOf(event), ` ${wordsFor(event.action)} ${event.object}`];
    case 'revision':
      return [subjectOf(event), ` revision ${event.revision} has ${pluralize(event.objects, 'object')}`];
    case 'bundle':
      if (event.reason === 'Progressing' && !event.stalled) return undefined;
      return [
        subjectOf(event),
        paint(event.stalled ? 'red' : COLOURS[event.status], ` ${event.stalled ?? event.message}`),
      ];
    case 'cluster':
      return [
        subjectOf(event),
        paint(COLOURS[event.status], event.status === 'True' ? ' reachable' : ` unreachable: ${event.message}`),
      ];
    case 'error':
      return [subjectOf(event), paint('red', ` error: ${event.message}`)];
    case 'ready':
    case 'heartbeat':
      return undefined;
  }
}

export function printTimed(...words: Span[]): void {
  const time = `${new Date().toTimeString().slice(0, 8)} `;
  print(wrap([paint('dim', time), ...words], 0, time.length));
}

export function printEvent(event: TelemetryEvent): void {
  const words = wordsOf(event);
  if (words) printTimed(...words);
}

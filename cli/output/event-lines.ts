import { ADMIN_NAMESPACE, type DeliveryKey } from '../../lib/api/names.ts';
import { pluralize } from '../../lib/base/words.ts';
import type { Condition } from '../../lib/kube/objects.ts';
import { ACTIONS, type Action } from '../../lib/telemetry/actions.ts';
import type { TelemetryEvent } from '../../lib/telemetry/events.ts';
import { type Colour, paint, print, type Span, wrap } from './terminal.ts';

const COLOURS: Readonly<Record<Condition['status'], Colour>> = { True: 'green', False: 'red', Unknown: 'yellow' };

function subjectSpan({ namespace, bundle, cluster }: Partial<DeliveryKey>): Span {
  const name = bundle && (namespace === ADMIN_NAMESPACE ? bundle : `${namespace}/${bundle}`);
  return paint('bold', `${[name, cluster].filter(Boolean).join(' on ') || 'kubeferry'}:`);
}

function passSpans(event: Extract<TelemetryEvent, { type: 'pass' }>): Span[] {
  const counts = Object.entries(event.actions).map(([action, count]) => `${count} ${ACTIONS[action as Action].past}`);
  const work = ` (${[`revision ${event.revision}`, ...counts, `${Math.round(event.durationMs)} ms`].join(', ')})`;
  return [paint(COLOURS[event.status], ` ${event.reason}`), work, event.status === 'True' ? '' : ` ${event.message}`];
}

function eventSpans(event: TelemetryEvent): Span[] | undefined {
  switch (event.type) {
    case 'pass':
      return [subjectSpan(event), ...passSpans(event)];
    case 'object':
      return [subjectSpan(event), ` ${ACTIONS[event.action].past} ${event.object}`];
    case 'revision':
      if (event.objects === undefined) return [subjectSpan(event), ` revision ${event.revision} is being rendered`];
      return [subjectSpan(event), ` revision ${event.revision} has ${pluralize(event.objects, 'object')}`];
    case 'bundle':
      if (event.reason === 'Progressing' && !event.stalled) return undefined;
      return [
        subjectSpan(event),
        paint(event.stalled ? 'red' : COLOURS[event.status], ` ${event.stalled ?? event.message}`),
      ];
    case 'cluster':
      return [
        subjectSpan(event),
        paint(COLOURS[event.status], event.status === 'True' ? ' reachable' : ` unreachable: ${event.message}`),
      ];
    case 'error':
      return [subjectSpan(event), paint('red', ` error: ${event.message}`)];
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
  const words = eventSpans(event);
  if (words) printTimed(...words);
}

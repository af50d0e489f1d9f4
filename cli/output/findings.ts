import type { Finding } from '../../lib/api/types.ts';
import { listSome } from '../../lib/base/words.ts';
import { nameOf } from '../../lib/kube/objects.ts';
import { type Colour, type Line, paint, wrap } from './terminal.ts';

/** Lists findings under a title. Each object and cause appears once, with the clusters that have it. */
export function findingLines(title: string, colour: Colour, findings: readonly Finding[] = [], most = 20): Line[] {
  if (findings.length === 0) return [];
  const groups = [...Map.groupBy(findings, (one) => `${nameOf(one)} ${one.reason} ${one.message}`).values()];
  const lines = groups.slice(0, most).flatMap((group) => {
    const [first] = group as [Finding];
    const where = ` on ${listSome(group.map(({ cluster }) => cluster))}`;
    return [
      ...wrap([paint('bold', nameOf(first)), where], 2, 4),
      ...wrap([paint(colour, `${first.reason}:`), ` ${first.message}`], 4),
    ];
  });
  return [
    paint(colour, `${title}:`),
    ...lines,
    ...(groups.length > most ? [`  and ${groups.length - most} more`] : []),
  ];
}

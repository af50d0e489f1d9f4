// Reads what a status says of the object's parts, in nested fields and lists.
import { isRecord } from '../base/json.ts';
import { byConditions } from './conditions.ts';
import { byCounts } from './counts.ts';
import { byField, byPhase, type Field, fieldsOf } from './fields.ts';
import { asList, type Health, type Unstructured, worstOf } from './status.ts';
import { wordsOf } from './vocabulary.ts';

/** A list with such a name is a log of past runs, so only its items' conditions count. */
const LOG = /\b(runs|events|attempts|revisions|backups|executions)$/;
/** An item with one of these fields is an entry in a log of past runs. */
const LOG_ENTRY = /\b(time|timestamp|at|date)$/;

/** With no verdict on the whole, the parts decide: `status.sync.state`, `status.ancestors[].conditions` and the like. */
export function byParts(fields: readonly Field[], metadata: Unstructured, depth = 2): Health | undefined {
  return worstOf(
    fields.flatMap(({ path, name, value }) => {
      if (name === 'conditions' || name.endsWith('spec')) return [];
      if (name.endsWith('conditions')) return byConditions({ conditions: value }, metadata);
      if (!isRecord(value)) return asList(value).map((item) => byItem({ path, name, value }, item, metadata));
      const inner = fieldsOf(value, path);
      const deeper = depth > 1 ? byParts(inner, metadata, depth - 1) : undefined;
      return [byConditions(value, metadata), byCounts(value), ...inner.map(byField), deeper];
    }),
  );
}

function byItem(list: Field, item: Unstructured, metadata: Unstructured): Health | undefined {
  const fields = fieldsOf(item, `${list.path}[]`);
  const isLogged = LOG.test(list.name) || Object.keys(item).some((key) => LOG_ENTRY.test(wordsOf(key).join(' ')));
  return worstOf([byConditions(item, metadata), ...(isLogged ? [] : [byCounts(item), ...fields.map(byField)])]);
}

/** What counts in a part even when the whole looks well: the part's own `health`, and its replicas. */
export function byPartsHealth(fields: readonly Field[], hasSummary: boolean): Health | undefined {
  return worstOf(
    fields.flatMap(({ path, value }) =>
      asList([value].flat()).flatMap((part) => {
        const health = byPhase(`${path}.health`, part.health);
        return [health?.state === 'Failed' ? health : undefined, hasSummary ? undefined : byCounts(part)];
      }),
    ),
  );
}

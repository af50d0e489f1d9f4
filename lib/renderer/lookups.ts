import type { JsonObject } from '../base/json.ts';
import { type Lookup, type LookupAnswer, type LookupReader, lookupKey } from '../helm/settings.ts';
import { SourceError } from '../manifests/manifest.ts';
import type { AnsweredRender, Renderer, RenderRequest } from './renderer.ts';

/** An answer may lead a chart to ask for more. */
const MAX_ROUNDS = 8;

function foundNothing({ lookup, body }: LookupAnswer): boolean {
  if (lookup.name !== undefined) return body === null;
  return Array.isArray(body?.items) && body.items.length === 0;
}

/** Renders, and answers the chart's lookups with `read`, each once. A SourceError from `read` fails the render; any other is thrown. */
export async function renderWithLookups(
  renderer: Renderer,
  request: RenderRequest,
  read: LookupReader,
  signal?: AbortSignal,
): Promise<AnsweredRender> {
  const known = new Map(request.helm?.answers?.map((answer) => [lookupKey(answer.lookup), answer]));
  const answer = async (lookup: Lookup): Promise<LookupAnswer> => {
    const answered = { lookup, body: await read(lookup) };
    known.set(lookupKey(lookup), answered);
    return answered;
  };
  const options = { signal, read: async (lookup: Lookup): Promise<JsonObject | null> => (await answer(lookup)).body };
  const failed = (message: string): AnsweredRender => ({
    result: { state: 'failed', cause: 'Invalid', message },
    answers: [...known.values()],
  });
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const helm = request.helm && { ...request.helm, answers: [...known.values()] };
    const result = await renderer.render({ ...request, helm }, options);
    if (result.state !== 'needsLookups') return { result, answers: [...known.values()] };
    const added = await Promise.all(result.lookups.map(answer)).catch((error) => {
      if (error instanceof SourceError) return error;
      throw error;
    });
    if (added instanceof SourceError) return failed(added.message);
    if (added.every(foundNothing)) return { result: result.ifAbsent, answers: [...known.values()] };
  }
  return failed(`the chart's lookups depend on each other more than ${MAX_ROUNDS} deep, the limit for a render`);
}

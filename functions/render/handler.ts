import { type Programs, processBuilder } from '../../lib/renderer/builder.ts';
import { decodeBuild, encodeResult, type Payload } from '../../lib/renderer/payload.ts';

/** Runs Helm or kustomize on the files that it is given. It logs nothing of them, since they may hold secrets. */
export function createHandler(programs: Programs): (payload: Payload) => Promise<Payload> {
  const build = processBuilder(programs);
  return async (payload) => encodeResult(await build(decodeBuild(payload), {}));
}

import { toJson } from '../base/json.ts';
import { nameOf, refOf } from '../kube/objects.ts';
import type { Snapshot } from '../revisions/snapshot.ts';

/** In JSON, where a tab or a line break is escaped. */
const SPACED = /\{\{(-| |\\[nt]){1,40}ferry[ \\]/;
const WARNING =
  'has a space or "-" between {{ and ferry, so that text is delivered as it is; a template starts with {{ferry';

/** Names the manifests and overrides with text that was probably meant as a template. */
export function spacedTemplateWarnings({ manifests, settings }: Snapshot): string[] {
  return [
    ...manifests.filter(({ json }) => SPACED.test(json)).map(({ object }) => nameOf(refOf(object))),
    ...(settings.overrides ?? []).flatMap((override, index) =>
      SPACED.test(toJson(override)) ? `overrides[${index}]` : [],
    ),
  ].map((where) => `${where} ${WARNING}`);
}

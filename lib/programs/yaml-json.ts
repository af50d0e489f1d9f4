import { toJson } from '../base/json.ts';

/** JSON for a program that reads it as YAML, which refuses some raw characters and takes others for line breaks. */
export function toYamlJson(value: unknown): string {
  return toJson(value).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

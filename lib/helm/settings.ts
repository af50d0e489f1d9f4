import type { JsonObject } from '../base/json.ts';
import type { Capabilities } from './capabilities.ts';

/** One call of a template's `lookup`. `pathOf` gives its URL. */
export interface Lookup {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  /** Absent for a cluster-scoped kind, and for a list across namespaces. */
  readonly namespace?: string;
  /** Absent for a list. */
  readonly name?: string;
}

export interface LookupAnswer {
  readonly lookup: Lookup;
  /** The object or the list as the API server gave it, or null for "not found". */
  readonly body: JsonObject | null;
}

/** Reads from the cluster what a chart asks for. Null means "not found"; any other failure is thrown. */
export type LookupReader = (lookup: Lookup) => Promise<JsonObject | null>;

export interface HelmSettings {
  readonly releaseName: string;
  readonly namespace: string;
  /** Paths inside the chart. A later file wins over an earlier one, and `values` win over all of them. */
  readonly valuesFiles?: readonly string[];
  /** Merged as Helm merges several `--values` files: a later layer wins. */
  readonly values?: readonly JsonObject[];
  /** Without them, the chart sees Helm's built-in capabilities, and `lookup` finds nothing. */
  readonly capabilities?: Capabilities;
  /** `.Release.IsUpgrade`. By default it is an install. */
  readonly upgrade?: boolean;
  /** `.Release.Revision`. By default it is 1. */
  readonly revision?: number;
  readonly answers?: readonly LookupAnswer[];
}

export function lookupKey({ apiVersion, plural, namespace = '', name = '' }: Lookup): string {
  return JSON.stringify([apiVersion, plural, namespace, name]);
}

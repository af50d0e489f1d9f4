import { Logger } from '@aws-lambda-powertools/logger';
import { Metrics } from '@aws-lambda-powertools/metrics';
import type { Context } from 'aws-lambda';
import type { Telemetry, TelemetryEvent } from './events.ts';
import { METRIC_NAMESPACE, measuresOf } from './metrics.ts';

export interface CloudWatch {
  readonly telemetry: Telemetry;
  /** Marks later lines with this invocation. */
  begin(context: Context): void;
}

function levelOf(event: TelemetryEvent): 'info' | 'warn' | 'error' {
  if (event.type === 'error') return 'error';
  const isBad = ('status' in event && event.status === 'False') || ('stalled' in event && event.stalled !== undefined);
  return isBad ? 'warn' : 'info';
}

/** Each event is a line of JSON. Its metrics are written with it, since a watch run lasts for minutes. */
export function cloudWatch(serviceName: string): CloudWatch {
  // The dashboard's queries read these lines, so the environment may not raise the level.
  const logger = new Logger({ serviceName, logLevel: 'INFO' });
  const metrics = new Metrics({ serviceName, namespace: METRIC_NAMESPACE });
  return {
    begin: (context) => logger.addContext(context),
    telemetry(event) {
      logger[levelOf(event)]({ message: event.type, ...event });
      for (const [shard, measures] of Map.groupBy(measuresOf(event), (measure) => measure.shard)) {
        if (shard !== undefined) metrics.addDimension('shard', String(shard));
        for (const { name, unit, value } of measures) metrics.addMetric(name, unit, value);
        metrics.publishStoredMetrics();
      }
    },
  };
}

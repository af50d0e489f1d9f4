import { Agent } from 'node:https';
import { SQSClient } from '@aws-sdk/client-sqs';

const ANSWER_MS = 5000;
/** A NAT gateway forgets a connection after 350 idle seconds, and each dead socket in the pool would use up an attempt. */
const POOL = { keepAlive: true, maxSockets: 50, timeout: 60_000 };

/** The SDK waits for ever by default, which in a VPC with no way out is until the function is stopped. */
function handlerOptions(httpsAgent: Agent, answerMs: number): Record<string, unknown> {
  return {
    httpsAgent,
    connectionTimeout: 2000,
    requestTimeout: answerMs,
    socketTimeout: answerMs,
    throwOnRequestTimeout: true,
  };
}

export const CLIENT_OPTIONS = {
  maxAttempts: 3,
  // One agent for all: sockets of their own for each cluster would use up Lambda's 1,024 file descriptors.
  requestHandler: handlerOptions(new Agent({ ...POOL, maxFreeSockets: 4 }), ANSWER_MS),
};

/** For a service that takes longer than usual to answer. */
export function patientClientOptions(answerMs: number): typeof CLIENT_OPTIONS {
  return { ...CLIENT_OPTIONS, requestHandler: handlerOptions(new Agent(POOL), answerMs) };
}

export function sqsClient(region?: string, answerMs = ANSWER_MS): SQSClient {
  return new SQSClient({ ...patientClientOptions(answerMs), region, useQueueUrlAsEndpoint: false });
}

// A dynamic import of the package itself would keep all of its commands in a handler's bundle.
export { InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';

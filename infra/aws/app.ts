// The app in cdk.json.
import { App } from 'aws-cdk-lib';
import { stackFromContext } from './stack.ts';

stackFromContext(new App());

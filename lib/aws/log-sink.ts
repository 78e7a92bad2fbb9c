import { CloudWatchLogsClient, CreateLogStreamCommand, PutLogEventsCommand } from '@aws-sdk/client-cloudwatch-logs';
import type { LogEvent } from '../host/forwarder.ts';
import { CLIENT_CONFIG, tolerate, withDeadline } from './calls.ts';

const DEADLINE = 10_000;

/** Sends one batch to a stream, which it creates whenever that is missing. */
export function createLogSink(logGroupName: string, logStreamName: string): (events: LogEvent[]) => Promise<void> {
  const client = new CloudWatchLogsClient(CLIENT_CONFIG);
  const stream = { logGroupName, logStreamName };
  return async (logEvents) => {
    const put = (): Promise<object> =>
      withDeadline('PutLogEvents', DEADLINE, (options) =>
        client.send(new PutLogEventsCommand({ ...stream, logEvents }), options),
      );
    if (await put().catch(tolerate('ResourceNotFoundException'))) return;
    await withDeadline('CreateLogStream', DEADLINE, (options) =>
      client.send(new CreateLogStreamCommand(stream), options),
    ).catch(tolerate('ResourceAlreadyExistsException'));
    await put();
  };
}

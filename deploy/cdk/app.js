// A table, and the archive of what its TTL deletes.
import path from 'node:path';
import { App, CfnOutput, Stack } from 'aws-cdk-lib';
import { AttributeType, StreamViewType, TableV2 } from 'aws-cdk-lib/aws-dynamodb';
import { TtlArchive } from './ttl-archive.js';

const stack = new Stack(new App(), 'Sessions');

const table = new TableV2(stack, 'Table', {
  partitionKey: { name: 'SessionID', type: AttributeType.STRING },
  timeToLiveAttribute: 'ExpiresAt',
  dynamoStream: StreamViewType.NEW_AND_OLD_IMAGES,
});

const archive = new TtlArchive(stack, 'Archive', {
  releaseDir: path.join(import.meta.dirname, '..'),
  parameters: {
    StreamArn: table.tableStreamArn,
    PartitionKey: 'SessionID',
    TtlAttribute: 'ExpiresAt',
    Deletes: 'ttl',
    Monitoring: 'essential',
    AlarmEmail: process.env.ALARM_EMAIL ?? '',
  },
});

new CfnOutput(stack, 'ArchiveStack', { value: archive.stackName });
new CfnOutput(stack, 'ArchiveUrl', { value: archive.output('ArchiveUrl') });

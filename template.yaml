# make template writes this file from the short parts in the folder template/. Make changes there.
AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Archives the items that DynamoDB's TTL deletes, from the table's stream to Parquet in S3.

Globals:
  Function:
    # The Makefile builds for this line. arm64 costs less; x86_64 runs under sam local invoke without emulation.
    Architectures: [x86_64]
    Runtime: provided.al2023
    Handler: bootstrap

Resources:
  # ---- The way in: a table, the mapping of its stream, the function, and the bucket that it writes to

  SessionsTable:
    Type: AWS::DynamoDB::Table
    Condition: MakesTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
      - AttributeName: !If [HasPartitionKey, !Ref PartitionKey, SessionID]
        AttributeType: S
      - !If [HasSortKey, {AttributeName: !Ref SortKey, AttributeType: S}, !Ref "AWS::NoValue"]
      KeySchema:
      - AttributeName: !If [HasPartitionKey, !Ref PartitionKey, SessionID]
        KeyType: HASH
      - !If [HasSortKey, {AttributeName: !Ref SortKey, KeyType: RANGE}, !Ref "AWS::NoValue"]
      TimeToLiveSpecification:
        Enabled: true
        AttributeName: !If [HasTtlAttribute, !Ref TtlAttribute, ExpiresAt]
      StreamSpecification:
        # OLD_IMAGE would do, but changing the view later for another reader replaces the stream.
        StreamViewType: NEW_AND_OLD_IMAGES
      SSESpecification: !If
      - HasTableKmsKey
      - {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref TableKmsKeyArn}
      - !Ref AWS::NoValue

  # A plain mapping, because SAM's DynamoDB event cannot be made conditional and grants access to every stream.
  ArchiverMapping:
    Type: AWS::Lambda::EventSourceMapping
    # A bucket with rows cannot be rolled back, so a first deploy makes what it can before any row is written.
    DependsOn: [FailureBucketPolicy, MaintainerRole, QueryPolicy, ReleasePolicy, ItemHistoryQuery, ExpiriesByDayQuery,
      ExpiryLagQuery, NestedAttributeQuery]
    Properties:
      FunctionName: !Ref ArchiverFunction
      EventSourceArn: !If [MakesTable, !GetAtt SessionsTable.StreamArn, !Sub "${StreamArn}${KinesisStreamArn}"]
      # LATEST can skip records while the mapping is created or updated.
      StartingPosition: TRIM_HORIZON
      # A batch becomes a file, so the largest batches give the fewest PUTs and the fastest queries.
      BatchSize: 10000
      MaximumBatchingWindowInSeconds: !Ref BatchSeconds
      # Other writes never invoke the function, and so cost nothing.
      FilterCriteria:
        Filters:
        - !If
          - ReadsKinesis
          # AWS does not document how Kinesis spells userIdentity, and a wrong guess here would drop every expiry.
          # So the function, which takes any spelling, tells them from application deletes.
          - Pattern: !Sub '{"data":{"eventName":["REMOVE"],"tableName":["${SourceTable}"]}}'
          - Pattern: !If
            - TtlDeletesOnly
            - '{"eventName":["REMOVE"],"userIdentity":{"type":["Service"],"principalId":["dynamodb.amazonaws.com"]}}'
            - '{"eventName":["REMOVE"]}'
      # Give up by age, well before the stream's 24 hours, and never by count: in an S3 outage the failure bucket
      # is down too, and a batch sent there would be dropped.
      BisectBatchOnFunctionError: true
      MaximumRetryAttempts: -1
      MaximumRecordAgeInSeconds: 43200
      DestinationConfig:
        OnFailure:
          Destination: !GetAtt FailureBucket.Arn
      # Without this, Lambda reports neither its polls nor the records that it drops.
      MetricsConfig: {Metrics: !If [FullMonitoring, [EventCount], []]}

  ArchiverFunction:
    Type: AWS::Serverless::Function
    # The catalog checks the settings first, so bad ones fail the deploy and not the stream.
    DependsOn: Catalog
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Writes each batch of expired items to the archive as Parquet.
      CodeUri: .
      # More memory would finish a batch sooner, but pay more for the wait on S3: see docs/cost.md.
      MemorySize: 128
      Timeout: 60
      Role: !GetAtt ArchiverRole.Arn
      LoggingConfig:
        LogGroup: !Ref ArchiverLogGroup
      Environment:
        Variables:
          ARCHIVE_URL: !If [HasExistingBucket, !Sub "s3://${ExistingBucket}/${ArchivePrefix}", !Sub "s3://${ArchiveBucket}"]
          PARTITION_KEY: !If [HasPartitionKey, !Ref PartitionKey, SessionID]
          SORT_KEY: !Ref SortKey
          TTL_ATTRIBUTE: !If [HasTtlAttribute, !Ref TtlAttribute, ExpiresAt]
          DELETES: !If [TtlDeletesOnly, ttl, !Ref Deletes]
          COLUMNS_SPEC: !Ref Columns
          EXCLUDE_ATTRIBUTES: !Ref ExcludeAttributes
          ONLY: !Ref Only
          SKIP: !Ref Skip
          STACK_NAME: !Ref AWS::StackName
          SOURCE_TABLE: !If [ReadsKinesis, !Ref SourceTable, !Ref "AWS::NoValue"]
          MONITORING: !If [EssentialMonitoring, !Ref Monitoring, !Ref "AWS::NoValue"]
          # Where sam local invoke writes. SAM passes on only the variables that the template declares.
          LOCAL_ARCHIVE_URL: ""

  ArchiveBucket:
    Type: AWS::S3::Bucket
    Condition: MakesBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
        - !If
          - HasKmsKey
          - ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn}
            BucketKeyEnabled: true
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      # S3 cannot take versioning away from a bucket that had it, only suspend it.
      VersioningConfiguration:
        Status: !If [HasUndo, Enabled, Suspended]
      # No rule expires rows: compaction resets an object's age, so the maintainer goes by dt.
      LifecycleConfiguration:
        Rules:
        # Athena reads every automatic tier of this class, which has no minimum stay and no fee for reading. Its
        # fees are by the object, so files that are small, or that compaction may yet replace, stay out.
        - Id: TierSettledFiles
          Status: Enabled
          Prefix: data/
          ObjectSizeGreaterThan: "4000000"
          Transitions: [{StorageClass: INTELLIGENT_TIERING, TransitionInDays: 3}]
        # This changes with every merge, and can be written anew from the ledger.
        - Id: ExpireIcebergVersions
          Status: Enabled
          Prefix: iceberg/
          NoncurrentVersionExpiration: {NoncurrentDays: 1}
        # Needed with versioning suspended too: earlier versions remain, and each delete still leaves a marker.
        # One day is the least that S3 accepts.
        - Id: CleanUp
          Status: Enabled
          AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}
          NoncurrentVersionExpiration: {NoncurrentDays: !If [HasUndo, !Ref UndoDays, 1]}
          ExpiredObjectDeleteMarker: true

  ArchiverRole:
    Type: AWS::IAM::Role
    # An update that the catalog refuses must not take away the running function's grants.
    DependsOn: Catalog
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref "AWS::NoValue"]
      ManagedPolicyArns: !If [HasBucketAccount, [!Ref BucketOwnerPolicy], !Ref "AWS::NoValue"]
      # Inline, so that the grants exist when Lambda checks them on creating the mapping.
      Policies:
      - PolicyName: archiver
        PolicyDocument:
          Version: "2012-10-17"
          Statement:
          - Sid: ReadStream
            Effect: Allow
            Action: !If
            - ReadsKinesis
            - ["kinesis:DescribeStream", "kinesis:DescribeStreamSummary", "kinesis:ListShards", "kinesis:GetRecords",
              "kinesis:GetShardIterator"]
            - ["dynamodb:DescribeStream", "dynamodb:GetRecords", "dynamodb:GetShardIterator"]
            Resource: !If [MakesTable, !GetAtt SessionsTable.StreamArn, !Sub "${StreamArn}${KinesisStreamArn}"]
          # This action cannot be limited to a resource.
          - Sid: ListStreams
            Effect: Allow
            Action: !If [ReadsKinesis, "kinesis:ListStreams", "dynamodb:ListStreams"]
            Resource: "*"
          - !If
            - HasKinesisKmsKey
            - Sid: DecryptKinesis
              Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KinesisKmsKeyArn
            - !Ref AWS::NoValue
          - Sid: WriteArchive
            Effect: Allow
            Action: s3:PutObject
            Resource:
            - !If
              - HasExistingBucket
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}data/*
              - !Sub ${ArchiveBucket.Arn}/data/*
            - !If
              - HasExistingBucket
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}quarantine/*
              - !Sub ${ArchiveBucket.Arn}/quarantine/*
          # Lambda refuses to create the mapping unless this covers the whole bucket.
          - Sid: WriteFailures
            Effect: Allow
            Action: ["s3:PutObject", "s3:ListBucket"]
            Resource:
            - !GetAtt FailureBucket.Arn
            - !Sub ${FailureBucket.Arn}/*
            Condition: {StringEquals: {"s3:ResourceAccount": !Ref "AWS::AccountId"}}
          - Sid: WriteLogs
            Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !GetAtt ArchiverLogGroup.Arn
          # S3 may need Decrypt for a PUT with a Bucket Key. It reveals nothing: the role can get no object.
          - !If
            - HasKmsKey
            - Sid: UseBucketKey
              Effect: Allow
              Action: ["kms:Decrypt", "kms:GenerateDataKey"]
              Resource: !Ref KmsKeyArn
              Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
            - !Ref AWS::NoValue
          - !If
            - HasTableKmsKey
            - Sid: DecryptStream
              Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref TableKmsKeyArn
              Condition: {StringLike: {"kms:ViaService": dynamodb.*.amazonaws.com}}
            - !Ref AWS::NoValue

  ArchiverLogGroup:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  ArchiveBucketPolicy:
    Condition: MakesBucket
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref ArchiveBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Sid: RequireTls
          Effect: Deny
          Principal: "*"
          Action: s3:*
          Resource:
          - !GetAtt ArchiveBucket.Arn
          - !Sub ${ArchiveBucket.Arn}/*
          Condition: {Bool: {"aws:SecureTransport": "false"}}

  # A bucket's name is free for anyone once its owner has deleted it, and the items must not follow the name.
  BucketOwnerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasBucketAccount
    Metadata:
      cfn-lint: {config: {ignore_checks: [W1031]}} # It does not see that a rule keeps ExistingBucket from being empty.
    Properties:
      Description: Keeps the stack's functions out of the archive's bucket if another account owns it than expected.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Sid: RequireOwner
          Effect: Deny
          Action: s3:*
          Resource:
          - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}
          - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/*
          Condition: {StringNotEquals: {"s3:ResourceAccount": !Ref ExistingBucketAccount}}

  # Lambda puts the batches that it gave up on here, whole: ExcludeAttributes does not apply to them.
  FailureBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
        - !If
          - HasKmsKey
          - ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn}
            BucketKeyEnabled: true
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      # No rule expires a current object, which may be the last copy of its records.
      LifecycleConfiguration:
        Rules:
        - Id: CleanUp
          Status: Enabled
          AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}
          NoncurrentVersionExpiration: {NoncurrentDays: 7}
          ExpiredObjectDeleteMarker: true

  FailureBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref FailureBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Sid: RequireTls
          Effect: Deny
          Principal: "*"
          Action: s3:*
          Resource:
          - !GetAtt FailureBucket.Arn
          - !Sub ${FailureBucket.Arn}/*
          Condition: {Bool: {"aws:SecureTransport": "false"}}

  # ---- Upkeep: the function that replays, compacts, erases and checks each hour

  MaintainerFunction:
    Type: AWS::Serverless::Function
    # It reads its settings from archive.json, which the catalog writes. A run also writes to the bucket, which would
    # keep a first deploy from rolling back if the mapping then failed.
    DependsOn: [Catalog, ArchiverMapping]
    Metadata:
      cfn-lint: {config: {ignore_checks: [W3005]}} # Only Monitoring=essential refers to the mapping.
      BuildMethod: makefile
    Properties:
      Description: Each hour, replays what could not be archived, tidies the archive and checks the table's stream.
      CodeUri: .
      MemorySize: 1024
      EphemeralStorage: {Size: 2048}
      Timeout: 900
      Role: !GetAtt MaintainerRole.Arn
      LoggingConfig:
        LogGroup: !Ref MaintainerLogGroup
      Events:
        Hourly:
          Type: Schedule
          Properties: {Schedule: rate(1 hour)}
      # The next hour's run is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 1800}
      Environment:
        Variables:
          ARCHIVE_URL: !If [HasExistingBucket, !Sub "s3://${ExistingBucket}/${ArchivePrefix}", !Sub "s3://${ArchiveBucket}"]
          FAILURE_URL: !Sub s3://${FailureBucket}
          # A day is deleted only if archive.json, which the catalog writes, agrees.
          RETENTION_DAYS: !Ref RetentionDays
          RETENTION_RULES: !If [HasRetentionRules, !Ref RetentionRules, !Ref "AWS::NoValue"]
          # As in the bucket's lifecycle rule. That of an existing bucket is not known.
          UNDO_DAYS: !If [HasExistingBucket, "0", !If [HasUndo, !Ref UndoDays, "1"]]
          STACK_NAME: !Ref AWS::StackName
          TABLE_NAME: !If
          - MakesTable
          - !Ref SessionsTable
          - !If [ReadsKinesis, !Ref SourceTable, !Select [1, !Split [/, !Ref StreamArn]]]
          STREAM_ARN: !If [MakesTable, !GetAtt SessionsTable.StreamArn, !Sub "${StreamArn}${KinesisStreamArn}"]
          STATE_MACHINE_ARN: !If [HasWorkers, !Ref JobStateMachine, !Ref "AWS::NoValue"]
          # What it watches in place of the alarms.
          MONITORING: !If [EssentialMonitoring, !Ref Monitoring, !Ref "AWS::NoValue"]
          MAPPING_ID: !If [EssentialMonitoring, !Ref ArchiverMapping, !Ref "AWS::NoValue"]
          ARCHIVER_FUNCTION: !If [EssentialMonitoring, !Ref ArchiverFunction, !Ref "AWS::NoValue"]
          CATALOG_FUNCTION: !If [EssentialMonitoring, !Ref CatalogFunction, !Ref "AWS::NoValue"]
          ARCHIVER_LOG_GROUP: !If [EssentialMonitoring, !Ref ArchiverLogGroup, !Ref "AWS::NoValue"]

  MaintainerRole:
    Type: AWS::IAM::Role
    DependsOn: Catalog
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref "AWS::NoValue"]
      ManagedPolicyArns: !If [HasBucketAccount, [!Ref BucketOwnerPolicy], !Ref "AWS::NoValue"]
      Policies:
      - PolicyName: maintainer
        PolicyDocument:
          Version: "2012-10-17"
          Statement:
          # Not limited by prefix: S3 needs this grant to call a missing object missing, not forbidden.
          - Sid: ListBuckets
            Effect: Allow
            Action: s3:ListBucket
            Resource:
            - !If [HasExistingBucket, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}", !GetAtt ArchiveBucket.Arn]
            - !GetAtt FailureBucket.Arn
          - Sid: RewriteArchive
            Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
            Resource: !If
            - HasExistingBucket
            - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}data/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}quarantine/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}state/*
            - - !Sub ${ArchiveBucket.Arn}/data/*
              - !Sub ${ArchiveBucket.Arn}/quarantine/*
              - !Sub ${ArchiveBucket.Arn}/state/*
          - Sid: KeepManifestLedgerAndTombstones
            Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject"]
            Resource: !If
            - HasExistingBucket
            - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}archive.json
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}tombstones/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}ledger/*
            - - !Sub ${ArchiveBucket.Arn}/archive.json
              - !Sub ${ArchiveBucket.Arn}/tombstones/*
              - !Sub ${ArchiveBucket.Arn}/ledger/*
          - Sid: ReadErasures
            Effect: Allow
            Action: s3:GetObject
            Resource: !If
            - HasExistingBucket
            - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}erasures/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}holds/*
            - - !Sub ${ArchiveBucket.Arn}/erasures/*
              - !Sub ${ArchiveBucket.Arn}/holds/*
          # An erasure reads the earlier versions that a versioned bucket keeps, and deletes those that hold a match.
          # The daily check looks among them for what was deleted by mistake.
          - Sid: ListArchiveVersions
            Effect: Allow
            Action: s3:ListBucketVersions
            Resource: !If [HasExistingBucket, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}", !GetAtt ArchiveBucket.Arn]
            Condition: {StringLike: {"s3:prefix": !Sub "${ArchivePrefix}*"}}
          - Sid: ListFailureVersions
            Effect: Allow
            Action: s3:ListBucketVersions
            Resource: !GetAtt FailureBucket.Arn
          - Sid: SweepArchiveVersions
            Effect: Allow
            Action: ["s3:GetObjectVersion", "s3:DeleteObjectVersion"]
            Resource: !If
            - HasExistingBucket
            - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}data/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}quarantine/*
            - - !Sub ${ArchiveBucket.Arn}/data/*
              - !Sub ${ArchiveBucket.Arn}/quarantine/*
          - Sid: PurgeKeyIndex
            Effect: Allow
            Action: s3:DeleteObjectVersion
            Resource: !If
            - HasExistingBucket
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}state/keys/*
            - !Sub ${ArchiveBucket.Arn}/state/keys/*
          - Sid: KeepRestOfErasedVersions
            Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:GetObjectVersion", "s3:DeleteObjectVersion"]
            Resource: !If
            - HasExistingBucket
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}undo/*
            - !Sub ${ArchiveBucket.Arn}/undo/*
          # An erasure puts what it spares of an object under swept/.
          - Sid: ReplayAndSweepFailures
            Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:GetObjectVersion", "s3:DeleteObjectVersion"]
            Resource: !Sub ${FailureBucket.Arn}/*
          # Every stream of the table, since a failure object may name one that has been replaced.
          - !If
            - ReadsKinesis
            - Sid: ReadKinesis
              Effect: Allow
              Action: ["kinesis:DescribeStreamSummary", "kinesis:GetShardIterator", "kinesis:GetRecords"]
              Resource: !Ref KinesisStreamArn
            - Sid: ReadStreams
              Effect: Allow
              Action: ["dynamodb:GetShardIterator", "dynamodb:GetRecords"]
              Resource: !If
              - MakesTable
              - !Sub ${SessionsTable.Arn}/stream/*
              - !Join [/, [!Select [0, !Split [/, !Ref StreamArn]], !Select [1, !Split [/, !Ref StreamArn]], stream/*]]
          - !If
            - HasKinesisKmsKey
            - Sid: DecryptKinesis
              Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KinesisKmsKeyArn
            - !Ref AWS::NoValue
          - !If
            - HasWorkers
            - Sid: StartJobs
              Effect: Allow
              Action: ["states:StartExecution", "states:ListExecutions"]
              Resource: !Ref JobStateMachine
            - !Ref AWS::NoValue
          - !If
            - HasWorkers
            - Sid: WatchJobs
              Effect: Allow
              Action: states:DescribeExecution
              Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${JobStateMachine.Name}:*
            - !Ref AWS::NoValue
          # The archive becomes format 2 only once a deploy can no longer roll back.
          - Sid: WatchDeploy
            Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Ref AWS::StackId
          # CloudWatch has no resource for a metric.
          - Sid: AuditDeletions
            Effect: Allow
            Action: cloudwatch:GetMetricData
            Resource: "*"
          - Sid: WatchTable
            Effect: Allow
            Action: !If
            - ReadsKinesis
            - ["dynamodb:DescribeTable", "dynamodb:DescribeKinesisStreamingDestination"]
            - dynamodb:DescribeTable
            Resource: !If
            - MakesTable
            - !GetAtt SessionsTable.Arn
            - !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${Account}:table/${Table}
              - Account: !Select [4, !Split [":", !Sub "${StreamArn}${KinesisStreamArn}"]]
                Table: !If [ReadsKinesis, !Ref SourceTable, !Select [1, !Split [/, !Ref StreamArn]]]
          - Sid: ProjectDays
            Effect: Allow
            Action: ["glue:GetTable", "glue:UpdateTable"]
            Resource:
            - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${Name}
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_raw
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_outlying
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          # Also with Iceberg=off: to see that there is no table, or to remove it.
          - Sid: KeepIcebergMetadata
            Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
            Resource: !If
            - HasExistingBucket
            - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}iceberg/current.json
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}iceberg/metadata/*
            - - !Sub ${ArchiveBucket.Arn}/iceberg/current.json
              - !Sub ${ArchiveBucket.Arn}/iceberg/metadata/*
          - Sid: KeepIcebergEntry
            Effect: Allow
            Action: ["glue:GetTable", "glue:CreateTable", "glue:UpdateTable", "glue:DeleteTable"]
            Resource:
            - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${Name}
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_iceberg
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          - !If
            - HasCatalogKmsKey
            - Sid: UseCatalogKey
              Effect: Allow
              Action: ["kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey"]
              Resource: !Ref CatalogKmsKeyArn
            - !Ref AWS::NoValue
          - Sid: WriteLogs
            Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !GetAtt MaintainerLogGroup.Arn
          - !If
            - HasKmsKey
            - Sid: UseBucketKey
              Effect: Allow
              Action: ["kms:Decrypt", "kms:GenerateDataKey"]
              Resource: !Ref KmsKeyArn
              Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
            - !Ref AWS::NoValue
          - !If
            - HasTableKmsKey
            - Sid: DecryptStream
              Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref TableKmsKeyArn
              Condition: {StringLike: {"kms:ViaService": dynamodb.*.amazonaws.com}}
            - !Ref AWS::NoValue

  MaintainerLogGroup:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  # ---- Big jobs: a state machine that spreads a plan over workers. Neither costs anything while idle.

  JobStateMachine:
    Type: AWS::StepFunctions::StateMachine
    Condition: HasWorkers
    Properties:
      StateMachineType: STANDARD
      RoleArn: !GetAtt JobStateMachineRole.Arn
      # JSON text, because a Ref would make MaxConcurrency a string. Plan reads the units' receipts, so no result or
      # failure of a unit or of the Map is passed on. UnitEnded keeps the results of 10,000 units under 256 KiB.
      DefinitionString: !Sub |
        {"StartAt": "Plan", "TimeoutSeconds": 604800, "States": {
          "Plan": {"Type": "Task", "Resource": "${WorkerFunction.Arn}", "TimeoutSeconds": 960,
            "Retry": [
              {"ErrorEquals": ["Lambda.TooManyRequestsException"], "MaxAttempts": 100,
                "IntervalSeconds": 2, "BackoffRate": 2, "MaxDelaySeconds": 120, "JitterStrategy": "FULL"},
              {"ErrorEquals": ["States.ALL"], "MaxAttempts": 5,
                "IntervalSeconds": 2, "BackoffRate": 2, "MaxDelaySeconds": 120, "JitterStrategy": "FULL"}],
            "Next": "HasUnits"},
          "HasUnits": {"Type": "Choice",
            "Choices": [{"Variable": "$.step", "StringEquals": "plan", "Next": "Units"}],
            "Default": "Finish"},
          "Units": {"Type": "Map", "Label": "Units", "MaxConcurrency": ${MaxWorkers},
            "ItemReader": {"Resource": "arn:${AWS::Partition}:states:::s3:getObject",
              "ReaderConfig": {"InputType": "JSON"},
              "Parameters": {"Bucket.$": "$.bucket", "Key.$": "$.key"}},
            "ItemProcessor": {"ProcessorConfig": {"Mode": "DISTRIBUTED", "ExecutionType": "STANDARD"},
              "StartAt": "Unit", "States": {
                "Unit": {"Type": "Task", "Resource": "${WorkerFunction.Arn}", "TimeoutSeconds": 960,
                  "Retry": [
                    {"ErrorEquals": ["Lambda.TooManyRequestsException"], "MaxAttempts": 100,
                      "IntervalSeconds": 2, "BackoffRate": 2, "MaxDelaySeconds": 120, "JitterStrategy": "FULL"},
                    {"ErrorEquals": ["States.ALL"], "MaxAttempts": 3,
                      "IntervalSeconds": 2, "BackoffRate": 2, "MaxDelaySeconds": 120, "JitterStrategy": "FULL"}],
                  "Catch": [{"ErrorEquals": ["States.ALL"], "Next": "UnitEnded"}],
                  "Next": "UnitEnded"},
                "UnitEnded": {"Type": "Pass", "Result": 1, "End": true}}},
            "ResultPath": null,
            "Catch": [{"ErrorEquals": ["States.ALL"], "ResultPath": null, "Next": "Plan"}],
            "Next": "Plan"},
          "Finish": {"Type": "Task", "Resource": "${WorkerFunction.Arn}", "TimeoutSeconds": 960,
            "Retry": [
              {"ErrorEquals": ["Lambda.TooManyRequestsException"], "MaxAttempts": 100,
                "IntervalSeconds": 2, "BackoffRate": 2, "MaxDelaySeconds": 120, "JitterStrategy": "FULL"},
              {"ErrorEquals": ["States.ALL"], "MaxAttempts": 5,
                "IntervalSeconds": 2, "BackoffRate": 2, "MaxDelaySeconds": 120, "JitterStrategy": "FULL"}],
            "Next": "IsWhole"},
          "IsWhole": {"Type": "Choice",
            "Choices": [{"Variable": "$.failed", "BooleanEquals": false, "Next": "Succeeded"}],
            "Default": "Failed"},
          "Succeeded": {"Type": "Succeed"},
          "Failed": {"Type": "Fail", "Error": "JobFailed",
            "Cause": "The job left work undone. Run ttlarchive jobs --stack ${AWS::StackName} to see what."}}}

  JobStateMachineRole:
    Type: AWS::IAM::Role
    Condition: HasWorkers
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: states.amazonaws.com}, Action: "sts:AssumeRole"}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref "AWS::NoValue"]
      ManagedPolicyArns: !If [HasBucketAccount, [!Ref BucketOwnerPolicy], !Ref "AWS::NoValue"]
      Policies:
      - PolicyName: jobs
        PolicyDocument:
          Version: "2012-10-17"
          Statement:
          - Sid: InvokeWorker
            Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !GetAtt WorkerFunction.Arn
          - Sid: ReadPlans
            Effect: Allow
            Action: s3:GetObject
            Resource: !If
            - HasExistingBucket
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}state/jobs/*
            - !Sub ${ArchiveBucket.Arn}/state/jobs/*
          - !If
            - HasKmsKey
            - Sid: UseBucketKey
              Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KmsKeyArn
              Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
            - !Ref AWS::NoValue

  # The Map runs each unit as an execution of the same state machine. Apart from JobStateMachineRole, because it names
  # the state machine, which waits for that role.
  JobUnitsPolicy:
    Type: AWS::IAM::Policy
    Condition: HasWorkers
    Properties:
      PolicyName: units
      Roles: [!Ref JobStateMachineRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Sid: StartUnits
          Effect: Allow
          Action: states:StartExecution
          Resource: !Ref JobStateMachine
        # AWS's sample policy has the first form. A unit's own ARN has the second, with the Map's label after the slash.
        - Sid: WatchAndStopUnits
          Effect: Allow
          Action: ["states:DescribeExecution", "states:StopExecution"]
          Resource:
          - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${JobStateMachine.Name}:*
          - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${JobStateMachine.Name}/*

  WorkerFunction:
    Type: AWS::Serverless::Function
    Condition: HasWorkers
    DependsOn: Catalog
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Plans a job, runs one of its units, or finishes it, as the state machine asks.
      CodeUri: .
      MemorySize: 1024
      EphemeralStorage: {Size: 2048}
      Timeout: 900
      Role: !GetAtt WorkerRole.Arn
      LoggingConfig:
        LogGroup: !Ref WorkerLogGroup
      Environment:
        Variables:
          ARCHIVE_URL: !If [HasExistingBucket, !Sub "s3://${ExistingBucket}/${ArchivePrefix}", !Sub "s3://${ArchiveBucket}"]

  WorkerRole:
    Type: AWS::IAM::Role
    Condition: HasWorkers
    DependsOn: Catalog
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref "AWS::NoValue"]
      ManagedPolicyArns: !If [HasBucketAccount, [!Ref BucketOwnerPolicy], !Ref "AWS::NoValue"]
      Policies:
      - PolicyName: worker
        PolicyDocument:
          Version: "2012-10-17"
          Statement:
          # Not limited by prefix: S3 needs this grant to call a missing object missing, not forbidden.
          - Sid: ListArchive
            Effect: Allow
            Action: s3:ListBucket
            Resource: !If [HasExistingBucket, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}", !GetAtt ArchiveBucket.Arn]
          - Sid: RewriteArchive
            Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
            Resource: !If
            - HasExistingBucket
            - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}data/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}state/*
            - - !Sub ${ArchiveBucket.Arn}/data/*
              - !Sub ${ArchiveBucket.Arn}/state/*
          # A merge adds to archive.json any column of its inputs that is not there yet.
          - Sid: KeepManifestLedgerAndTombstones
            Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject"]
            Resource: !If
            - HasExistingBucket
            - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}archive.json
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}tombstones/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}ledger/*
            - - !Sub ${ArchiveBucket.Arn}/archive.json
              - !Sub ${ArchiveBucket.Arn}/tombstones/*
              - !Sub ${ArchiveBucket.Arn}/ledger/*
          - Sid: ReadErasuresAndQuarantine
            Effect: Allow
            Action: s3:GetObject
            Resource: !If
            - HasExistingBucket
            - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}erasures/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}holds/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}quarantine/*
            - - !Sub ${ArchiveBucket.Arn}/erasures/*
              - !Sub ${ArchiveBucket.Arn}/holds/*
              - !Sub ${ArchiveBucket.Arn}/quarantine/*
          - Sid: ListArchiveVersions
            Effect: Allow
            Action: s3:ListBucketVersions
            Resource: !If [HasExistingBucket, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}", !GetAtt ArchiveBucket.Arn]
            Condition: {StringLike: {"s3:prefix": !Sub "${ArchivePrefix}*"}}
          - Sid: SweepArchiveVersions
            Effect: Allow
            Action: ["s3:GetObjectVersion", "s3:DeleteObjectVersion"]
            Resource: !If
            - HasExistingBucket
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}data/*
            - !Sub ${ArchiveBucket.Arn}/data/*
          - Sid: PurgeKeyIndex
            Effect: Allow
            Action: s3:DeleteObjectVersion
            Resource: !If
            - HasExistingBucket
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}state/keys/*
            - !Sub ${ArchiveBucket.Arn}/state/keys/*
          - Sid: ReadDeletedQuarantine
            Effect: Allow
            Action: s3:GetObjectVersion
            Resource: !If
            - HasExistingBucket
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}quarantine/*
            - !Sub ${ArchiveBucket.Arn}/quarantine/*
          - Sid: KeepRestOfErasedVersions
            Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:GetObjectVersion", "s3:DeleteObjectVersion"]
            Resource: !If
            - HasExistingBucket
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}undo/*
            - !Sub ${ArchiveBucket.Arn}/undo/*
          # Also with Iceberg=off: to see that there is no table, or to remove it.
          - Sid: KeepIcebergMetadata
            Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
            Resource: !If
            - HasExistingBucket
            - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}iceberg/current.json
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}iceberg/metadata/*
            - - !Sub ${ArchiveBucket.Arn}/iceberg/current.json
              - !Sub ${ArchiveBucket.Arn}/iceberg/metadata/*
          - Sid: KeepIcebergEntry
            Effect: Allow
            Action: ["glue:GetTable", "glue:CreateTable", "glue:UpdateTable", "glue:DeleteTable"]
            Resource:
            - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${Name}
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_iceberg
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          # The entry is created only while this table shows the archive.
          - Sid: ReadRawTable
            Effect: Allow
            Action: glue:GetTable
            Resource:
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_raw
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          - !If
            - HasCatalogKmsKey
            - Sid: UseCatalogKey
              Effect: Allow
              Action: ["kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey"]
              Resource: !Ref CatalogKmsKeyArn
            - !Ref AWS::NoValue
          - Sid: WriteLogs
            Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !GetAtt WorkerLogGroup.Arn
          - !If
            - HasKmsKey
            - Sid: UseBucketKey
              Effect: Allow
              Action: ["kms:Decrypt", "kms:GenerateDataKey"]
              Resource: !Ref KmsKeyArn
              Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
            - !Ref AWS::NoValue

  WorkerLogGroup:
    Condition: HasWorkers
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  # ---- Reader=on: the function that answers an application's GetItem and Query, as ttlarchive serve does

  ReaderFunction:
    Type: AWS::Serverless::Function
    Condition: HasReader
    # It reads its settings from archive.json, which the catalog writes.
    DependsOn: Catalog
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Answers DynamoDB's GetItem, BatchGetItem, Query and DescribeTable from the archive.
      CodeUri: .
      # Someone waits for each answer, and Lambda gives CPU by memory.
      MemorySize: 1024
      Timeout: 30
      Role: !GetAtt ReaderRole.Arn
      LoggingConfig:
        LogGroup: !Ref ReaderLogGroup
      Environment:
        Variables:
          ARCHIVE_URL: !If [HasExistingBucket, !Sub "s3://${ExistingBucket}/${ArchivePrefix}", !Sub "s3://${ArchiveBucket}"]
          # By its ARN, since it may be another account's.
          LIVE_TABLE: !If
          - ReaderAsksTable
          - !If
            - MakesTable
            - !GetAtt SessionsTable.Arn
            - !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${Account}:table/${Table}
              - Account: !Select [4, !Split [":", !Sub "${StreamArn}${KinesisStreamArn}"]]
                Table: !If [ReadsKinesis, !Ref SourceTable, !Select [1, !Split [/, !Ref StreamArn]]]
          - ""
          PARTIAL: !Ref ReaderPartial
          KEYS_ARE_NOT_REUSED: !Ref ReaderKeysAreNotReused
          LOCAL_ARCHIVE_URL: ""

  ReaderRole:
    Type: AWS::IAM::Role
    Condition: HasReader
    DependsOn: Catalog
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref "AWS::NoValue"]
      ManagedPolicyArns: !If [HasBucketAccount, [!Ref BucketOwnerPolicy], !Ref "AWS::NoValue"]
      Policies:
      - PolicyName: reader
        PolicyDocument:
          Version: "2012-10-17"
          Statement:
          # Not limited by prefix: S3 needs this grant to call a missing object missing, not forbidden.
          - Sid: ListArchive
            Effect: Allow
            Action: s3:ListBucket
            Resource: !If [HasExistingBucket, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}", !GetAtt ArchiveBucket.Arn]
          - Sid: ReadArchive
            Effect: Allow
            Action: s3:GetObject
            Resource: !If
            - HasExistingBucket
            - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}archive.json
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}data/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}ledger/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}state/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}erasures/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}tombstones/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}holds/*
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}quarantine/*
            - - !Sub ${ArchiveBucket.Arn}/archive.json
              - !Sub ${ArchiveBucket.Arn}/data/*
              - !Sub ${ArchiveBucket.Arn}/ledger/*
              - !Sub ${ArchiveBucket.Arn}/state/*
              - !Sub ${ArchiveBucket.Arn}/erasures/*
              - !Sub ${ArchiveBucket.Arn}/tombstones/*
              - !Sub ${ArchiveBucket.Arn}/holds/*
              - !Sub ${ArchiveBucket.Arn}/quarantine/*
          - !If
            - ReaderAsksTable
            - Sid: ReadTable
              Effect: Allow
              Action: ["dynamodb:DescribeTable", "dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query"]
              Resource: !If
              - MakesTable
              - !GetAtt SessionsTable.Arn
              - !Sub
                - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${Account}:table/${Table}
                - Account: !Select [4, !Split [":", !Sub "${StreamArn}${KinesisStreamArn}"]]
                  Table: !If [ReadsKinesis, !Ref SourceTable, !Select [1, !Split [/, !Ref StreamArn]]]
            - !Ref AWS::NoValue
          - Sid: WriteLogs
            Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !GetAtt ReaderLogGroup.Arn
          - !If
            - HasKmsKey
            - Sid: UseBucketKey
              Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KmsKeyArn
              Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
            - !Ref AWS::NoValue
          - !If
            - ReaderAsksTable
            - !If
              - HasTableKmsKey
              - Sid: DecryptStream
                Effect: Allow
                Action: kms:Decrypt
                Resource: !Ref TableKmsKeyArn
                Condition: {StringLike: {"kms:ViaService": dynamodb.*.amazonaws.com}}
              - !Ref AWS::NoValue
            - !Ref AWS::NoValue

  ReaderLogGroup:
    Condition: HasReader
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  ReaderPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasReader
    Properties:
      Description: Invoke the reader function, and so read any item of this stack's archive by its key.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Sid: InvokeReader
          Effect: Allow
          Action: lambda:InvokeFunction
          Resource: !GetAtt ReaderFunction.Arn

  # ---- The catalog: what Glue knows of the archive

  Database:
    Type: AWS::Glue::Database
    Condition: MakesDatabase
    Properties:
      CatalogId: !Ref AWS::AccountId
      DatabaseInput:
        # Athena cannot use the name that CloudFormation would pick, and a stack's name may hold capitals and
        # hyphens. The start of the stack's id holds neither.
        Name: !Sub
        - ttl_archive_${Id}
        - Id: !Select [0, !Split ["-", !Select [2, !Split [/, !Ref "AWS::StackId"]]]]
        Description: !Sub Expired DynamoDB items, archived by the stack ${AWS::StackName}.

  # Owns archive.json, the view deletions and the two tables under it: a template cannot loop over Columns.
  Catalog:
    Type: Custom::Catalog
    Properties:
      ServiceToken: !GetAtt CatalogFunction.Arn
      ServiceTimeout: 300
      # New code alone does not update a custom resource. Raise this when the table or the view changes.
      SchemaVersion: 3
      ReadsFormat: 3
      ArchiveUrl: !If [HasExistingBucket, !Sub "s3://${ExistingBucket}/${ArchivePrefix}", !Sub "s3://${ArchiveBucket}"]
      # The rollback of a first deploy deletes the stack's own bucket, which must be empty by then.
      OwnBucket: !If [MakesBucket, "true", "false"]
      Database: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
      TableName: !If
      - MakesTable
      - !Ref SessionsTable
      - !If [ReadsKinesis, !Ref SourceTable, !Select [1, !Split [/, !Ref StreamArn]]]
      PartitionKey: !If [HasPartitionKey, !Ref PartitionKey, SessionID]
      SortKey: !Ref SortKey
      TtlAttribute: !If [HasTtlAttribute, !Ref TtlAttribute, ExpiresAt]
      Deletes: !If [TtlDeletesOnly, ttl, !Ref Deletes]
      Columns: !Ref Columns
      ExcludeAttributes: !Ref ExcludeAttributes
      Only: !Ref Only
      Skip: !Ref Skip
      RetentionDays: !Ref RetentionDays
      RetentionRules: !If [HasRetentionRules, !Ref RetentionRules, !Ref "AWS::NoValue"]
      Iceberg: !If [HasIceberg, !Ref Iceberg, !Ref "AWS::NoValue"]
      SharedDatabase: !If [MakesDatabase, !Ref "AWS::NoValue", "true"]
      TablePrefix: !If [HasTablePrefix, !Ref TablePrefix, !Ref "AWS::NoValue"]
      BucketAccount: !If [HasBucketAccount, !Ref ExistingBucketAccount, !Ref "AWS::NoValue"]
      # A change of these two makes a new mapping or new alarms, which count the catalog's run as a sign of life.
      StreamArn: !If [MakesTable, !GetAtt SessionsTable.StreamArn, !Sub "${StreamArn}${KinesisStreamArn}"]
      Monitoring: !Ref Monitoring
      # A new key runs the catalog, which fails the deploy if the stack can no longer read its archive.
      BucketKey: !If [HasKmsKey, !Ref KmsKeyArn, !Ref "AWS::NoValue"]
      # What adds statements to the policies, whose sizes the catalog checks.
      Options: !Join
      - " "
      - - !If [HasWorkers, MaxWorkers, ""]
        - !If [HasKmsKey, KmsKeyArn, ""]
        - !If [HasTableKmsKey, TableKmsKeyArn, ""]
        - !If [HasKinesisKmsKey, KinesisKmsKeyArn, ""]
        - !If [HasCatalogKmsKey, CatalogKmsKeyArn, ""]
      # These make the catalog wait. DependsOn cannot name a resource that a condition may leave out.
      DatabaseGrant: !If [UnderLakeFormation, !Ref CatalogDatabaseGrant, !Ref "AWS::NoValue"]
      LocationGrant: !If [LocationIsRegistered, !Ref CatalogLocationGrant, !Ref "AWS::NoValue"]
      IcebergGrant: !If [GrantsIceberg, !Ref CatalogIcebergGrant, !Ref "AWS::NoValue"]

  CatalogFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile
    Properties:
      Description: Checks the settings on each deploy, and describes the archive to Athena.
      CodeUri: .
      MemorySize: 256
      Timeout: 240
      Role: !GetAtt CatalogRole.Arn
      LoggingConfig:
        LogGroup: !Ref CatalogLogGroup

  CatalogRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref "AWS::NoValue"]
      ManagedPolicyArns: !If [HasBucketAccount, [!Ref BucketOwnerPolicy], !Ref "AWS::NoValue"]
      Policies:
      - PolicyName: catalog
        PolicyDocument:
          Version: "2012-10-17"
          Statement:
          # To see whether the stack that archive.json names still exists, and whether this one is rolling back.
          - Sid: DescribeStacks
            Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/*
          - Sid: KeepManifest
            Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject"]
            Resource: !If
            - HasExistingBucket
            - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}archive.json
              - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}ledger/root.json
            - - !Sub ${ArchiveBucket.Arn}/archive.json
              - !Sub ${ArchiveBucket.Arn}/ledger/root.json
          # These two are for the rollback of a first deploy.
          - !If
            - MakesBucket
            - Sid: ReadFirstRun
              Effect: Allow
              Action: s3:GetObjectVersion
              Resource:
              - !Sub ${ArchiveBucket.Arn}/archive.json
            - !Ref AWS::NoValue
          - !If
            - MakesBucket
            - Sid: RemoveFirstRun
              Effect: Allow
              Action: s3:DeleteObjectVersion
              Resource:
              - !Sub ${ArchiveBucket.Arn}/archive.json
              - !Sub ${ArchiveBucket.Arn}/ledger/root.json
              - !Sub ${ArchiveBucket.Arn}/state/*
              - !Sub ${ArchiveBucket.Arn}/iceberg/current.json
              - !Sub ${ArchiveBucket.Arn}/iceberg/metadata/*
            - !Ref AWS::NoValue
          - Sid: CompareWithTable
            Effect: Allow
            Action: ["dynamodb:DescribeTable", "dynamodb:DescribeTimeToLive"]
            Resource: !If
            - MakesTable
            - !GetAtt SessionsTable.Arn
            - !Sub
              - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${Account}:table/${Table}
              - Account: !Select [4, !Split [":", !Sub "${StreamArn}${KinesisStreamArn}"]]
                Table: !If [ReadsKinesis, !Ref SourceTable, !Select [1, !Split [/, !Ref StreamArn]]]
          - Sid: ReadFooters
            Effect: Allow
            Action: s3:GetObject
            Resource: !If
            - HasExistingBucket
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}data/*
            - !Sub ${ArchiveBucket.Arn}/data/*
          # Not limited by prefix: S3 needs this grant to call a missing archive.json missing, not forbidden.
          - Sid: ListArchive
            Effect: Allow
            Action: ["s3:ListBucket", "s3:ListBucketVersions"]
            Resource: !If [HasExistingBucket, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}", !GetAtt ArchiveBucket.Arn]
          - Sid: KeepTables
            Effect: Allow
            Action: ["glue:GetTable", "glue:CreateTable", "glue:UpdateTable", "glue:DeleteTable"]
            Resource:
            - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${Name}
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_raw
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_outlying
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          - Sid: DropIcebergEntry
            Effect: Allow
            Action: ["glue:GetTable", "glue:DeleteTable"]
            Resource:
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_iceberg
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          - !If
            - HasCatalogKmsKey
            - Sid: UseCatalogKey
              Effect: Allow
              Action: ["kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey"]
              Resource: !Ref CatalogKmsKeyArn
            - !Ref AWS::NoValue
          - Sid: WriteLogs
            Effect: Allow
            Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
            Resource: !GetAtt CatalogLogGroup.Arn
          - !If
            - HasKmsKey
            - Sid: UseBucketKey
              Effect: Allow
              Action: ["kms:Decrypt", "kms:GenerateDataKey"]
              Resource: !Ref KmsKeyArn
              Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
            - !Ref AWS::NoValue

  CatalogLogGroup:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  # ---- Lake Formation

  # Under Lake Formation, IAM alone lets no role touch a table. A role has every right on the tables that it creates.
  CatalogDatabaseGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: UnderLakeFormation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt CatalogRole.Arn}
      Resource:
        Database:
          CatalogId: !Ref AWS::AccountId
          Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
      Permissions: [CREATE_TABLE, DESCRIBE]
      PermissionsWithGrantOption: []

  CatalogLocationGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: LocationIsRegistered
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt CatalogRole.Arn}
      Resource:
        DataLocation:
          CatalogId: !Ref AWS::AccountId
          ResourceArn: !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}data
      Permissions: [DATA_LOCATION_ACCESS]
      PermissionsWithGrantOption: []

  # The maintainer moves the table's first day back when older rows arrive.
  MaintainerTableGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: UnderLakeFormation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt MaintainerRole.Arn}
      Resource:
        Table:
          CatalogId: !Ref AWS::AccountId
          DatabaseName: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          Name: !Sub ${TablePrefix}deletions_raw
      Permissions: [ALTER, DESCRIBE]
      PermissionsWithGrantOption: []
    DependsOn: Catalog

  # It also names the days past tomorrow.
  MaintainerOutlyingGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: UnderLakeFormation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt MaintainerRole.Arn}
      Resource:
        Table:
          CatalogId: !Ref AWS::AccountId
          DatabaseName: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          Name: !Sub ${TablePrefix}deletions_outlying
      Permissions: [ALTER, DESCRIBE]
      PermissionsWithGrantOption: []
    DependsOn: Catalog

  # ALTER alone is not enough for a table at a registered location.
  MaintainerLocationGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: LocationIsRegistered
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt MaintainerRole.Arn}
      Resource:
        DataLocation:
          CatalogId: !Ref AWS::AccountId
          ResourceArn: !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}data
      Permissions: [DATA_LOCATION_ACCESS]
      PermissionsWithGrantOption: []

  # The Iceberg table does not exist yet when these are made, and a grant cannot name a missing table. So they cover
  # the database's tables, and each role's IAM policy narrows that to the stack's own.
  CatalogIcebergGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: GrantsIceberg
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt CatalogRole.Arn}
      Resource:
        Table:
          CatalogId: !Ref AWS::AccountId
          DatabaseName: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          TableWildcard: {}
      Permissions: [DESCRIBE, DROP]
      PermissionsWithGrantOption: []

  MaintainerIcebergGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: GrantsIceberg
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt MaintainerRole.Arn}
      Resource:
        Table:
          CatalogId: !Ref AWS::AccountId
          DatabaseName: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          TableWildcard: {}
      Permissions: [ALTER, DESCRIBE, DROP]
      PermissionsWithGrantOption: []

  MaintainerIcebergDatabaseGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: GrantsIceberg
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt MaintainerRole.Arn}
      Resource:
        Database:
          CatalogId: !Ref AWS::AccountId
          Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
      Permissions: [CREATE_TABLE, DESCRIBE]
      PermissionsWithGrantOption: []

  MaintainerIcebergLocationGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: GrantsIcebergLocation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt MaintainerRole.Arn}
      Resource:
        DataLocation:
          CatalogId: !Ref AWS::AccountId
          ResourceArn: !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}iceberg
      Permissions: [DATA_LOCATION_ACCESS]
      PermissionsWithGrantOption: []

  WorkerIcebergGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: GrantsWorkerIceberg
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt WorkerRole.Arn}
      Resource:
        Table:
          CatalogId: !Ref AWS::AccountId
          DatabaseName: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          TableWildcard: {}
      Permissions: [ALTER, DESCRIBE, DROP]
      PermissionsWithGrantOption: []

  WorkerIcebergDatabaseGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: GrantsWorkerIceberg
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt WorkerRole.Arn}
      Resource:
        Database:
          CatalogId: !Ref AWS::AccountId
          Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
      Permissions: [CREATE_TABLE, DESCRIBE]
      PermissionsWithGrantOption: []

  WorkerIcebergLocationGrant:
    Type: AWS::LakeFormation::PrincipalPermissions
    Condition: GrantsWorkerIcebergLocation
    Properties:
      Principal: {DataLakePrincipalIdentifier: !GetAtt WorkerRole.Arn}
      Resource:
        DataLocation:
          CatalogId: !Ref AWS::AccountId
          ResourceArn: !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}iceberg
      Permissions: [DATA_LOCATION_ACCESS]
      PermissionsWithGrantOption: []

  # ---- Athena: a workgroup, and saved queries

  WorkGroup:
    Type: AWS::Athena::WorkGroup
    Condition: MakesWorkGroup
    Properties:
      Name: !Sub ${AWS::StackName}-archive
      Description: !Sub
      - Queries the view ${Name}.${TablePrefix}deletions.
      - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
      # A workgroup that has been used cannot be deleted without this.
      RecursiveDeleteOption: true
      WorkGroupConfiguration:
        EnforceWorkGroupConfiguration: true
        BytesScannedCutoffPerQuery: !Ref ScanLimitBytes
        EngineVersion: {SelectedEngineVersion: Athena engine version 3}
        # Athena stores the results, always encrypted, so no bucket fills up with copies of items.
        ManagedQueryResultsConfiguration: {Enabled: true}

  ItemHistoryQuery:
    Type: AWS::Athena::NamedQuery
    Properties:
      Name: !If [HasTablePrefix, !Sub "${TablePrefix}deletions: History of one item", History of one item]
      Database: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
      WorkGroup: !If [MakesWorkGroup, !Ref WorkGroup, !Ref ExistingWorkGroup]
      Description: The deletions of one key in the last 30 days. Put your own key in place of sess-1001.
      QueryString: !Sub |
        SELECT deleted_at, expires_at, reason, sk, item
        FROM ${TablePrefix}deletions
        WHERE dt >= CAST(current_date - INTERVAL '30' DAY AS varchar) -- raise this to look further back
          AND pk = 'sess-1001'
        ORDER BY coalesce(deleted_at, expires_at) -- an imported row may have no deleted_at

  ExpiriesByDayQuery:
    Type: AWS::Athena::NamedQuery
    Properties:
      Name: !If [HasTablePrefix, !Sub "${TablePrefix}deletions: Expiries by day", Expiries by day]
      Database: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
      WorkGroup: !If [MakesWorkGroup, !Ref WorkGroup, !Ref ExistingWorkGroup]
      Description: How many items TTL deleted on each of the last 30 UTC days.
      QueryString: !Sub |
        SELECT dt, count(*) AS expiries
        FROM ${TablePrefix}deletions
        WHERE dt >= CAST(current_date - INTERVAL '30' DAY AS varchar) -- raise this to look further back
          AND reason IN ('ttl', 'ttl_inferred')
        GROUP BY dt
        ORDER BY dt

  ExpiryLagQuery:
    Type: AWS::Athena::NamedQuery
    Properties:
      Name: !If [HasTablePrefix, !Sub "${TablePrefix}deletions: Lag from expiry to deletion", Lag from expiry to deletion]
      Database: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
      WorkGroup: !If [MakesWorkGroup, !Ref WorkGroup, !Ref ExistingWorkGroup]
      Description: How long expired items stayed in the table, for each of the last 30 days.
      QueryString: !Sub |
        SELECT dt,
          approx_percentile(date_diff('second', expires_at, deleted_at), 0.5) AS median_seconds,
          max(date_diff('second', expires_at, deleted_at)) AS longest_seconds
        FROM ${TablePrefix}deletions
        WHERE dt >= CAST(current_date - INTERVAL '30' DAY AS varchar) -- raise this to look further back
          AND reason IN ('ttl', 'ttl_inferred') AND expires_at IS NOT NULL
        GROUP BY dt
        ORDER BY dt

  NestedAttributeQuery:
    Type: AWS::Athena::NamedQuery
    Properties:
      Name: !If [HasTablePrefix, !Sub "${TablePrefix}deletions: Read a nested attribute", Read a nested attribute]
      Database: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
      WorkGroup: !If [MakesWorkGroup, !Ref WorkGroup, !Ref ExistingWorkGroup]
      Description: >-
        Counts the items of the last 7 days by an attribute that has no column. Put your own path in place of
        shipping.country.
      QueryString: !Sub |
        SELECT json_extract_scalar(item, '$.shipping.country') AS country, count(*) AS items
        FROM ${TablePrefix}deletions
        WHERE dt >= CAST(current_date - INTERVAL '7' DAY AS varchar) -- raise this to look further back
        GROUP BY 1
        ORDER BY items DESC, country

  # ---- Policies to attach to people

  QueryPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Query the archive of expired items in Athena, and nothing else.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Sid: RunQueries
          Effect: Allow
          Action:
          - athena:GetWorkGroup
          - athena:StartQueryExecution
          - athena:StopQueryExecution
          - athena:ListQueryExecutions
          - athena:GetQueryExecution
          - athena:BatchGetQueryExecution
          - athena:GetQueryRuntimeStatistics
          - athena:GetQueryResults
          - athena:GetQueryResultsStream
          - athena:ListNamedQueries
          - athena:GetNamedQuery
          - athena:BatchGetNamedQuery
          Resource: !Sub
          - arn:${AWS::Partition}:athena:${AWS::Region}:${AWS::AccountId}:workgroup/${Name}
          - Name: !If [MakesWorkGroup, !Ref WorkGroup, !Ref ExistingWorkGroup]
        # The console's menus need these, which cannot be limited to a resource.
        - Sid: FindWorkGroup
          Effect: Allow
          Action: ["athena:ListWorkGroups", "athena:ListDataCatalogs"]
          Resource: "*"
        - Sid: BrowseTables
          Effect: Allow
          Action: ["athena:GetDataCatalog", "athena:ListDatabases", "athena:ListTableMetadata", "athena:GetTableMetadata"]
          Resource: !Sub arn:${AWS::Partition}:athena:${AWS::Region}:${AWS::AccountId}:datacatalog/AwsDataCatalog
        - Sid: ReadTables
          Effect: Allow
          Action: ["glue:GetDatabase", "glue:GetDatabases", "glue:GetTable", "glue:GetTables", "glue:GetPartitions"]
          Resource:
          - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
          - !Sub
            - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${Name}
            - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          - !Sub
            - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_raw
            - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          - !Sub
            - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_outlying
            - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          - !Sub
            - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions
            - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          - !If
            - HasIceberg
            - !Sub
              - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_iceberg
              - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
            - !Ref AWS::NoValue
        - !If
          - HasCatalogKmsKey
          - Sid: UseCatalogKey
            Effect: Allow
            Action: ["kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey"]
            Resource: !Ref CatalogKmsKeyArn
          - !Ref AWS::NoValue
        - Sid: ReadRows
          Effect: Allow
          Action: s3:GetObject
          Resource: !If
          - HasExistingBucket
          - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}data/*
          - !Sub ${ArchiveBucket.Arn}/data/*
        - !If
          - HasIceberg
          - Sid: ReadIcebergMetadata
            Effect: Allow
            Action: s3:GetObject
            Resource: !If
            - HasExistingBucket
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}iceberg/metadata/*
            - !Sub ${ArchiveBucket.Arn}/iceberg/metadata/*
          - !Ref AWS::NoValue
        - Sid: ListRows
          Effect: Allow
          Action: s3:ListBucket
          Resource: !If [HasExistingBucket, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}", !GetAtt ArchiveBucket.Arn]
          Condition: {StringLike: {"s3:prefix": !Sub "${ArchivePrefix}data/*"}}
        - Sid: LocateBucket
          Effect: Allow
          Action: s3:GetBucketLocation
          Resource: !If [HasExistingBucket, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}", !GetAtt ArchiveBucket.Arn]
        - !If
          - HasKmsKey
          - Sid: UseBucketKey
            Effect: Allow
            Action: kms:Decrypt
            Resource: !Ref KmsKeyArn
            Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
          - !Ref AWS::NoValue

  # What the maintainer may do, and also store erasures, check the stack and put items back.
  # IAM allows a managed policy 6,144 characters, so this one has no Sids, and names each folder once.
  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Run every verb of ttlarchive on this stack. Can read, restore and erase any archived item.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Effect: Allow
          Action: cloudformation:ListStackResources
          Resource: !Ref AWS::StackId
        - Effect: Allow
          Action: s3:ListBucket
          Resource:
          - !If [HasExistingBucket, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}", !GetAtt ArchiveBucket.Arn]
          - !GetAtt FailureBucket.Arn
        - Effect: Allow
          Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:GetObjectVersion", "s3:DeleteObjectVersion"]
          Resource: !If
          - HasExistingBucket
          - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}data/*
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}quarantine/*
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}undo/*
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}state/*
            - !Sub ${FailureBucket.Arn}/*
          - - !Sub ${ArchiveBucket.Arn}/data/*
            - !Sub ${ArchiveBucket.Arn}/quarantine/*
            - !Sub ${ArchiveBucket.Arn}/undo/*
            - !Sub ${ArchiveBucket.Arn}/state/*
            - !Sub ${FailureBucket.Arn}/*
        - Effect: Allow
          Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"]
          Resource: !If
          - HasExistingBucket
          - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}iceberg/current.json
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}iceberg/metadata/*
          - - !Sub ${ArchiveBucket.Arn}/iceberg/current.json
            - !Sub ${ArchiveBucket.Arn}/iceberg/metadata/*
        # No delete: without its marker, an erased row could come back. A repair reads earlier versions.
        - Effect: Allow
          Action: ["s3:GetObject", "s3:PutObject", "s3:GetObjectVersion"]
          Resource: !If
          - HasExistingBucket
          - - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}archive.json
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}erasures/*
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}holds/*
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}tombstones/*
            - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}ledger/*
          - - !Sub ${ArchiveBucket.Arn}/archive.json
            - !Sub ${ArchiveBucket.Arn}/erasures/*
            - !Sub ${ArchiveBucket.Arn}/holds/*
            - !Sub ${ArchiveBucket.Arn}/tombstones/*
            - !Sub ${ArchiveBucket.Arn}/ledger/*
        - Effect: Allow
          Action: s3:ListBucketVersions
          Resource: !If [HasExistingBucket, !Sub "arn:${AWS::Partition}:s3:::${ExistingBucket}", !GetAtt ArchiveBucket.Arn]
          Condition: {StringLike: {"s3:prefix": !Sub "${ArchivePrefix}*"}}
        - Effect: Allow
          Action: s3:ListBucketVersions
          Resource: !GetAtt FailureBucket.Arn
        - !If
          - ReadsKinesis
          - Effect: Allow
            Action: ["kinesis:DescribeStreamSummary", "kinesis:GetShardIterator", "kinesis:GetRecords"]
            Resource: !Ref KinesisStreamArn
          - Effect: Allow
            Action: ["dynamodb:GetShardIterator", "dynamodb:GetRecords"]
            Resource: !If
            - MakesTable
            - !Sub ${SessionsTable.Arn}/stream/*
            - !Join [/, [!Select [0, !Split [/, !Ref StreamArn]], !Select [1, !Split [/, !Ref StreamArn]], stream/*]]
        - !If
          - HasKinesisKmsKey
          - Effect: Allow
            Action: kms:Decrypt
            Resource: !Ref KinesisKmsKeyArn
          - !Ref AWS::NoValue
        - Effect: Allow
          Action:
          - dynamodb:DescribeTable
          - dynamodb:DescribeKinesisStreamingDestination
          - dynamodb:Scan
          - dynamodb:Query
          - dynamodb:GetItem
          - dynamodb:BatchGetItem
          - dynamodb:PutItem
          - dynamodb:UpdateItem
          Resource: !If
          - MakesTable
          - !GetAtt SessionsTable.Arn
          - !Sub
            - arn:${AWS::Partition}:dynamodb:${AWS::Region}:${Account}:table/${Table}
            - Account: !Select [4, !Split [":", !Sub "${StreamArn}${KinesisStreamArn}"]]
              Table: !If [ReadsKinesis, !Ref SourceTable, !Select [1, !Split [/, !Ref StreamArn]]]
        - Effect: Allow
          Action: ["glue:GetTable", "glue:CreateTable", "glue:UpdateTable", "glue:DeleteTable"]
          Resource:
          - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
          - !Sub
            - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${Name}
            - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          - !Sub
            - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_iceberg
            - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
        # To project the stored days. The statement above has the catalog and the database.
        - Effect: Allow
          Action: ["glue:GetTable", "glue:UpdateTable"]
          Resource:
          - !Sub
            - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_raw
            - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
          - !Sub
            - arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Name}/${TablePrefix}deletions_outlying
            - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
        - !If
          - HasCatalogKmsKey
          - Effect: Allow
            Action: ["kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey"]
            Resource: !Ref CatalogKmsKeyArn
          - !Ref AWS::NoValue
        - !If
          - HasWorkers
          - Effect: Allow
            Action: ["states:StartExecution", "states:ListExecutions"]
            Resource: !Ref JobStateMachine
          - !Ref AWS::NoValue
        - !If
          - HasWorkers
          - Effect: Allow
            Action: ["states:DescribeExecution", "states:StopExecution"]
            Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${JobStateMachine.Name}:*
          - !Ref AWS::NoValue
        - Effect: Allow
          Action: lambda:GetEventSourceMapping
          Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:event-source-mapping:${ArchiverMapping}
        - Effect: Allow
          Action:
          # These cannot be limited to a resource, or not to alarms whose names CloudFormation makes up.
          - lambda:ListEventSourceMappings
          - cloudwatch:GetMetricStatistics
          - cloudwatch:GetMetricData
          - cloudwatch:DescribeAlarms
          # An alarm may have been given any topic. This counts its subscribers, and names none.
          - sns:GetTopicAttributes
          # check --all looks at every stack and table.
          - cloudformation:ListStacks
          - cloudformation:DescribeStacks
          - dynamodb:ListTables
          - dynamodb:DescribeTimeToLive
          Resource: "*"
        - !If
          - HasKmsKey
          - Effect: Allow
            Action: ["kms:Decrypt", "kms:GenerateDataKey"]
            Resource: !Ref KmsKeyArn
            Condition: {StringEquals: {"kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com"}}
          - !Ref AWS::NoValue
        - !If
          - HasTableKmsKey
          - Effect: Allow
            Action: kms:Decrypt
            Resource: !Ref TableKmsKeyArn
            Condition: {StringLike: {"kms:ViaService": dynamodb.*.amazonaws.com}}
          - !Ref AWS::NoValue
        - !If
          - HasTableKmsKey
          - Effect: Allow
            Action: kms:DescribeKey
            Resource: !Ref TableKmsKeyArn
          # The table may have the key that AWS manages, which check must tell from one of yours.
          - Effect: Allow
            Action: kms:DescribeKey
            Resource: "*"
            Condition: {"ForAnyValue:StringEquals": {"kms:ResourceAliases": alias/aws/dynamodb}}

  # Nobody else can write to releases/, so whoever can erase cannot also end a hold.
  ReleasePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Release holds on the archive of expired items. Attach it beside the operators' policy.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Sid: ReleaseHolds
          Effect: Allow
          Action: s3:PutObject
          Resource: !If
          - HasExistingBucket
          - !Sub arn:${AWS::Partition}:s3:::${ExistingBucket}/${ArchivePrefix}releases/*
          - !Sub ${ArchiveBucket.Arn}/releases/*

  # ---- Monitoring=essential: the maintainer looks for every fault, and two alarms watch the maintainer

  # Apart from MaintainerRole, because it names the mapping, which waits for that role.
  WatchPolicy:
    Type: AWS::IAM::Policy
    Condition: EssentialMonitoring
    Properties:
      PolicyName: watch
      Roles: [!Ref MaintainerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Sid: WatchMapping
          Effect: Allow
          Action: lambda:GetEventSourceMapping
          Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:event-source-mapping:${ArchiverMapping}
        # CloudWatch has no resource for a metric.
        - Sid: WatchMetrics
          Effect: Allow
          Action: cloudwatch:GetMetricStatistics
          Resource: "*"
        - Sid: CountSkippedItems
          Effect: Allow
          Action: logs:FilterLogEvents
          Resource: !GetAtt ArchiverLogGroup.Arn

  # One error is enough: the maintainer itself waits to see whether a failure recurs.
  NeedsAttentionAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: EssentialMonitoring
    Properties:
      AlarmDescription: !Sub >-
        The maintainer found a fault, and items may be at risk. The last line that says "needs attention" in the log
        group ${MaintainerLogGroup} names the cause and what to read. See docs/runbook.md#needsattention
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref MaintainerFunction}]
      Statistic: Sum
      Period: 3600
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 1
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  # ---- Both modes

  # Not encrypted: CloudWatch cannot publish under the key that AWS manages, and an alarm holds nothing of an item.
  AlarmEmailTopic:
    Type: AWS::SNS::Topic
    Condition: HasAlarmEmail
    Properties:
      Subscription: [{Protocol: email, Endpoint: !Ref AlarmEmail}]

  AlarmEmailTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Condition: HasAlarmEmail
    Properties:
      Topics: [!Ref AlarmEmailTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Sid: PublishAlarms
          Effect: Allow
          Action: sns:Publish
          Resource: !Ref AlarmEmailTopic
          Principal: {Service: cloudwatch.amazonaws.com}
          Condition: {ArnLike: {"aws:SourceArn": !Sub "arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:*"}}

  # The deploy counts as a run, as in StreamUnreadAlarm. Waiting for the mapping gives its metric time to arrive.
  MaintainerSilentAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: [ArchiverMapping, MaintainerFunction]
    Metadata:
      cfn-lint: {config: {ignore_checks: [W3005]}} # Only Monitoring=essential refers to the maintainer.
    Properties:
      AlarmDescription: >-
        The maintainer has not reported for three hours, so nothing replays failures or watches the stream. Enable its
        schedule, and look for throttling or time-outs. See docs/runbook.md#maintainersilent
      Metrics:
      - {Id: result, Expression: "FILL(runs, 0) + FILL(deploys, 0)"}
      - Id: runs
        ReturnData: false
        MetricStat:
          Metric:
            !If
            - FullMonitoring
            - Namespace: TtlArchiver
              MetricName: MaintainerRuns
              Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
            - Namespace: AWS/Lambda
              MetricName: Invocations
              Dimensions: [{Name: FunctionName, Value: !Ref MaintainerFunction}]
          Stat: Sum
          Period: 3600
      - Id: deploys
        ReturnData: false
        MetricStat:
          Metric:
            Namespace: AWS/Lambda
            MetricName: Invocations
            Dimensions: [{Name: FunctionName, Value: !Ref CatalogFunction}]
          Stat: Sum
          Period: 3600
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      EvaluationPeriods: 3
      TreatMissingData: breaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  # ---- Monitoring=full: an alarm for each fault, and a dashboard

  # An hour behind, for an hour: a new stack has time to work through the backlog of an existing stream.
  FallingBehindAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        The archiver is over an hour behind a stream that may keep records for only 24. Run ttlarchive check --stack
        ${AWS::StackName}, and look for errors or throttling. See docs/runbook.md#fallingbehind
      Namespace: AWS/Lambda
      MetricName: IteratorAge
      Dimensions: [{Name: FunctionName, Value: !Ref ArchiverFunction}]
      Statistic: Maximum
      Period: 900
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3600000
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  ArchiverFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        The archiver keeps failing or being throttled. Lambda retries, so nothing is lost yet. Fix the error that the
        log group ${ArchiverLogGroup} shows, or free some concurrency. See docs/runbook.md#archiverfailing
      Metrics:
      - {Id: result, Expression: "FILL(errors, 0) + FILL(throttles, 0)"}
      - Id: errors
        ReturnData: false
        MetricStat:
          Metric:
            Namespace: AWS/Lambda
            MetricName: Errors
            Dimensions: [{Name: FunctionName, Value: !Ref ArchiverFunction}]
          Stat: Sum
          Period: 300
      - Id: throttles
        ReturnData: false
        MetricStat:
          Metric:
            Namespace: AWS/Lambda
            MetricName: Throttles
            Dimensions: [{Name: FunctionName, Value: !Ref ArchiverFunction}]
          Stat: Sum
          Period: 300
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 3
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  # An empty poll reports a 0, so a quiet table has samples. A new stack has no past, so the deploy, which invokes the
  # catalog function, counts as its first sign of life.
  StreamUnreadAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        Lambda has not polled the stream for three hours, and records may be gone after 24. Run ttlarchive check --stack
        ${AWS::StackName}, then enable the mapping or restore its access. See docs/runbook.md#streamunread
      Metrics:
      - {Id: result, Expression: "FILL(polls, 0) + FILL(deploys, 0)"}
      - Id: polls
        ReturnData: false
        MetricStat:
          Metric:
            Namespace: AWS/Lambda
            MetricName: PolledEventCount
            Dimensions: [{Name: EventSourceMappingUUID, Value: !Ref ArchiverMapping}]
          Stat: SampleCount
          Period: 3600
      - Id: deploys
        ReturnData: false
        MetricStat:
          Metric:
            Namespace: AWS/Lambda
            MetricName: Invocations
            Dimensions: [{Name: FunctionName, Value: !Ref CatalogFunction}]
          Stat: Sum
          Period: 3600
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      EvaluationPeriods: 3
      TreatMissingData: breaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  RecordsDroppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: >-
        Lambda discarded records that reached neither the archive nor the failure bucket. The stream may hold them for
        only 12 more hours. Read it again now, with a second stack. See docs/runbook.md#recordsdropped
      Namespace: AWS/Lambda
      MetricName: DroppedEventCount
      Dimensions: [{Name: EventSourceMappingUUID, Value: !Ref ArchiverMapping}]
      Statistic: Sum
      Period: 300
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 1
      EvaluationPeriods: 12
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  FailureWriteFailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        Lambda could not put a batch in the bucket ${FailureBucket}. Restore the access of the archiver's role to that
        bucket and its key, then read the stream again with a second stack. See docs/runbook.md#failurewritefailed
      Namespace: AWS/Lambda
      MetricName: DestinationDeliveryFailures
      Dimensions: [{Name: FunctionName, Value: !Ref ArchiverFunction}]
      Statistic: Sum
      Period: 300
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 1
      EvaluationPeriods: 12
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  QuarantineAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        Some records could not become rows, and are kept under quarantine/. Read quarantine_causes in the archiver's
        log, correct the settings, and run ttlarchive replay --stack ${AWS::StackName}. See docs/runbook.md#quarantine
      Metrics:
      - {Id: result, Expression: "FILL(arrived, 0) + FILL(waiting, 0)"}
      - Id: arrived
        ReturnData: false
        MetricStat:
          Metric:
            Namespace: TtlArchiver
            MetricName: Quarantined
            Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
          Stat: Sum
          Period: 3600
      - Id: waiting
        ReturnData: false
        MetricStat:
          Metric:
            Namespace: TtlArchiver
            MetricName: QuarantineObjects
            Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
          Stat: Maximum
          Period: 3600
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 1
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  ReplayStuckAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        The maintainer could not replay an object, and has kept it. Run ttlarchive replay --stack ${AWS::StackName} now
        to see why: its records may be only in the stream. See docs/runbook.md#replaystuck
      Namespace: TtlArchiver
      MetricName: StuckObjects
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      Period: 3600
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 1
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  SkippingEverythingAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: >-
        In 12 hours, Only or Skip left out every item and none was archived. Unless you meant that, correct those
        parameters and deploy. The stream may keep skipped items for only 24 hours. See
        docs/runbook.md#skippingeverything
      Metrics:
      - {Id: result, Expression: "IF(FILL(archived, 0) == 0, FILL(skipped, 0), 0)"}
      - Id: archived
        ReturnData: false
        MetricStat:
          Metric:
            Namespace: TtlArchiver
            MetricName: Archived
            Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
          Stat: Sum
          Period: 43200
      - Id: skipped
        ReturnData: false
        MetricStat:
          Metric:
            Namespace: TtlArchiver
            MetricName: SkippedFiltered
            Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
          Stat: Sum
          Period: 43200
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 10
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  MaintainerFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        Two of the maintainer's last three runs failed. Fix the error that the log group ${MaintainerLogGroup} shows,
        and run ttlarchive replay --stack ${AWS::StackName}. See docs/runbook.md#maintainerfailing
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref MaintainerFunction}]
      Statistic: Sum
      Period: 3600
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 2
      EvaluationPeriods: 3
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  StreamBrokenAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        The table's stream or Kinesis destination was switched off or replaced, so expired items are not being archived.
        ttlarchive check --stack ${AWS::StackName} gives the fix. See docs/runbook.md#streambroken
      Namespace: TtlArchiver
      MetricName: StreamBroken
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      Period: 3600
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 1
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  GlobalTableAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: >-
        The table is a global table, and Deletes=ttl misses the items that expire in its other Regions. Deploy with
        Deletes=inferred. See docs/runbook.md#globaltable
      Namespace: TtlArchiver
      MetricName: GlobalTable
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      Period: 3600
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 1
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  # A backlog that grows does not clear either. One run in the seven may be missed.
  BacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        Six of the maintainer's last seven runs left files unmerged, so queries are slower and erasures may be
        unfinished. Run ttlarchive compact --stack ${AWS::StackName}. See docs/runbook.md#backlog
      Namespace: TtlArchiver
      MetricName: Backlog
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      Period: 3600
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 6
      EvaluationPeriods: 7
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  DamagedFilesAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        The maintainer met a file that it could not read or remove, and left it in place. Queries may fail or miss its
        rows. Run ttlarchive verify --stack ${AWS::StackName}. See docs/runbook.md#damagedfiles
      Namespace: TtlArchiver
      MetricName: DamagedFiles
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      Period: 3600
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 1
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  # Retention deletes one day a day, or two after a pause. The alarm stays up for a day, since no later run repeats it.
  ManyDaysDeletedAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        Retention deleted more than two days of rows in one run. Unless you meant RetentionDays to be ${RetentionDays},
        and RetentionRules to be as they are, correct them, deploy, and bring the rows back while the bucket still
        keeps their versions. See
        docs/runbook.md#manydaysdeleted
      Namespace: TtlArchiver
      MetricName: ExpiredDays
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      Period: 3600
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      DatapointsToAlarm: 1
      EvaluationPeriods: 24
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  MissingFilesAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        A file that the ledger lists is missing or changed. Run ttlarchive verify --stack ${AWS::StackName} --repair
        while the bucket still keeps its version. See docs/runbook.md#missingfiles
      Namespace: TtlArchiver
      MetricName: MissingFiles
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      Period: 3600
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 1
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  AuditShortAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: FullMonitoring
    Properties:
      AlarmDescription: !Sub >-
        DynamoDB counted more TTL deletions on a day than the archive accounts for. Run ttlarchive audit --stack
        ${AWS::StackName}. See docs/runbook.md#auditshort
      Namespace: TtlArchiver
      MetricName: AuditShortfall
      Dimensions: [{Name: Stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      Period: 3600
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      DatapointsToAlarm: 1
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      AlarmActions:
      - !If [HasAlarmEmail, !Ref AlarmEmailTopic, !Ref "AWS::NoValue"]
      - !If [HasAlarmTopic, !Ref AlarmTopicArn, !Ref "AWS::NoValue"]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: FullMonitoring
    Properties:
      # In a list of metrics, "." repeats that field of the one before.
      DashboardBody: !Sub |
        {"start": "-P1D", "widgets": [
          {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${FallingBehindAlarm.Arn}", "${ArchiverFailingAlarm.Arn}", "${StreamUnreadAlarm.Arn}",
            "${RecordsDroppedAlarm.Arn}", "${FailureWriteFailedAlarm.Arn}", "${QuarantineAlarm.Arn}",
            "${ReplayStuckAlarm.Arn}", "${SkippingEverythingAlarm.Arn}", "${MaintainerFailingAlarm.Arn}",
            "${MaintainerSilentAlarm.Arn}", "${StreamBrokenAlarm.Arn}", "${BacklogAlarm.Arn}",
            "${DamagedFilesAlarm.Arn}", "${ManyDaysDeletedAlarm.Arn}", "${MissingFilesAlarm.Arn}",
            "${AuditShortAlarm.Arn}", "${GlobalTableAlarm.Arn}"]}},
          {"type": "metric", "width": 12, "properties": {
            "title": "Records", "region": "${AWS::Region}", "stat": "Sum", "period": 300,
            "metrics": [["TtlArchiver", "Archived", "Stack", "${AWS::StackName}"], [".", "Quarantined", ".", "."],
              [".", "CastErrors", ".", "."], [".", "MissingImages", ".", "."]]}},
          {"type": "metric", "width": 12, "properties": {
            "title": "Skipped records", "region": "${AWS::Region}", "stat": "Sum", "period": 300,
            "metrics": [["TtlArchiver", "SkippedFiltered", "Stack", "${AWS::StackName}"],
              [".", "SkippedApplicationDelete", ".", "."], [".", "SkippedErased", ".", "."],
              [".", "SkippedInsert", ".", "."], [".", "SkippedModify", ".", "."]]}},
          {"type": "metric", "width": 12, "properties": {
            "title": "Bytes written", "region": "${AWS::Region}", "stat": "Sum", "period": 300,
            "metrics": [["TtlArchiver", "Bytes", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "properties": {
            "title": "Age of the records being read (ms)", "region": "${AWS::Region}", "stat": "Maximum", "period": 300,
            "metrics": [["AWS/Lambda", "IteratorAge", "FunctionName", "${ArchiverFunction}"]]}},
          {"type": "metric", "width": 12, "properties": {
            "title": "Longest lag from expiry to deletion (s)", "region": "${AWS::Region}", "stat": "Maximum", "period": 3600,
            "metrics": [["TtlArchiver", "ExpiryLag", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 12, "properties": {
            "title": "Archiver", "region": "${AWS::Region}", "stat": "Sum", "period": 300,
            "metrics": [["AWS/Lambda", "Invocations", "FunctionName", "${ArchiverFunction}"],
              [".", "Errors", ".", "."], [".", "Throttles", ".", "."], [".", "DestinationDeliveryFailures", ".", "."]]}},
          {"type": "metric", "width": 12, "properties": {
            "title": "Stream", "region": "${AWS::Region}", "stat": "Sum", "period": 300,
            "metrics": [["AWS/Lambda", "PolledEventCount", "EventSourceMappingUUID", "${ArchiverMapping}"],
              [".", "FilteredOutEventCount", ".", "."], [".", "OnFailureDestinationDeliveredEventCount", ".", "."],
              [".", "DroppedEventCount", ".", "."]]}},
          {"type": "metric", "width": 12, "properties": {
            "title": "Maintainer", "region": "${AWS::Region}", "stat": "Maximum", "period": 3600,
            "metrics": [["TtlArchiver", "MaintainerRuns", "Stack", "${AWS::StackName}"],
              [".", "StuckObjects", ".", "."], [".", "QuarantineObjects", ".", "."], [".", "StreamBroken", ".", "."],
              [".", "Backlog", ".", "."], [".", "DamagedFiles", ".", "."], [".", "ExpiredDays", ".", "."],
              [".", "MissingFiles", ".", "."], [".", "AuditShortfall", ".", "."], [".", "GlobalTable", ".", "."],
              ["AWS/Lambda", "Errors", "FunctionName", "${MaintainerFunction}"]]}}
        ]}

# Every parameter has a default, and the defaults make a stack with a table of its own.
Parameters:
  StreamArn:
    Type: String
    Default: ""
    AllowedPattern: '^(|arn:aws[a-z-]*:dynamodb:[a-z0-9-]+:\d{12}:table/[\w.-]{3,255}/stream/[\dT:.-]+)$'
    ConstraintDescription: >-
      must be the LatestStreamArn that aws dynamodb describe-table prints, such as
      arn:aws:dynamodb:us-east-1:123456789012:table/Sessions/stream/2026-11-02T08:15:00.000
    Description: >-
      The stream of an existing table in this Region, with old images. Needs PartitionKey, TtlAttribute and Deletes.
      Empty makes a new table, unless KinesisStreamArn is set.
  PartitionKey:
    Type: String
    Default: ""
    MaxLength: 255
    Description: Name of the partition key. For a new table, whose keys are strings, empty means SessionID.
  SortKey:
    Type: String
    Default: ""
    MaxLength: 255
    Description: Name of the sort key, if the table has one.
  TtlAttribute:
    Type: String
    Default: ""
    MaxLength: 255
    Description: Name of the TTL attribute. For a new table, empty means ExpiresAt.
  Deletes:
    Type: String
    Default: ""
    AllowedValues: ["", ttl, inferred, all]
    Description: >-
      Which deletions to archive. ttl: those that TTL made. inferred: also those of expired items, for global tables.
      all: every one. For a new table, empty means ttl.
  # sam deploy --parameter-overrides cuts a value at a space, so "a, b" arrives as "a,". The pattern of each list
  # refuses that, and lets an escaped comma through.
  Columns:
    Type: String
    Default: ""
    AllowedPattern: '^(|.*[^,]|.*\\,)$'
    ConstraintDescription: must not end in a comma; write the list without spaces
    Description: >-
      Attributes to copy into typed columns, as path:type[:name], such as UserID:string,order.total:decimal(18,2).
  ExcludeAttributes:
    Type: String
    Default: ""
    AllowedPattern: '^(|.*[^,]|.*\\,)$'
    ConstraintDescription: must not end in a comma; write the list without spaces
    Description: Attributes to leave out of the archive, such as Token,profile.email.
  Only:
    Type: String
    Default: ""
    AllowedPattern: '^(|.*[^,]|.*\\,)$'
    ConstraintDescription: must not end in a comma; write the list without spaces
    Description: If set, archive only items that match one of these, such as Kind=order,SessionID=user#*.
  Skip:
    Type: String
    Default: ""
    AllowedPattern: '^(|.*[^,]|.*\\,)$'
    ConstraintDescription: must not end in a comma; write the list without spaces
    Description: Never archive items that match one of these. Wins over Only.
  RetentionDays:
    Type: String
    Default: "0"
    AllowedPattern: '^\d{1,6}$'
    ConstraintDescription: must be a whole number of days, such as 365, or 0 to keep rows for ever
    Description: Delete each day's rows once that day ended this many days ago. 0 keeps them for ever.
  RetentionRules:
    Type: String
    Default: ""
    AllowedPattern: '^(|.*[^,]|.*\\,)$'
    ConstraintDescription: must not end in a comma; write the list without spaces
    # So that the maintainer's variables fit into Lambda's 4 KB.
    MaxLength: 2000
    Description: Other days for some kinds of row, such as Type=session:14,SK=ORDER#*:2555.
  UndoDays:
    Type: String
    Default: "7"
    AllowedPattern: '^(0|[1-9]\d{0,3})$'
    ConstraintDescription: must be a whole number of days up to 9999 with no leading zero, such as 7, or 0 for no undo
    Description: >-
      For how many days a deleted file can be brought back. 0 turns versioning off. Has no effect on ExistingBucket.
  ExistingBucket:
    Type: String
    Default: ""
    AllowedPattern: '^(|[a-z0-9][a-z0-9.-]{1,61}[a-z0-9])$'
    ConstraintDescription: must be a bucket's name alone, such as my-data-lake; a folder goes in ArchivePrefix
    Description: A bucket in this Region to keep the archive in. Empty makes a new one.
  ArchivePrefix:
    Type: String
    Default: ""
    MaxLength: 255
    # No wildcards, which would widen the grants, and no folder that Athena takes for hidden.
    AllowedPattern: '^([A-Za-z0-9][\w.=-]*/)*$'
    ConstraintDescription: >-
      must end in a slash, such as archives/sessions/; each folder starts with a letter or digit, and may also hold _.=-
    Description: The archive's folder in ExistingBucket, such as archives/sessions/.
  KmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: '^(|arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[a-z0-9-]+)$'
    ConstraintDescription: must be the ARN of a key, ending in key/ and its id; IAM cannot grant access by an alias
    Description: Your KMS key for the stack's buckets. With ExistingBucket, that bucket's default key.
  TableKmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: '^(|arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[a-z0-9-]+)$'
    ConstraintDescription: must be the ARN of a key, ending in key/ and its id; IAM cannot grant access by an alias
    Description: Your KMS key that encrypts the table.
  AlarmEmail:
    Type: String
    Default: ""
    AllowedPattern: '^(|[^@\s,;<>]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+)$'
    ConstraintDescription: must be one email address, such as oncall@example.com; for more, use AlarmTopicArn
    Description: An address to mail alarms to. None arrives until you confirm the first mail from AWS.
  AlarmTopicArn:
    Type: String
    Default: ""
    AllowedPattern: '^(|arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:[\w-]{1,256})$'
    ConstraintDescription: must be the ARN of a standard SNS topic, such as arn:aws:sns:us-east-1:123456789012:alerts
    Description: Your SNS topic in this Region for alarms to notify.
  ScanLimitBytes:
    Type: Number
    Default: 100000000000
    MinValue: 10000000
    Description: Athena cancels a query that scans more. Has no effect on ExistingWorkGroup.
  Monitoring:
    Type: String
    Default: full
    AllowedValues: [full, essential]
    Description: >-
      full: an alarm for each fault, metrics and a dashboard. essential: two cheaper alarms that catch the same faults,
      some later.
  LogRetentionDays:
    Type: String
    Default: "30"
    AllowedValues: ["1", "3", "5", "7", "14", "30", "60", "90", "120", "150", "180", "365", "400", "545", "731", "1096",
      "1827", "2192", "2557", "2922", "3288", "3653"]
    Description: For how many days logs are kept. They hold no keys or values of items.
  MaxWorkers:
    Type: String
    Default: "5"
    # The number goes into the state machine's JSON as it is.
    AllowedPattern: '^(0|[1-9]\d{0,3})$'
    ConstraintDescription: must be a whole number up to 9999 with no leading zero, such as 5, or 0 for no workers
    Description: >-
      How many Lambda workers each big job runs at once. Keep it well under the account's concurrency, which the
      archiver shares. 0 leaves out the workers and their state machine.
  ExistingBucketAccount:
    Type: String
    Default: ""
    AllowedPattern: '^(|\d{12})$'
    ConstraintDescription: must be an account's id of 12 digits, without hyphens
    Description: The account that owns ExistingBucket, if that is another one.
  ExistingDatabase:
    Type: String
    Default: ""
    AllowedPattern: '^[a-z0-9_]{0,255}$'
    ConstraintDescription: must be the name of a Glue database, in lower-case letters, digits and underscores
    Description: A Glue database of this account for the tables and the view. Empty makes a new one.
  TablePrefix:
    Type: String
    Default: ""
    AllowedPattern: '^(|[a-z][a-z0-9_]{0,199})$'
    ConstraintDescription: must start with a letter, and hold only lower-case letters, digits and underscores
    Description: >-
      Goes before the names of the tables and the view: orders_ gives orders_deletions.
  ExistingWorkGroup:
    Type: String
    Default: ""
    AllowedPattern: '^[\w.-]{0,128}$'
    ConstraintDescription: must be the name of an Athena workgroup, such as analytics
    Description: An Athena workgroup with engine version 3. Empty makes a new one.
  KinesisStreamArn:
    Type: String
    Default: ""
    AllowedPattern: '^(|arn:aws[a-z-]*:kinesis:[a-z0-9-]+:\d{12}:stream/[\w.-]{1,128})$'
    ConstraintDescription: >-
      must be the ARN of a Kinesis data stream, such as arn:aws:kinesis:us-east-1:123456789012:stream/changes
    Description: >-
      A Kinesis data stream that the table writes to, to read in place of StreamArn. Needs SourceTable, PartitionKey,
      TtlAttribute and Deletes.
  SourceTable:
    Type: String
    Default: ""
    # The name goes into a filter pattern and into ARNs as it is.
    AllowedPattern: '^(|[\w.-]{3,255})$'
    ConstraintDescription: must be a table's name alone, such as Orders
    Description: With KinesisStreamArn, the table's exact name.
  KinesisKmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: '^(|arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[a-z0-9-]+)$'
    ConstraintDescription: must be the ARN of a key, ending in key/ and its id; IAM cannot grant access by an alias
    Description: Your KMS key that encrypts the Kinesis stream.
  CatalogKmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: '^(|arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[a-z0-9-]+)$'
    ConstraintDescription: must be the ARN of a key, ending in key/ and its id; IAM cannot grant access by an alias
    Description: Your KMS key that encrypts the Glue Data Catalog.
  PermissionsBoundaryArn:
    Type: String
    Default: ""
    AllowedPattern: '^(|arn:aws[a-z-]*:iam::(\d{12}|aws):policy/[\w+=,.@/-]+)$'
    ConstraintDescription: must be the ARN of an IAM policy, such as arn:aws:iam::123456789012:policy/boundary
    Description: The permissions boundary of every role of the stack.
  LakeFormation:
    Type: String
    Default: "off"
    AllowedValues: ["off", "on", registered]
    Description: >-
      on: Lake Formation governs the catalog. registered: ExistingBucket is registered with it too.
  Iceberg:
    Type: String
    Default: "off"
    AllowedValues: ["off", "on"]
    Description: >-
      on: keep the Iceberg table deletions_iceberg, for engines other than Athena.
  BatchSeconds:
    Type: String
    Default: "300"
    AllowedPattern: '^([1-9]\d?|[12]\d\d|300)$'
    ConstraintDescription: must be a whole number of seconds from 1 to 300, with no leading zero
    Description: >-
      How long Lambda gathers a batch, from 1 to 300. Meanwhile a deleted item is in neither the table nor the archive.
      Fewer seconds cost more.
  Reader:
    Type: String
    Default: "off"
    AllowedValues: ["off", "on"]
    Description: >-
      on: add a function that answers GetItem, BatchGetItem and Query from the archive.
  ReaderTable:
    Type: String
    Default: "off"
    AllowedValues: ["off", "on"]
    Description: >-
      on: the reader also reads the live table. Needs ReaderKeysAreNotReused, or else Deletes=all from the first row on,
      without Only, Skip or RetentionRules.
  ReaderKeysAreNotReused:
    Type: String
    Default: "off"
    AllowedValues: ["off", "on"]
    Description: >-
      on: you promise that no key is written again once it has expired.
  ReaderPartial:
    Type: String
    Default: "off"
    AllowedValues: ["off", "on"]
    Description: >-
      on: the reader returns items that lack excluded attributes. off: such a request fails.

# The console shows the parameters in these groups.
Metadata:
  AWS::CloudFormation::Interface:
    ParameterGroups:
    - Label: {default: The table}
      Parameters: [StreamArn, PartitionKey, SortKey, TtlAttribute, Deletes]
    - Label: {default: What to keep}
      Parameters: [Columns, ExcludeAttributes, Only, Skip, RetentionDays, RetentionRules, UndoDays]
    - Label: {default: Monitoring}
      Parameters: [Monitoring, AlarmEmail, AlarmTopicArn, LogRetentionDays]
    - Label: {default: Big jobs}
      Parameters: [MaxWorkers]
    - Label: {default: Reading the archive from an application}
      Parameters: [Reader, ReaderTable, ReaderKeysAreNotReused, ReaderPartial, BatchSeconds]
    - Label: {default: A bucket that you have}
      Parameters: [ExistingBucket, ArchivePrefix, ExistingBucketAccount]
    - Label: {default: Athena}
      Parameters: [ExistingDatabase, TablePrefix, ExistingWorkGroup, ScanLimitBytes]
    - Label: {default: Other engines}
      Parameters: [Iceberg]
    - Label: {default: Kinesis in place of the table's stream}
      Parameters: [KinesisStreamArn, SourceTable]
    - Label: {default: Your own keys}
      Parameters: [KmsKeyArn, TableKmsKeyArn, KinesisKmsKeyArn, CatalogKmsKeyArn]
    - Label: {default: Company rules}
      Parameters: [PermissionsBoundaryArn, LakeFormation]

Rules:
  # A wrong guess at any of these would go unnoticed, so someone else's table gets no defaults.
  ExistingTableIsDescribed:
    RuleCondition: !Or [!Not [!Equals [!Ref StreamArn, ""]], !Not [!Equals [!Ref KinesisStreamArn, ""]]]
    Assertions:
    - Assert: !Not [!Equals [!Ref PartitionKey, ""]]
      AssertDescription: For an existing table, set PartitionKey to the name of the table's partition key.
    - Assert: !Not [!Equals [!Ref TtlAttribute, ""]]
      AssertDescription: For an existing table, set TtlAttribute to what aws dynamodb describe-time-to-live prints.
    - Assert: !Not [!Equals [!Ref Deletes, ""]]
      AssertDescription: For an existing table, set Deletes to ttl, to inferred for a global table, or to all.
  PrefixIsInExistingBucket:
    RuleCondition: !Not [!Equals [!Ref ArchivePrefix, ""]]
    Assertions:
    - Assert: !Not [!Equals [!Ref ExistingBucket, ""]]
      AssertDescription: ArchivePrefix is a folder in ExistingBucket. Set that too, or leave ArchivePrefix empty.
  AccountOwnsExistingBucket:
    RuleCondition: !Not [!Equals [!Ref ExistingBucketAccount, ""]]
    Assertions:
    - Assert: !Not [!Equals [!Ref ExistingBucket, ""]]
      AssertDescription: ExistingBucketAccount is the owner of ExistingBucket. Set that too, or leave both empty.
  RegisteredLocationExists:
    RuleCondition: !Equals [!Ref LakeFormation, registered]
    Assertions:
    - Assert: !Not [!Equals [!Ref ExistingBucket, ""]]
      AssertDescription: LakeFormation=registered is for an ExistingBucket. For the stack's own bucket, set it to on.
  KinesisIsTheOnlySource:
    RuleCondition: !Not [!Equals [!Ref KinesisStreamArn, ""]]
    Assertions:
    - Assert: !Equals [!Ref StreamArn, ""]
      AssertDescription: Set StreamArn or KinesisStreamArn, not both.
    - Assert: !Not [!Equals [!Ref SourceTable, ""]]
      AssertDescription: With KinesisStreamArn, set SourceTable to the name of the table.
  KinesisIsNamed:
    RuleCondition: !Or [!Not [!Equals [!Ref SourceTable, ""]], !Not [!Equals [!Ref KinesisKmsKeyArn, ""]]]
    Assertions:
    - Assert: !Not [!Equals [!Ref KinesisStreamArn, ""]]
      AssertDescription: SourceTable and KinesisKmsKeyArn go with KinesisStreamArn. Set that too, or leave them empty.
  # An item that expired, was written again and was then deleted would come back, unless the archive has that delete.
  ReaderKnowsOfDeletes:
    RuleCondition: !And
    - !Equals [!Ref Reader, "on"]
    - !Equals [!Ref ReaderTable, "on"]
    - !Equals [!Ref ReaderKeysAreNotReused, "off"]
    Assertions:
    - Assert: !And
      - !Equals [!Ref Deletes, all]
      - !Equals [!Ref Only, ""]
      - !Equals [!Ref Skip, ""]
      - !Equals [!Ref RetentionRules, ""]
      AssertDescription: >-
        With ReaderTable=on, an item that your application has deleted could come back from the archive. Set
        ReaderKeysAreNotReused to on if no expired key is ever written again. Or, before the archive has a row, set
        Deletes to all and leave Only, Skip and RetentionRules empty.

Conditions:
  MakesTable: !And [!Equals [!Ref StreamArn, ""], !Equals [!Ref KinesisStreamArn, ""]]
  ReadsKinesis: !Not [!Equals [!Ref KinesisStreamArn, ""]]
  MakesDatabase: !Equals [!Ref ExistingDatabase, ""]
  MakesWorkGroup: !Equals [!Ref ExistingWorkGroup, ""]
  MakesBucket: !Equals [!Ref ExistingBucket, ""]
  HasExistingBucket: !Not [!Equals [!Ref ExistingBucket, ""]]
  HasUndo: !Not [!Equals [!Ref UndoDays, "0"]]
  HasWorkers: !Not [!Equals [!Ref MaxWorkers, "0"]]
  HasReader: !Equals [!Ref Reader, "on"]
  ReaderAsksTable: !Equals [!Ref ReaderTable, "on"]
  HasKmsKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasTableKmsKey: !Not [!Equals [!Ref TableKmsKeyArn, ""]]
  HasKinesisKmsKey: !Not [!Equals [!Ref KinesisKmsKeyArn, ""]]
  HasCatalogKmsKey: !Not [!Equals [!Ref CatalogKmsKeyArn, ""]]
  HasBucketAccount: !Not [!Equals [!Ref ExistingBucketAccount, ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasRetentionRules: !Not [!Equals [!Ref RetentionRules, ""]]
  HasTablePrefix: !Not [!Equals [!Ref TablePrefix, ""]]
  UnderLakeFormation: !Not [!Equals [!Ref LakeFormation, "off"]]
  LocationIsRegistered: !Equals [!Ref LakeFormation, registered]
  HasIceberg: !Equals [!Ref Iceberg, "on"]
  GrantsIceberg: !And [!Condition HasIceberg, !Condition UnderLakeFormation]
  GrantsIcebergLocation: !And [!Condition HasIceberg, !Condition LocationIsRegistered]
  GrantsWorkerIceberg: !And [!Condition GrantsIceberg, !Condition HasWorkers]
  GrantsWorkerIcebergLocation: !And [!Condition GrantsIcebergLocation, !Condition HasWorkers]
  FullMonitoring: !Equals [!Ref Monitoring, full]
  EssentialMonitoring: !Equals [!Ref Monitoring, essential]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  HasPartitionKey: !Not [!Equals [!Ref PartitionKey, ""]]
  HasSortKey: !Not [!Equals [!Ref SortKey, ""]]
  HasTtlAttribute: !Not [!Equals [!Ref TtlAttribute, ""]]
  TtlDeletesOnly: !Or [!Equals [!Ref Deletes, ""], !Equals [!Ref Deletes, ttl]]

Outputs:
  ArchiveUrl:
    Description: The archive. Give it to ttlarchive as --archive.
    Value: !If [HasExistingBucket, !Sub "s3://${ExistingBucket}/${ArchivePrefix}", !Sub "s3://${ArchiveBucket}"]
  FailureUrl:
    Description: Where Lambda keeps the batches that could not be archived within 12 hours.
    Value: !Sub s3://${FailureBucket}
  TableName:
    Description: The table whose expired items are archived.
    Value: !If
    - MakesTable
    - !Ref SessionsTable
    - !If [ReadsKinesis, !Ref SourceTable, !Select [1, !Split [/, !Ref StreamArn]]]
  StreamArn:
    Description: The stream that the archiver reads.
    Value: !If [MakesTable, !GetAtt SessionsTable.StreamArn, !Sub "${StreamArn}${KinesisStreamArn}"]
  MappingId:
    Description: The UUID of the mapping from that stream to the archiver.
    Value: !Ref ArchiverMapping
  ArchiverFunctionName:
    Description: The function that writes the archive.
    Value: !Ref ArchiverFunction
  StateMachineArn:
    Condition: HasWorkers
    Description: The state machine that runs big jobs, such as ttlarchive compact --remote.
    Value: !Ref JobStateMachine
  DashboardName:
    Condition: FullMonitoring
    Description: The CloudWatch dashboard with the stack's alarms and metrics.
    Value: !Ref Dashboard
  Database:
    Description: The Glue database that holds the view.
    Value: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
  View:
    Description: The view that shows each deletion once.
    Value: !Sub ${TablePrefix}deletions
  WorkGroup:
    Description: The Athena workgroup to query in. It holds the saved queries.
    Value: !If [MakesWorkGroup, !Ref WorkGroup, !Ref ExistingWorkGroup]
  FirstQuery:
    Description: Run this in the workgroup to see the latest deletions of the last 7 days.
    Value: !Sub
    - >-
      SELECT deleted_at, pk, sk, item FROM ${Name}.${TablePrefix}deletions
      WHERE dt >= CAST(current_date - INTERVAL '7' DAY AS varchar) ORDER BY deleted_at DESC LIMIT 10
    - Name: !If [MakesDatabase, !Ref Database, !Ref ExistingDatabase]
  QueryPolicyArn:
    Description: Attach this policy to those who may query the archive.
    Value: !Ref QueryPolicy
  OperatorPolicyArn:
    Description: Attach this policy to those who may run ttlarchive, restore and erase included.
    Value: !Ref OperatorPolicy
  ReleasePolicyArn:
    Description: Attach this policy too, to the operators who may release a hold.
    Value: !Ref ReleasePolicy
  ReaderFunctionName:
    Condition: HasReader
    Description: The function that answers an application's GetItem, BatchGetItem and Query.
    Value: !Ref ReaderFunction
  ReaderPolicyArn:
    Condition: HasReader
    Description: Attach this policy to the applications that may invoke that function.
    Value: !Ref ReaderPolicy

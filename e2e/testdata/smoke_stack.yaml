Description: As much of the product's stack as moto can create, and the smoke checks look at.
Resources:
  ArchiveBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    Properties:
      BucketName: BUCKET
  FailureBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    Properties:
      BucketName: BUCKET-failed
  SessionsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    Properties:
      TableName: BUCKET
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: SessionID, AttributeType: S}]
      KeySchema: [{AttributeName: SessionID, KeyType: HASH}]
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
  # These are only throttled, and never run.
  MaintainerFunction:
    Type: AWS::Lambda::Function
    Properties: {Role: !GetAtt Role.Arn, Runtime: python3.12, Handler: index.handler, Code: {ZipFile: pass}}
  WorkerFunction:
    Type: AWS::Lambda::Function
    Properties: {Role: !GetAtt Role.Arn, Runtime: python3.12, Handler: index.handler, Code: {ZipFile: pass}}
Outputs:
  ArchiveUrl: {Value: "s3://BUCKET"}
  FailureUrl: {Value: "s3://BUCKET-failed"}
  TableName: {Value: TABLE}
  ArchiverFunctionName: {Value: function}
  MappingId: {Value: mapping}
  StateMachineArn: {Value: "MACHINE"}
  Database: {Value: DATABASE}
  WorkGroup: {Value: primary}

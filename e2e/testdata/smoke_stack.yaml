Description: As much of the product's stack as moto can create, and the smoke checks look at.
Resources:
  ArchiveBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    Properties:
      BucketName: !Ref AWS::StackName
  SessionsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: SessionID, AttributeType: S}]
      KeySchema: [{AttributeName: SessionID, KeyType: HASH}]
  MaintainerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
  # This is only throttled, and never run.
  MaintainerFunction:
    Type: AWS::Lambda::Function
    Properties:
      Role: !GetAtt MaintainerRole.Arn
      Runtime: python3.12
      Handler: index.handler
      Code: {ZipFile: pass}
Outputs:
  ArchiveUrl: {Value: !Sub "s3://${AWS::StackName}"}
  TableName: {Value: !Ref SessionsTable}
  ArchiverFunctionName: {Value: function}
  Database: {Value: DATABASE}
  WorkGroup: {Value: primary}

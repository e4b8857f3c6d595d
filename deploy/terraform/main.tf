# Deploys the released template as one CloudFormation stack. The template alone says what the stack holds.

terraform {
  required_version = ">= 1.5"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.0"
    }
  }
}

locals {
  parameters = {
    StreamArn              = var.stream_arn
    PartitionKey           = var.partition_key
    SortKey                = var.sort_key
    TtlAttribute           = var.ttl_attribute
    Deletes                = var.deletes
    Columns                = join(",", var.columns)
    ExcludeAttributes      = join(",", var.exclude_attributes)
    Only                   = join(",", var.only)
    Skip                   = join(",", var.skip)
    RetentionDays          = var.retention_days
    RetentionRules         = join(",", var.retention_rules)
    UndoDays               = var.undo_days
    Monitoring             = var.monitoring
    AlarmEmail             = var.alarm_email
    AlarmTopicArn          = var.alarm_topic_arn
    LogRetentionDays       = var.log_retention_days
    MaxWorkers             = var.max_workers
    Reader                 = var.reader
    ReaderTable            = var.reader_table
    ReaderKeysAreNotReused = var.reader_keys_are_not_reused
    ReaderPartial          = var.reader_partial
    BatchSeconds           = var.batch_seconds
    ExistingBucket         = var.existing_bucket
    ArchivePrefix          = var.archive_prefix
    ExistingBucketAccount  = var.existing_bucket_account
    ExistingDatabase       = var.existing_database
    TablePrefix            = var.table_prefix
    ExistingWorkGroup      = var.existing_work_group
    ScanLimitBytes         = var.scan_limit_bytes
    KinesisStreamArn       = var.kinesis_stream_arn
    SourceTable            = var.source_table
    KmsKeyArn              = var.kms_key_arn
    TableKmsKeyArn         = var.table_kms_key_arn
    KinesisKmsKeyArn       = var.kinesis_kms_key_arn
    CatalogKmsKeyArn       = var.catalog_kms_key_arn
    PermissionsBoundaryArn = var.permissions_boundary_arn
    LakeFormation          = var.lake_formation
    Iceberg                = var.iceberg
  }
}

resource "aws_cloudformation_stack" "this" {
  name         = var.name
  template_url = "${local.s3_url}/${var.artifact_bucket}/${aws_s3_object.template.key}"
  parameters   = { for name, value in local.parameters : name => value if value != null }
  iam_role_arn = var.cloudformation_role_arn
  tags         = var.tags

  # The template makes roles, and is expanded by the SAM transform.
  capabilities = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]

  lifecycle {
    # A table without a stream has "" as its stream_arn. The template would then make a new table and archive that.
    precondition {
      condition     = length(compact([var.stream_arn, var.kinesis_stream_arn])) == 1
      error_message = "${var.name}: set either stream_arn or kinesis_stream_arn. Is the table's stream turned on?"
    }

    precondition {
      condition     = length(local.zips) > 0
      error_message = "${local.release_dir}/template.yaml names no zip file. Use a release, such as make dist writes."
    }
  }
}

# Where and how the stack is deployed.

variable "name" {
  description = "The stack's name, which ttlarchive takes as --stack. Changing it replaces the stack."
  type        = string
  nullable    = false
}

variable "artifact_bucket" {
  description = "Name of a bucket in this Region to upload the template and the functions to, under ttlarchive/."
  type        = string
  nullable    = false
}

variable "release_dir" {
  description = "The folder with the release's template.yaml and zip files. Unset means the one that holds this module."
  type        = string
  default     = null
}

variable "cloudformation_role_arn" {
  description = "A role for CloudFormation to deploy with. Unset means your own credentials."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags of the stack. CloudFormation passes them on to the resources that take tags."
  type        = map(string)
  default     = {}
}

# The rest are the template's parameters. One that is null keeps the template's default.

# ---- The table

variable "stream_arn" {
  description = "The table's stream, with old images, in this Region. Set this or kinesis_stream_arn."
  type        = string
  default     = null
}

variable "partition_key" {
  description = "Name of the table's partition key."
  type        = string
  nullable    = false
}

variable "sort_key" {
  description = "Name of the table's sort key. Unset means that it has none."
  type        = string
  default     = null
}

variable "ttl_attribute" {
  description = "The attribute that holds each item's expiry, as a Number of epoch seconds."
  type        = string
  nullable    = false
}

variable "deletes" {
  description = <<-EOT
    Which deletions to archive. ttl: those that TTL made. inferred: also those of items whose TTL had passed, for global
    tables. all: also your application's own.
  EOT
  type        = string
  nullable    = false
}

# ---- What to keep

variable "columns" {
  description = "Attributes to store as typed columns beside the whole item, each as path:type[:name]."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "exclude_attributes" {
  description = "Attributes to leave out of the archive, such as profile.email. A key cannot be left out."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "only" {
  description = "Archive only items that match one of these, such as Kind=order. Empty means all."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "skip" {
  description = "Never archive items that match one of these, such as SessionID=test#*. Wins over only."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "retention_days" {
  description = "Delete each day's rows once that day ended this many days ago. 0 keeps them for ever."
  type        = number
  default     = null
}

variable "retention_rules" {
  description = "Days for some kinds of row, in place of retention_days, such as Type=session:14. The longest wins."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "undo_days" {
  description = <<-EOT
    For how many days a file that was deleted from the archive can be brought back. 0 turns versioning off. Has no
    effect on existing_bucket.
  EOT
  type        = number
  default     = null
}

# ---- Monitoring

variable "monitoring" {
  description = <<-EOT
    full: an alarm for each fault, metrics and a dashboard. essential: fewer alarms that catch the same faults, some of
    them later, at a small part of the cost.
  EOT
  type        = string
  default     = null
}

variable "alarm_email" {
  description = "An address that alarms are mailed to, once you confirm the first mail from AWS. Unset means none."
  type        = string
  default     = null
}

variable "alarm_topic_arn" {
  description = "Your SNS topic in this Region that alarms notify, with or without alarm_email. Unset means none."
  type        = string
  default     = null
}

variable "log_retention_days" {
  description = "For how many days CloudWatch keeps the functions' logs. They hold no keys or values of items."
  type        = number
  default     = null
}

# ---- Big jobs

variable "max_workers" {
  description = <<-EOT
    How many workers one job on Step Functions runs at once. Keep it well under the account's Lambda concurrency. 0
    leaves out the state machine and the worker.
  EOT
  type        = number
  default     = null
}

# ---- Reading the archive from an application

variable "reader" {
  description = <<-EOT
    on: add a function that answers DynamoDB's GetItem, BatchGetItem and Query from the archive, and a policy for the
    applications that invoke it.
  EOT
  type        = string
  default     = null
}

variable "reader_table" {
  description = <<-EOT
    on: the reader also asks the live table, so its callers can read that too. Needs deletes = "all" from the
    archive's first row on, without only, skip or retention_rules, or else reader_keys_are_not_reused.
  EOT
  type        = string
  default     = null
}

variable "reader_keys_are_not_reused" {
  description = <<-EOT
    on: you promise that no key is written again once it has expired, so the reader need not know of your
    application's deletes.
  EOT
  type        = string
  default     = null
}

variable "reader_partial" {
  description = <<-EOT
    on: the reader returns items without what exclude_attributes has left out. off: a request for such an item fails.
  EOT
  type        = string
  default     = null
}

variable "batch_seconds" {
  description = <<-EOT
    For how many seconds Lambda gathers deletions into a batch. Until its batch is stored, an item is in neither the
    table nor the archive. Fewer seconds make more files, and cost more.
  EOT
  type        = number
  default     = null
}

# ---- A bucket that you have

variable "existing_bucket" {
  description = "Name of a bucket in this Region to keep the archive in. Unset makes a new one."
  type        = string
  default     = null
}

variable "archive_prefix" {
  description = "The archive's own folder in existing_bucket, such as archives/sessions/. Unset means the whole bucket."
  type        = string
  default     = null
}

variable "existing_bucket_account" {
  description = <<-EOT
    The account that owns existing_bucket, if that is another one. ttlarchive policy prints what its bucket policy
    needs.
  EOT
  type        = string
  default     = null
}

# ---- Athena

variable "existing_database" {
  description = "A Glue database of this account to put the table and the view in. Unset makes a new one."
  type        = string
  default     = null
}

variable "table_prefix" {
  description = <<-EOT
    Goes before the names of the table and the view, so that stacks can share a database: orders_ gives
    orders_deletions.
  EOT
  type        = string
  default     = null
}

variable "existing_work_group" {
  description = "An Athena workgroup with engine version 3 to query in. Unset makes a new one."
  type        = string
  default     = null
}

variable "scan_limit_bytes" {
  description = "Athena cancels a query that scans more than this. Has no effect on existing_work_group."
  type        = number
  default     = null
}

# ---- Kinesis in place of the table's stream

variable "kinesis_stream_arn" {
  description = "A Kinesis data stream that the table sends its changes to, in place of stream_arn. Needs source_table."
  type        = string
  default     = null
}

variable "source_table" {
  description = "With kinesis_stream_arn, the table to archive. Records of other tables on that stream are skipped."
  type        = string
  default     = null
}

# ---- Your own keys

variable "kms_key_arn" {
  description = <<-EOT
    Your KMS key for the stack's buckets. With existing_bucket, the key that it encrypts with by default. Unset means
    keys that S3 manages.
  EOT
  type        = string
  default     = null
}

variable "table_kms_key_arn" {
  description = "Your KMS key that encrypts the table, and so its stream. Unset means a key that AWS owns or manages."
  type        = string
  default     = null
}

variable "kinesis_kms_key_arn" {
  description = "Your KMS key that encrypts the Kinesis stream. Unset means none, or the key that AWS manages."
  type        = string
  default     = null
}

variable "catalog_kms_key_arn" {
  description = "Your KMS key that encrypts the account's Glue Data Catalog. Unset means that you have set none."
  type        = string
  default     = null
}

# ---- Company rules

variable "permissions_boundary_arn" {
  description = "The permissions boundary of every role that the stack creates. Unset means none."
  type        = string
  default     = null
}

variable "iceberg" {
  description = <<-EOT
    on: keep the Iceberg table deletions_iceberg over the merged files, for Spark, Redshift, Snowflake and Trino. off:
    remove it, and no row.
  EOT
  type        = string
  default     = null
}

variable "lake_formation" {
  description = <<-EOT
    on: Lake Formation governs the catalog, so the stack grants its own roles what they need there. registered: the
    archive's place in S3 is registered with Lake Formation too.
  EOT
  type        = string
  default     = null
}

# Archives several tables that exist already, a stack for each, with all their views in one database.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

variable "artifact_bucket" {
  description = "Name of a bucket in this Region to upload the template and the functions to."
  type        = string
}

variable "alarm_email" {
  description = "An address that the alarms of every stack are mailed to."
  type        = string
  default     = null
}

locals {
  # The key names the stack, and starts the name of its view: orders_deletions.
  tables = {
    sessions = { table = "Sessions", retention_days = 90, columns = [] }
    orders   = { table = "Orders", retention_days = 0, columns = ["UserID:string", "Total:decimal(18,2)"] }
  }
}

data "aws_dynamodb_table" "source" {
  for_each = local.tables

  name = each.value.table
}

resource "aws_glue_catalog_database" "archives" {
  name = "archives"
}

module "archive" {
  source   = "../.."
  for_each = local.tables

  name            = "${each.key}-archive"
  artifact_bucket = var.artifact_bucket

  stream_arn    = data.aws_dynamodb_table.source[each.key].stream_arn
  partition_key = data.aws_dynamodb_table.source[each.key].hash_key
  sort_key      = data.aws_dynamodb_table.source[each.key].range_key
  ttl_attribute = one(data.aws_dynamodb_table.source[each.key].ttl).attribute_name
  deletes       = "ttl"

  columns        = each.value.columns
  retention_days = each.value.retention_days
  monitoring     = "essential"
  alarm_email    = var.alarm_email

  existing_database = aws_glue_catalog_database.archives.name
  table_prefix      = "${each.key}_"
}

output "views" {
  description = "The view to query for each table."
  value       = { for key, archive in module.archive : key => "${archive.database}.${archive.view}" }
}

output "stack_name" {
  description = "The stack's name. Give it to ttlarchive as --stack."
  value       = aws_cloudformation_stack.this.name
}

output "archive_url" {
  description = "The archive. Give it to ttlarchive as --archive."
  value       = aws_cloudformation_stack.this.outputs["ArchiveUrl"]
}

output "failure_url" {
  description = "Where Lambda keeps the batches that could not be archived within 12 hours."
  value       = aws_cloudformation_stack.this.outputs["FailureUrl"]
}

output "table_name" {
  description = "The table whose expired items are archived."
  value       = aws_cloudformation_stack.this.outputs["TableName"]
}

output "stream_arn" {
  description = "The stream that the archiver reads."
  value       = aws_cloudformation_stack.this.outputs["StreamArn"]
}

output "mapping_id" {
  description = "The UUID of the mapping from that stream to the archiver."
  value       = aws_cloudformation_stack.this.outputs["MappingId"]
}

output "archiver_function_name" {
  description = "The function that writes the archive."
  value       = aws_cloudformation_stack.this.outputs["ArchiverFunctionName"]
}

output "state_machine_arn" {
  description = "The state machine that runs big jobs, such as ttlarchive compact --remote. Null if max_workers is 0."
  value       = lookup(aws_cloudformation_stack.this.outputs, "StateMachineArn", null)
}

output "dashboard_name" {
  description = "The CloudWatch dashboard with the stack's alarms and metrics. Null with essential monitoring."
  value       = lookup(aws_cloudformation_stack.this.outputs, "DashboardName", null)
}

output "database" {
  description = "The Glue database that holds the view."
  value       = aws_cloudformation_stack.this.outputs["Database"]
}

output "view" {
  description = "The view that shows each deletion once."
  value       = aws_cloudformation_stack.this.outputs["View"]
}

output "work_group" {
  description = "The Athena workgroup to query in. It holds the saved queries."
  value       = aws_cloudformation_stack.this.outputs["WorkGroup"]
}

output "first_query" {
  description = "Run this in the workgroup to see the latest deletions of the last 7 days."
  value       = aws_cloudformation_stack.this.outputs["FirstQuery"]
}

output "query_policy_arn" {
  description = "Attach this policy to those who may query the archive."
  value       = aws_cloudformation_stack.this.outputs["QueryPolicyArn"]
}

output "operator_policy_arn" {
  description = "Attach this policy to those who may run ttlarchive, restore and erase included."
  value       = aws_cloudformation_stack.this.outputs["OperatorPolicyArn"]
}

output "release_policy_arn" {
  description = "Attach this policy too, to the operators who may release a hold."
  value       = aws_cloudformation_stack.this.outputs["ReleasePolicyArn"]
}

output "reader_function_name" {
  description = "The function that answers an application's GetItem, BatchGetItem and Query. Null unless reader is on."
  value       = lookup(aws_cloudformation_stack.this.outputs, "ReaderFunctionName", null)
}

output "reader_policy_arn" {
  description = "Attach this policy to the applications that may invoke that function. Null unless reader is on."
  value       = lookup(aws_cloudformation_stack.this.outputs, "ReaderPolicyArn", null)
}

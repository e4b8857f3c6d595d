//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"ttlarchive/internal/check/policy"
)

// DynamoDB serves these calls only within an account, whatever a policy says.
var notAcrossAccounts = []string{"dynamodb:DescribeKinesisStreamingDestination", "dynamodb:DescribeTimeToLive"}

// A request across accounts needs both sides to allow it.
func TestPrintedPoliciesAllowWhatTheStackAsksOfOtherAccounts(t *testing.T) {
	const (
		table  = "arn:aws:dynamodb:us-east-1:444455556666:table/Orders.v2"
		stream = table + "/stream/2026-11-02T08:15:00.000"
		key    = "arn:aws:kms:us-east-1:444455556666:key/1234abcd-12ab-34cd-56ef-1234567890ab"
		bucket = " ExistingBucket=lake ArchivePrefix=ttl/ ExistingBucketAccount=444455556666 KmsKeyArn=" + key
	)
	var offered []string
	for _, resource := range []string{"s3://lake/ttl/", table, stream, changes, key} {
		printed := ttlarchive(t, "policy", resource, "--account", "123456789012", "--operators")
		for _, statement := range decode[policy.Document](t, printed).Statement {
			for _, action := range statement.Action {
				offered = append(offered, action+" "+statement.Resource)
			}
		}
	}

	template := translateTemplate(t)
	var asked []string
	for _, source := range []string{
		fromKinesis, "StreamArn=" + stream + " PartitionKey=PK TtlAttribute=ttl Deletes=ttl TableKmsKeyArn=" + key,
	} {
		stack := template.with(t, stackValues(source+bucket+" Reader=on ReaderTable=on"))
		for _, holder := range append(wantStack(stack.values).roles(), "QueryPolicy", "OperatorPolicy") {
			for _, grant := range stack.grants(holder) {
				grant, _, _ = strings.Cut(grant, " if ")
				action, resource, _ := strings.Cut(grant, " ")
				switch {
				case slices.Contains(notAcrossAccounts, action):
				case resource == key:
					asked = append(asked, action+" *")
				case resource == table+"/stream/*":
					asked = append(asked, action+" "+stream)
				case strings.HasPrefix(resource, "arn:aws:s3:::lake/ttl/"):
					asked = append(asked, action+" arn:aws:s3:::lake/ttl/*")
				case strings.Contains(resource, ":444455556666:") || strings.Contains(resource, ":::lake"):
					asked = append(asked, grant)
				}
			}
		}
	}
	sameMembers(t, "the printed policies", offered, asked)
}

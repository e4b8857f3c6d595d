package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	tabletypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
)

const tableARN = "arn:aws:dynamodb:us-east-1:123456789012:table/Sessions"

// fakeTables has the table Sessions, with replicas in these Regions. Its TTL is on if it has an attribute.
type fakeTables struct {
	regions      []string
	ttlAttribute string
	err          error
}

func (f *fakeTables) DescribeTimeToLive(
	context.Context, *dynamodb.DescribeTimeToLiveInput, ...func(*dynamodb.Options),
) (*dynamodb.DescribeTimeToLiveOutput, error) {
	ttl := &tabletypes.TimeToLiveDescription{TimeToLiveStatus: tabletypes.TimeToLiveStatusDisabled}
	if f.ttlAttribute != "" {
		ttl.TimeToLiveStatus = tabletypes.TimeToLiveStatusEnabled
		ttl.AttributeName = &f.ttlAttribute
	}
	return &dynamodb.DescribeTimeToLiveOutput{TimeToLiveDescription: ttl}, f.err
}

func (f *fakeTables) DescribeTable(
	_ context.Context, input *dynamodb.DescribeTableInput, _ ...func(*dynamodb.Options),
) (*dynamodb.DescribeTableOutput, error) {
	if *input.TableName != tableARN {
		return nil, new(tabletypes.ResourceNotFoundException)
	}
	table := &tabletypes.TableDescription{TableArn: new(tableARN)}
	for _, region := range f.regions {
		table.Replicas = append(table.Replicas, tabletypes.ReplicaDescription{RegionName: &region})
	}
	return &dynamodb.DescribeTableOutput{Table: table}, f.err
}

// refusal expects a Create to be refused with nothing written, and returns the number that follows some words.
func (f *fixture) refusal(changed changes, words string) int {
	f.Helper()
	f.expect(create, changed, words)
	if left := f.versions(); len(left) > 0 || f.glue.Table("db", "deletions_raw") != nil {
		f.Errorf("the refused deploy has made a table, or left %v", left)
	}
	number, _ := strconv.Atoi(regexp.MustCompile(words + ` ?(\d*)`).FindStringSubmatch(f.logged.String())[1])
	return number
}

func TestANewStackOnAGlobalTableNeedsInferredDeletes(t *testing.T) {
	for _, stream := range []string{tableARN + "/stream/1", "arn:aws:kinesis:us-east-1:123456789012:stream/changes"} {
		f := newFixture(t)
		f.dynamoDB.regions = []string{"us-east-1", "eu-west-1"}
		f.refusal(changes{"StreamArn": stream, "Deletes": "ttl"}, "Deletes=inferred")
		f.expect(create, changes{"StreamArn": stream, "Deletes": "inferred"})
	}
}

func TestAStackWhoseTableHasBecomeGlobalCanBeUpdated(t *testing.T) {
	f := newFixture(t)
	f.dynamoDB.regions = []string{"us-east-1"}
	f.expect(create, changes{"StreamArn": tableARN + "/stream/1", "Deletes": "ttl"})
	f.dynamoDB.regions = append(f.dynamoDB.regions, "eu-west-1")
	f.expect(update, changes{"StreamArn": tableARN + "/stream/1", "Deletes": "ttl", "RetentionDays": "9"})
}

func TestInferredDeletesNeedTheTablesOwnTTLAttribute(t *testing.T) {
	source := func(deletes, attribute string) changes {
		return changes{"StreamArn": tableARN + "/stream/1", "Deletes": deletes, "TtlAttribute": attribute}
	}
	newFixture(t).expect(create, source("inferred", "Until")) // while TTL is off

	f := newFixture(t)
	f.dynamoDB.ttlAttribute = "ttl"
	f.refusal(source("inferred", "TTL"), "correct TtlAttribute")
	f.expect(create, source("ttl", "TTL"))
	f.expect(update, source("inferred", "TTL"), `expire by "ttl", not by "TTL"`)
	f.expect(update, source("inferred", "ttl"))
	f.expect(update, source("inferred", "Until"), "correct TtlAttribute")

	f.expect(update, source("inferred", "Until")) // as if the stack had that setting already
	f.expect(update, source("inferred", "ttl"))
	f.stacks.statuses[f.stack] = types.StackStatusUpdateRollbackInProgress
	f.expect(update, source("inferred", "Until"))
}

func TestASourceTableThatDoesNotExistIsRefused(t *testing.T) {
	const kinesis = "arn:aws:kinesis:us-east-1:123456789012:stream/changes"
	f := newFixture(t)
	f.refusal(changes{"StreamArn": kinesis, "TableName": "sessions", "Deletes": "all"}, "set SourceTable")
	f.expect(create, changes{"StreamArn": kinesis})
	f.expect(update, changes{"StreamArn": kinesis, "TableName": "sessions"}, "set SourceTable")
}

func TestATableThatMayNotBeDescribedIsLeftToTheMaintainer(t *testing.T) {
	f := newFixture(t)
	source := changes{"StreamArn": tableARN + "/stream/1"}
	f.dynamoDB.err = &smithy.GenericAPIError{Code: "InternalServerError"}
	f.refusal(source, "describe the table")
	f.dynamoDB.err = &smithy.GenericAPIError{Code: "AccessDeniedException"}
	f.expect(create, source)
}

func TestIcebergAtARegisteredPlaceIsRefusedUnlessTheStackHasIt(t *testing.T) {
	registered := changes{"LocationGrant": "grant"}
	pair := changes{"LocationGrant": "grant", "Iceberg": "on"}
	f := newFixture(t)
	f.refusal(pair, "Iceberg=off")
	f.expect(create, registered)
	f.expect(update, pair, "Iceberg=off")
	f.expect(update, changes{"Iceberg": "on"})
	f.expect(update, pair, "LakeFormation=on")

	f.sent[f.stack] = f.properties(pair)
	f.expect(update, changes{"LocationGrant": "grant", "Iceberg": "on", "RetentionDays": "9"})
	f.expect(update, registered)
	f.stacks.statuses[f.stack] = types.StackStatusUpdateRollbackInProgress
	f.expect(update, pair)
}

func TestSettingsThatTogetherPassLambdasLimitAreRefused(t *testing.T) {
	settings := func(skipped int) changes {
		return changes{"Only": "a=" + strings.Repeat("x", 1500), "Skip": "b=" + strings.Repeat("y", skipped)}
	}
	f := newFixture(t)
	excess := f.refusal(settings(3000), "Only and Skip by")
	f.expect(create, settings(3000-excess+1), "by 1 bytes", "the longest is Skip")
	f.expect(create, settings(3000-excess))
	f.expect(update, settings(3000), "Lambda takes 4096")

	f.sent[f.stack] = f.properties(settings(3000)) // as if Lambda had taken them
	f.expect(update, settings(3000))
}

func TestAPrefixThatTakesAPolicyPastItsLimitIsRefused(t *testing.T) {
	f := newFixture(t)
	bucket := strings.TrimSuffix(f.archive.URL(""), "sessions")
	prefix := func(length int) changes {
		return changes{
			"ArchiveUrl": fmt.Sprint(bucket, strings.Repeat("p", length-1), "/"),
			"Options":    "MaxWorkers KmsKeyArn CatalogKmsKeyArn", "TablePrefix": strings.Repeat("t", 100),
		}
	}
	longest := f.refusal(prefix(255), "shorten ArchivePrefix to")
	f.expect(create, prefix(longest+1), "OperatorPolicy", "IAM takes 6144")
	f.expect(create, prefix(longest))

	oneMoreKey := prefix(longest)
	oneMoreKey["Options"] += " TableKmsKeyArn"
	f.expect(update, oneMoreKey, "OperatorPolicy", "keep ArchivePrefix", "MaxWorkers=0")
	oneMoreKey["Options"] = "KmsKeyArn CatalogKmsKeyArn TableKmsKeyArn"
	f.expect(update, oneMoreKey)
}

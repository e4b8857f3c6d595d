// Package livetable asks a DynamoDB table for its key schema, and which items it holds now.
package livetable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"ttlarchive/internal/aws/denial"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Table is a table that exists.
type Table struct {
	Name   string // or its ARN
	Keys   format.Keys
	Client *dynamodb.Client
	KMSKey string // the ARN, if the table has a key of its own
	// ExpiresBy, if it is set, names the attribute that Holds reads as each item's expiry.
	ExpiresBy string
}

// Open describes a table. Its client keeps that many connections open.
func Open(
	ctx context.Context, config aws.Config, name string, connections int,
) (*Table, *types.TableDescription, error) {
	client := dynamodb.NewFromConfig(config, func(options *dynamodb.Options) {
		if buildable, ok := options.HTTPClient.(*awshttp.BuildableClient); ok {
			options.HTTPClient = buildable.WithTransportOptions(func(t *http.Transport) {
				t.MaxIdleConns = connections
				t.MaxIdleConnsPerHost = connections
			})
		}
	})
	described, err := client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &name})
	if err != nil {
		return nil, nil, fmt.Errorf("describe the table %q in %s (--region names another Region): %w",
			name, config.Region, err)
	}
	table := &Table{Name: name, Keys: KeysOf(described.Table), Client: client}
	if encryption := described.Table.SSEDescription; encryption != nil {
		table.KMSKey = aws.ToString(encryption.KMSMasterKeyArn)
	}
	return table, described.Table, nil
}

// TTL returns the attribute that the table's items expire by, if it names one, and whether TTL is on.
func (t *Table) TTL(ctx context.Context) (attribute string, on bool, _ error) {
	return LookUpTTL(ctx, t.Client, t.Name)
}

// Describer is the part of DynamoDB's client that tells a table's configuration.
type Describer interface {
	dynamodb.DescribeTableAPIClient
	DescribeTimeToLive(
		context.Context, *dynamodb.DescribeTimeToLiveInput, ...func(*dynamodb.Options),
	) (*dynamodb.DescribeTimeToLiveOutput, error)
}

// LookUpTTL is Table.TTL for a table that has not been opened.
func LookUpTTL(ctx context.Context, client Describer, name string) (attribute string, on bool, _ error) {
	reply, err := client.DescribeTimeToLive(ctx, &dynamodb.DescribeTimeToLiveInput{TableName: &name})
	if err != nil {
		return "", false, fmt.Errorf("ask for the TTL attribute of the table %q: %w", name, err)
	}
	ttl := cmp.Or(reply.TimeToLiveDescription, new(types.TimeToLiveDescription))
	on = ttl.TimeToLiveStatus == types.TimeToLiveStatusEnabled || ttl.TimeToLiveStatus == types.TimeToLiveStatusEnabling
	return aws.ToString(ttl.AttributeName), on, nil
}

// OldestTTL returns the earliest expiry that DynamoDB still heeds.
func OldestTTL(now time.Time) time.Time { return now.AddDate(-5, 0, 0) }

// KeysOf returns a table's key schema.
func KeysOf(described *types.TableDescription) format.Keys {
	typeOf := map[string]item.Type{}
	for _, defined := range described.AttributeDefinitions {
		typeOf[aws.ToString(defined.AttributeName)] = item.ParseType(string(defined.AttributeType))
	}
	var keys format.Keys
	for _, element := range described.KeySchema {
		name := aws.ToString(element.AttributeName)
		if element.KeyType == types.KeyTypeHash {
			keys.Partition = format.Key{Name: name, Type: typeOf[name]}
		} else {
			keys.Sort = format.Key{Name: name, Type: typeOf[name]}
		}
	}
	return keys
}

// IsGlobal reports whether a table has a replica outside its own Region.
func IsGlobal(described *types.TableDescription, ownRegion string) bool {
	if aws.ToString(described.GlobalTableVersion) == "2017.11.29" { // that version does not list its replicas
		return true
	}
	return slices.ContainsFunc(described.Replicas, func(replica types.ReplicaDescription) bool {
		return aws.ToString(replica.RegionName) != ownRegion
	})
}

// LookUpGlobal is IsGlobal for a table that has yet to be described.
func LookUpGlobal(ctx context.Context, client dynamodb.DescribeTableAPIClient, name string) (bool, error) {
	reply, err := client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &name})
	if err != nil {
		return false, fmt.Errorf("describe the table %q: %w", name, err)
	}
	if reply.Table == nil {
		return false, fmt.Errorf("describe the table %q: DynamoDB's answer is empty", name)
	}
	own := ParseRef(aws.ToString(reply.Table.TableArn)) // without it, any replica counts
	return IsGlobal(reply.Table, own.Region), nil
}

// IsDeniedOrGone reports whether an error says that the caller may not see a table, or that there is none.
func IsDeniedOrGone(err error) bool {
	return denial.Is(err) || IsGone(err)
}

// IsGone reports whether an error says that there is no such table.
func IsGone(err error) bool {
	refusal, refused := errors.AsType[smithy.APIError](err)
	return refused && refusal.ErrorCode() == "ResourceNotFoundException"
}

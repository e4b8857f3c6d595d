package main

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	json "github.com/go-json-experiment/json/v1"
)

var kinesisCheck = check{
	name:  "kinesis",
	claim: "Kinesis marks a TTL deletion as the table's stream does, and the stack archives only those.",
	creates: "a product stack, a table and a Kinesis stream of one shard. " +
		"DynamoDB may add a service-linked role, which stays",
	minutes:         25,
	cents:           10,
	centsPerTTLHour: 6,
	run:             checkKinesis,
}

func checkKinesis(ctx context.Context, s *session) error {
	source, err := s.createKinesisTable(ctx)
	if err != nil {
		return err
	}
	t := source.table()
	st, err := s.deploy(ctx, s.config.Region, "KinesisStreamArn="+source.outputs["StreamArn"], "SourceTable="+t.name,
		"PartitionKey="+partitionKey, "TtlAttribute="+ttlAttribute, "Deletes=ttl")
	if err != nil {
		return err
	}
	keys := makeKeys("expired", 50)
	if err := s.expire(ctx, t, keys); err != nil {
		return err
	}
	rows, err := s.awaitRows(ctx, st, len(keys))
	if err != nil {
		return err
	}
	removals, err := source.readRemovals(ctx)
	if err != nil {
		return err
	}

	for _, key := range append([]string{byApplication}, keys...) {
		if len(removals[key]) == 0 {
			return fmt.Errorf("the deletion of %s did not reach Kinesis", key)
		}
	}
	saw("a TTL deletion has the userIdentity %s", identityText(removals[keys[0]][0]))
	saw("an application's delete has the userIdentity %s", identityText(removals[byApplication][0]))
	saw("the archive has %d rows for %d expired items", len(rows), len(keys))
	for key, copies := range removals {
		for _, c := range copies {
			if isMarkedTTL(c) != (key != byApplication) {
				return contradictionf("the deletion of %s has the userIdentity %s", key, identityText(c))
			}
		}
	}
	if err := compareRepeats(removals); err != nil {
		return err
	}
	return eachOnce("the archive", rows, keys)
}

// compareRepeats looks at the records that DynamoDB happened to write twice. Nothing can make it do that.
func compareRepeats(removals map[string][]change) error {
	var repeats, sameID int
	for key, copies := range removals {
		for _, repeat := range copies[1:] {
			if !reflect.DeepEqual(repeat.DynamoDB, copies[0].DynamoDB) {
				return contradictionf("the deletion of %s is repeated with another time or image", key)
			}
			repeats++
			if repeat.EventID == copies[0].EventID {
				sameID++
			}
		}
	}
	if repeats == 0 {
		saw("no repeated record, so it stays open whether a repeat has the same eventID")
	} else {
		saw("%d repeated records, of which %d have the eventID of the first", repeats, sameID)
	}
	return nil
}

func identityText(c change) string {
	if len(c.UserIdentity) == 0 {
		return "(none)"
	}
	return string(c.UserIdentity)
}

func isMarkedTTL(c change) bool {
	var identity struct{ Type, PrincipalID string }
	err := json.Unmarshal(c.UserIdentity, &identity)
	return err == nil && strings.EqualFold(identity.Type, "Service") &&
		strings.EqualFold(identity.PrincipalID, "dynamodb.amazonaws.com")
}

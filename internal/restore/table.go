package restore

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/ui"
)

// table is where items go.
type table struct {
	*livetable.Table
	ttlAttribute string
	// ttlAssumed means that neither the table nor the user named ttlAttribute: it is the archive's.
	ttlAssumed bool
}

// openTable describes a table. If the table names no TTL attribute, as when TTL
// was switched off to stop a loss, archivedTTL is assumed. So it is for a table in
// another account, whose TTL setting DynamoDB does not tell.
func openTable(ctx context.Context, config aws.Config, name, archivedTTL string) (*table, error) {
	live, described, err := livetable.Open(ctx, config, name, writers)
	if err != nil {
		return nil, err
	}
	t := &table{Table: live}
	switch status := described.TableStatus; status {
	case types.TableStatusInaccessibleEncryptionCredentials:
		return nil, fmt.Errorf("the table %q is %s: %s", name, status, tablewrite.KMSAdvice(t.KMSKey))
	case types.TableStatusArchiving, types.TableStatusArchived, types.TableStatusDeleting:
		return nil, fmt.Errorf("the table %q is %s, and takes no writes: name another in --table", name, status)
	default:
	}

	t.ttlAttribute, _, err = t.TTL(ctx)
	if err != nil && !livetable.ParseRef(name).IsElsewhere(ctx, config) {
		return nil, err
	}
	if t.ttlAttribute == "" {
		t.ttlAttribute = archivedTTL
		t.ttlAssumed = true
	}
	return t, nil
}

// useTTLAttribute takes the attribute that the user named, if any, and checks that ttl can be applied to it.
func (t *table) useTTLAttribute(named string, ttl TTL) error {
	if named != "" {
		if !t.ttlAssumed && t.ttlAttribute != named {
			return ui.Usagef("--ttl-attribute is %q, but the table's items expire by %q: "+
				"leave the flag out", named, t.ttlAttribute)
		}
		t.ttlAttribute = named
		t.ttlAssumed = false
	}
	isKey := t.ttlAttribute == t.Keys.Partition.Name || t.ttlAttribute == t.Keys.Sort.Name
	if isKey && !ttl.Keep {
		return ui.Usagef("the TTL attribute %q is part of the table's key, so it cannot change: "+
			"switch TTL off, and give --ttl keep", t.ttlAttribute)
	}
	return nil
}

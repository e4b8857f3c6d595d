package catalog

import (
	"context"
	"fmt"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// Deploy gives the archive to a stack, with its table and settings, and makes
// the first day cover the stored rows. It refuses what Apply refuses, and
// an archive that holds another table's rows. The caller makes sure that no
// other stack still uses the archive.
//
// A stack may always undo its last update, even if rows have since arrived
// under the new names: CloudFormation does not say which update is a rollback,
// and a refused one would leave the stack stuck.
func Deploy(
	ctx context.Context, m *archive.Manifest, stored store.Store, stack, table string, s *settings.Settings,
) error {
	days, err := archive.EarliestDays(ctx, stored)
	if err != nil {
		return err
	}
	current := archive.Deployment{Table: m.Table, Settings: m.Settings}
	wanted := archive.Deployment{Table: table, Settings: s.Text}
	switch {
	case m.Stack != stack:
		m.Rollback = nil
	case wanted == current: // a repeated request, or the rollback of a refused one
	case m.Rollback != nil && *m.Rollback == wanted:
		m.Table = table
		m.Settings = s.Text
		m.Rollback = nil
	case table != m.Table || s.PartitionKey != m.Settings.PartitionKey || s.SortKey != m.Settings.SortKey:
		m.Rollback = &current
	default:
		m.Rollback = nil
	}
	if m.Table != "" && m.Table != table && len(days) > 0 {
		return fmt.Errorf("%s holds items of the table %q, not of %q: "+
			"keep that table, or give this one another bucket or prefix", stored.URL(""), m.Table, table)
	}
	m.Stack = stack
	m.Table = table
	m.Cover(days...)
	return m.Apply(ctx, stored, s)
}

// keepFormat keeps a new archive.json at format 1, unless there is a ledger
// already. It is for a deploy that can roll back to functions that know no other.
func keepFormat(ctx context.Context, m *archive.Manifest, stored store.Store) error {
	hasLedger, err := ledger.Exists(ctx, stored)
	if !hasLedger {
		m.Format = format.FirstVersion
	}
	return err
}

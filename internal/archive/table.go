package archive

import (
	"context"
	"errors"

	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// Table is the archive's Iceberg table, which names the files that the ledger lists.
type Table interface {
	// Publish returns once the table, if there is one, shows the day as the ledger
	// had it at the call, or later.
	Publish(ctx context.Context, day format.Day) error
	// Sync creates or removes the table and changes its columns, as the stored
	// settings say. It reports whether there is a table.
	Sync(ctx context.Context, options SyncOptions) (exists bool, _ error)
	// Check names what is wrong with the table, and the objects that other engines have put there.
	Check(ctx context.Context) (damage, foreign []*store.Problem, _ error)
}

// SyncOptions says what else Table.Sync does.
type SyncOptions struct {
	// Days are published too, or with AllDays every day.
	Days    []format.Day
	AllDays bool
	// Rebuild writes all the metadata anew.
	Rebuild bool
}

var errNoTable = errors.New("the archive has an Iceberg table, and this program has opened it without")

// WantsTable reports whether the setting Iceberg was on when the archive was opened.
func (a *Archive) WantsTable() bool { return a.Manifest.Settings.Iceberg == settings.On }

// Table returns the publisher with which the archive was opened, or nil.
func (a *Archive) Table() Table { return a.iceberg }

// table returns nil if there is nothing to keep in step.
func (a *Archive) table() (Table, error) {
	switch {
	case !a.HasLedger():
		return nil, nil
	case a.iceberg == nil && a.WantsTable():
		return nil, errNoTable
	}
	return a.iceberg, nil
}

// Publish is Table.Publish. It asks even if the setting is off, as that may just have changed.
func (a *Archive) Publish(ctx context.Context, day format.Day) error {
	table, err := a.table()
	if table == nil {
		return err
	}
	return table.Publish(ctx, day)
}

// SyncTable is Table.Sync.
func (a *Archive) SyncTable(ctx context.Context, options SyncOptions) (exists bool, _ error) {
	table, err := a.table()
	if table == nil {
		return false, err
	}
	return table.Sync(ctx, options)
}

// CheckTable is Table.Check, if the setting is on.
func (a *Archive) CheckTable(ctx context.Context) (damage, foreign []*store.Problem, _ error) {
	table, err := a.table()
	if table == nil || !a.WantsTable() {
		return nil, nil, err
	}
	return table.Check(ctx)
}

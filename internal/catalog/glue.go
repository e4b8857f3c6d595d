package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"ttlarchive/internal/aws/backoff"
	"ttlarchive/internal/format"
)

// Glue is the part of *glue.Client that keeps tables.
type Glue interface {
	GetTable(context.Context, *glue.GetTableInput, ...func(*glue.Options)) (*glue.GetTableOutput, error)
	CreateTable(context.Context, *glue.CreateTableInput, ...func(*glue.Options)) (*glue.CreateTableOutput, error)
	UpdateTable(context.Context, *glue.UpdateTableInput, ...func(*glue.Options)) (*glue.UpdateTableOutput, error)
	DeleteTable(context.Context, *glue.DeleteTableInput, ...func(*glue.Options)) (*glue.DeleteTableOutput, error)
}

// ErrNoTable means that the database lacks the archive's table, or is itself missing.
var ErrNoTable = errors.New("no such table in Glue")

// Upsert makes the tables and the view describe the archive, and refuses to
// replace any that is not the stack's. The raw table projects the days from firstDay
// to tomorrow, or from an earlier day if it did before. The outlying table keeps its days.
func Upsert(ctx context.Context, client Glue, c Claim, typed format.Columns, firstDay format.Day) error {
	o, err := c.check(ctx, client)
	if err != nil {
		return err
	}
	// Of two stacks that find the names free, the one that creates the table gets the view too.
	_, err = swap(ctx, client, c.Database, c.RawTable(), func(old *types.Table) (*types.TableInput, error) {
		if projected, err := firstDayOf(old); err == nil {
			firstDay = min(firstDay, projected)
		}
		return o.mark(rawTable(c.Names, c.ArchiveURL, typed, firstDay)), o.check(old)
	})
	if is[*types.EntityNotFoundException](err) {
		return fmt.Errorf("this account and Region have no database %s: create it, or correct ExistingDatabase: %w",
			c.Database, err)
	}
	if err != nil {
		return err
	}
	_, err = swap(ctx, client, c.Database, c.OutlyingTable(), func(old *types.Table) (*types.TableInput, error) {
		days := outlying(outlyingDaysOf(old), format.Today(time.Now()))
		return o.mark(outlyingTable(c.Names, c.ArchiveURL, typed, days)), o.check(old)
	})
	if err != nil {
		return err
	}
	_, err = swap(ctx, client, c.Database, c.View(), func(old *types.Table) (*types.TableInput, error) {
		return o.mark(view(c.Names, c.Stack.AccountID, typed)), o.check(old)
	})
	return err
}

// FirstDay returns the earliest day of the archive whose rows queries can see.
func FirstDay(ctx context.Context, client Glue, names Names, archiveURL string) (format.Day, error) {
	table, err := get(ctx, client, names.Database, names.RawTable())
	if err != nil {
		return 0, err
	}
	if table != nil && !describes(table, archiveURL) { // the name has passed to another archive
		table = nil
	}
	day, err := firstDayOf(table)
	if err != nil {
		return 0, fmt.Errorf("read %s.%s: %w", names.Database, names.RawTable(), err)
	}
	return day, nil
}

// Widen makes the table project firstDay too, and changes nothing else, even
// while a deploy changes its columns. It leaves another archive's table alone.
func Widen(
	ctx context.Context, client Glue, names Names, archiveURL string, firstDay format.Day,
) (changed bool, err error) {
	return swap(ctx, client, names.Database, names.RawTable(), func(old *types.Table) (*types.TableInput, error) {
		if old != nil && !describes(old, archiveURL) {
			return nil, nil
		}
		projected, err := firstDayOf(old)
		if err != nil || projected <= firstDay {
			return nil, err
		}
		return withParameter(old, rangeParameter, dayRange(firstDay)), nil
	})
}

// withParameter returns a table's definition with one parameter changed.
func withParameter(old *types.Table, name, value string) *types.TableInput {
	parameters := maps.Clone(old.Parameters)
	parameters[name] = value
	return &types.TableInput{
		Name:              old.Name,
		Description:       old.Description,
		Owner:             old.Owner,
		Retention:         old.Retention,
		TableType:         old.TableType,
		Parameters:        parameters,
		PartitionKeys:     old.PartitionKeys,
		StorageDescriptor: old.StorageDescriptor,
	}
}

// Drop removes the view and the tables, each only if it is the stack's. No file is touched.
func Drop(ctx context.Context, client Glue, c Claim) error {
	o, tables, err := c.read(ctx, client)
	if err != nil {
		return err
	}
	for _, table := range slices.Backward(tables) {
		if !o.owns(table) {
			continue
		}
		if err := deleteTable(ctx, client, c.Database, *table.Name); err != nil {
			return err
		}
	}
	// This comes last, since the entry is created again for as long as the raw table exists.
	return c.iceberg().unlessRevoked(dropIcebergIf(ctx, client, c.Names, c.hasIceberg))
}

func deleteTable(ctx context.Context, client Glue, database, name string) error {
	_, err := client.DeleteTable(ctx, &glue.DeleteTableInput{DatabaseName: &database, Name: &name})
	if err != nil && !is[*types.EntityNotFoundException](err) {
		return fmt.Errorf("delete %s.%s: %w", database, name, err)
	}
	return nil
}

func describes(table *types.Table, archiveURL string) bool {
	// Athena's DDL stores a location without its last slash.
	return table.StorageDescriptor != nil &&
		strings.TrimRight(aws.ToString(table.StorageDescriptor.Location), "/")+"/" == location(archiveURL)
}

func firstDayOf(table *types.Table) (format.Day, error) {
	if table == nil {
		return 0, ErrNoTable
	}
	first, _, _ := strings.Cut(table.Parameters[rangeParameter], ",")
	day, err := format.ParseDay(strings.TrimSpace(first))
	if err != nil {
		return 0, fmt.Errorf("the table property %s must start with a day: %w", rangeParameter, err)
	}
	return day, nil
}

// get returns a table, or nil if there is none.
func get(ctx context.Context, client Glue, database, name string) (*types.Table, error) {
	reply, err := client.GetTable(ctx, &glue.GetTableInput{DatabaseName: &database, Name: &name})
	if is[*types.EntityNotFoundException](err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read %s.%s: %w", database, name, err)
	}
	return reply.Table, nil
}

// swap updates a table by compare-and-swap, and reports whether it wrote. Change
// gets the current table, or nil if there is none, and returns nil to leave it
// alone. It is called again whenever another writer came first.
func swap(
	ctx context.Context, client Glue, database, name string, change func(*types.Table) (*types.TableInput, error),
) (bool, error) {
	const maxAttempts = 8
	for attempt := range backoff.Attempts(ctx, backoff.Doubling(40*time.Millisecond, 3*time.Second)) {
		old, err := get(ctx, client, database, name)
		if err != nil {
			return false, err
		}
		table, err := change(old)
		if err == nil && table == nil {
			return false, nil
		}
		if err == nil {
			err = put(ctx, client, database, old, table)
		}
		if err == nil {
			return true, nil
		}
		lostRace := is[*types.ConcurrentModificationException](err) || is[*types.AlreadyExistsException](err) ||
			old != nil && is[*types.EntityNotFoundException](err)
		if !lostRace || attempt == maxAttempts {
			return false, fmt.Errorf("write %s.%s: %w", database, name, err)
		}
	}
	return false, fmt.Errorf("write %s.%s: %w", database, name, ctx.Err())
}

// put creates a table if old is nil, and otherwise replaces exactly that version.
func put(ctx context.Context, client Glue, database string, old *types.Table, table *types.TableInput) error {
	if old == nil {
		_, err := client.CreateTable(ctx, &glue.CreateTableInput{DatabaseName: &database, TableInput: table})
		return err
	}
	_, err := client.UpdateTable(ctx, &glue.UpdateTableInput{
		DatabaseName: &database, TableInput: table, VersionId: old.VersionId,
		// An Iceberg table changes with every merge, and Glue has a quota of table versions.
		SkipArchive: new(table.Parameters[metadataParameter] != ""),
	})
	return err
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

package catalog

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
)

// ownerParameter marks a table or a view with the id of the stack that made it.
// No stack takes over another's mark, not even a deleted stack's. That is what
// makes it safe to read a mark and then delete, which Glue cannot do in one step.
const ownerParameter = "ttlarchive.stack"

// errNameTaken means that a table or a view of the stack's name is not the stack's.
var errNameTaken = errors.New("the name is taken")

// Claim is a stack's claim to names in Glue.
type Claim struct {
	Names
	Stack      arn.ARN
	ArchiveURL string
	// FormerURL is the stack's archive before this update, if it is one.
	FormerURL string
	// Shared means that the stack does not create the database, and so would delete it if it once had.
	Shared bool
	// WithIceberg means that the stack needs the Iceberg table's name too.
	WithIceberg bool
}

// stackDatabase matches the name that the template gives a stack's own database.
var stackDatabase = regexp.MustCompile(`^ttl_archive_[0-9a-f]{8}$`)

func (c Claim) inOwnDatabase() bool {
	id, _, _ := strings.Cut(path.Base(c.Stack.Resource), "-")
	return c.Database == "ttl_archive_"+id
}

// check returns an error unless every name is free or the stack's. It writes nothing.
func (c Claim) check(ctx context.Context, client Glue) (owner, error) {
	if stackDatabase.MatchString(c.Database) && (c.Shared || !c.inOwnDatabase()) {
		return owner{}, fmt.Errorf("the database %s belongs to the stack whose id has /%s-, and is deleted with it, "+
			"tables and all: create a database to share, and give that as ExistingDatabase",
			c.Database, strings.TrimPrefix(c.Database, "ttl_archive_"))
	}
	o, tables, err := c.read(ctx, client)
	if err != nil {
		return owner{}, err
	}
	for _, table := range tables {
		if err := o.check(table); err != nil {
			return owner{}, err
		}
	}
	if c.WithIceberg {
		return o, c.checkIceberg(ctx, client)
	}
	return o, nil
}

// read returns the tables that have the claimed names, in the order of Names.all.
func (c Claim) read(ctx context.Context, client Glue) (owner, []*types.Table, error) {
	o := owner{stack: c.Stack.String(), database: c.Database}
	var tables []*types.Table
	for _, name := range c.all() {
		table, err := get(ctx, client, c.Database, name)
		if err != nil {
			return owner{}, nil, err
		}
		if table == nil {
			continue
		}
		if name == c.RawTable() {
			o.ownsUnmarked = c.predatesMarks(table)
		}
		tables = append(tables, table)
	}
	return o, tables, nil
}

// predatesMarks reports whether raw is where a release without marks put the
// stack's table: in its own database, with no prefix, over its archive. The
// location alone would also fit a table that someone made with ttlarchive schema.
func (c Claim) predatesMarks(raw *types.Table) bool {
	overArchive := slices.ContainsFunc([]string{c.ArchiveURL, c.FormerURL}, func(url string) bool {
		return describes(raw, url)
	})
	return c.inOwnDatabase() && c.Prefix == "" && overArchive
}

// owner tells a stack's tables from all others.
type owner struct {
	stack, database string
	ownsUnmarked    bool
}

func (o owner) owns(table *types.Table) bool {
	mark, marked := table.Parameters[ownerParameter]
	return mark == o.stack || !marked && o.ownsUnmarked
}

// check returns errNameTaken unless table is nil or the stack's.
func (o owner) check(table *types.Table) error {
	if table == nil || o.owns(table) {
		return nil
	}
	const advice = "give this stack another TablePrefix or ExistingDatabase"
	name := o.database + "." + *table.Name
	if mark, marked := table.Parameters[ownerParameter]; marked {
		return fmt.Errorf("%w: %s belongs to the stack %s: %s; or, if that stack is deleted or has other names now, "+
			"drop its tables and view and deploy again", errNameTaken, name, mark, advice)
	}
	creator := ""
	if table.CreatedBy != nil {
		creator = " (created by " + *table.CreatedBy + ")"
	}
	return fmt.Errorf("%w: %s%s is not marked as any stack's: %s; or, if nobody needs it, drop it and deploy again",
		errNameTaken, name, creator, advice)
}

func (o owner) mark(table *types.TableInput) *types.TableInput {
	table.Parameters[ownerParameter] = o.stack
	return table
}

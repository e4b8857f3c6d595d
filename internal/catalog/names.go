package catalog

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ttlarchive/internal/archive"
)

// Names are what queries call an archive. The zero value is for one that no stack keeps.
type Names struct {
	Database string // in Glue, or empty
	Prefix   string // lets many archives share the database
}

// NamesOf returns the names that an archive's stack has given it.
func NamesOf(m *archive.Manifest) Names { return Names{Database: m.Database, Prefix: m.TablePrefix} }

// RawTable is the table of the stored rows.
func (n Names) RawTable() string { return n.Prefix + "deletions_raw" }

// OutlyingTable is the table of the stored rows that are undated, or dated past tomorrow.
func (n Names) OutlyingTable() string { return n.Prefix + "deletions_outlying" }

// View is the view that shows each deletion once.
func (n Names) View() string { return n.Prefix + "deletions" }

// IcebergTable is the table that engines read through Iceberg.
func (n Names) IcebergTable() string { return n.Prefix + "deletions_iceberg" }

// all lists what a deploy creates, each name before those that depend on it.
func (n Names) all() []string { return []string{n.RawTable(), n.OutlyingTable(), n.View()} }

// Reserves reports whether name is this archive's or could be another's in its database.
func (n Names) Reserves(name string) bool {
	return slices.ContainsFunc(append(Names{}.all(), Names{}.IcebergTable()), func(bare string) bool {
		return name == n.Prefix+bare || n.Database != "" && strings.HasSuffix(name, bare)
	})
}

var tablePrefix = regexp.MustCompile(`^(|[a-z][a-z0-9_]{0,199})$`)

// Check refuses a prefix that SQL would not read as part of a name.
func (n Names) Check() error {
	if !tablePrefix.MatchString(n.Prefix) {
		return fmt.Errorf("%q is no table prefix: give the stack a TablePrefix of up to 200 lower-case letters, "+
			"digits and underscores that starts with a letter, such as orders_", n.Prefix)
	}
	return nil
}

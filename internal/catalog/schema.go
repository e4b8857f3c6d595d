package catalog

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Dialect names a query engine's SQL.
type Dialect string

// The dialects. The default is Athena's for an archive in S3, and otherwise DuckDB's.
const (
	DialectDefault Dialect = ""
	DialectAthena  Dialect = "athena"
	DialectDuckDB  Dialect = "duckdb"
)

// OrDefault returns the dialect, or the default one for an archive.
func (d Dialect) OrDefault(a *archive.Archive) Dialect {
	switch {
	case d != DialectDefault:
		return d
	case store.InS3(a.Store()):
		return DialectAthena
	}
	return DialectDuckDB
}

// placeholderURL stands in for a directory in Athena's statements, since Athena reads only S3.
const placeholderURL = "s3://YOUR-BUCKET/YOUR-PREFIX"

// Schema is the SQL that defines the table and the view over one archive.
type Schema struct {
	SQL string
	// Placeholder, if it is not empty, is a URL in SQL that the user must replace.
	Placeholder string
}

// SchemaOf returns the statements for an archive that no stack keeps.
func SchemaOf(ctx context.Context, a *archive.Archive, dialect Dialect) (Schema, error) {
	s, err := a.Manifest.Parse()
	if err != nil {
		return Schema{}, err
	}
	names := NamesOf(a.Manifest)
	if err := names.Check(); err != nil {
		return Schema{}, fmt.Errorf("read %s: %w", a.Store().URL(format.ManifestKey), err)
	}
	url := a.Store().URL("")
	if dialect.OrDefault(a) == DialectDuckDB {
		if !store.InS3(a.Store()) {
			url, err = filepath.Abs(url) // so that the views work from any directory
		}
		return Schema{SQL: DuckDB(names, url, s.Columns)}, err
	}

	// The archiver does not record its days in archive.json, so the files are asked.
	listing, err := a.List(ctx, format.Days{})
	if err != nil {
		return Schema{}, err
	}
	days := archive.Dates(listing.Days)
	today := format.Today(time.Now())
	m := *a.Manifest
	m.Cover(days...)
	m.Cover(today)
	var schema Schema
	if !store.InS3(a.Store()) {
		url = placeholderURL
		schema.Placeholder = placeholderURL
	}
	schema.SQL = Athena(names, url, s.Columns, *m.FirstDay, outlying(days, today))
	return schema, nil
}

package main

import (
	"context"
	"fmt"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/sqlgen"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

func checkDialect(name string) error {
	switch catalog.Dialect(name) {
	case catalog.DialectDefault, catalog.DialectAthena, catalog.DialectDuckDB:
		return nil
	}
	return usagef("--dialect %q is neither athena nor duckdb", name)
}

// printSQL prints the statement that write returns for an archive. An error from write is a refusal.
func (a *app) printSQL(
	ctx context.Context,
	files *archive.Archive,
	picked *query.Selector,
	dialect catalog.Dialect,
	write func(sqlgen.Target) (string, error),
) error {
	declared, err := files.Manifest.Parse()
	if err != nil {
		return err
	}
	names := catalog.NamesOf(files.Manifest)
	if err := names.Check(); err != nil {
		return fmt.Errorf("read %s: %w", files.Store().URL(format.ManifestKey), err)
	}
	keys, err := archive.StoredKeys(ctx, files.Store())
	if err != nil {
		return err
	}
	layout := format.Layout{Keys: keys, Columns: declared.Columns}
	sql, err := write(sqlgen.Target{Dialect: dialect, Names: names, Layout: layout})
	if err != nil {
		return usagef("%w", err)
	}
	if picked.MayReach(declared.Exclude) {
		a.Warnf("the condition tests what ExcludeAttributes cuts, so the SQL leaves out the rows that lack it")
	}
	if dialect != catalog.DialectDuckDB && len(sql) > sqlgen.MaxQueryBytes {
		a.Warnf("the query has %d bytes, and Athena takes at most %d: "+
			"split --keys into smaller files, or ask for less at once", len(sql), sqlgen.MaxQueryBytes)
	}
	return a.Println([]byte(sql))
}

package main

import (
	"context"
	"fmt"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/iceberg"
	"ttlarchive/internal/load"
	"ttlarchive/internal/settings"
)

const icebergDialect = "iceberg"

// icebergCatalog returns where the stack, if there is one, registers the archive's table. It sends no request.
func (t *target) icebergCatalog(ctx context.Context, opened *archive.Archive) (iceberg.Catalog, error) {
	client, err := t.catalogOf(ctx, opened.Store(), opened.Manifest)
	if client == nil || err != nil {
		return nil, err
	}
	return catalog.IcebergOf(opened, client), nil
}

// metadataLocation takes an archive that openArchive has returned.
func metadataLocation(ctx context.Context, opened *archive.Archive) (string, error) {
	return opened.Table().(*iceberg.Table).MetadataLocation(ctx)
}

func (a *app) printMetadataLocation(ctx context.Context) error {
	opened, err := a.openExisting(ctx)
	if err != nil {
		return err
	}
	location, err := metadataLocation(ctx, opened)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(a.Stdout, location)
	return err
}

// setIceberg stores the setting, unless this is a dry run, and returns the archive with the new value.
func (t *target) setIceberg(
	ctx context.Context, opened *archive.Archive, value string, dryRun bool,
) (*archive.Archive, error) {
	intake, err := load.NewIntake(ctx, opened, load.Overrides{settings.Iceberg: value})
	if err != nil {
		return nil, err
	}
	if dryRun {
		opened.Manifest.Settings.Iceberg = intake.Settings.Text.Iceberg
		return opened, nil
	}
	if err := intake.Prepare(ctx, "", nil); err != nil {
		return nil, err
	}
	return t.openExisting(ctx)
}

// hasTable serves only a notice, so an error counts as no.
func hasTable(ctx context.Context, opened *archive.Archive) bool {
	if !opened.WantsTable() {
		return false
	}
	_, err := metadataLocation(ctx, opened)
	return err == nil
}

// sayOfTable says what a compaction that has ended well has done to the Iceberg table.
func (a *app) sayOfTable(ctx context.Context, opened *archive.Archive, hadTable bool) {
	switch {
	case hadTable && !opened.WantsTable():
		a.Sayf("removed the Iceberg table. Every row is still stored")
	case hadTable || !opened.WantsTable():
	case hasTable(ctx, opened):
		a.Sayf("created the Iceberg table: ttlarchive schema --dialect iceberg prints its metadata file")
	default:
		a.Sayf("there is no Iceberg table yet: it appears once every day is compacted in format 2")
	}
}

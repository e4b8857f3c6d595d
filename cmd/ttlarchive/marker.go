package main

import (
	"context"
	"unicode/utf8"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/query"
)

// maxReferenceBytes leaves room for a link to a ticket.
const maxReferenceBytes = 500

// checkReference checks the --reference of an erasure or a hold.
func checkReference(reference string) error {
	if len(reference) > maxReferenceBytes || !utf8.ValidString(reference) {
		return usagef("--reference must be UTF-8 text of at most %d bytes", maxReferenceBytes)
	}
	return nil
}

// refuseImpossible keeps an erasure or a hold that could never match from passing for one that is in force.
func refuseImpossible(ctx context.Context, opened *archive.Archive, picked *query.Selector, what string) error {
	keys, err := archive.StoredKeys(ctx, opened.Store())
	if err != nil {
		return err
	}
	if err := picked.CheckPossible(keys); err != nil {
		return usagef("this %s cannot match: %w. Nothing was changed", what, err)
	}
	return nil
}

package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/query/keyfile"
	"ttlarchive/internal/ui"
)

// openFor opens the archive, and narrows picked to --keys, whose header may name the keys of its table.
func (a *app) openFor(ctx context.Context, s *selection, picked *query.Selector) (*archive.Archive, error) {
	opened, err := a.openExisting(ctx)
	if err != nil || !s.cmd.Flag("keys").Changed {
		return opened, err
	}
	keys, err := archive.StoredKeys(ctx, opened.Store())
	if err != nil {
		return nil, err
	}
	if err := s.readKeys(picked, keys); err != nil {
		return nil, usagef("--keys %s: %w", s.keys, err)
	}
	err = s.keyFile.CheckReading(func(asked *query.Selector) (bool, error) { return hasRow(ctx, opened, asked) })
	if errors.Is(err, keyfile.ErrUnclear) {
		return nil, usagef("--keys %s: %w", s.keys, err)
	}
	if err != nil {
		return nil, err
	}
	if s.keyFile.TitleLines > 0 {
		a.Sayf("--keys has its header in line %d, and what is above it was passed over", s.keyFile.TitleLines+1)
	}
	if s.forErasure && keys.Sort.Name != "" && slices.ContainsFunc(s.keyFile.Lines,
		func(line query.Line) bool { return line.SK == nil }) {
		a.Warnf("a line of --keys that has no sk selects every item of its partition")
	}
	return opened, nil
}

// readKeys narrows picked to what --keys lists.
func (s *selection) readKeys(picked *query.Selector, table format.Keys) error {
	input := s.stdin
	if s.keys != "-" {
		file, err := os.Open(s.keys)
		if err != nil {
			return errors.Unwrap(err)
		}
		defer file.Close()
		input = file
	}
	var err error
	s.keyFile, err = keyfile.Read(input, table, s.linesPickRows || s.forErasure && !s.wholeKeys)
	if s.linesPickRows {
		picked.Rows(s.keyFile.Lines)
	} else {
		picked.Keys(s.keyFile.Keys())
	}
	return err
}

// hasRow reports whether any stored row is selected, even one that an unfinished erasure hides.
// A damaged file is left for the verb itself to report.
func hasRow(ctx context.Context, opened *archive.Archive, asked *query.Selector) (bool, error) {
	errFound := errors.New("found")
	var hasErased atomic.Bool
	search := &archive.Query{Selector: *asked, WithoutItems: true, SkipDamaged: true}
	err := opened.FindWithErased(ui.Quiet(ctx), search,
		func(*format.Row) error { return errFound },
		func(*format.Row, *marker.Marker) { hasErased.Store(true) })
	if errors.Is(err, errFound) {
		return true, nil
	}
	return hasErased.Load(), err
}

// namedRows returns the rows that the lines of --keys select, or nil if no line identifies a row.
func (s *selection) namedRows() *query.Selector {
	if !slices.ContainsFunc(s.keyFile.Lines, func(line query.Line) bool { return line.RowID != query.RowID{} }) {
		return nil
	}
	named := new(query.Selector)
	named.Rows(s.keyFile.Lines)
	return named
}
